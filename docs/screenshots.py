"""Takes the manual's screenshots in a real JupyterLab: `.venv/bin/python -m docs.screenshots`."""

import tempfile
from pathlib import Path

from playwright.sync_api import Locator

from tests.browser.lab import chromium, jupyter_lab

IMAGES = Path(__file__).with_name("images")
CELLS = [
    "from simpler_nb import examples\nreport = examples.mystery().graph.check()\nreport",
    "debugger = examples.paged_attention(batch=1).graph.debug()\ndebugger.run_until('r2t3')\ndebugger.step()\ndebugger",
    "report.findings[0].witness().debug()",
]


def photograph(element: Locator, name: str, down_to: str | None = None) -> None:
    element.scroll_into_view_if_needed()
    element.page.wait_for_timeout(1500)
    box, last = element.bounding_box(), (element.locator(down_to) if down_to else element).bounding_box()
    assert box and last
    box["height"] = last["y"] + last["height"] - box["y"] + 1
    element.page.screenshot(path=IMAGES / f"{name}.png", clip=box)


def main() -> None:
    with chromium() as browser, tempfile.TemporaryDirectory() as scratch, jupyter_lab(scratch) as lab:
        notebook = lab.open(browser, lab.write(*CELLS), width=1300, height=2000)
        notebook.run_all()
        photograph(notebook.output(0).locator(".snb-card"), "finding")
        photograph(notebook.debugger(1), "debugger", down_to=".snb-tensors")
        notebook.theme("Dark")
        photograph(notebook.debugger(2), "witness", down_to=".snb-findings")


if __name__ == "__main__":
    main()
