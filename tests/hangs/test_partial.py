"""Captures of runs that did not end, and the sizes that would have let them."""

import json

import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb import Input, New, Output
from tests.analysis.planted import edit, in_form
from tests.hangs.logs import STALL, six_temporaries, three_in_a_row
from tests.kernels import copy, counting, fill, steps_of, verdicts, zeros

DUMP, TIMING = "args_dump/args_dump.json", "chip_swimlane_records.json"


@pytest.fixture
def good(tmp_path):
    return in_form(three_in_a_row().run(), "measured", tmp_path / "good")


@pytest.fixture
def hung(tmp_path):
    """As if its second task had never returned."""
    in_form(three_in_a_row().run(), "measured", folder := tmp_path / "hung")
    first, stuck = 1 << 32, 1 << 32 | 1

    def cut_dump(document):
        document["args"] = [
            row
            for row in document["args"]
            if int(row["task_id"], 16) == first or (int(row["task_id"], 16), row["stage"]) == (stuck, "before_dispatch")
        ]
        document["total_args"] = len(document["args"])

    edit(folder / DUMP, cut_dump)
    edit(
        folder / TIMING,
        lambda document: document.update(aicore_tasks=[r for r in document["aicore_tasks"] if first in r]),
    )
    return folder


@pytest.mark.parametrize("lost", [(), (TIMING,), ("deps.json",)])
def test_a_task_that_never_ended_is_an_error(hung, lost, command):
    for name in lost:
        (hung / name).unlink()
    capture = snb.load(hung)
    assert verdicts(capture.check(), "error") == [("unfinished", 1)] and command("check", hung)[0] == 1
    assert list(steps_of(capture, "complete")) == [0] and not any("skip" in event.text for event in capture.events)


def test_those_behind_it_never_start(hung):
    assert "never starts: it waits for `bump` r1t1" in str(snb.load(hung).check())


def test_a_log_in_the_folder_gives_the_code(hung):
    (hung / "deps.json").unlink()
    (hung / "run.log").write_text(STALL)
    assert "code 100" in str(snb.load(hung).check())


def test_its_partial_output_is_no_result(hung, good):
    comparison = snb.load(hung).compare(good)
    assert comparison.status == "unknown" and comparison.first is None


def test_one_lost_row_of_a_good_run_is_no_hang(good, tmp_path):
    edit(tmp_path / "good" / TIMING, lambda document: document["aicore_tasks"].pop(1))
    assert snb.load(tmp_path / "good").check().ok


def test_fatal_in_the_scope_statistics_is_reported(good, tmp_path):
    path = tmp_path / "good/scope_stats/scope_stats.jsonl"
    header, *lines = path.read_text().splitlines()
    path.write_text("\n".join([json.dumps(json.loads(header) | {"fatal": True}), *lines]))
    report = snb.load(tmp_path / "good").check()
    assert not report.ok and '"fatal": true' in str(report)


def test_a_payload_that_ends_in_zeros_blames_no_kernel(tmp_path):
    g = snb.Graph()
    g.submit(copy, Input(counting(g, 512)), Output(zeros(g, 512)))
    good = in_form(g.run(), "measured", tmp_path / "good")
    in_form(g.run(), "measured", tmp_path / "cut")
    payloads = tmp_path / "cut/args_dump/args.bin"
    payloads.write_bytes(payloads.read_bytes()[:-1024] + bytes(1024))
    first = snb.load(tmp_path / "cut").compare(good).first
    assert first.cause == "undecided" and "zeros" in str(first)


def test_a_capture_is_sized_like_its_graph_and_says_what_it_assumed(tmp_path):
    g = six_temporaries()
    with pytest.warns(UserWarning, match="assume that"):
        assert in_form(g.run(), "measured", tmp_path / "out").smallest_machine() == g.smallest_machine()
    assert g.run().smallest_machine() == g.smallest_machine()
    (tmp_path / "out/scope_stats/scope_stats.jsonl").unlink()
    with pytest.raises(ValueError, match="--enable-scope-stats"):
        snb.load(tmp_path / "out").smallest_machine()


def test_each_ring_gets_its_own_size():
    g = six_temporaries()
    g.submit(fill, New((512,), "float32"), 1.0)
    machine = g.smallest_machine(per_ring=True)
    assert machine.heap_bytes == (2048, 6144, 1024, 1024) and machine.task_window == (4, 8, 4, 4)
    assert np.all(g.run(machine)[g.tasks[-1].output] == 1)


def test_a_blocked_orchestrator_names_who_holds_the_tail():
    g = snb.Graph()
    for name in ("early", "late"):
        with g.scope():
            g.submit(fill, New((256,), "float32"), 1.0, name=name)
    (blocked,) = (event for event in g.run(snb.Machine(heap_bytes=1024)).events if event.kind == "blocked")
    assert "`early` r1t0" in blocked.text and "complete" in blocked.text
