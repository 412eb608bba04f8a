"""The live site, served from a folder below the server's root, with no other host in reach."""

import json
import os
import re
import shutil

import nbformat
import pytest
from marionette_driver import Wait
from playwright.sync_api import expect

from simpler_nb import examples
from simpler_nb.cli import main
from simpler_nb.publishing.live import python
from tests.browser.driving import press
from tests.browser.firefox import firefox_at
from tests.browser.lab import PANEL
from tests.browser.live import open_notebook, serving
from tests.course import LESSONS, NOTEBOOKS, solution_of, tagged
from tests.hangs.logs import FULL_HEAP

PATH = "some where/site"
ERRORS = ".jp-Notebook :is([data-mime-type$=stderr], [data-mime-type$=error], .jupyter-widgets-error-widget)"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    if not shutil.which("npm"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("npm is not on PATH, so no live site can be built")
    folder = tmp_path_factory.mktemp("served")
    assert main(["export-lessons", str(folder / PATH), "--live", "--dir", str(NOTEBOOKS["00-index"].parent)]) == 0
    return folder


@pytest.fixture(scope="module")
def server(root):
    """A plain file server. It must be sent nothing."""
    with serving(root) as server:
        yield server
    assert server.methods <= {"GET", "HEAD"}


@pytest.fixture(scope="module")
def url(server):
    return f"{server.url}{PATH.replace(' ', '%20')}/"


@pytest.fixture(scope="module")
def visitor(browser, server):
    """One visitor's browser. It must ask no other host for anything."""
    context, addresses = browser.new_context(viewport={"width": 1366, "height": 900}), []
    context.on("request", lambda request: addresses.append(request.url))
    yield context
    context.close()
    assert [address for address in addresses if not address.startswith((server.url, "blob:", "data:"))] == []


@pytest.fixture(scope="module")
def notebook(visitor, url):
    """Python takes long to start in a browser, so the tests share one notebook, and put their own cells in it."""
    return open_notebook(visitor, url, "01-tour.ipynb")


def load(notebook, cells):
    kernel = {"kernelspec": {"name": "python", "display_name": "Python (Pyodide)"}}
    content = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("%reset -f"), *cells], metadata=kernel)
    notebook.evaluate(f"panel.context.model.fromJSON({json.dumps(content)})")
    notebook.run_all()


def outputs(notebook):
    """Of each cell, as they would be saved."""
    return notebook.page.evaluate(f"{PANEL}.context.model.toJSON().cells.map(cell => cell.outputs ?? [])")


def test_the_landing_page_steps_before_python_has_loaded(visitor, url):
    page = visitor.new_page()
    page.route("**/pyodide.asm.wasm", lambda route: None)  # which never arrives
    page.goto(url)
    press(page, "First step"), press(page, "Step forward")
    expect(page.locator(".snb-debugger")).to_have_attribute("data-step", "1")
    expect(page.locator(".snb-actions")).to_contain_text("Loading Python")
    assert page.get_by_role("link", name="Start the first lesson").get_attribute("href").endswith("path=01-tour.ipynb")
    page.close()


def test_the_first_lesson_has_a_debugger_graphviz_and_cell_tracking(notebook):
    notebook.run_all()
    debugger = notebook.debugger(notebook.index_of("run.debug(golden)"))
    debugger.scroll_into_view_if_needed(), press(debugger, "Step forward")
    expect(debugger).to_have_attribute("data-step", "1")
    again = notebook.index_of("with g.scope():")
    notebook.run(again)
    expect(notebook.output(again)).to_contain_text("dropped 4 tasks")
    notebook.edit(
        again, "from simpler_nb.render.graph import dot\nprint([each['name'] for each in dot._kept.values()])"
    )
    notebook.run(again)
    expect(notebook.output(again)).to_contain_text(re.compile(r"\['%"))


