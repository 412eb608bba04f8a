"""What Python gives the debugger, without a browser."""

import linecache
import random
from bisect import bisect_right

import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb import InOut, Input, New, Output, examples
from simpler_nb.model.program import SourceLine
from simpler_nb.model.source_text import unchanged_text
from simpler_nb.model.trace import State
from simpler_nb.render.debugger import requests
from tests.kernels import accumulate, bump, copy, counting, fill, steps_of, zeros


def racy_graph(seed):
    rng, g = random.Random(seed), snb.Graph()
    tensors = [counting(g, 8, name) for name in "abc"]
    for number in range(rng.randint(2, 6)):
        start, length = rng.choice([(0, 8), (0, 4), (4, 4), (2, 4)])
        source, target = (tensor[start : start + length] for tensor in rng.sample(tensors, 2))
        choices = [(fill, Output(target), number + 0.5), (copy, Input(source), Output(target))]
        g.submit(*rng.choice([*choices, (accumulate, Input(source), InOut(target))]))
    return g


@pytest.mark.parametrize("seed", range(40))
def test_a_witness_opens_on_the_difference_that_it_quotes(seed):
    session = racy_graph(seed).run()._session(None)
    for number, finding in enumerate(session.scene.verdicts.findings):
        verdicts = (witness := session.witness_of(number)).scene.verdicts if finding.has_witness else None
        if verdicts and verdicts.banner.tone == "error":
            value = witness.answer(requests.AskValue(verdicts.opening.moment))
            plane = value.planes[0]
            assert value.summary in verdicts.banner.text and value.first is not None
            assert np.array_equal(plane.flags & 1 > 0, plane.got != plane.want)


@pytest.mark.parametrize("as_comparison", [False, True])
def test_a_fork_keeps_the_golden_values_and_the_tolerance(as_comparison):
    example = examples.vector()
    run, golden = example.graph.run(), {"f": example.golden["f"] + 0.25}
    debugger = run.debug(run.compare(golden, atol=1) if as_comparison else golden)
    debugger.seek(left := steps_of(run, "ready")[1])
    debugger.fork("r1t0")
    comparison = debugger._session.comparison
    assert (comparison.status, comparison.items[0].source) == ("match" if as_comparison else "mismatch", "golden")
    debugger.step(5), debugger.step_out()
    assert debugger.position == left


def test_it_opens_on_what_matters_and_run_until_still_starts_from_the_beginning():
    example = examples.mystery()
    run = example.graph.run()
    debugger, first = run.debug(example.golden), run.compare(example.golden).first
    assert (debugger.position, debugger.selection["task"]) == (
        steps_of(run, "complete")[first.task.index],
        first.task.index,
    )
    debugger.run_until("r1t1")
    assert debugger.position == steps_of(run, "start")[1]


def test_breakpoints_tell_apart_kernels_and_tensors_of_one_name():
    g, namesake = snb.Graph(), snb.kernel("aiv", name="bump")(bump.function)
    first, second = zeros(g, 2, "x"), zeros(g, 2, "x")
    g.submit(bump, InOut(first), name="own")
    g.submit(namesake, InOut(second), after=g.tasks[0])
    run = g.run()
    for target, kind, task in (
        (bump, "start", 0),
        (namesake, "start", 1),
        (second, "complete", 1),
        (first[:1], "complete", 0),
    ):
        debugger = run.debug()
        debugger.break_on(target), debugger.run_until()
        assert debugger.position == steps_of(run, kind)[task]
        debugger.run_until()
        assert debugger.position == debugger.steps
    with pytest.raises(ValueError, match="Several tensors are called 'x'"):
        debugger.break_on("x")


@pytest.mark.parametrize("seed", range(10))
def test_the_rings_agree_with_the_runtime_s_own_statistics(seed):
    rng, g = random.Random(seed), snb.Graph()
    for _ in range(30):
        with g.scope():
            made = g.submit(fill, New(256 * rng.randint(1, 3)), 1.0).output
            g.submit(copy, Input(made), New(made.shape))
    run = g.run(snb.Machine(heap_bytes=16384), seed=seed)
    (ring,) = run._session(None).answer(requests.AskRings()).rings
    ends = [event.step for event in run.events if event.kind == "scope_end"]
    for step, stat in zip(ends, [s for s in run.scope_stats if s.phase == "end" and s.depth], strict=False):
        now = bisect_right(ring.steps, step) - 1
        assert (ring.tail[now], ring.head[now]) == (stat.task_window_start, stat.task_window_end)
        assert ring.bytes[now] == stat.heap_end - stat.heap_start
        assert run._execution.trace.states_at(step)[ring.tasks[ring.tail[now]]] < State.RECLAIMED


def test_source_that_has_changed_since_is_not_shown_as_the_run_s(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("# a comment\ng.submit(fill, New(2), 1.0)\n")
    g = snb.Graph()
    exec(compile(script.read_text(), script, "exec"), {"g": g, "fill": fill, "New": New})
    assert [row.number for row in g.run()._session(None).lines.files.files[0].rows] == [1, 2]
    script.write_text("something = 'else'\nentirely = True\n")
    linecache.checkcache()
    (file,) = g.run()._session(None).lines.files.files
    assert [row.number for row in file.rows] == [2] and "submit" in file.rows[0].html


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("gbk", "\n")])
def test_cpp_is_read_as_people_save_it(tmp_path, encoding, newline):
    (path := tmp_path / "orchestration.cpp").write_text("submit(a);\n// 张量\nsubmit(b);\n", encoding, newline=newline)
    lines = [SourceLine(path.name, at, f"submit({name});", str(path)) for at, name in ((1, "a"), (3, "b"))]
    assert unchanged_text(lines)[::2] == ["submit(a);", "submit(b);"]


def test_a_page_grows_in_step_with_the_tasks_on_one_tensor(tmp_path):
    def size(tasks):
        g = snb.Graph()
        x = counting(g, 4)
        for _ in range(tasks):
            g.submit(bump, InOut(x))
        return g.run().to_html(tmp_path / "page.html").stat().st_size

    empty = size(1)
    assert size(600) - empty < 4 * (size(200) - empty)
