"""The notebooks of a live site: the lessons as they can run in a browser, and one that opens a visitor's files."""

from pathlib import Path
from typing import Any

from nbformat import v4

from simpler_nb.publishing.exercises import has_own_exercise, run_unsolved
from simpler_nb.publishing.lessons import BadLesson, read_lesson, tagged

NEEDS_COMPILER = "needs-compiler"  # the tag of a cell that cannot run in a browser
UPLOAD = "open-your-run.ipynb"
_KERNEL = {"name": "python", "display_name": "Python (Pyodide)", "language": "python"}
_UPLOAD_TEXT = """# Open your own run

Choose a log, or an output folder that you have packed as a zip file. You may add a file of golden values.
The files are opened here in your browser, and are sent nowhere.

The button appears below when Python has loaded."""


def prepared(path: Path) -> tuple[Any, bool]:
    """Read a lesson for the live site. Return it, and whether a solved exercise was put back to its starting code.

    A lesson is run only if that is needed to save a result, or to see whether its exercise is solved.
    """
    notebook, put_back = read_lesson(path), False
    if tagged(notebook, NEEDS_COMPILER) or has_own_exercise(notebook, path):
        try:
            notebook, put_back = run_unsolved(notebook, path)
        except BadLesson as problem:
            if problem.by_mistake:
                raise
    cells = [
        _as_saved_result(cell) if cell in tagged(notebook, NEEDS_COMPILER) else _without_outputs(cell)
        for cell in notebook.cells
    ]
    return v4.new_notebook(cells=cells, metadata={"kernelspec": _KERNEL}), put_back


def upload_notebook() -> Any:
    """Make the notebook in which a visitor opens their own files."""
    code = v4.new_code_cell("from simpler_nb.examples.upload import upload_box\n\nupload_box()")
    metadata = {"kernelspec": _KERNEL, "simpler_nb": {"run_on_opening": True}}
    return v4.new_notebook(cells=[v4.new_markdown_cell(_UPLOAD_TEXT), code], metadata=metadata)


def _without_outputs(cell: Any) -> Any:
    if cell.cell_type != "code":
        return cell
    tags = {"tags": cell.metadata.tags} if "tags" in cell.metadata else {}
    return v4.new_code_cell(cell.source, metadata=tags)


def _as_saved_result(cell: Any) -> Any:
    """Turn a cell into text that shows its code and its result. Text cannot be run, so the two stay true together."""
    result = "\n".join(output.get("text") or output.get("data", {}).get("text/plain", "") for output in cell.outputs)
    ending = "so its result was saved when the site was made:" if result else "and its result was not saved."
    lines = [f"````python\n{cell.source}\n````", f"*This cell needs a C++ compiler. A browser has none, {ending}*"]
    return v4.new_markdown_cell("\n\n".join([*lines, *([f"````text\n{result.strip()}\n````"] if result else [])]))
