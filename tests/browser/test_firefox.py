"""The main job in Firefox: open a page on its verdict, read the evidence, step, and open a witness."""

import os
import shutil
import subprocess

import pytest
from marionette_driver import By, Wait
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

from simpler_nb import examples

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")


@pytest.fixture
def firefox(tmp_path):
    if FIREFOX is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Firefox is not on PATH")
    (profile := tmp_path / "profile").mkdir()
    (profile / "user.js").write_text('user_pref("marionette.port", 0);')
    command = [FIREFOX, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            port = Wait(None, 120, ignored_exceptions=(OSError, ValueError)).until(
                lambda _: int((profile / "MarionetteActivePort").read_text())
            )
            driver = Marionette(port=port)
            driver.start_session()
            driver.set_window_rect(width=1366, height=768)
            yield driver
            driver.delete_session()
        finally:
            process.terminate()


def test_the_main_job(firefox, tmp_path):
    def find(selector):
        return firefox.find_element(By.CSS_SELECTOR, selector)

    def press(name):
        firefox.find_element(By.XPATH, f'//button[.="{name}" or starts-with(@aria-label, "{name}")]').click()

    def expect(selector, words):
        texts = f"return [...document.querySelectorAll({selector!r})].map(part => part.textContent).join()"
        Wait(firefox, timeout=60).until(
            lambda _: words in firefox.execute_script(texts), message=f"{words!r} in {selector}"
        )

    example = examples.mystery()
    run = example.graph.run()
    firefox.navigate(run.to_html(tmp_path / "page.html", example.golden).as_uri())
    expect(".snb-verdicts", "mismatch at")
    expect("[data-role=element]", "off by")
    frame, values = find(".snb-debugger").rect, find('[data-side="difference"] table').rect
    assert values["y"] + values["height"] < frame["y"] + frame["height"] <= 768
    press("First step"), find(".snb-debugger").send_keys(Keys.ARROW_RIGHT * 3)
    expect(".snb-narration", run.events[2].text.replace("`", ""))
    press("Source")
    expect(".snb-source", "g.alloc(")
    press("Open the witness")
    expect(".snb-banner", "reproduces the problem")
    expect("[data-role=summary]", "All 16 elements")
    press("‹ Back")
    expect(".snb-counter", "step 3 /")
    press("Timeline"), press("Fill the whole window")
    expect(".snb-status", "modelled")
    assert find(".snb-debugger").rect["y"] == 0
