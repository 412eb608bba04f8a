"""The graph is what the cells say from top to bottom, or its picture says that it is not, and where to run from."""

import html
import random
import re

import pytest

from tests.api.front_end import Notebook

SET_UP = """import numpy as np, simpler_nb as snb
from simpler_nb import InOut, New
inc = snb.kernel("aiv", name="inc")(lambda x: np.add(x, 1, out=x))
double = snb.kernel("aiv", name="double")(lambda x: np.multiply(x, 2, out=x))
fill = snb.kernel("aiv", name="fill")(lambda out: out.fill(1))"""
GRAPH = "g = snb.Graph(); x = g.tensor(np.zeros(1, 'float32'), name='x')"
A, B, C = (f"g.submit({k}, InOut(x), name='{name}');" for k, name in zip(("inc", "double", "inc"), "ABC", strict=True))
RESULT = "print(g.run()[x][0])"
BEHIND = "out of date"


def names(notebook):
    return "".join(notebook.value("[task.name for task in g.tasks]"))


def picture(notebook):
    return html.unescape(re.sub("<style>.*?</style>|<[^>]*>", "", notebook.value("view.value"), flags=re.DOTALL))


def started(kernel, *sources, **options):
    kernel("from simpler_nb.render.graph import dot; dot._command = list")  # the plain layout starts no process
    notebook = Notebook(kernel, SET_UP, GRAPH, "view = g.live()", *sources, **options)
    notebook.run_from(0)
    return notebook


@pytest.mark.parametrize("extension", [True, False])
def test_a_deleted_cell_takes_its_task_with_it(kernel, extension):
    notebook = started(kernel, A, B, C, RESULT, extension=extension)
    notebook.delete(4)
    assert "is gone, the graph dropped 2 tasks (B and C)" in notebook.run(4)
    assert notebook.run(5) == "2.0"
    notebook.insert(4, B)
    notebook.run_from(4 if extension else 1)
    assert notebook.run(6) == "3.0" and names(notebook) == "ABC"


def test_a_deletion_that_is_undone_is_missed_until_the_cell_runs(kernel):
    notebook = started(kernel, A, B, RESULT)
    before = dict(notebook.cells)
    notebook.delete(4), notebook.run(4), notebook.restore(before)
    assert BEHIND in notebook.run(5) and notebook.run_from(4) == "2.0"


def test_a_cell_is_named_by_the_number_in_its_margin(kernel):
    notebook = started(kernel, A)
    notebook.edit(3, f"print(get_ipython().displayhook.exec_result.execution_count); {B} 1/0")
    number = notebook.run(3).split()[0]
    assert set(re.findall(r"cell \[(\d+)\]", picture(notebook))) == {number}


def test_an_emptied_cell_does_too(kernel):
    notebook = started(kernel, A, B, C, RESULT)
    notebook.edit(4, "")
    assert "has been emptied" in picture(notebook)
    assert notebook.run_from(4) == "2.0" and BEHIND not in picture(notebook)


def test_a_cell_run_out_of_turn_lands_in_its_place(kernel):
    notebook = started(kernel)
    for source in (A, B, C, RESULT):
        notebook.insert(99, source)
    notebook.run(3, 5)
    assert re.search(rf"{BEHIND}.*Run the cell `g.submit\(double", notebook.run(6))
    assert "dropped 1 task (C)" in notebook.run(4)
    assert notebook.run(5) == "" and notebook.run(6) == "3.0"


def test_a_live_picture_goes_on_with_the_graph_that_replaces_its_own(kernel):
    notebook = started(kernel, A, B)
    notebook.run(1)
    assert "0 tasks" in picture(notebook) and BEHIND in picture(notebook)
    notebook.run(3, 4)
    assert "Live graph: 2 tasks" in picture(notebook)
    notebook.insert(99, "g = None"), notebook.run(-1)
    assert "no longer live" in picture(notebook)


def test_a_cell_that_fails_after_a_submit_leaves_all_as_it_was(kernel):
    make = "b = g.submit(fill, New(1), name='M').output"
    notebook = started(kernel, make, "g.submit(inc, InOut(b), name='U');")
    notebook.edit(3, f"{make}\n1/0")
    said = notebook.run(3)
    assert "undone. The graph has 2 tasks" in said and "dropped" not in said
    assert "dropped 1 task (U)" in notebook.run(4) and names(notebook) == "MU"


@pytest.mark.parametrize(("cell", "words"), [(None, "which cell is running"), ("a", "the order of the cells")])
def test_a_front_end_that_tells_less_is_told_so_once(kernel, cell, words):
    kernel(SET_UP), kernel(GRAPH, cell and "graph")
    kernel("from simpler_nb.frontends.notebook import cells; cells.tracker.unsaid = cells.CellTracker().unsaid")
    assert [words in kernel(A, cell) for _ in range(3)] == [True, False, False]


