"""Editing, saving and reopening a notebook, and doing an exercise, in real JupyterLab."""

import re

import pytest
from playwright.sync_api import expect

from tests.api.test_editing import BEHIND, GRAPH, LOOP, RESULT, SET_UP, A, B, C
from tests.browser.driving import press


def test_the_graph_follows_deleted_inserted_moved_and_emptied_cells(browser, lab):
    notebook = lab.open(browser, lab.write(SET_UP, GRAPH, "g.live()", A, B, C, RESULT))
    live = notebook.output(2)

    def expect_result(value, *cells):
        for cell in cells:
            notebook.run(cell)
        expect(notebook.output(cells[-1])).to_have_text(re.compile(rf"^\s*{value}\s*$"))
        expect(live).to_contain_text("Live graph")

    expect_result(3.0, *range(7))
    notebook.select(4), notebook.command("notebook:delete-cell")
    expect(live).to_contain_text(re.compile(f"{BEHIND}.*has been deleted"))
    expect_result(2.0, 4, 5)
    notebook.select(3), notebook.command("notebook:insert-cell-below"), notebook.edit(4, B), notebook.run(4)
    expect(live).to_contain_text(re.compile(r"Run cell \[\d+\] \(g.submit\(inc, InOut\(x\), name='C'"))
    expect_result(3.0, 5, 6)
    notebook.select(4), notebook.command("notebook:move-cell-down")
    expect(live).to_contain_text("cells have been moved")
    expect_result(4.0, 4, 5, 6)
    notebook.edit(5, "")
    expect(live).to_contain_text("has been emptied")
    notebook.run(5), notebook.run(6)
    expect(notebook.output(6)).to_contain_text(re.compile(r"dropped 1 task \(B\).\s*2.0"))
    notebook.run(1)
    expect(live).to_contain_text(re.compile(f"Graph: 0 tasks.*{BEHIND}"))
    expect_result(2.0, 3, 4, 6)


def test_a_changed_constant_is_noticed_and_a_restart_leaves_nothing_that_looks_live(browser, lab):
    slider = "import ipywidgets\n@ipywidgets.interact(n=(1, 8))\ndef show(n=3): print('n is', n)"
    name = lab.write(SET_UP, GRAPH, "g.live()", "N = 2", LOOP, slider)
    notebook = lab.open(browser, name)
    notebook.run_all(), notebook.edit(3, "N = 4"), notebook.run(3)
    expect(notebook.output(2)).to_contain_text(re.compile(r"N has changed.*Run cell \[5\]"))
    notebook.run(4)
    expect(notebook.output(2)).to_contain_text("Live graph: 4 tasks")
    notebook.evaluate("panel.sessionContext.restartKernel()")
    expect(notebook.output(5).get_by_role("slider")).to_have_count(0)
    expect(notebook.output(5)).to_contain_text(re.compile("n = 3.*n is 3.*saved picture", re.DOTALL))
    expect(notebook.output(2)).to_contain_text("Graph: 4 tasks")
    notebook.save()
    assert "Live graph" not in notebook.output(2).inner_text() + (lab.folder / name).read_text()


def test_a_saved_notebook_reopens_on_a_new_kernel(browser, lab):
    slider = "import ipywidgets\n@ipywidgets.interact(n=(1, 8))\ndef show(n=3): print('n is', n)"
    name = lab.write(SET_UP, GRAPH, "g.live()", A, B, "g.debug()", slider)
    notebook = lab.open(browser, name)
    notebook.run_all()
    press(notebook.debugger(5), "Step forward")
    notebook.output(6).get_by_role("slider").press("ArrowRight")
    expect(notebook.output(6)).to_contain_text("n is 4")
    for _ in range(2):  # what is reopened can be saved again
        notebook.save(), notebook.evaluate("panel.sessionContext.session.kernel.restart()")
        notebook.page.close()
        notebook = lab.open(browser, name)
        expect(notebook.debugger(5)).to_have_attribute("data-step", "1")
        press(notebook.debugger(5), "Step forward")
        expect(notebook.debugger(5)).to_have_attribute("data-step", "2")
        expect(notebook.output(2)).to_contain_text("Graph: 2 tasks")
        expect(notebook.output(6)).to_contain_text(re.compile("n = 4.*n is 4", re.DOTALL))
        expect(notebook.page.locator(".jp-Notebook")).not_to_contain_text("model not found")

    (lab.folder / "sent.ipynb").write_text((lab.folder / name).read_text().replace("name='A'", "name='Z'"))
    untrusted = lab.open(browser, "sent.ipynb")
    expect(untrusted.output(5).locator("img").first).to_be_visible()
    expect(untrusted.output(2).locator("img").first).to_be_visible()


@pytest.mark.parametrize("windowing", ["none", "contentVisibility"])
def test_the_verdict_stays_in_view_after_shift_enter(browser, lab, windowing):
    notebook = lab.open(browser, "02-tags-make-edges.ipynb", width=1366, height=768, sidebar=True)
    notebook.evaluate(
        f"panel.content.notebookConfig = {{...panel.content.notebookConfig, windowingMode: '{windowing}'}}"
    )
    exercise = notebook.index_of("def attempt")
    notebook.run(1), notebook.select(exercise)
    notebook.page.locator(".jp-Notebook .jp-Cell").nth(exercise).locator(".cm-content").click()
    notebook.page.keyboard.press("Shift+Enter"), notebook.page.keyboard.press("Shift+Enter")
    output = notebook.output(exercise + 1)
    expect(output).to_contain_text("See it in the debugger")
    notebook.wait_until_idle(), notebook.page.wait_for_timeout(1000)
    expect(output.locator(".snb-card")).to_contain_text(re.compile("Not yet.*Hint"))
    expect(output.locator(".snb-card")).to_be_in_viewport(ratio=0.99)
    output.get_by_text("See it in the debugger").click()
    expect(notebook.debugger(exercise + 1)).to_contain_text("reproduces the problem")
