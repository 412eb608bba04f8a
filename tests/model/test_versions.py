"""The behaviour of later versions of upstream, as a Python graph chooses it and as saved files keep it."""

import json
import random

import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb import InOut, Input, New, Output
from simpler_nb.model.program import Tag
from tests.kernels import steps_of, zeros

HOST = "host_build_graph"
copy = snb.kernel("aiv", name="copy")(lambda source, out: np.copyto(out, source))
clear = snb.kernel("aiv", name="clear")(lambda out: out.fill(0))


def read_then_write(upstream, runtime="tensormap_and_ringbuffer"):
    g = snb.Graph(runtime, upstream=upstream)
    x, y = g.tensor(np.ones(4, "float32"), "x"), zeros(g, 4)
    g.submit(copy, Input(x), Output(y))
    g.submit(clear, Output(x))
    return g


def kinds(subject):
    return {finding.kind for finding in subject.check().findings}


def code_of(g, machine=None):
    try:
        g.run(machine)
    except snb.Fault as fault:
        return fault.code
    return 0


@pytest.mark.parametrize("runtime", snb.runtimes())
def test_automatic_write_after_read_orders_the_pair(runtime):
    assert kinds(read_then_write("latest", runtime)) == {"war"}
    g = read_then_write("auto-war", runtime)
    assert kinds(g) == set() and [(edge.pred.index, edge.succ.index) for edge in g.edges] == [(0, 1)]
    assert "reads" in str(g.why(*g.tasks))


@pytest.mark.parametrize("seed", range(10))
def test_with_automatic_write_after_read_only_outputs_can_race(seed):
    chance, g = random.Random(seed), snb.Graph(upstream="auto-war")
    x, touch = zeros(g, (4, 8)), snb.kernel("aiv", name="touch")(lambda view: None)
    for _ in range(25):
        row, column = chance.randrange(4), chance.randrange(8)
        view = x[row : chance.randint(row + 1, 4), column : chance.randint(column + 1, 8)]
        g.submit(touch, chance.choice([Input, InOut, Output])(view))
    for finding in g.check(values=False).findings:
        assert finding.kind == "false_edge" or finding.tasks[1]._record.args[0].tag is Tag.OUTPUT
        assert "capture" not in str(finding)


def test_a_write_that_covers_a_reader_takes_its_entry_away():
    g = read_then_write("auto-war")
    x = g.tasks[1].args[0].tensor
    g.submit(clear, InOut(x))
    assert [(edge.pred.index, edge.succ.index) for edge in g.edges] == [(0, 1), (1, 2)]


def test_a_saved_run_keeps_its_rules_and_a_bare_capture_shows_them(tmp_path):
    g = read_then_write("auto-war")
    folder = g.run().save(tmp_path / "run")
    assert snb.load(folder)._execution.program.target == g._catalog.program.target
    (folder / "simpler_nb.json").unlink()
    assert snb.load(folder)._execution.program.target.dependencies.tracks_readers


def test_the_fix_for_a_capture_names_no_type_that_depends_on_the_version(tmp_path):
    folder = read_then_write("6ebaf77").run().save(tmp_path / "run")
    (folder / "simpler_nb.json").unlink()
    capture = snb.load(folder)
    assert not capture._execution.program.target.dependencies.tracks_readers
    (race,) = capture.check().findings
    assert "set_dependencies" in race.fix and "TaskId" not in race.fix


def test_the_later_host_runtime_has_no_heap_limit():
    def two_temporaries(upstream):
        g = snb.Graph(HOST, upstream=upstream)
        for _ in range(2):
            g.submit(clear, New((256,), "float32"))
        return g

    assert [code_of(two_temporaries(each), snb.Machine(heap_bytes=1024)) for each in ("6ebaf77", "latest")] == [2, 0]


@pytest.mark.parametrize(("upstream", "code"), [("6ebaf77", 8), ("latest", 5)])
def test_reading_a_result_on_the_host_has_the_code_of_its_version(upstream, code):
    g = snb.Graph(HOST, upstream=upstream)
    g.submit(clear, Output(x := zeros(g, 4)))
    with pytest.raises(snb.Fault) as raised:
        g.read(x, (0,))
    assert raised.value.code == code


