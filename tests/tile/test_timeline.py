"""A kernel's pipes as a run of the ordinary machine, and tile kernels as tasks of an ordinary graph."""

import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb import Input, New, Output
from simpler_nb import tile as tl
from simpler_nb.examples import tiles
from simpler_nb.frontends.tile.sync.hazards import unroll_for
from simpler_nb.frontends.tile.sync.timeline import PipeProgram
from simpler_nb.model.dtypes import is_poison
from tests.tile.kernels import adder, arrays, exp_then_reduce, multiplier, random_arguments, random_kernel

A, B, C = arrays((128, 128), (128, 128), (128, 128))


def test_each_pipe_is_a_lane_and_loads_overlap_the_add():
    run = adder().trace(A, B, C).sync().run()
    spans = {span.task.name: span for span in run.swimlane}
    assert {span.core for span in spans.values()} == {"MTE2", "V", "MTE3", "S"}
    assert spans["load a (i=32)"].start == spans["add (i=0)"].start
    assert not any(span.measured for span in spans.values())
    np.testing.assert_array_equal(run["c"], A + B)
    assert run.compare().ok


def test_every_missing_flag_gives_wrong_values():
    program = adder(slots=1).trace(A, B, C).sync()
    for flag in program.flags:
        broken = program.without(flag)
        assert broken.run().compare().status == "mismatch", flag
        assert any(not finding.witness().compare().ok for finding in broken.check().findings)


def test_a_missing_final_flag_leaves_a_stale_dump_even_after_an_earlier_call():
    program = adder().trace(A, B, A + B).sync()
    stale = program.without(program.flags[-1]).run().dump.find("end", 0, "after_completion").value
    assert np.isnan(stale).any()
    np.testing.assert_array_equal(program.run().dump.find("end", 0, "after_completion").value, A + B)


@pytest.mark.parametrize("target", ["a2a3", "cuda"])
def test_a_missing_barrier_gives_wrong_values(target):
    program = exp_then_reduce.trace(*arrays((8, 64), (8, 1))).sync(target)
    assert program.run().compare().ok
    assert program.without(program.barriers[0]).run().compare().status == "mismatch"


@pytest.mark.parametrize("seed", range(12))
def test_every_schedule_of_a_synced_program_gives_the_interpreters_result(seed):
    dtype = "float32" if (cube := seed % 4 == 3) else "int32"
    kernel, arguments = random_kernel(seed, dtype, size=8, cube=cube, on_chip=True), random_arguments(seed, dtype)
    program = kernel.trace(*arguments).sync(["a5", "a2a3", "cuda"][seed % 3])
    kernel(*arguments)
    out = arguments[2][tuple(slice(None, None, int(np.sign(stride))) for stride in arguments[2].strides)]
    for schedule in range(3):
        run = program.run(seed=schedule)
        got = run._execution.dump.final(
            PipeProgram(unroll_for(program._routine, "cuda"), "cuda", None)._tensors[program._routine.tensors[2]]
        )
        written = ~is_poison(got)  # an output that is never read starts poisoned
        assert written.any()
        np.testing.assert_array_equal(got[written], out[written])


def test_a_trace_keeps_the_values_that_it_was_given():
    a = A.copy()
    program = adder().trace(a, B, C).sync()
    a[...] = 0
    np.testing.assert_array_equal(program.run()["c"], A + B)


def test_tile_kernels_are_submitted_like_any_other():
    g = snb.Graph()
    a, b, f = (g.tensor(value, name=name) for name, value in zip("abf", (A, B, C), strict=True))
    c = g.submit(tiles.vadd, Input(a), Input(b), New(A.shape)).output
    d = g.submit(tiles.vadd_scalar, Input(c), New(A.shape), 1.0).output
    g.submit(multiplier(size=64), Input(d), Input(b), Output(f))
    run = g.run()
    assert g.check().ok
    assert run.compare(reference={tiles.vadd: np.add}).ok
    assert [span.core[:3] for span in sorted(run.swimlane, key=lambda span: span.start)] == ["AIV", "AIV", "AIC"]
    np.testing.assert_allclose(run[f], (A + B + 1) @ B, atol=1e-2)
    with pytest.raises(tl.TileError, match="no implicit promotion"):
        g.submit(tiles.vadd, Input(a), Input(g.tensor(np.zeros(A.shape, "int32"))), Output(f))
    assert len(g.tasks) == 3


