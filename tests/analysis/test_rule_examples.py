"""Each rule's example gives that finding, and its correction does not."""

import re

import pytest

import simpler_nb as snb
from docs import rules as manual
from simpler_nb.analysis.rules.registry import RULES
from simpler_nb.cli import main
from tests.formats.conftest import Folder
from tests.kernels import bump, fill, zeros

pytestmark = pytest.mark.filterwarnings("ignore")


def kinds_in(text):
    return set(re.findall(r"^(?:error|warning|note)\[(\w+)\]", text, re.MULTILINE))


def in_language(language):
    return [kind for kind, rule in RULES.items() if rule.example.language == language]


@pytest.mark.parametrize("kind", in_language("python"))
def test_a_python_example(kind, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SIMPLER_SCHEDULER_TIMEOUT_MS", "200")
    exec(RULES[kind].example.wrong, {})
    assert kind in kinds_in(capsys.readouterr().out)
    exec(RULES[kind].example.corrected, {})
    assert not kinds_in(capsys.readouterr().out)


def test_the_example_of_timing_from_another_program(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, has_edge in (("before_the_edit", False), ("after_the_edit", True)):
        g = snb.Graph()
        first = g.submit(fill, snb.Output(zeros(g, 4)), 1.0)
        g.submit(bump, snb.InOut(zeros(g, 4)), after=[first] if has_edge else [])
        Folder(g.run(), tmp_path / name).edit("chip_swimlane_records.json", as_if_measured)
    assert in_language("shell") == ["timing"]
    for command, kinds in ((RULES["timing"].example.wrong, {"timing"}), (RULES["timing"].example.corrected, set())):
        main(command.split()[1:])
        assert kinds_in(capsys.readouterr().out) == kinds


def as_if_measured(timing):
    del timing["metadata"]["time_source"]


def test_explain_prints_the_example_and_refuses_an_unknown_kind(capsys):
    assert main(["explain", "war"]) == 0
    printed = capsys.readouterr().out
    assert all(line in printed for line in RULES["war"].example.wrong.splitlines())
    assert main(["explain"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == sorted(RULES)
    assert main(["explain", "wra"]) == 2


def test_the_manual_lists_the_registry():
    assert manual.PATH.read_text("utf-8") == manual.page(), "Run python -m docs.rules"
