import copy
import itertools

import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb import InOut, Input, New, examples
from simpler_nb.backends import snapshots
from tests.kernels import zeros


def listed(run):
    return [(record.arg, record.stage[:1], record.role, record.value is not None) for record in run.dump]


def test_levels_and_marks():
    g = snb.Graph()
    g.submit(snb.kernel("aiv")(lambda *args: None), Input(zeros(g, 2)), InOut(zeros(g, 2)), 2.5, dump=[1])
    marked = [(1, "b", "inout", True), (1, "a", "inout", True)]
    assert listed(g.run(dump_level=0)) == []
    assert listed(g.run(dump_level=1)) == marked
    assert listed(g.run(dump_level=2)) == [(0, "b", "input", True), marked[0], (2, "b", "input", True), marked[1]]
    assert listed(g.run(dump_level=3)) == [(0, "b", "input", False), marked[0], (2, "b", "input", True), marked[1]]


@pytest.mark.parametrize(
    ("attribute", "flag"),
    [("dump", "DUMP_ARGS"), ("swimlane", "CHIP_SWIMLANE"), ("edges", "DEP_GEN"), ("scope_stats", "SCOPE_STATS")],
)
def test_what_is_off_says_which_flag_to_set(attribute, flag):
    example = examples.vector()
    assert len(getattr(example.graph.run(profile=snb.Profile[flag]), attribute)) > 0
    run = example.graph.run(profile=snb.Profile.ALL & ~snb.Profile[flag])
    with pytest.raises(RuntimeError, match=f"Profile.{flag}"):
        getattr(run, attribute)
    assert run.compare(example.golden).ok and run.compare().ok


def test_roles_come_from_the_widest_signature_and_lanes_share_records():
    narrow = snb.kernel("aic", func_id=7, signature=["in"])(lambda *args: None)
    wide = snb.kernel("aiv", func_id=3, signature=["in", "inout", "out", "in"])(lambda *args: None)
    g = snb.Graph()
    g.submit(snb.Mix(narrow, wide, wide), Input(zeros(g, 2)), InOut(zeros(g, 2)), New(2))
    run = g.run()
    assert [row[:3] for row in listed(run)] == [
        (0, "b", "input"),
        (1, "b", "inout"),
        (1, "a", "inout"),
        (2, "a", "output"),
    ]
    assert {tuple(record.func_ids) for record in run.dump} == {(7, 3, 3)}


def test_a_signature_that_contradicts_the_tags_is_followed_and_reported():
    g = snb.Graph()
    g.submit(snb.kernel("aiv", signature=["scalar", "out"])(lambda *args: None), *[Input(zeros(g, 2))] * 3)
    with pytest.warns(UserWarning) as caught:
        run = g.run()
    assert listed(run) == [(1, "a", "output", True)]
    assert any("argument 1 is tagged Input" in str(warning.message) for warning in caught)
    assert [(f.kind, f.severity) for f in g.check().findings] == [("signature", "warning")]


def test_spmd_repeats_the_first_stage_and_completes_with_every_write():
    @snb.kernel("aiv")
    def mark(x, *, block):
        x[block.index] = 1

    g = snb.Graph()
    task = g.submit(mark, InOut(zeros(g, 20)), blocks=20)
    run = g.run()
    assert [record.value.sum() for record in run.dump] == list(range(21))
    assert run.replay(task, block=3)[0].sum() == 4


def test_the_blocks_of_one_large_task_are_recomputed_a_few_at_a_time(monkeypatch):
    @snb.kernel("aiv")
    def mark(x, *, block):
        x[block.index] = 1

    monkeypatch.setattr(snapshots, "VALUE_BUDGET", 8192)
    g = snb.Graph()
    g.submit(mark, InOut(zeros(g, 256)), blocks=64)
    run = g.run()
    assert [record.value.sum() for record in run.dump] == list(range(65))
    pages = run._execution.dump._pages.values()
    assert pages and all(sum(page.get(0, block, 0) is not None for block in range(64)) <= 2 for page in pages)


def test_values_past_the_budget_are_recomputed(monkeypatch):
    example = examples.paged_attention(pages=6, small_rings=True)
    kept = example.graph.run(example.machine, seed=3)
    monkeypatch.setattr(snapshots, "VALUE_BUDGET", 8192)
    recomputed = example.graph.run(example.machine, seed=3)
    held = recomputed._execution.dump._snapshots
    stored = [
        *held.finals.values(),
        *(held.get(t.index, m, at) for m in (0, -1) for t in kept.tasks for at in range(len(t._record.args))),
    ]
    assert sum(map(len, {id(v): v for v in stored if isinstance(v, bytes)}.values())) <= 8192
    for ours, theirs in zip(recomputed.dump, kept.dump, strict=True):
        assert (ours.value == theirs.value).all() if hasattr(ours.value, "all") else ours.value == theirs.value
    outputs = [output for task in kept.tasks for output in task.outputs]
    assert all((recomputed[output] == kept[output]).all() for output in outputs)


def test_a_value_that_replay_cannot_reproduce_is_unknown(monkeypatch):
    monkeypatch.setattr(snapshots, "VALUE_BUDGET", 0)
    counter = itertools.count()
    g = snb.Graph()
    task = g.submit(snb.kernel("aiv")(lambda out: out.fill(next(counter))), New(4))
    run = g.run()
    assert run.dump.find(task, 0, "after_completion").value is None
    assert run.compare({(task, 0): [0] * 4}).status == "unknown"


@pytest.mark.parametrize("budget", [0, 40, 1 << 20])
@pytest.mark.parametrize("length", [7, 700])
def test_neighbouring_values_of_other_sizes_are_kept_apart(monkeypatch, budget, length):
    @snb.kernel("aiv")
    def bump(first, out, second, total):
        out[...], total[...] = 9, total + 1

    monkeypatch.setattr(snapshots, "VALUE_BUDGET", budget)
    g, values = snb.Graph(), [np.arange(3, dtype="int8"), np.arange(length, dtype="float32")]
    first, second, total = *map(g.tensor, values), g.tensor(np.arange(6, dtype="int16").reshape(2, 3)).T
    tasks = [g.submit(bump, Input(first), New(5, "int16"), Input(second), InOut(total)) for _ in range(3)]
    dump, start = g.run().dump, np.arange(6).reshape(2, 3).T
    for turn, task in enumerate(tasks):
        expected = [(0, "before_dispatch", values[0]), (2, "before_dispatch", values[1])]
        expected += [(3, "before_dispatch", start + turn), (3, "after_completion", start + turn + 1)]
        for arg, stage, value in [*expected, (1, "after_completion", [9] * 5)]:
            assert np.array_equal(dump.find(task, arg, stage).value, value)


def test_a_copy_of_a_run_keeps_its_values():
    g = snb.Graph()
    fill = snb.kernel("aiv")(lambda empty, out: out.fill(3))
    task = g.submit(fill, Input(g.tensor(np.zeros(0, "float32"))), New(4, name="out"))
    run = copy.deepcopy(g.run())
    assert run["out"].tolist() == run.dump.find(task.id, 1, "after_completion").value.tolist() == [3] * 4
