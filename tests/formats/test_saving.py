import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb import InOut, Input, New, Output, examples
from simpler_nb.cli import main
from simpler_nb.formats.saved import save
from tests.kernels import bump, copy, edge_rows, fill, verdicts, zeros

SAMPLE = Path(__file__).with_name("saved_v1")


def varied_graph():
    """Something of everything that simpler_nb.json holds. saved_v1 is a run of it."""
    g = snb.Graph()
    x, y = g.tensor(np.arange(4, dtype="float32"), name='x "quoted" 张量'), g.tensor(np.zeros(4, "float32"), "y", "out")
    gate = zeros(g, 1, "gate", "int32")
    with g.scope():
        t = g.alloc(New(4, name="t", fill=1)).output
        reader = g.submit(copy, Input(x), Output(y), name="reader")
        g.submit(bump, InOut(t[::2]), when=(gate, 0, ">", 0), after_wait=reader)
        g.submit(fill, Output(x, manual_dep=True), 2.5, name="writer")
    g.write(gate, 0, 0)
    g.read(y, 1)
    return g


def shown(subject):
    records = [(r.task.index, r.arg, r.stage, r.role, r.func_ids, np.asarray(r.value).tobytes()) for r in subject.dump]
    tasks = [(task.id, task.name, task.source, [output.name for output in task.outputs]) for task in subject.tasks]
    events = [event.text for event in subject.events]
    return tasks, edge_rows(subject), events, records, verdicts(subject.check(values=False)), list(subject.scope_stats)


@pytest.mark.parametrize(
    "graph", [varied_graph, lambda: examples.spmd().graph, lambda: examples.mix(runtime="host_build_graph").graph]
)
def test_a_saved_run_shows_the_same(graph, tmp_path):
    run = graph().run(seed=2)
    capture = snb.load(run.save(tmp_path / "out"))
    assert shown(capture) == shown(run) and capture.notes == []
    assert "modelled time" in repr(capture) and capture.compare(run).status == "match"


def test_a_run_that_stopped_is_saved_with_its_fault(tmp_path):
    with pytest.raises(snb.Fault) as caught:
        examples.vector().graph.run(snb.Machine(task_window=4))
    capture = snb.load(caught.value.run.save(tmp_path / "out"))
    assert capture.events[-1].kind == "fault" and "SCOPE_DEADLOCK" in str(capture.check())
    assert not capture.check().ok
    with pytest.warns(UserWarning, match="not the final value"):
        caught.value.run["f"]


def test_format_version_1_opens():
    capture = snb.load(SAMPLE)
    assert [task.name for task in capture.tasks] == ["alloc", "reader", "bump", "writer"] and capture.notes == []
    assert 'name="reader"' in capture.tasks[1].source and [edge.retain for edge in capture.edges] == [False, True]
    assert [event.text for event in capture.events if event.kind in ("read", "write")] == [
        "The orchestrator writes gate[0] = 0.",
        "The orchestrator reads y[1] = 1.0.",
    ]
    assert "`bump` r1t2 completes without running: its predicate is false." in [event.text for event in capture.events]
    assert capture.compare({"y": [0, 1, 2, 3], 'x "quoted" 张量': [2.5] * 4, "t": [1] * 4}).status == "match"
    assert verdicts(capture.check()) == [("host_race", 2), ("war", 1, 3)]


def test_the_files_are_what_upstreams_tools_need(run, tmp_path):
    folder = run.save(tmp_path / "out")
    deps, timing, dump = (json.loads((folder / name).read_text()) for name in (save.DEPS, save.TIMING, save.MANIFEST))
    ids = {task["task_id"] for task in deps["tasks"]}
    assert deps["runtime"] == "tensormap_and_ringbuffer" and len(deps["edges"]) == len(run.edges)
    assert (
        ids
        == {str(task.id) for task in run.tasks if task.name != "alloc"}
        == {str(row[1]) for row in timing["aicore_tasks"]}
    )
    assert deps["tasks"][0]["args"][2] == {"idx": 2, "type": "OUTPUT"} and len(deps["tasks"][0]["kernel_ids"]) == 3
    assert timing["chip_swimlane_level"] == 1 and {len(row) for row in timing["aicore_tasks"]} == {6}
    assert [row["task_id"] for row in dump["args"]] == sorted(f"0x{record.task.id:016x}" for record in run.dump)
    assert len(list(folder.glob("name_map*.json"))) == 1
    slices = [event for event in json.loads((folder / save.PERFETTO).read_text())["traceEvents"] if event["ph"] == "X"]
    assert len(slices) == len(run.swimlane)


