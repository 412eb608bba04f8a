"""In real JupyterLab. SIMPLER_NB_LAB_PYTHON names another environment's Python to try, such as one like Binder's."""

import os
import sys

import pytest
from playwright.sync_api import expect

from tests.browser.lab import jupyter_lab
from tests.browser.test_panes import node, numbers, press

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    python = os.environ.get("SIMPLER_NB_LAB_PYTHON", sys.executable)
    with jupyter_lab(tmp_path_factory.mktemp("lab"), (python, "-m", "simpler_nb")) as started:
        yield started


def test_the_first_lesson(browser, lab):
    assert lab.info["token"] and lab.info["hostname"] == "127.0.0.1"
    notebook = lab.open(browser, "01-tour.ipynb", width=900)
    errors = []
    notebook.page.on("pageerror", lambda error: errors.append(error.stack))
    notebook.run_all()
    again = notebook.index_of("with g.scope():")
    notebook.run(again)
    expect(notebook.output(again)).to_contain_text("dropped 4 tasks")
    expect(notebook.output(again)).to_contain_text("Graph: 5 tasks, 6 edges")

    debugger = notebook.debugger(notebook.index_of("run.debug(golden)"))
    press(debugger, "Step forward"), press(debugger, "Step forward"), press(debugger, "Step back")
    expect(debugger.locator(".snb-narration")).to_have_text("add r0t0 is submitted.")
    notebook.page.keyboard.type("dd")  # must not reach JupyterLab, which would delete the cell
    notebook.page.keyboard.press("End")
    node(debugger, 4).click()
    expect(debugger.locator(".snb-inspector pre")).to_have_text("g.submit(add, Input(p), Input(c), Output(f))")
    expect(debugger.locator('[data-side="got"] td').first).to_have_text("4.25")
    assert numbers(debugger, "got") == numbers(debugger, "want")
    expect(notebook.output(notebook.index_of("grade(build(my_mul)"))).to_contain_text("Not yet")
    assert notebook.page.locator(".jp-RenderedText[data-mime-type$=stderr]").count() == 0 and errors == []


def test_what_needs_the_kernel(browser, lab):
    name = lab.write(
        "import numpy as np, simpler_nb as snb\nfrom simpler_nb import examples\n"
        "g = examples.mystery().graph\nd = g.debug()\nd.run_until('r1t1')\nd",
        "print(d.position, d.selection)",
        "big = snb.Graph()\nx = np.zeros((4096, 4096), 'float32')\n"
        "big.submit(examples.basics.add_scalar, snb.Input(big.tensor(x)), snb.New(x.shape, name='y'), 1.0)\n"
        "x += 1\nx[3000, 17] = 5\nbig.debug(golden={'y': x})",
        "examples.decoder(layers=40).graph.debug()",
        "import time; time.sleep(4)",
    )
    notebook = lab.open(browser, name)
    for cell in (0, 2, 3):
        notebook.run(cell)
    debugger, large, folded = (notebook.debugger(cell) for cell in (0, 2, 3))

    while debugger.get_by_role("button", name="run next").count() < 1:
        press(debugger, "Step forward")
    press(debugger, "run next")
    expect(debugger).to_contain_text("Forked at step")
    press(debugger, "Back to the run before")
    expect(debugger).not_to_contain_text("Forked at step")
    press(debugger, "Open the witness")
    expect(debugger).to_contain_text("The hazard strikes")
    position = debugger.get_attribute("data-step")
    notebook.run(1)
    expect(notebook.output(1)).to_contain_text(f"{position} {{'task': 2, 'arg': 2}}")

    press(large, "Show it"), press(large, "Worst mismatch")
    expect(large.locator("[data-role=element]")).to_contain_text("[3000, 17] dumped 1, golden 5")
    expect(large.locator('[data-side="difference"] .snb-wrong')).to_have_text("-4")

    folded.get_by_role("searchbox").fill("r1t1000")
    folded.get_by_role("searchbox").press("Enter")
    expect(node(folded, 1000)).to_have_attribute("aria-current", "true")

    notebook.run(4, wait=False)
    press(debugger, "Step back")
    assert debugger.get_attribute("data-step") == str(int(position) - 1) and large.get_attribute("data-step") != "0"
    notebook.run(1)
    notebook.command("docmanager:save")
    notebook.page.reload()
    expect(notebook.debugger(0)).to_have_attribute("data-step", str(int(position) - 1))
