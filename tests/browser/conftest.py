import os
import sys
from itertools import count

import pytest
from playwright.sync_api import expect

from tests.browser.lab import CHROMIUM, chromium, jupyter_lab

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")  # Playwright holds an event loop, which other modules' tests must not meet
def browser():
    if CHROMIUM is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "Chromium is not on PATH, so the browser tests cannot run"
        )
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    python = os.environ.get("SIMPLER_NB_LAB_PYTHON", sys.executable)
    with jupyter_lab(tmp_path_factory.mktemp("lab"), (python, "-m", "simpler_nb")) as started:
        yield started


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails if the page logs an error or asks for anything else."""
    pages, complaints = [], []

    def open_page(path, **options):
        page = browser.new_page(**{"viewport": {"width": 900, "height": 700}} | options)
        page.set_default_timeout(20_000)
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or complaints.append(request.url))
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri())
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert complaints == []


@pytest.fixture
def show(visit, tmp_path):
    """A run's exported debugger."""
    numbers = count()

    def open_run(run, golden=None, max_tensor_bytes=8 << 20, **options):
        page = visit(run.to_html(tmp_path / f"{next(numbers)}.html", golden, max_tensor_bytes), **options)
        page.wait_for_selector("[data-step]")
        return page

    return open_run