def test_later_versions_have_no_fills_and_refuse_a_graph_without_tensors():
    with pytest.raises(ValueError, match="initial values"):
        snb.Graph(upstream="latest").submit(clear, New((4,), "float32", fill=0))
    with pytest.raises(snb.Fault) as raised:
        snb.Graph(HOST, upstream="latest").submit_graph(lambda: None)
    assert raised.value.code == 5
    with pytest.raises(ValueError, match="auto-war"):
        snb.Graph(upstream="newest")


def test_implied_waits_take_no_room_in_the_dep_pool():
    def chain(upstream):
        g = snb.Graph(upstream=upstream)
        for _ in range(6):
            g.submit(clear, Output(zeros(g, 4)), after=list(g.tasks))
        return g

    assert [code_of(chain(each), snb.Machine(dep_pool=8)) for each in ("6ebaf77", "latest")] == [4, 0]
    assert list(steps_of(chain("latest").run(seed=3), "start")) == [5, 4, 3, 2, 1, 0]  # the latest first


def test_the_later_host_runtime_dispatches_early():
    def staged(upstream):
        g = snb.Graph(HOST, upstream=upstream)
        made = g.submit(clear, New((4,), "float32"), early=True).output
        g.submit(copy, Input(made), Output(zeros(g, 4)))
        return list(steps_of(g.run(), "stage"))

    assert (staged("6ebaf77"), staged("latest")) == ([], [1])


def test_tasks_in_a_recorded_graph_have_the_later_ids_and_the_usual_labels(tmp_path):
    g = snb.Graph(HOST, upstream="latest")
    g.dummy()
    whole = g.submit_graph(lambda out: g.submit(clear, Output(out)), Output(zeros(g, 4)))
    assert whole.nodes[0].id == 1 << 62 | 1 << 32 and g.why("r1t1024", "r0t1").ordered
    folder = g.run().save(tmp_path / "run")
    (folder / "simpler_nb.json").unlink()
    assert [node.id for node in snb.load(folder).tasks[1].nodes] == [whole.nodes[0].id]


def edited_capture(tmp_path, name, edit):
    folder = read_then_write("auto-war").run().save(tmp_path / "run")
    (folder / "simpler_nb.json").unlink()
    document = json.loads((folder / name).read_text())
    edit(document)
    (folder / name).write_text(json.dumps(document))
    return snb.load(folder)


def test_unknown_words_in_deps_are_named_and_its_edges_are_used(tmp_path):
    def edit(deps):
        deps["tasks"][0]["args"][0]["type"], deps["edges"][0]["source"] = "TRACKED_INPUT", "reader"
        deps |= {"runtime": "new_runtime", "hazards": []}

    capture = edited_capture(tmp_path, "deps.json", edit)
    unchecked = " ".join(capture.check().unchecked)
    assert len(capture.edges) == 1 and kinds(capture) == set()
    assert all(word in unchecked for word in ("TRACKED_INPUT", "reader", "new_runtime"))
    assert "`hazards`" in " ".join(capture.notes)


def test_a_later_swimlane_gives_its_last_run_and_its_skipped_tasks(tmp_path):
    def edit(timing):
        first, second = timing["aicore_tasks"]
        timing["aicore_tasks"] = [[*first, 1], [*second, 1], [*first, 2]]
        skips = [{"kind": "predicated_skip", "task_id": task, "run_epoch": task + 1} for task in (0, 1)]
        timing |= {"scheduler_records": {"streams": [{"records": skips}]}, "scheduler_tasks": {"records": []}}

    capture = edited_capture(tmp_path, "chip_swimlane_records.json", edit)
    assert set(capture._execution.trace.skipped) == {1} and len(capture._execution.trace.spans) == 1
    assert "2 runs" in " ".join(capture.notes) and "does not know" not in " ".join(capture.notes)
