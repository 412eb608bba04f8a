"""`export-lessons`: runs a folder of lessons, and writes each as an offline page."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from simpler_nb.cli.lab import OWN_FOLDER, is_on_a_capture, lessons
from simpler_nb.support.text import count


class _LeftOut(Exception):
    """A lesson could not be exported. `by_mistake` is false if it only needs something that this machine lacks."""

    def __init__(self, reason: str, by_mistake: bool = True) -> None:
        super().__init__(reason)
        self.by_mistake = by_mistake


def run(options: Namespace) -> int:
    """Run each lesson, and write its page."""
    from simpler_nb.cli.lesson_page import lesson_page, page_name

    paths, status = _chosen(options.dir), 0
    options.folder.mkdir(parents=True, exist_ok=True)
    notebooks = {}
    for path in paths:
        try:
            notebooks[path.stem] = _executed(path)
            print(f"  {path.name}", flush=True)
        except _LeftOut as left_out:
            print(f"Left out {path.name}: {left_out}", file=sys.stderr, flush=True)
            status |= left_out.by_mistake
    pages = [options.folder / page_name(stem) for stem in notebooks]
    for page, (stem, notebook) in zip(pages, notebooks.items(), strict=True):
        page.write_text(lesson_page(notebook, stem, notebooks), "utf-8")
    print(f"Wrote {count(len(pages), 'page')}." + (f" Open {pages[0]}" if pages else ""))
    return status


def _chosen(given: Path | None) -> list[Path]:
    """List the lessons to export: the user's own copies if there are any, and otherwise the originals."""
    folder = given or OWN_FOLDER
    paths = sorted(path for path in folder.glob("*.ipynb") if not is_on_a_capture(path))
    if paths:
        print(f"Exporting the notebooks in {folder.resolve()}", flush=True)
    elif given:
        raise ValueError(f"There is no lesson in {given}." if given.is_dir() else f"There is no folder {given}.")
    else:
        print("Exporting the lessons that come with simpler-nb. For your own, give --dir.", flush=True)
    return paths or lessons()


def _executed(path: Path) -> Any:
    import nbformat
    from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError

    from simpler_nb.cli.exporting_kernel import SET_UP
    from simpler_nb.cli.notebook_runner import CELL_SECONDS, run_notebook
    from simpler_nb.codegen.native import NoCompiler

    try:
        notebook = nbformat.read(path, as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError):
        raise _LeftOut("it is not a notebook that can be read.") from None
    try:
        run_notebook(notebook, SET_UP, None if path in lessons() else path.parent)  # ours must not write beside them
    except CellExecutionError as error:
        if error.ename == NoCompiler.__name__:
            raise _LeftOut("it needs a C++ compiler, and there is none.", by_mistake=False) from None
        first_line = error.evalue.partition("\n")[0]
        raise _LeftOut(f"a cell raised {error.ename}: {first_line}") from None
    except CellTimeoutError:
        raise _LeftOut(f"a cell ran for more than {CELL_SECONDS} seconds.") from None
    except DeadKernelError:
        raise _LeftOut("its kernel died.") from None
    return notebook
