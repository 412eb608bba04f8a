"""Bugs of the orchestration: with right kernels, a wrong result is never a match, and never a kernel's fault."""

import random

import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb import InOut, Input, New, Output
from tests.analysis.planted import in_form
from tests.kernels import accumulate, add, bump, copy, counting, fill, zeros

subtract = snb.kernel("aiv", name="subtract")(lambda a, b, out: np.subtract(a, b, out=out))
scale = snb.kernel("aiv", name="scale")(lambda a, out, by=1.0: np.multiply(a, by, out=out))


@snb.kernel("aiv")
def bump_own(x, *, block):
    x[block.index] += 1


def submit_step(g, kind, a, b, out, slip):
    """One task that reads `a` and `b`, and leaves its result in `out`, but for the slip."""
    target = New(4) if slip == "new" else Output(out)
    when = (zeros(g, 1, dtype="int32"), 0, ">", 0) if slip == "skipped" else None
    for _ in range({"dropped": 0, "twice": 2}.get(slip, 1)):
        if kind == "add":
            g.submit(subtract if slip == "own" else add, Input(a), Input(b), target, when=when)
        elif kind == "scale":
            g.submit(scale, Input(a), target, *(() if slip == "own" else (3.0,)), when=when)
        elif kind == "blocks":
            g.submit(bump_own, InOut(out), blocks=3 if slip == "own" else 4, when=when)
        else:
            total = g.submit(accumulate, Input(a), New(4, fill=2.0 if slip == "own" else 1.0)).output
            g.submit(copy, Input(total), target, when=when)
    if slip == "host":
        g.write(out, 1, -7.0)


def run_of(seed, slip=None):
    rng, g = random.Random(seed), snb.Graph()
    tensors, steps = [counting(g, 4, "x")], rng.randint(1, 5)
    slipped = rng.randrange(steps)
    for step in range(steps):
        a, b, out = rng.choice(tensors), rng.choice(tensors), zeros(g, 4, f"t{step}")
        submit_step(g, rng.choice(["add", "scale", "blocks", "fill"]), a, b, out, slip if step == slipped else None)
        tensors.append(out)
    return g.run(), [tensor.name for tensor in tensors]


@pytest.mark.parametrize("slip", ["new", "skipped", "dropped", "twice", "own", "host"])
@pytest.mark.parametrize("form", ["live", "saved"])
def test_a_slip_is_no_match_and_blames_no_kernel(form, slip, tmp_path, seeds=12):
    differing = 0
    for seed in range(seeds):
        (good, names), (bad, _) = run_of(seed), run_of(seed, slip)
        if all(np.array_equal(good[name], bad[name]) for name in names):
            continue
        differing += 1
        good, bad = in_form(good, form, tmp_path / f"good{seed}"), in_form(bad, form, tmp_path / f"bad{seed}")
        for comparison in (bad.compare(good), good.compare(bad)):
            assert comparison.status == "mismatch" and comparison.first.cause != "kernel", (seed, str(comparison))
    assert differing


def test_a_result_left_in_new_memory_is_named(tmp_path):
    def run(target):
        g = snb.Graph()
        x, y = counting(g, 4, "x"), zeros(g, 4, "y")
        g.submit(copy, Input(x), target(y))
        return g.run()

    bad, good = run(lambda _: New(4)), run(Output)
    assert bad.compare(good).first.cause == "view" and "No task writes `y`" in str(bad.compare(good))
    captured = in_form(bad, "measured", tmp_path / "bad").compare(in_form(good, "measured", tmp_path / "good"))
    assert captured.status == "unknown" and "Only the other run has" in captured.unchecked[0]


def test_a_write_by_the_orchestration_is_named_by_its_line():
    g = snb.Graph()
    y = zeros(g, 4, "y")
    g.submit(fill, Output(y), 2.0)
    g.write(y, 0, 99)
    first = g.run().compare({"y": [2, 2, 2, 2]}).first
    assert (first.cause, first.task) == ("input", None) and "99.0 to `y[0:1]` at test_orchestration.py" in str(first)
    assert g.run().compare({"y": [99, 3, 3, 3]}).first.cause == "kernel"
    g.submit(snb.kernel("aiv")(lambda y: y.fill(99)), Output(y))
    assert g.run().compare({"y": [2, 99, 99, 99]}).first.cause == "kernel"


@pytest.mark.parametrize("by_host", [False, True])
def test_golden_values_do_not_blame_the_reader_of_what_no_kernel_wrote(by_host):
    g = snb.Graph()
    t = zeros(g, 4, "t")
    if by_host:
        g.write(t, 0, 5)
    else:
        g.submit(fill, Output(t), 2.0, when=(zeros(g, 1, dtype="int32"), 0, ">", 0))
    g.submit(copy, Input(t), Output(zeros(g, 4, "y")))
    first = g.run().compare({"y": [2, 2, 2, 2]}).first
    assert first.cause == "undecided" and len(first.suspects) == len(g.tasks)
    assert ("orchestration's write of 5" if by_host else "its predicate was false") in str(first)


@pytest.mark.parametrize("replacement", [[], [subtract], [add, add]])
def test_a_changed_task_shifts_the_pairing_of_no_other(replacement):
    def run(kernels):
        g = snb.Graph()
        x, out = counting(g, 4, "x"), zeros(g, (4, 4), "out")
        for row, of_row in enumerate([[add], kernels, [add], [add]]):
            g.submit(bump, InOut(x))
            for kernel in of_row:
                g.submit(kernel, Input(x), Input(x), Output(out[row : row + 1]))
        return g.run()

    comparison = run(replacement).compare(run([add]))
    assert not comparison.view_changes and not comparison.ok


def test_what_a_kernel_writes_beyond_its_reference_is_unseen():
    def compared(rest):
        g = snb.Graph()
        g.submit(snb.kernel("aiv", name="put")(lambda y: np.copyto(y, [2, 2, rest, rest])), Output(zeros(g, 4)))
        return g.run().compare(reference={"put": lambda y: y[:2].fill(2)}).status

    assert (compared(0), compared(99)) == ("match", "unknown")


def test_elements_that_every_task_leaves_out_are_called_so():
    g = snb.Graph()
    x = zeros(g, 4, "x")
    for _ in range(2):
        g.submit(bump_own, InOut(x), blocks=3)
    assert "No kernel was seen to write the wrong elements" in str(g.run().compare({"x": [2, 2, 2, 2]}))


def test_a_dropped_task_is_not_blamed_on_the_kernel_that_writes_beside_it():
    def run(cleared):
        g = snb.Graph()
        y = counting(g, 4, "y")
        if cleared:
            g.submit(fill, Output(y), 0.0)
        g.submit(snb.kernel("aiv", name="half")(lambda y: y[:2].fill(7)), Output(y), after=g.tasks)
        return g.run()

    first = run(False).compare(run(True)).first
    assert first.cause == "undecided" and "Only the other run has `fill`" in str(first)
