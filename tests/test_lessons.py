"""Every notebook runs. A lesson's exercise cell is tagged "exercise", the cell that grades it "check", and the markdown
cell with the folded solution "solution". The check says "Not yet" as given, and "Correct" with the solution."""

import re

import nbformat
import pytest

from simpler_nb.cli.lab import lessons
from simpler_nb.cli.site import run_notebook

NOTEBOOKS = {path.stem: path for path in lessons()}
LESSONS = [name for name in NOTEBOOKS if re.match(r"(?!00)\d\d-", name)]


def tagged(notebook, tag):
    (cell,) = (cell for cell in notebook.cells if tag in cell.metadata.get("tags", ()))
    return cell


def execute(notebook):
    run_notebook(notebook)
    widgets = notebook.metadata.get("widgets", {}).get("application/vnd.jupyter.widget-state+json", {}).get("state", {})
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    outputs += [output for widget in widgets.values() for output in widget["state"].get("outputs", ())]
    assert [output for output in outputs if output["output_type"] == "error" or output.get("name") == "stderr"] == []


def texts(cell):
    return [output.get("text") or output.data["text/plain"] for output in cell.outputs]


@pytest.mark.parametrize("name", LESSONS)
def test_exercise_fails_as_given_and_passes_with_its_solution(name):
    notebook = nbformat.read(NOTEBOOKS[name], as_version=4)
    solution = re.search(r"```python\n(.*?)```", tagged(notebook, "solution").source, re.DOTALL)[1]
    check = tagged(notebook, "check")
    notebook.cells += [nbformat.v4.new_code_cell(solution), nbformat.v4.new_code_cell(check.source)]
    execute(notebook)
    assert texts(check)[0].startswith("Not yet")
    assert any(text.startswith("<Debugger") for text in texts(check))
    assert texts(notebook.cells[-1])[0].startswith("Correct")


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
