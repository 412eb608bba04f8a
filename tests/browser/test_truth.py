"""The panes say what the comparison and the check say, and agree with each other."""

import base64
import re

import numpy as np
import pytest
from playwright.sync_api import expect

import simpler_nb as snb
from simpler_nb import InOut, Input, New, Output, examples
from tests.browser.driving import cells, node, one_wrong, press, role, stopped, tab, two_writers
from tests.kernels import add, bump, copy, counting, fill, steps_of, zeros


def test_a_witness_of_two_writers_shows_what_its_banner_says(show):
    page = show(two_writers().run())
    press(page, "Open the witness")
    expect(page.locator(".snb-banner")).to_contain_text("All 4 elements")
    expect(role(page, "summary")).to_contain_text("All 4 elements")
    expect(cells(page, "got")).to_have_text(["2"] * 4)
    expect(cells(page, "want")).to_have_text(["3"] * 4)
    press(page, "Step forward")
    expect(cells(page, "want")).to_have_text(["3"] * 4)


def test_a_witness_keeps_the_golden_values_and_back_returns_to_the_step_left(show):
    page = show(two_writers().run(), {"y": [7] * 4})
    press(page, "First step"), press(page, "Step forward"), tab(page, "Findings"), press(page, "Open the witness")
    expect(role(page, "comparison")).to_contain_text("Against the golden values: mismatch")
    page.get_by_label("Stage", exact=True).select_option(label="Final (golden)")
    expect(cells(page, "want")).to_have_text(["7"] * 4)
    press(page, "‹ Back")
    expect(page.locator(".snb-debugger")).to_have_attribute("data-step", "1")


def test_an_intermediate_without_a_golden_value_says_so(show):
    g = snb.Graph()
    x, y = counting(g, 8, "x"), zeros(g, 8, "y")
    doubled = g.submit(add, Input(x), Input(x), New(8, name="doubled")).output
    g.submit(copy, Input(doubled[0:4]), Output(y[0:4]))
    g.submit(copy, Input(doubled[4:8]), Output(y[4:8]))
    page = show(g.run(), {"y": [2, 4, 6, 8, 10, 12, 14, 99]})
    press(page, "Last step"), node(page, 0).click()
    expect(role(page, "remark")).to_have_text("There is no golden value for it.")
    expect(page.locator(".snb-tensors")).not_to_contain_text(re.compile("agree|Golden"))
    node(page, 1).click()
    expect(role(page, "summary")).to_have_text("y[0:4] is a part of the final y. None of its elements differs.")
    node(page, 2).click()
    expect(page.locator('[data-side="difference"] .snb-wrong')).to_have_text(["-83"])


def test_without_golden_values_nothing_is_called_golden_or_a_match(show):
    page = show(examples.vector().graph.run())
    press(page, "Last step"), node(page, 3).click()
    expect(page.locator(".snb-verdict[data-kind=comparison]")).to_have_text("no golden")
    expect(page.locator('[data-side="want"] figcaption')).to_have_text("In submission order")


def test_first_mismatch_reads_out_the_wrong_element_wherever_the_pointer_is(show):
    page = show(*one_wrong((64, 64), (40, 21)))
    page.locator('[data-side="got"] canvas').hover(position={"x": 60, "y": 30})
    expect(role(page, "element")).to_contain_text("equal")
    page.get_by_role("button", name="First mismatch").press("Enter")
    expect(page.locator('[data-side="got"] .snb-wrong')).to_be_visible()
    page.wait_for_timeout(300)  # for the browser to notice what is under the pointer now
    expect(role(page, "element")).to_contain_text(re.compile(r"^\[40, 21\] .* against .*: off by -0.5 "))


@pytest.mark.parametrize("machine", [snb.Machine(task_window=4), snb.Machine(heap_bytes=2048)], ids=["window", "heap"])
def test_after_a_ring_fault_every_pane_tells_of_it(show, machine):
    g = snb.Graph()
    with g.scope():
        for _ in range(6):
            g.submit(fill, New(4), 1.0)
    run = stopped(g, machine)
    page, scope = show(run), re.search(r"the scope opened at .*?\)", str(run.error))[0]
    expect(page.locator(".snb-banner")).to_contain_text(run.error.name)
    advice = role(page, "advice")
    expect(advice).to_contain_text("or raise"), expect(advice).to_be_in_viewport(ratio=1)
    expect(page.locator(".snb-ring").first).to_contain_text(f"fill r1t0 is pinned by {scope}, which is still open")
    tab(page, "Findings")
    expect(page.locator(".snb-findings")).to_contain_text(run.error.name)
    expect(page.locator(".snb-debugger")).not_to_contain_text("no error found", ignore_case=True)


def test_breakpoints_go_by_the_kernel_and_the_tensor_and_not_by_names(show):
    g = snb.Graph()
    first, second = zeros(g, 2, "same"), zeros(g, 2, "same")
    g.submit(bump, InOut(first), name="one")
    g.submit(fill, Output(second), 1.0, name="one", after=g.tasks[0])
    g.submit(bump, InOut(first), name="two", after=g.tasks[1])
    run = g.run()
    page = show(run)

    def stops():
        press(page, "First step")
        while (onward := page.get_by_role("button", name="next breakpoint")).is_enabled():
            onward.click()
            yield int(page.locator(".snb-debugger").get_attribute("data-step"))

    node(page, 0).click(), press(page, "this kernel")
    assert list(stops()) == [steps_of(run, "start")[task] for task in (0, 2)]
    press(page, "this kernel"), press(page, "Break on write"), node(page, 1).click()
    expect(page.get_by_role("button", name="Break on write")).to_have_attribute("aria-pressed", "false")
    assert list(stops()) == [steps_of(run, "complete")[task] for task in (0, 2)]


def test_a_capture_shows_the_scalar_of_many_blocks_once(show, tmp_path):
    g = snb.Graph()
    g.submit(fill, Output(zeros(g, 2)), 5.0, blocks=16)
    folder = g.run().save(tmp_path / "run")
    (folder / "simpler_nb.json").unlink()
    page = show(snb.load(folder))
    node(page, 0).click()
    expect(role(page, "scalars")).to_have_text("5.0")


def test_a_sound_edge_has_none_of_a_race_s_crosses(show):
    def marks(image):
        return set(re.findall(r">([×✓])<", base64.b64decode(image.get_attribute("src").split(",")[1]).decode()))

    page = show(examples.mystery().graph.run())
    page.locator('.snb-canvas [data-style="missing"]').press("Enter")
    assert marks(page.locator(".snb-finding-body img")) == {"×"}
    page.locator('.snb-link[data-pair="1,2"]').press("Enter")
    assert marks(role(page, "edge").locator("img")) == {"✓"}


def test_nan_in_an_output_is_a_mismatch_in_the_pane_too(show):
    g = snb.Graph()
    g.submit(fill, Output(zeros(g, 2, "y")), np.nan)
    page = show(g.run(), {"y": [np.nan] * 2})
    expect(page.locator('[data-side="got"] .snb-wrong')).to_have_text(["NaN"] * 2)