def test_a_store_to_an_input_is_the_usual_kernel_error():
    g = snb.Graph()
    a = g.tensor(A)
    g.submit(tiles.vadd, Input(a), Input(a), Input(g.tensor(C)))
    with pytest.raises(snb.KernelError, match="tagged Input"):
        g.run()


def test_the_examples_agree_with_numpy():
    out = np.zeros_like(A)
    tiles.fused_vector_example(A, B, out)
    np.testing.assert_array_equal(out, (A + B + 1) * (A + B + 2) + (A + B))
    tiles.softmax(A[:13], out[:13])
    np.testing.assert_allclose(out[:13], np.exp(A[:13]) / np.exp(A[:13]).sum(1, keepdims=True), rtol=1e-4)
    weights, peak, total = np.ones((16, 16), "float16"), np.zeros((16, 1), "float32"), np.zeros((16, 1), "float32")
    tiles.softmax_prepare(A[:16, :11], weights, peak, total, 0.5)
    scores = A[:16, :11] * 0.5
    np.testing.assert_array_equal(peak, scores.max(1, keepdims=True))
    np.testing.assert_allclose(weights, np.pad(np.exp(scores - peak), ((0, 0), (0, 5))), atol=1e-3)
    np.testing.assert_allclose(total, weights.astype("float32").sum(1, keepdims=True), rtol=1e-6)
    for kernel, arguments in [
        (tiles.softmax_prepare, (A[:16, :11], weights, peak, total, 0.5)),
        (tiles.matmul, (A, B, out)),
        (tiles.vmul, (A, B, out)),
    ]:
        assert kernel.trace(*arguments).sync("a2a3").check().ok


def test_the_listing_marks_what_was_inserted_and_keeps_text_as_text():
    kernel = adder()
    kernel._tracer.name = "<img>"
    html = kernel.trace(A, B, C).sync()._repr_html_()
    assert html.count('<tr data-marked="True">') == str(kernel.trace(A, B, C).sync()).count("inserted") > 0
    assert "<img>" not in html


def test_the_debugger_steps_into_a_tasks_pipes_and_back_out():
    @tl.kernel
    def forgets_the_last_flag(a, c):
        x = tl.load(a, (0, 0), a.shape)
        tl.set_flag("MTE2", "MTE3", 0)
        tl.wait_flag("MTE2", "MTE3", 0)
        tl.store(c, (0, 0), x)

    g = snb.Graph()
    a, b = g.tensor(A, name="a"), g.tensor(B, name="b")
    added = g.submit(tiles.vadd, Input(a), Input(b), snb.InOut(a))
    copied = g.submit(forgets_the_last_flag, Input(a), New(A.shape))
    plain = g.submit(snb.kernel("aiv")(lambda b: None), Input(b))
    debugger = g.debug()
    debugger.seek(3)
    debugger.break_on(copied)

    debugger.step_into(added)
    debugger.seek(0)
    debugger.run_until("store c (i=96)")
    assert "starts on MTE3" in debugger.narration
    assert {group.findings[0].kind for group in debugger._session.report.groups} == {"missing", "vector_barrier"}
    np.testing.assert_array_equal(debugger._session.backend.reference().dump.array(16, 0, "after_completion"), A + B)
    debugger.step_out()
    assert (debugger.position, len(debugger._breakpoints)) == (3, 1)

    debugger.step_into(copied)
    assert [group.findings[0].kind for group in debugger._session.report.groups] == ["missing"]
    assert debugger._session.comparison.status == "mismatch"
    debugger.step_out()
    with pytest.raises(ValueError, match="does not run a tile kernel"):
        debugger.step_into(plain)


def test_a_run_of_pipes_reports_flags_and_raises_no_alarm_over_poison():
    program = adder().trace(A[:40], B[:40], np.zeros((40, 200), "float32")).sync()  # columns 128:200 are never stored
    assert program.run().compare().status == "match"
    findings = program.without(program.flags[1]).run().check().findings
    assert [finding.kind for finding in findings if finding.severity != "note"] == ["missing"]
