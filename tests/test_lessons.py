"""Every notebook runs. A lesson's exercise cell is tagged "exercise", the cell that grades it "check", and the markdown
cell with the folded solution "solution". The check says "Not yet" as given, and "Correct" with the solution."""

import re
import symtable
import time

import nbformat
import numpy as np
import pytest
from nbclient.output_widget import OutputWidget

import simpler_nb as snb
from simpler_nb import examples
from simpler_nb.cli.lab import notebook_for
from simpler_nb.publishing import notebook_runner
from simpler_nb.publishing.exercises import run_with_solutions
from simpler_nb.publishing.notebook_runner import run_notebook
from tests.course import LESSONS, NOTEBOOKS, solution_of, tagged
from tests.kernels import fill, zeros


def execute(notebook):
    run_notebook(notebook)
    assert_no_error(notebook)


def assert_no_error(notebook):
    widgets = notebook.metadata.get("widgets", {}).get("application/vnd.jupyter.widget-state+json", {}).get("state", {})
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    outputs += [output for widget in widgets.values() for output in widget["state"].get("outputs", ())]
    assert [output for output in outputs if output["output_type"] == "error" or output.get("name") == "stderr"] == []


def texts(cell):
    return [output.get("text") or output.data["text/plain"] for output in cell.outputs]


@pytest.mark.parametrize("name", LESSONS)
def test_exercise_fails_as_given_and_passes_with_its_solution(name, monkeypatch):
    monkeypatch.delenv("SIMPLER_PYTHON", raising=False)  # as on Binder; tests/scenes runs the real scenes live
    notebook, exercises = run_with_solutions(NOTEBOOKS[name])
    assert_no_error(notebook)
    assert exercises == 1 and "Hint: " in texts(tagged(notebook, "check"))[0]


@pytest.mark.parametrize("name", LESSONS)
def test_an_exercise_rebinds_nothing_of_its_lesson(name):
    def bound(sources):
        tables = (symtable.symtable(source, name, "exec") for source in sources)
        return {symbol.get_name() for table in tables for symbol in table.get_symbols() if symbol.is_assigned()}

    notebook = nbformat.read(NOTEBOOKS[name], as_version=4)
    lesson = (cell.source for cell in notebook.cells if cell.cell_type == "code" and "tags" not in cell.metadata)
    own = [tagged(notebook, "exercise").source, tagged(notebook, "check").source, solution_of(notebook)]
    assert bound(own) and bound(own) & bound(lesson) == set()


@pytest.mark.parametrize("name", LESSONS[:-1])
def test_a_lesson_links_to_the_next(name):
    last = nbformat.read(NOTEBOOKS[name], as_version=4).cells[-1]
    assert f"({LESSONS[LESSONS.index(name) + 1]}.ipynb)" in last.source


def test_a_reply_that_arrives_while_the_runner_is_busy_is_not_slept_through(monkeypatch):
    """The pause stands for a busy machine. A runner that sleeps wakes only at the cell's timeout."""
    send = OutputWidget.send
    monkeypatch.setattr(OutputWidget, "send", lambda *args, **kwargs: (time.sleep(0.3), send(*args, **kwargs)))
    monkeypatch.setattr(notebook_runner, "CELL_SECONDS", 90)
    sources = ["import ipywidgets; out = ipywidgets.Output()", *["with out: print(1)"] * 2, "print(2)"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    began = time.monotonic()
    execute(notebook)
    assert texts(notebook.cells[-1]) == ["2\n"] and time.monotonic() - began < notebook_runner.CELL_SECONDS


def test_the_template_uses_a_golden_file_in_the_folder(tmp_path):
    example = examples.vector()
    folder = example.graph.run().save(tmp_path / "run")
    np.savez(folder / "golden.npz", f=example.golden["f"] + 1)
    notebook = nbformat.read(notebook_for(folder, tmp_path), as_version=4)
    execute(notebook)
    assert any("mismatch, first" in text for cell in notebook.cells if "outputs" in cell for text in texts(cell))


def test_the_template_reaches_the_debugger_although_its_golden_values_fit_several_tensors(tmp_path, monkeypatch):
    g = snb.Graph()
    for value in (1.0, 2.0):
        g.submit(fill, snb.Output(zeros(g, 4)), value)
    folder = g.run().save(tmp_path / "run")
    (folder / "simpler_nb.json").unlink()  # as in a real output folder, which has no names
    np.savez(tmp_path / "good.npz", y=np.ones(4, "float32"), z=np.ones(4, "float32"))
    monkeypatch.chdir(tmp_path)
    notebook = nbformat.read(notebook_for(folder, tmp_path, tmp_path / "good.npz"), as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell("print(os.path.exists('good.npz'))"))
    execute(notebook)
    said = [text for cell in notebook.cells if "outputs" in cell for text in texts(cell)]
    assert any("bind=" in text for text in said) and said[-2].startswith("<Debugger") and said[-1] == "True\n"


def test_the_template_runs_without_a_path():
    notebook = nbformat.read(NOTEBOOKS["debug-my-capture"], as_version=4)
    execute(notebook)
    assert any(text.startswith("<Capture") for cell in notebook.cells if "outputs" in cell for text in texts(cell))


def test_the_index_links_every_notebook():
    links = re.findall(r"\(([\w-]+)\.ipynb\)", NOTEBOOKS["00-index"].read_text("utf-8"))
    assert set(links) == NOTEBOOKS.keys() - {"00-index"}


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_notebooks_are_committed_without_outputs(name):
    notebook = nbformat.read(NOTEBOOKS[name], as_version=4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    assert "widgets" not in notebook.metadata
