"""In real JupyterLab. SIMPLER_NB_LAB_PYTHON names another environment's Python to try, such as one like Binder's."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.driving import cells, node, numbers, press, role, tab

SET_UP = """import numpy as np, simpler_nb as snb
from simpler_nb import Input, New, Output, examples"""


def test_the_first_lesson_on_a_laptop(browser, lab):
    assert lab.info["token"] and lab.info["hostname"] == "127.0.0.1"
    notebook = lab.open(browser, "01-tour.ipynb", width=1366, height=768, sidebar=True)
    errors = []
    notebook.page.on("pageerror", lambda error: errors.append(error.stack))
    notebook.run_all()
    again = notebook.index_of("with g.scope():")
    notebook.run(again)
    expect(notebook.output(again)).to_contain_text("dropped 4 tasks")
    expect(notebook.output(again)).to_contain_text("Graph: 5 tasks, 6 edges")

    debugger = notebook.debugger(notebook.index_of("run.debug(golden)"))
    debugger.evaluate("frame => frame.scrollIntoView({block: 'center'})")
    expect(debugger).to_be_in_viewport(ratio=0.999)
    press(debugger, "Step forward"), press(debugger, "Step forward"), press(debugger, "Step back")
    expect(debugger.locator(".snb-narration")).to_have_text("add r0t0 is submitted.")
    notebook.page.keyboard.type("dd")  # must not reach JupyterLab, which would delete the cell
    notebook.page.keyboard.press("End")
    node(debugger, 4).click(), tab(debugger, "Source")
    expect(debugger.locator("[data-selected=true]")).to_contain_text("g.submit(add, Input(p), Input(c), Output(f))")
    expect(debugger.get_by_role("group", name="Source")).to_contain_text("g = snb.Graph()")
    expect(cells(debugger, "got").first).to_have_text("4.25")
    assert numbers(debugger, "got") == numbers(debugger, "want")
    press(debugger, "Fill the whole window")
    assert debugger.bounding_box() == {"x": 0, "y": 0, "width": 1366, "height": 768}
    notebook.page.keyboard.press("Escape")
    assert debugger.bounding_box()["height"] == 600
    expect(notebook.output(notebook.index_of("check_exercise(1"))).to_contain_text("Not yet")
    assert notebook.page.locator(".jp-RenderedText[data-mime-type$=stderr]").count() == 0 and errors == []


def test_what_needs_the_kernel(browser, lab):
    name = lab.write(
        f"{SET_UP}\nexample = examples.mystery()\nd = example.graph.debug(golden=example.golden)\n"
        "d.run_until('r1t1')\nd",
        "print(d.position, d.selection['task'])",
        "big = snb.Graph()\nx = np.zeros((4096, 4096), 'float32')\n"
        "big.submit(examples.basics.add_scalar, Input(big.tensor(x)), New(x.shape, name='y'), 1.0)\n"
        "x += 1\nx[3000, 17] = 5\nbig.debug(golden={'y': x})",
        "examples.decoder(layers=40).graph.debug()",
        "import time; time.sleep(4)",
    )
    notebook = lab.open(browser, name)
    for cell in (0, 2, 3):
        notebook.run(cell)
    debugger, large, folded = (notebook.debugger(cell) for cell in (0, 2, 3))

    tab(debugger, "Machine")
    while debugger.get_by_role("button", name="run next").count() < 1:
        press(debugger, "Step forward")
    left = debugger.get_attribute("data-step")
    press(debugger, "run next")
    expect(debugger).to_contain_text("Forked at step")
    expect(role(debugger, "comparison")).to_contain_text("Against the golden values: mismatch")
    press(debugger, "Last step"), press(debugger, "‹ Back")
    expect(debugger).not_to_contain_text("Forked at step")
    expect(debugger).to_have_attribute("data-step", left)
    tab(debugger, "Findings"), press(debugger, "Open the witness")
    expect(debugger).to_contain_text("reproduces the problem")
    expect(role(debugger, "comparison")).to_contain_text("Against the golden values: mismatch")
    position = debugger.get_attribute("data-step")
    notebook.run(1)
    expect(notebook.output(1)).to_contain_text(f"{position} 2")

    press(large, "Worst mismatch")
    expect(role(large, "element")).to_contain_text("[3000, 17] 1 against 5: off by -4")
    large.get_by_role("group", name="Values").focus()
    for _ in range(45):
        notebook.page.keyboard.press("ArrowDown")
    expect(role(large, "element")).to_contain_text(re.compile(r"\[3045, 17\] 1 against 1: equal"))

    folded.get_by_role("searchbox").fill("r1t1001")
    folded.get_by_role("searchbox").press("Enter")
    expect(node(folded, 1001)).to_have_attribute("aria-current", "true")
    press(folded, "Neighbours")
    expect(folded.get_by_role("button", name="Up to layer 29 of 40")).to_be_visible()

    notebook.run(4, wait=False)
    press(debugger, "Step back")
    expect(debugger).to_have_attribute("data-step", str(int(position) - 1))
    notebook.run(1)
    notebook.command("docmanager:save")
    notebook.page.reload()
    expect(notebook.debugger(0)).to_have_attribute("data-step", str(int(position) - 1))


def test_jupyters_save_key_and_enter_work_in_the_debugger(browser, lab):
    name = lab.write(
        f"{SET_UP}\ng = snb.Graph()\nx = g.tensor(np.arange(24, dtype='float32').reshape(3, 2, 4))\n"
        "g.submit(examples.basics.add_scalar, Input(x), New(x.shape), 0.0)\ng.debug()"
    )
    notebook = lab.open(browser, name)
    notebook.run(0)
    debugger = notebook.debugger(0)
    node(debugger, 0).click(), press(debugger, "Last step")
    debugger.get_by_label("axis 0 at").click(click_count=3)
    notebook.page.keyboard.type("2"), notebook.page.keyboard.press("Enter")
    expect(cells(debugger, "got").first).to_have_text("16")
    press(debugger, "Step back")
    with notebook.page.expect_response(lambda response: response.request.method == "PUT" and name in response.url):
        notebook.page.keyboard.press("Control+s")
    assert "data-state" in (lab.folder / name).read_text()


@pytest.mark.parametrize("ending", ["session.kernel.restart()", "shutdown()"])
def test_with_the_kernel_gone_a_control_that_needs_it_says_so(browser, lab, ending):
    notebook = lab.open(browser, lab.write(f"{SET_UP}\nexamples.mystery().graph.debug()"))
    notebook.run(0)
    debugger = notebook.debugger(0)
    notebook.evaluate(f"panel.sessionContext.{ending}")
    press(debugger, "Open the witness")
    expect(debugger.locator(".snb-toast")).to_contain_text("stopped or restarted")
    press(debugger, "First step"), press(debugger, "Step forward")
    expect(debugger).to_have_attribute("data-step", "1")


def test_a_tile_kernel_without_flags_is_shown_without_them(browser, lab):
    source = """from simpler_nb.examples import tiles