def edit_at_random(notebook, rng, labels):
    def submit():
        line = f"g.submit(inc, InOut(x), name='{next(labels)}');"
        return rng.choice([line] * 5 + [f"with g.scope(): {line}", f"{line} 1/0", f"len(g.tasks)  # {next(labels)}"])

    position, other = (rng.randrange(3, len(notebook.cells) + 1) for _ in range(2))
    action = rng.choice(["insert", "edit", "empty", "move", "delete", "graph", "run", "run", "run", "run down"])
    if action == "insert" or position == len(notebook.cells):
        notebook.insert(position, submit())
    elif action in ("edit", "empty"):
        notebook.edit(position, submit() if action == "edit" else "")
    elif action == "move":
        notebook.move(position, other)
    elif action == "delete":
        notebook.delete(position)
    elif action == "run down":
        notebook.run_from(position)
    else:
        notebook.run(1 if action == "graph" else position)


@pytest.mark.parametrize("seed", range(12))
def test_after_any_edits_the_graph_is_right_or_its_advice_makes_it_so(kernel, seed):
    rng, labels = random.Random(seed), map(chr, range(0x4E00, 0x9FFF))
    notebook = started(kernel, A, B, C)

    def what_the_cells_say():
        sound = (source for source in list(notebook.cells.values())[3:] if "1/0" not in source)
        return "".join(re.findall("name='(.)'", "".join(sound)))

    history = []
    for _ in range(30):
        history.append(dict(notebook.cells))
        notebook.restore(rng.choice(history[-4:])) if rng.random() < 0.15 else edit_at_random(notebook, rng, labels)
        words, sources = picture(notebook), list(notebook.cells.values())
        fails = any("1/0" in source for source in sources)
        if BEHIND not in words:
            assert names(notebook) == what_the_cells_say() and not fails, sources
        elif not fails and rng.random() < 0.5:
            if named := re.search(r"Run (?:cell \[\d+\] \(|the cell )(.*?)…?\)? and the cells below", words):
                notebook.run_from(next(at for at, source in enumerate(sources) if source.startswith(named[1])))
            else:
                assert "Run any cell" in words
                notebook.run(0)
            assert names(notebook) == what_the_cells_say() and BEHIND not in picture(notebook), (words, sources)


LOOP = "for _ in range(N): g.submit(inc, InOut(x))"
HELPER = "def add_tasks():\n    for _ in range({}): g.submit(inc, InOut(x))"


@pytest.mark.parametrize("extension", [True, False])
@pytest.mark.parametrize(
    ("cells", "edit", "run_from"),
    [
        (["N = 2", LOOP], "N = 4", "for _ in"),
        ([HELPER.format(2), "add_tasks()"], HELPER.format(4), "add_tasks()"),
        (["N = 2", HELPER.format("N"), "add_tasks()"], "N = 4", "add_tasks()"),
        (["N = 2", f"{HELPER.format('N')}\nadd_tasks()"], "N = 4", "def add_tasks"),
        (["half = 1", "N = 2 * half", LOOP], "half = 2", "N = 2 * half"),
        (["sizes = {'n': 2}", LOOP.replace("(N)", "(sizes['n'])")], "sizes['n'] = 4", "for _ in"),
        (["data = np.full(1, 2)", LOOP.replace("(N)", "(data[0])")], "data = np.full(1, 4)", "for _ in"),
        (
            ["step = snb.kernel('aiv', name='step')(lambda x: x.fill(2))", "g.submit(step, InOut(x));"],
            "step = snb.kernel('aiv', name='step')(lambda x: x.fill(4))",
            "g.submit(step",
        ),
    ],
    ids=["constant", "helper", "helper's constant", "own helper", "derived", "in place", "array", "kernel"],
)
def test_a_changed_variable_names_the_cell_to_run_from(kernel, cells, edit, run_from, extension):
    notebook = started(kernel, *cells, RESULT, extension=extension)
    last = len(notebook.cells) - 1
    assert notebook.run(3, last) == "2.0" and "Live graph" in picture(notebook)
    notebook.edit(3, edit), notebook.run(3), notebook.run(3)
    assert BEHIND in notebook.run(last)
    assert "Live" not in picture(notebook) and f"({run_from}" in picture(notebook)
    assert notebook.run_from(4) == "4.0" and "Live graph" in picture(notebook)


@pytest.mark.parametrize("extension", [True, False])
def test_a_name_that_is_used_again_for_something_else_leaves_the_graph_current(kernel, extension):
    notebook = started(kernel, "N = 2; _ = 1; other = 1", LOOP, "N = 8", RESULT, extension=extension)
    notebook.edit(3, "N = 2; _ = 5; other = 5")
    assert notebook.run(0, 3, 5, 6) == "2.0" and "Live graph" in picture(notebook)
