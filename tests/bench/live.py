"""The live site from a cold cache, against an empty notebook of the same JupyterLite. The server does not compress."""

import shutil
import tempfile
import time
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import nbformat

from simpler_nb.cli import main
from tests.bench.measure import Row
from tests.browser.lab import chromium
from tests.browser.live import open_notebook, serving
from tests.course import NOTEBOOKS


def first_lesson(notebook):
    cell = notebook.index_of("run.debug(golden)")
    notebook.select(cell + 1), notebook.command("notebook:run-all-above")
    notebook.output(cell).scroll_into_view_if_needed()
    notebook.debugger(cell)


def empty(notebook):
    notebook.run_all()


def from_cold(browser, server, name, use):
    """The seconds and the bytes from opening a notebook in a new browser profile to the end of `use`."""
    context, server.sent, began = browser.new_context(), 0, time.perf_counter()
    use(open_notebook(context, f"{server.url}site/", name))
    measured = time.perf_counter() - began, server.sent
    context.close()
    return measured


def rows():
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser, serving(scratch) as server:
        (own := Path(scratch, "lessons")).mkdir()
        shutil.copy(NOTEBOOKS["01-tour"], own)
        nbformat.write(
            nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("import numpy, ipywidgets")]), own / "empty.ipynb"
        )
        with redirect_stdout(StringIO()):
            assert main(["export-lessons", f"{scratch}/site", "--live", "--dir", str(own)]) == 0
        turns = [
            (
                from_cold(browser, server, "01-tour.ipynb", first_lesson),
                from_cold(browser, server, "empty.ipynb", empty),
            )
            for _ in range(3)
        ]
    (ours, size), (theirs, _) = map(min, zip(*turns, strict=True))
    what = "To lesson 1's debugger, against an empty notebook that imports numpy and ipywidgets"
    yield Row(what, f"{ours:.3g} s against {theirs:.3g} s", ours / theirs, 1.5)
    yield Row("The same", "bytes downloaded", size / 1e6, 35, "MB")
