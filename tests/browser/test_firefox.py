"""The main job in Firefox: open a page on its verdict, read the evidence, step, and open a witness."""

import pytest
from marionette_driver import By, Wait
from marionette_driver.keys import Keys

from simpler_nb import examples
from tests.browser.firefox import firefox_at


@pytest.fixture
def firefox(tmp_path):
    with firefox_at(tmp_path) as driver:
        yield driver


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
