import subprocess
import sys
import warnings

import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb import InOut, Input, New, Output, examples
from simpler_nb.model.dtypes import BY_UPSTREAM_NAME
from tests.kernels import bump, copy, cube_nothing, fill, nothing, steps_of, zeros


def test_a_finishing_producer_frees_its_newest_consumer_first():
    starts = steps_of(examples.vector().graph.run(), "start")
    assert sorted(starts, key=starts.get) == [0, 2, 1, 3, 4]


def test_a_mix_block_stays_on_one_cluster_and_each_call_has_its_context():
    seen = []
    note = lambda *, block: seen.append((block.index, block.count, block.lane))  # noqa: E731
    g = snb.Graph()
    g.submit(nothing)
    g.submit(snb.Mix(aic=cube_nothing, aiv1=snb.kernel("aiv")(note)), blocks=3)
    run = g.run(snb.Machine(clusters=2))
    assert sorted(seen) == [(0, 3, 1), (1, 3, 1), (2, 3, 1)]
    cores = sorted(span.core for span in run.swimlane if span.task.index == 1)
    assert cores == ["AIC 0", "AIC 0", "AIC 1", "AIV 3", "AIV 3", "AIV 5"]


@pytest.mark.parametrize("together", [False, True])
def test_sync_start_waits_until_all_blocks_have_a_core(together):
    g = snb.Graph()
    g.submit(nothing)
    g.submit(nothing, blocks=2, sync_start=together)
    starts = {span.start for span in g.run(snb.Machine(clusters=1)).swimlane if span.task.index == 1}
    assert len(starts) == (1 if together else 2)


@pytest.mark.parametrize(
    ("value", "dtype", "runs"), [(1, "int32", True), (0, "int32", False), (200, "uint8", False), (0.5, "float32", True)]
)
def test_a_predicate_reads_sign_extended_bits(value, dtype, runs):
    g = snb.Graph()
    gate, x = g.tensor(np.array([value], dtype)), zeros(g, 1)
    g.submit(bump, InOut(x), when=(gate, 0, ">", 0))
    g.submit(bump, InOut(x))
    run = g.run()
    assert run[x] == 1 + runs
    assert (run.dump.find(g.tasks[0], 0, "after_completion") is not None) == runs
    assert run.compare().ok


def test_read_blocks_the_orchestrator_and_write_waits_for_retainers():
    g = snb.Graph()
    y = zeros(g, 2)
    t = g.submit(fill, New(2), 3).output
    assert g.read(t, 1) == 3
    g.submit(copy, Input(t), Output(y))
    g.write(t, 0, 9)
    run = g.run()
    assert steps_of(run, "complete")[0] < steps_of(run, "submit")[1]
    assert (run[y].tolist(), run[t].tolist()) == ([3, 3], [9, 3])
    assert g.check().ok


def test_a_read_that_a_schedule_changes_is_reported():
    g = snb.Graph()
    x = zeros(g, 1)
    g.submit(fill, Output(x, manual_dep=True), 4)
    assert g.read(x, 0) == 4
    with pytest.warns(UserWarning, match="0.0 in this run, but 4.0"):
        g.run()
    (finding,) = g.check().findings
    assert (finding.kind, finding.severity) == ("host_race", "error")


@pytest.mark.parametrize("name", BY_UPSTREAM_NAME)
def test_every_dtype_runs_and_starts_as_poison(name):
    dtype = BY_UPSTREAM_NAME[name]
    values = np.ones(4, dtype)
    g = snb.Graph()
    out = g.tensor(values, direction="out")
    g.submit(copy, Input(g.tensor(values)[:2]), Output(out[:2]))
    fresh = g.alloc(New(4, name.lower())).output
    run = g.run()
    assert all(run[fresh].tobytes()[:: dtype.itemsize]) and run[out][:2].tobytes() == values[:2].tobytes()
    assert run.compare({out[:2]: values[:2]}).status == "match"
    partial = run.compare({out: values})
    assert partial.status == "unknown" and "nobody wrote them: 2 elements" in partial.unchecked[0]


def test_scalars_reach_the_kernel_as_the_runtime_carries_them():
    seen = []
    g = snb.Graph()
    g.submit(snb.kernel("aiv")(lambda *scalars: seen.extend(scalars)), 0.1, -3, True, np.int16(2))
    g.run()
    assert [type(value) for value in seen] == [np.float32, int, bool, np.int16]


def test_data_is_copied_in_and_a_run_outlives_changes():
    data = np.ones(2, "float32")
    g = snb.Graph()
    x = g.tensor(data)
    data[:] = 7
    g.submit(bump, InOut(x))
    run = g.run()
    g.submit(bump, InOut(x))
    run[x][:] = 0
    assert (run[x].tolist(), g.run()[x].tolist(), len(run.tasks)) == ([2, 2], [3, 3], 1)


def test_a_seed_gives_the_same_trace_in_any_process():
    code = "from simpler_nb import examples as e; print([x.text for x in e.paged_attention().graph.run(seed=5).events])"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    g = examples.paged_attention().graph
    assert (
        printed.strip()
        == str([event.text for event in g.run(seed=5).events])
        != str([e.text for e in g.run(seed=6).events])
    )


def test_an_order_can_be_forced_unless_an_edge_or_a_wait_forbids_it():
    g = examples.vector().graph
    run = g.run(order=[g.tasks[1], g.tasks[2]])
    assert steps_of(run, "complete")[1] < steps_of(run, "start")[2]
    with pytest.raises(ValueError, match=r"(?s)`mul` r1t2 cannot run before `add` r0t0.*Creator edge"):
        g.run(order=["mul", "r0t0"])
    tight = snb.Graph()
    for _ in range(5):
        with tight.scope():
            tight.submit(nothing)
    with pytest.raises(ValueError, match="the orchestrator is blocked"):
        tight.run(snb.Machine(task_window=4), order=[tight.tasks[4], tight.tasks[0]])


EXAMPLES = {
    "vector": examples.vector,
    "vector on the host": lambda: examples.vector(100, "host_build_graph"),
    "matmul": lambda: examples.batched_matmul(size=20, tile=8),
    "attention": examples.paged_attention,
    "manual attention": lambda: examples.paged_attention(pages=3, manual=True),
    "attention on small rings": lambda: examples.paged_attention(batch=3, pages=5, small_rings=True),
    "mix": examples.mix,
    "spmd": examples.spmd,
    "decoder": examples.decoder,
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples_match_their_golden_and_have_no_findings(name):
    example = EXAMPLES[name]()
    assert [example.verify(seed).status for seed in (None, 1, 2)] == ["match"] * 3
    assert example.graph.check().groups == []
    assert example.graph.check(values=False).groups == []


def test_a_predicate_never_quietly_differs_from_its_value():
    def guarded(element, *test):
        g = snb.Graph()
        g.submit(bump, InOut(zeros(g, 1, "x")), when=(g.tensor(element), 0, *test))
        return g

    with pytest.raises(TypeError, match="bits"):
        guarded(np.float32([3]), ">", 500)
    for element, test in ((np.float32([-0.0]), ("==", 0)), (np.uint8([200]), (">", 100))):
        with pytest.warns(UserWarning, match="counts as False"):
            assert guarded(element, *test).run()["x"] == 0
    with warnings.catch_warnings(action="error"):
        assert guarded(np.float32([3]), ">", 0).run()["x"] == 1