g = snb.Graph()
x = g.tensor(np.ones((32, 32), 'float32'))
g.submit(tiles.vadd, Input(x), Input(x), New(x.shape))
g.debug()"""
    notebook = lab.open(browser, lab.write(f"{SET_UP}\n{source}"))
    notebook.run(0)
    debugger = notebook.debugger(0)
    node(debugger, 0).click(), press(debugger, "Step into its pipes")
    expect(debugger.locator(".snb-banner")).to_contain_text("has no flags")
    expect(debugger.locator(".snb-verdict[data-kind=check]")).to_contain_text(re.compile(r"\d errors?"))
    expect(debugger).not_to_contain_text("no error found", ignore_case=True)


def test_stepping_goes_on_while_the_next_task_s_values_are_on_their_way(browser, lab):
    """The first task has one argument, and the others write their third. The run is too large to send its values."""
    name = lab.write(
        f"{SET_UP}\ng = snb.Graph()\nx = g.submit(snb.kernel('aiv')(lambda out: out.fill(1)), New(4)).output\n"
        "for _ in range(70): g.submit(examples.basics.add, Input(x), Input(x), New(4))\ng.debug()",
        "import time\ntime.sleep(60)",
    )
    notebook, errors = lab.open(browser, name), []
    notebook.page.on("pageerror", lambda error: errors.append(error.message))
    notebook.run(0)
    debugger = notebook.debugger(0)
    press(debugger, "Step forward")
    expect(debugger.get_by_label("Stage")).to_be_visible()
    notebook.run(1, wait=False)
    for step in range(2, 10):
        press(debugger, "Step forward")
        expect(debugger).to_have_attribute("data-step", str(step), timeout=5000)
    notebook.command("kernelmenu:interrupt")
    assert errors == []
