"""`to_cpp`, as far as it can be tested with no compiler. tests/scenes/test_written.py runs what it writes."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simpler_nb as snb
from simpler_nb import InOut, Input, New, Output, examples
from simpler_nb.codegen.scene.files import orchestration_of
from simpler_nb.codegen.scene.loops import Forms, LoopForm
from simpler_nb.render.debugger import requests
from tests.conformance.generating import generate
from tests.conformance.programs import graph_of
from tests.kernels import bump, copy, fill, zeros


def expanded(forms, form_numbers, numbers):
    numbers = list(numbers)
    for number in form_numbers:
        form, own, numbers = forms.all[number], numbers[: forms.holes[number]], numbers[forms.holes[number] :]
        if not isinstance(form, LoopForm):
            yield form, own
            continue
        for turn in range(own[0]):
            yield from expanded(
                forms, form.body, (a + turn * step for a, step in zip(own[1:], form.steps, strict=True))
            )


_RUN = st.tuples(st.text("abc", min_size=1, max_size=3), st.integers(1, 5), st.integers(-2, 2))


@given(st.lists(_RUN, max_size=4), st.integers(1, 4))
def test_loops_give_the_statements_that_they_stand_for(runs, rounds):
    statements = [
        (name, [outer + turn * step])
        for outer in range(rounds)
        for names, turns, step in runs
        for turn in range(turns)
        for name in names
    ]
    forms = Forms()
    items = forms.with_loops([forms.item(*statement) for statement in statements])
    assert list(expanded(forms, [item.form for item in items], (n for i in items for n in i.numbers))) == statements


def loops(graph):
    return re.findall(r"for \(uint32_t \w = 0; \w < (.*?);", graph.to_cpp())


def test_a_regular_loop_stays_a_loop_however_long():
    g = snb.Graph()
    x, y = zeros(g, (50, 400), "x"), zeros(g, (50, 400), "y")
    for row in range(50):
        with g.scope():
            for column in range(0, 400, 4):
                part = g.submit(copy, Input(x[row : row + 1, column : column + 4]), New((1, 4), name="part")).output
                g.submit(copy, Input(part), Output(y[row : row + 1, column : column + 4]))
    assert len(g.tasks) == 10_000 and loops(g) == ["50", "100"] and len(g.to_cpp().splitlines()) < 60


def test_a_triangle_is_two_loops_and_irregular_numbers_are_none():
    triangle, irregular = snb.Graph(), snb.Graph()
    x, y = zeros(triangle, (8, 8)), zeros(irregular, 4)
    for row in range(3, 8):
        with triangle.scope():
            for column in range(row):
                triangle.submit(bump, InOut(x[row : row + 1, column : column + 1]))
    for value in (1.0, 1.0, 5.0, 1.0):
        irregular.submit(fill, Output(y), value)
    assert loops(triangle) == ["5", "i + 3"] and loops(irregular) == []


@pytest.mark.parametrize("seed", range(12))
def test_each_task_leads_to_the_lines_that_submit_it(seed):
    program = graph_of(generate(seed))._catalog.program
    orchestration = orchestration_of(program, program.target)
    lines, task_lines = str(orchestration.code).splitlines(), dict(orchestration.task_lines)
    assert list(task_lines) == [task.index for task in program.tasks if not task.is_node]
    calls = {"alloc": "alloc_tensors(", "mix": "rt_submit_task("}
    for task in map(program.tasks.__getitem__, task_lines):
        text = "\n".join(lines[at] for at in task_lines[task.index])
        assert ("rt_submit_graph(" if task.nodes else calls.get(task.kind, f"rt_submit_{task.kind}_task(")) in text
        assert len(re.findall(r"args\.add_(?!scalar)", text)) == len(task.args)


def test_each_version_gets_its_own_spellings():
    def text(upstream):
        g = snb.Graph(upstream=upstream)
        with g.scope():
            g.submit(bump, InOut(zeros(g, 4)))
        return g.to_cpp()

    assert "PTO2_SCOPE()" in text("6ebaf77") and "SIMPLER_SCOPE()" in text("latest") and "PTO2" not in text("latest")


def test_a_value_that_python_read_is_remarked_on_in_the_code_and_the_result():
    g = snb.Graph()
    x = zeros(g, 4)
    if g.read(x, 0) == 0:
        g.submit(bump, InOut(x))
    source = g.to_cpp()
    (note,) = source.notes
    assert "test_orchestration.py:" in note and "may have decided" in source and "get_tensor_data<float>" in source
    assert "g.read gave a value" in source._repr_html_()


@pytest.mark.parametrize("name", ["int", "args", "a\n#error", "x; system(1)", "\u5f20\u91cf", "<b>", "NULL", "1"])
def test_a_name_stays_text(name):
    g = snb.Graph()
    kernel = snb.kernel("aiv", name=name)(lambda *_: None)
    g.submit(kernel, Input(zeros(g, 4, name)), New(4, name=name), name=name)
    source = g.to_cpp()
    declared = re.findall(r"ChipTensor &?(\S+?)(?: =|;)", source)
    assert len(set(declared)) == 2 and all(re.fullmatch(r"[A-Za-z]\w*", each, re.ASCII) for each in declared)
    assert name not in declared and "#error" not in source and "<b>" not in source._repr_html_().partition("listing")[2]


def test_only_a_graph_from_python_offers_its_cpp_in_the_debugger(tmp_path):
    run = examples.vector().graph.run()
    session = run._session(None)
    listing = session.answer(requests.AskCpp())
    assert session.scene.has_cpp and list(listing.first) == sorted(listing.first) and all(listing.end > listing.first)
    assert not snb.load(run.save(tmp_path / "run"))._session(None).scene.has_cpp


def test_too_many_tensors_for_an_orchestration_are_refused():
    g = snb.Graph()
    for _ in range(257):
        g.tensor(np.zeros(1, "float32"))
    with pytest.raises(ValueError, match="at most 256"):
        g.to_cpp()
