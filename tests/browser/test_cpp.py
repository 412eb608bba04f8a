"""The debugger on real C++, from the course's saved runs."""

import pytest
from playwright.sync_api import expect

import simpler_nb as snb
from simpler_nb.examples.real_scenes import SAVED
from tests.browser.driving import press, seek, tab
from tests.kernels import steps_of


@pytest.fixture
def opened(show):
    def open_case(case):
        capture = snb.load(SAVED / f"{case}.zip")
        return capture, show(capture, capture.golden)

    return open_case


def test_the_source_follows_the_step_takes_a_breakpoint_and_marks_a_finding_s_lines(opened):
    capture, page = opened("Residual")
    tab(page, "Source"), seek(page, steps_of(capture, "submit")[0])
    current = page.locator('.snb-source-row[aria-current="step"]')
    expect(current).to_contain_text("rt_submit_aiv_task(SCALE, first)")
    press(page, "Break on residual.cpp:21"), press(page, "next breakpoint")
    expect(current).to_contain_text("rt_submit_aiv_task(SCALE, second)")
    page.locator(".snb-verdict[data-kind=check]").click()
    expect(page.locator(".snb-source-row[data-blamed=true]").first).to_have_text("25    residual.add_output(out);")
    expect(page.locator(".snb-finding-body .snb-site").first).to_be_in_viewport(ratio=1)
    page.locator(".snb-verdict[data-kind=comparison]").click()
    expect(page.locator(".snb-mismatch")).to_be_in_viewport()


def test_a_page_holds_the_pipes_of_a_kernel_that_lacks_a_flag(opened):
    page = opened("Square")[1]
    left = page.locator(".snb-debugger").get_attribute("data-step")
    press(page, "Step into its pipes")
    blamed = page.locator(".snb-listed[data-blamed=true]")
    expect(blamed).to_contain_text(["TLOAD(x, in);", "TSTORE(out, x);"])
    for part in (*blamed.all(), page.locator(".snb-timeline canvas"), page.locator(".snb-finding-body pre").first):
        expect(part).to_be_in_viewport(ratio=1)
    press(page, "Last step"), page.locator(".snb-inner").evaluate("pane => pane.scrollTop = 0")
    for _ in range(3):  # over the end of the kernel, to its last store
        press(page, "Step back")
    expect(page.locator(".snb-narration")).to_contain_text("TSTORE")
    expect(blamed.last).to_be_in_viewport(ratio=0.9)
    press(page, "‹ Back")
    expect(page.locator(".snb-debugger")).to_have_attribute("data-step", left)
