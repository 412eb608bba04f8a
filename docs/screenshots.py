"""Takes the manual's screenshots in a real JupyterLab: `.venv/bin/python -m docs.screenshots`, with upstream."""

import tempfile
from pathlib import Path

from playwright.sync_api import Browser, Locator

from simpler_nb import cli
from tests.browser.driving import press, tab
from tests.browser.lab import chromium, jupyter_lab
from tests.browser.live import serving
from tests.scenes.device_runs import recorded

IMAGES = Path(__file__).with_name("images")
CELLS = [
    "from simpler_nb import examples\nreport = examples.mystery().graph.check()\nreport",
    "examples.real_scene('Residual').debug()",
    "report.findings[0].witness().debug()",
    "debugger = examples.real_scene('Square').debug()\ndebugger.step_into('SQUARE')\ndebugger",
    "import simpler_nb as snb\nexamples.paged_attention().graph.run(snb.Machine(clusters=1)).timing()",
    "examples.real_scene('AllReduce').debug()",
]


def photograph(element: Locator, name: str) -> None:
    element.scroll_into_view_if_needed()
    element.page.wait_for_timeout(1500)
    element.screenshot(path=IMAGES / f"{name}.png")


def photograph_tile_memory(browser: Browser, scratch: str) -> None:
    page = browser.new_page(viewport={"width": 1000, "height": 720})
    page.goto(recorded("GROWN", True).to_html(Path(scratch, "memory.html")).as_uri())
    press(page, "Step into its pipes")
    page.wait_for_selector('[data-depth="1"]')
    tab(page, "Memory")
    photograph(page.locator(".snb-debugger"), "memory")


def main() -> None:
    with chromium() as browser, tempfile.TemporaryDirectory() as scratch, jupyter_lab(scratch) as lab:
        notebook = lab.open(browser, lab.write(*CELLS), width=1200, height=2000)
        notebook.run_all()
        photograph(notebook.output(0).locator(".snb-card"), "finding")
        photograph(notebook.debugger(1), "debugger")
        photograph(notebook.debugger(3), "pipes")
        photograph(notebook.output(4).locator(".snb-card"), "timing")
        photograph_tile_memory(browser, scratch)
        photograph(notebook.debugger(5), "chips")
        notebook.theme("Dark")
        photograph(notebook.debugger(2), "witness")
        cli.main(["export-lessons", f"{scratch}/site", "--live", "--dir", str(IMAGES.parents[1] / "notebooks")])
        with serving(scratch) as server:
            page = browser.new_page(viewport={"width": 1000, "height": 900})
            page.goto(f"{server.url}site/")
            page.wait_for_timeout(5000)
            page.screenshot(path=IMAGES / "live.png")


if __name__ == "__main__":
    main()
