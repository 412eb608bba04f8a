"""Text, JSON, cards and the debugger all show every location of a finding, and of a mismatch."""

from html import escape

import pytest

import simpler_nb as snb
from simpler_nb.analysis.rules.registry import RULES
from simpler_nb.examples.real_scenes import CASES, SAVED
from tests.analysis.test_agreement import racy
from tests.scenes import pipe_runs

pytestmark = pytest.mark.filterwarnings("ignore")
SUBJECTS = {f"random graph {seed}": lambda seed=seed: racy(seed).run(seed=seed) for seed in range(12)}
SUBJECTS |= {f"pipes {slip}": lambda slip=slip: pipe_runs.recorded(slip) for slip in pipe_runs.SLIPS}
SUBJECTS |= {case: lambda case=case: snb.load(SAVED / f"{case}.zip") for case in CASES}


def frames_of(locations):
    return [frame for location in locations for frame in location.frames]


def as_places(entries):
    return [(entry["file"], entry["line"]) for entry in entries]


def test_every_renderer_shows_every_location():
    shown = 0
    for name, make in SUBJECTS.items():
        subject = make()
        report, entries = subject.check(), subject._session(None).scene.verdicts.findings
        for group, as_json, entry in zip(report.groups, report._json()["groups"], entries, strict=True):
            finding = group.findings[0]
            frames = frames_of(finding._message.locations)
            assert finding.kind in RULES, name
            assert as_places(as_json["findings"][0]["locations"]) == [(f.file, f.line) for f in frames], name
            assert entry.sites == [(frame.place, frame.line) for frame in frames], name
            for frame in frames:
                assert str(frame) in str(finding), name
                assert all(escape(str(frame)) in html for html in (finding._repr_html_(), entry.html)), name
                shown += 1
    assert shown > 60


def test_every_renderer_shows_the_line_that_stores_a_wrong_value():
    capture = snb.load(SAVED / "Square.zip")
    comparison = capture.compare({"out": capture.golden["out"] + 1})
    frames = frames_of(comparison._result.first.locations(capture._catalog.program))
    assert [frame.place for frame in frames] == ["square.cpp", "one_aiv_task.cpp"]
    assert as_places(comparison._json()["first"]["locations"]) == [(frame.file, frame.line) for frame in frames]
    in_debugger = " ".join(capture._session(comparison).scene.verdicts.comparison.lines)
    for frame in frames:
        assert all(str(frame) in text for text in (str(comparison), comparison._repr_html_(), in_debugger))
