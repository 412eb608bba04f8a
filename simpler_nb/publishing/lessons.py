"""Finds, reads and runs lessons. A lesson is a notebook, whose exercise is marked by the tags of its cells."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import simpler_nb
from simpler_nb.examples.grading import PASSED

OWN_FOLDER = Path("simpler-nb-lessons")
INDEX_NAMES = ("00-index", "index")
_CODE_BLOCK = re.compile(r"```(?:python|py)?\n(.*?)```", re.DOTALL)


class BadLesson(Exception):
    """A lesson cannot be used. `by_mistake` is false if it only needs something that this machine lacks."""

    def __init__(self, reason: str, by_mistake: bool = True) -> None:
        super().__init__(reason)
        self.by_mistake = by_mistake


def lessons() -> list[Path]:
    """List the lessons that come with the package. A wheel has them inside it, and a checkout has them next to it."""
    package = Path(simpler_nb.__file__).parent
    return sorted((package / "notebooks").glob("*.ipynb")) or sorted((package.parent / "notebooks").glob("*.ipynb"))


def is_on_a_capture(notebook: Path) -> bool:
    """Whether `lab PATH` made this notebook. If so, it is not a lesson, and its data may be private."""
    return re.fullmatch(r"debug-.*-[0-9a-f]{6}(-Copy\d+)?", notebook.stem) is not None


def read_lesson(path: Path) -> Any:
    """Read a notebook, without the outputs that were saved in it."""
    import nbformat

    try:
        notebook = nbformat.read(path, as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError):
        raise BadLesson("it is not a notebook that can be read.") from None
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    return notebook


def run_lesson(notebook: Any, path: Path, set_up: str = "pass") -> None:
    """Run a lesson that was read from `path`, and store its outputs in it."""
    from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError

    from simpler_nb.codegen.native import NoCompiler
    from simpler_nb.publishing.notebook_runner import CELL_SECONDS, run_notebook

    try:
        run_notebook(notebook, set_up, None if path in lessons() else path.parent)  # ours must not write beside them
    except CellExecutionError as error:
        if error.ename == NoCompiler.__name__:
            raise BadLesson("it needs a C++ compiler, and there is none.", by_mistake=False) from None
        first_line = error.evalue.partition("\n")[0]
        raise BadLesson(f"a cell raised {error.ename}: {first_line}") from None
    except CellTimeoutError:
        raise BadLesson(f"a cell ran for more than {CELL_SECONDS} seconds.") from None
    except DeadKernelError:
        raise BadLesson("its kernel died.") from None


def tagged(notebook: Any, tag: str) -> list[Any]:
    """List the cells that have this tag."""
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", ())]


def solution_in(cell: Any) -> str:
    """Return the code of a solution cell: its first block of code, or all of it if it is a code cell."""
    if cell.cell_type == "code":
        return str(cell.source)
    if (block := _CODE_BLOCK.search(cell.source)) is None:
        raise BadLesson("its solution cell has no block of code between lines of ```.")
    return block[1]


def verdicts_of(cell: Any) -> Iterator[tuple[bool, str]]:
    """Yield each verdict that a cell has shown: whether it is a pass, and its text."""
    for output in cell.get("outputs", ()):
        if PASSED in output.get("metadata", {}):
            yield output.metadata[PASSED], output.data["text/plain"]


def title_of(notebook: Any, path: Path) -> str:
    """Return a lesson's first heading, or else its file's name."""
    texts = (cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    return next((heading[1] for text in texts if (heading := re.search(r"^# +(.+)", text, re.MULTILINE))), path.stem)
