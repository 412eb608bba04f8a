"""A saved run and a capture of real kernels, as they were first written. They open with no toolchain, in every release.

Both are the workshop's case `on_pipes` with n=1, in which the flag before a store is missing.
"""

from pathlib import Path

import pytest

import simpler_nb as snb
from simpler_nb.cli import main

SAMPLES = [Path(__file__).with_name(name) for name in ("saved_v1_kernels", "scene_v1")]


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_the_findings_and_the_pipes_are_there(sample, monkeypatch):
    monkeypatch.setenv("PATH", "")
    capture = snb.load(sample)
    (finding,) = capture.check().findings
    assert finding.kind == "missing" and "set_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);" in finding.fix
    assert "TSTORE(target, result);" in str(finding) and "in one run" in str(capture.check())
    debugger = capture.debug()
    debugger.step_into(capture.tasks[0])
    inside = debugger._level.session
    assert inside.program.lanes and [task.name for task in inside.program.tasks][:2] == [
        "TLOAD loaded",
        "TADDS half_way",
    ]


def test_a_capture_of_a_scene_brings_its_golden_values_and_tolerances(capsys):
    assert main(["compare", str(SAMPLES[1])]) == 0 and "rtol 0.001 and atol 0.0001" in capsys.readouterr().out
