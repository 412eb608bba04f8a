from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import ml_dtypes
import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb import Input, New, Output, examples
from tests.kernels import copy, fill, zeros

A, W = np.random.default_rng(0).random((2, 64, 64), "float32") + 1


@snb.kernel("aiv")
def prepare(source, w):
    w[...] = source
    w[:, 60:64] = 0


@snb.kernel("aic")
def matmul(a, w, out):
    out[...] = a @ w


@pytest.fixture(scope="module")
def faulty():
    g = snb.Graph()
    w = g.submit(prepare, Input(g.tensor(W)), New((64, 64), name="w")).output
    g.submit(matmul, Input(g.tensor(A)), Input(w), Output(zeros(g, (64, 64), "out")))
    g.submit(fill, Output(zeros(g, 2, "other")), 1)
    return g.run()


def test_a_final_golden_narrows_the_suspects(faulty):
    first = faulty.compare({"out": A @ W, "other": [1, 1]}).first
    assert (first.task.name, first.cause, [task.name for task in first.suspects]) == (
        "matmul",
        "undecided",
        ["prepare", "matmul"],
    )
    assert faulty.check().ok and faulty.compare().ok


@pytest.mark.parametrize(
    "arguments",
    [
        {"golden": {"out": A @ W, "w": W}},
        {"golden": {("prepare", 1): W}},
        {"reference": {prepare: lambda source: source, "matmul": matmul}},
        {"reference": {0: lambda source, w: np.copyto(w, source)}},
    ],
)
def test_intermediates_or_references_name_the_kernel(faulty, arguments):
    first = faulty.compare(**arguments).first
    assert (first.task.name, first.cause, first.difference.where, first.difference.wrong) == (
        "prepare",
        "kernel",
        "columns 60:64",
        256,
    )
    assert "inside the kernel `prepare`" in str(first)


def test_a_task_can_be_right_given_its_input(faulty):
    first = faulty.compare({"out": A @ W}, reference={matmul: lambda a, w: a @ w}).first
    assert (first.task.name, first.cause, [task.name for task in first.suspects]) == ("matmul", "input", ["prepare"])


def compared(got, want, **options):
    g = snb.Graph()
    out = g.submit(copy, Input(g.tensor(got)), New(got.shape, got.dtype)).output
    return g.run().compare({out: want}, **options)


@pytest.mark.parametrize(
    ("got", "want", "options", "status"),
    [
        (1.000015, 1.0, {}, "match"),
        (1.000025, 1.0, {}, "mismatch"),
        (1.0, 2.0, {"rtol": 0.5, "atol": 0}, "match"),
        (2.0, 1.0, {"rtol": 0.5, "atol": 0}, "mismatch"),
        (np.nan, np.nan, {}, "mismatch"),
        (np.inf, np.inf, {}, "match"),
        (np.inf, -np.inf, {}, "mismatch"),
    ],
)
def test_the_tolerance_rule(got, want, options, status):
    assert compared(np.full(2, got, "float32"), np.full(2, want), **options).status == status


def test_the_figures():
    found = compared(np.array([3, 4, np.nan], "float32"), np.array([3, 2, 1])).first.difference
    assert (found.compared, found.wrong, found.not_finite, found.max_abs, found.max_rel) == (3, 2, 1, 2, 1)
    assert (found.relative_l2, found.cosine) == pytest.approx((2 / 13**0.5, 17 / 5 / 13**0.5))


def test_bfloat16_is_widened_before_it_is_summed():
    found = compared(np.ones(1000, ml_dtypes.bfloat16), np.full(1000, 2.0)).first.difference
    assert (found.relative_l2, found.cosine) == pytest.approx((0.5, 1))


def test_what_cannot_be_compared_is_refused_or_unknown(faulty):
    for golden, message in (
        ({"out": A[0]}, r"shape \(64,\)"),
        ({"oot": A}, "No tensor is called 'oot'"),
        ({"out": A.astype(str)}, "real numbers"),
        (A, "mapping"),
    ):
        with pytest.raises((ValueError, TypeError), match=message):
            faulty.compare(golden)
    assert faulty.compare({}).status == compared(np.zeros((0, 2), "float32"), np.zeros((0, 2))).status == "unknown"
    lean = examples.vector().graph.run(dump_level=3)
    assert lean.compare({("mul", 2): np.zeros(8)}).status == lean.compare(lean).status == "unknown"


def test_a_run_that_stopped_is_never_a_match():
    example = examples.vector()
    with pytest.raises(snb.Fault) as caught:
        example.graph.run(snb.Machine(task_window=4))
    assert caught.value.run.compare().status == caught.value.run.compare(example.golden).status == "unknown"


@pytest.mark.parametrize("pool", [lambda: ThreadPoolExecutor(2), lambda: ProcessPoolExecutor(1, get_context("spawn"))])
def test_explore_groups_schedules_by_result(pool):
    g = examples.mystery().graph
    with pool() as executor:
        outcomes = g.explore(12, executor).outcomes
    assert sorted(seed for outcome in outcomes for seed in outcome.seeds) == list(range(12))
    assert {outcome.run.compare().status for outcome in outcomes} == {"match", "mismatch"}
    assert all((g.run(seed=seed)["y"] == outcome.run["y"]).all() for outcome in outcomes for seed in outcome.seeds)


def test_two_runs_differ_when_only_the_order_of_their_writers_does():
    g = snb.Graph()
    x = zeros(g, 2)
    tasks = [g.submit(fill, Output(x), value) for value in (1, 2)]
    assert g.run(order=tasks[::-1]).compare(g.run(order=tasks)).first.cause == "race"
    assert g.run(order=tasks).compare(g.run()).ok


def test_two_runs_differ_when_a_write_has_moved():
    def run(at):
        g = snb.Graph()
        g.submit(fill, Output(zeros(g, 2)[at : at + 1]), 1)
        return g.run()

    assert run(0).compare(run(1)).status == "mismatch"


def test_scalars_are_compared_as_the_bits_of_their_slot():
    def run(scalar):
        g = snb.Graph()
        g.submit(snb.kernel("aiv", name="k")(lambda value: None), scalar)
        return g.run()

    assert [run(1.0).compare(run(other)).status for other in (0x3F800000, 1)] == ["match", "mismatch"]


def test_a_reference_that_leaves_out_an_output_verifies_nothing(faulty):
    assert faulty.compare({}, reference={prepare: lambda source, w: None}).status == "unknown"
    for function, message in (
        (lambda source: (source, source), "returned 2 values"),
        (lambda source: source[0], "shape"),
    ):
        with pytest.raises(ValueError, match=f"`prepare` r0t0.*{message}"):
            faulty.compare(reference={prepare: function})
    g = snb.Graph()
    g.submit(fill, New(2, "uint8"), 127)
    assert g.run().compare(reference={fill: lambda out, value: out.fill(0xA5)}).status == "mismatch"


def test_a_kernel_that_skips_its_tail_is_blamed():
    g = snb.Graph()
    task = g.submit(snb.kernel("aiv")(lambda out: out[:3].fill(1)), Output(zeros(g, 4, "y")))
    first = g.run().compare({"y": [1] * 4}).first
    assert (first.task, first.cause) == (task, "kernel")


def test_a_read_through_no_dep_is_blamed_on_the_race():
    g = snb.Graph()
    g.submit(fill, Output(x := zeros(g, 2)), 1)
    reader = g.submit(copy, snb.NoDep(x), Output(zeros(g, 2)))
    assert g.run(order=[reader]).compare().first.cause == "race"
