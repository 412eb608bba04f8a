import base64
import gc
import re
import weakref
from xml.etree import ElementTree

import pygraphviz
import pytest

import simpler_nb as snb
from simpler_nb import Input, New, Output, examples
from simpler_nb.render.graph.folding import Folding
from simpler_nb.render.graph.parts import MOST_NODES
from tests.kernels import copy, nothing, steps_of, zeros

ODD_NAMES = ["<script>alert(1)</script>", 'a "quote" & a \\N back\\', "张量", "<b>", "line\nbreak\x00"]


def svg_texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter() if element.tag.endswith("text")]


@pytest.mark.parametrize("name", ODD_NAMES)
def test_names_stay_text(name):
    g = snb.Graph()
    x = zeros(g, 2, name)
    g.submit(copy, Input(g.submit(copy, Input(x), New(2, name=name), name=name).output), Output(x))
    g.submit(copy, Input(zeros(g, 2)), Output(x), name=name)
    printable = name.replace("\n", " ").replace("\x00", " ")
    assert printable in svg_texts(g.to_svg())
    drawn = pygraphviz.AGraph(string=g.to_dot()).draw(format="svg", prog="dot")
    assert printable.strip() in [text.replace("\xa0", " ").strip() for text in svg_texts(drawn)]
    run, report = g.run(), g.check()
    shown = (g, run, report, report.groups[0], report.findings[0], run.dump, run.events, g.why(0, 2), g.critical_path())
    for subject in (*shown, run.compare({x: [1, 1]}), g.explore(2)):
        html = subject._repr_html_()
        assert "<script" not in html and "<b>" not in html
        for image in re.findall(r"svg\+xml;base64,([^\"]+)", html):
            assert not [e for e in ElementTree.fromstring(base64.b64decode(image)).iter() if e.tag.endswith("script")]


def test_every_task_of_an_irregular_graph_can_be_reached_through_small_views():
    g = snb.Graph()
    for n in range(700):
        g.submit(snb.kernel("aiv", name=f"k{n}")(nothing.function), after=g.tasks[n // 2 : n // 2 + 1])
    folder, paths, reached = Folding(g._catalog.program), [()], set()
    for path in paths:
        diagram = folder.view(path)
        assert len(diagram.nodes) <= MOST_NODES
        reached |= {node.task for node in diagram.nodes}
        paths += [node.path for node in diagram.nodes if node.path]
    assert reached - {-1} == set(range(700))


def test_the_debugger_is_driven_from_python():
    run = examples.vector().graph.run()
    debugger = run.debug()
    assert debugger.position == 0
    debugger.step(3), debugger.back()
    assert debugger.narration == run.events[1].text
    for target, kind, task in ((examples.basics.add_scalar, "start", 2), ("r1t0", "start", 1), ("p", "complete", 3)):
        debugger.run_until(target)
        assert debugger.position == steps_of(run, kind)[task]
    debugger.seek(-5), debugger.break_on(run.tasks[4]), debugger.run_until()
    assert debugger.position == steps_of(run, "start")[4]
    debugger.run_until("fault")
    assert debugger.position == debugger.steps
    assert "<img" in debugger._repr_mimebundle_()[0]["text/html"]


def test_a_fork_keeps_the_past_and_changes_what_goes_next():
    run = examples.vector().graph.run(seed=None)
    debugger, step = run.debug(), steps_of(run, "ready")[1]
    debugger.seek(step)
    with pytest.raises(ValueError, match="not ready at step"):
        debugger.fork("mul")
    debugger.fork("r1t0")
    assert debugger.narration == run.events[step - 1].text
    debugger.step()
    assert debugger.narration.startswith("`add_scalar` r1t0 starts") and run.events[step].task.index == 2


def test_a_closed_debugger_frees_its_run():
    debugger = examples.vector().graph.debug()
    dump = weakref.ref(debugger._session.execution.dump)
    debugger.close()
    gc.collect()
    assert dump() is None