def test_tensor_ids_are_upstreams_hash():
    assert save.upstream_writer._fnv1a((4096).to_bytes(12, "little")) == 5247134848181355493


def test_saving_never_loses_anything(run, tmp_path, monkeypatch):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/deps.json").write_text("precious")
    with pytest.raises(FileExistsError, match="not saved by simpler_nb"):
        run.save(tmp_path / "theirs")
    assert (tmp_path / "theirs/deps.json").read_text() == "precious"

    ours = run.save(tmp_path / "ours")
    (ours / "notes.txt").write_text("mine")
    earlier = snb.load(ours)
    examples.vector().graph.run().save(ours)
    assert (ours / "notes.txt").read_text() == "mine" and earlier.dump[0].value is None

    monkeypatch.setattr(save, "perfetto_json", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run.save(ours)
    assert len(snb.load(ours).tasks) == 5 and {path.name for path in tmp_path.iterdir()} == {"theirs", "ours"}


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("deps.json", lambda d: d["edges"].pop(), "different graphs"),
        ("simpler_nb.json", lambda d: d.update(version=99), "`version` 99"),
    ],
)
def test_our_file_gives_way_when_it_cannot_be_trusted(run, tmp_path, name, change, message):
    folder = run.save(tmp_path / "out")
    change(document := json.loads((folder / name).read_text()))
    (folder / name).write_text(json.dumps(document))
    with pytest.warns(UserWarning, match=message):
        capture = snb.load(folder)
    assert len(capture.edges) == len(run.edges) - (name == "deps.json") and "modelled time" in repr(capture)


def test_blocks_share_an_input_that_does_not_change(tmp_path, monkeypatch):
    monkeypatch.setattr("simpler_nb.formats.upstream.writer.MAX_REPEATED_BYTES", 2 * 4000)

    @snb.kernel("aiv")
    def row(x, total, *, block):
        total[block.index] += x[block.index]

    g = snb.Graph()
    x, total = (g.tensor(np.ones((50, 20), "float32"), name) for name in ("x", "total"))
    g.submit(row, snb.Input(x), snb.InOut(total), blocks=50)
    run = g.run()
    capture = snb.load(run.save(tmp_path / "out"))
    assert (tmp_path / "out/args_dump/args.bin").stat().st_size == 4000 * (1 + 3 + 1)
    assert all(record.value.sum() == 1000 for record in capture.dump if record.arg == 0)
    assert capture.dump.find(capture.tasks[0], 1, "before_dispatch").value.sum() == 1000 and capture.compare(run).ok


def test_a_save_clears_what_a_killed_one_left_and_keeps_the_users_files(tmp_path):
    run = varied_graph().run()
    (run.save(tmp_path / "out") / "notes.txt").write_text("mine")
    with subprocess.Popen([sys.executable, "-c", ""]) as dead:
        pass
    (tmp_path / "out").rename(tmp_path / f".out.{dead.pid}-0123abcd.old")
    others = [f".out.{os.getpid()}-0123abcd.new", ".out.mine", ".other.0123abcd.new"]
    for name in (f".out.{dead.pid}-0123abcd.new", ".out.0123abcd.new", *others):
        (tmp_path / name).mkdir()
    assert (run.save(tmp_path / "out") / "notes.txt").read_text() == "mine"
    assert {path.name for path in tmp_path.iterdir()} == {"out", *others}


def test_a_tilde_means_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    run = varied_graph().run()
    assert run.save("~/run").is_dir() and run.to_html("~/page.html").is_file()
    assert main(["report", "~/run", "--golden=~/run", "-o", "~/other.html"]) == 0
    assert [path.name for path in tmp_path.iterdir()] == ["home"] and (tmp_path / "home/other.html").is_file()