@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_runs_and_its_exercise_can_be_solved(notebook, root, name):
    lesson = nbformat.read(root / PATH / f"lite/files/{name}.ipynb", 4)
    check = tagged(lesson, "check")
    load(notebook, [*lesson.cells, *map(nbformat.v4.new_code_cell, (solution_of(lesson), check.source))])
    shown = outputs(notebook)
    assert [
        each for cell in shown for each in cell if each["output_type"] == "error" or each.get("name") == "stderr"
    ] == []
    assert "".join(shown[1 + lesson.cells.index(check)][0]["data"]["text/plain"]).startswith("Not yet")
    assert "".join(shown[-1][0]["data"]["text/plain"]).startswith("Correct")
    expect(notebook.page.locator(ERRORS)).to_have_count(0)
    if "needs-compiler" in NOTEBOOKS[name].read_text("utf-8"):
        assert any(
            "needs a C++ compiler" in cell.source and "Verification match" in cell.source for cell in lesson.cells
        )


def test_bfloat16_says_what_is_missing(notebook):
    asking = ("import simpler_nb as snb; snb.New(4, 'bfloat16')",)
    load(notebook, map(nbformat.v4.new_code_cell, asking))
    assert "needs the package ml_dtypes" in outputs(notebook)[1][0]["evalue"]


def test_an_uploaded_folder_or_log_opens_in_the_debugger(visitor, url, tmp_path):
    folder = examples.mystery().graph.run().save(tmp_path / "run")
    (tmp_path / "run.log").write_text(FULL_HEAP), (tmp_path / "notes.txt").write_text("Nothing here")
    page = open_notebook(visitor, url, "open-your-run.ipynb").page
    for path, part, words in (
        (shutil.make_archive(tmp_path / "outputs", "zip", folder), ".snb-verdicts", "1 error"),
        (tmp_path / "notes.txt", ".snb-card", "could not be opened"),
        (tmp_path / "run.log", ".snb-verdicts", "fault 2"),
    ):
        with page.expect_file_chooser() as chooser:
            press(page, "Choose files")
        chooser.value.set_files(path)
        expect(page.locator(f".jp-Notebook {part}").first).to_contain_text(words)
    page.close()


def test_edits_survive_a_reload_until_the_lesson_is_reset(notebook):
    page, saved = notebook.page, f"!{PANEL}.context.model.dirty"
    notebook.edit(0, "# My own words")
    page.wait_for_function(saved), page.reload()
    expect(page.locator(".jp-Notebook")).to_contain_text("My own words")
    page.on("dialog", lambda dialog: dialog.accept())
    press(page, "Reset lesson")
    expect(page.locator(".jp-Notebook")).to_contain_text("The tour: submitting is not running", timeout=180_000)
    page.wait_for_function(saved), page.reload()
    expect(page.locator(".jp-Notebook")).to_contain_text("The tour: submitting is not running")
    page.close()


def test_the_races_lesson_in_firefox(url, tmp_path):
    with firefox_at(tmp_path) as firefox:

        def until(expression):
            Wait(firefox, timeout=240).until(lambda _: firefox.execute_script(f"return {expression}", sandbox=None))

        firefox.navigate(f"{url}lite/lab/index.html?path=06-races.ipynb")
        until(f"window.{PANEL.replace('.', '?.')}?.sessionContext?.session?.kernel?.status === 'idle'")
        firefox.execute_script("jupyterapp.commands.execute('notebook:run-all-cells')", sandbox=None)
        saved = f"JSON.stringify({PANEL}.context.model.toJSON())"
        until(f"{saved}.includes('Not yet.')")
        until("Boolean(document.querySelector('.snb-debugger'))")  # which paints only once it is in view
        firefox.execute_script("document.querySelector('.snb-debugger').scrollIntoView()", sandbox=None)
        until("document.querySelector('.snb-banner')?.textContent.includes('reproduces the problem')")


def test_a_full_distribution_of_pyodide_brings_ml_dtypes(root, tmp_path):
    """The distribution here is the site's own Pyodide, with an empty file listed as ml_dtypes."""
    full = shutil.copytree(root / PATH / "lite/static/pyodide", tmp_path / "full")
    lock = json.loads((full / python.LOCK_FILE).read_text())
    assert "ml-dtypes" not in lock["packages"]
    lock["packages"]["ml-dtypes"] = {"file_name": "ml_dtypes.whl", "depends": ["numpy"]}
    (full / "ml_dtypes.whl").touch(), (full / python.LOCK_FILE).write_text(json.dumps(lock))
    assert "ml_dtypes.whl" in python.files_needed(python.write_pyodide(tmp_path / "written", full))
    assert (tmp_path / "written/ml_dtypes.whl").exists()
