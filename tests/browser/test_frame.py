"""The frame's size on a laptop and on a phone, and getting around a large model in it."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

import simpler_nb as snb
from simpler_nb import Input, New, examples
from tests.browser.driving import copied, deadlock, node, one_wrong, press, role, seek, tab, witness
from tests.kernels import copy, fill, steps_of, zeros

LAPTOP, PHONE = {"width": 1366, "height": 768}, {"width": 390, "height": 844}
BOXES = "parts => parts.map(part => part.getBoundingClientRect().toJSON())"
SCROLLS_SIDEWAYS = """() => [...document.querySelectorAll("html, .snb-debugger, .snb-debugger *")]
    .filter(part => part.scrollWidth > part.clientWidth + 1 && part.checkVisibility() && !part.matches(".snb-canvas"))
    .filter(part => part.matches("html, figure, .snb-bar, .snb-top")
        || /auto|scroll/.test(getComputedStyle(part).overflowX))
    .map(part => part.className || part.tagName)"""


def overlap(one, other):
    across = min(one["right"], other["right"]) - max(one["left"], other["left"])
    return min(across, min(one["bottom"], other["bottom"]) - max(one["top"], other["top"])) > 0.5


@pytest.mark.parametrize("make_run", [witness, deadlock])
def test_on_a_laptop_all_is_in_view_and_nothing_moves_but_to_make_room_for_a_value(show, make_run):
    page = show(make_run(), viewport=LAPTOP)
    parts = page.locator(".snb-debugger, .snb-verdicts, .snb-track, .snb-telling, .snb-area")
    for part in (*parts.all(), page.locator(".snb-canvas"), page.locator(".snb-tensors")):
        expect(part).to_be_in_viewport(ratio=1)
    boxes = parts.evaluate_all(BOXES)
    page.keyboard.press("Tab"), page.keyboard.press("Escape")
    for step in range(int(page.get_by_role("slider").get_attribute("max")) + 1):
        seek(page, step)
        before, boxes = boxes, parts.evaluate_all(BOXES)
        assert boxes == before or (boxes[:4] == before[:4] and boxes[-1]["height"] > before[-1]["height"])
    assert page.evaluate("document.documentElement.scrollHeight") <= LAPTOP["height"]


@pytest.mark.parametrize("shape", [(4, 16), (3, 64, 64)])
def test_on_a_phone_nothing_overlaps_or_scrolls_sideways(show, shape):
    page = show(*one_wrong(shape, (-1,) * len(shape)), viewport=PHONE)
    for group in (".snb-area", "figure > :last-child", ".snb-top button", ".snb-bar button, .snb-bar select"):
        boxes = page.locator(group).evaluate_all(BOXES)
        assert len(boxes) >= 3 and all(box["left"] >= 0 and box["right"] <= PHONE["width"] for box in boxes)
        assert not any(overlap(one, other) for nth, one in enumerate(boxes) for other in boxes[:nth])
    press(page, "First mismatch")
    expect(page.locator('[data-side="got"] .snb-wrong')).to_be_visible()
    for name in ("Timeline", "Source", "Task", "Machine", "Rings"):
        tab(page, name)
        assert page.evaluate(SCROLLS_SIDEWAYS) == []
    expect(page.locator(".snb-verdicts")).to_be_in_viewport(ratio=1)


def test_on_a_phone_both_rows_of_tabs_are_in_view(show):
    page = show(deadlock(), viewport=PHONE)
    for name in ("Graph", "Rings"):
        expect(page.get_by_role("tab", name=name)).to_be_in_viewport(ratio=1)


def test_room_goes_to_what_has_content_and_the_dividers_can_be_dragged(show):
    page = show(copied(np.ones((2, 4), "float32")), viewport=LAPTOP)
    values, side = (page.locator(f".snb-area[data-area={name}]") for name in ("values", "side"))
    assert values.bounding_box()["height"] < 70
    node(page, 0).click()
    expect(page.locator(".snb-sides-of figure").first).to_be_in_viewport(ratio=1)
    assert (
        70 < values.bounding_box()["height"] < 170 and page.locator(".snb-grid tbody").first.locator("tr").count() == 2
    )
    for area, (across, down), length in ((values, (0, -200), "height"), (side, (-200, 0), "width")):
        box = area.bounding_box()
        x, y = box["x"] + (0 if across else 50), box["y"] + (0 if down else 50)
        page.mouse.move(x, y), page.mouse.down(), page.mouse.move(x + across, y + down), page.mouse.up()
        assert area.bounding_box()[length] == pytest.approx(box[length] + 200, abs=3)
        area.get_by_role("separator").dblclick()
        assert area.bounding_box() == box


def test_the_breakpoint_list_closes(show):
    page = show(witness())
    tab(page, "Task"), press(page, "this task")
    for close in (lambda: page.keyboard.press("Escape"), page.locator("h1").click):
        press(page, "List the breakpoints")
        expect(page.locator(".snb-menu")).to_be_visible()
        close()
        expect(page.locator(".snb-menu")).to_have_count(0)
    press(page, "List the breakpoints"), press(page, "Remove the breakpoint"), press(page, "this task")
    expect(page.locator(".snb-menu")).to_have_count(0)


def test_figures_in_the_timing_pane_stay_on_one_line(show):
    page = show(examples.paged_attention().graph.run())
    tab(page, "Timing")
    figures = page.locator(".snb-timing div.snb-figures :is(th, td):not(:first-child)")
    lines = """cells => cells.map(cell => {
        const range = new Range();
        range.selectNodeContents(cell);
        return range.getClientRects().length;
    })"""
    assert max(figures.evaluate_all(lines)) == 1


def test_a_pane_takes_the_frame_and_the_frame_the_window(show):
    page = show(witness(), viewport=LAPTOP)
    frame = page.locator(".snb-debugger").bounding_box()
    press(page, "Show only Tensors")
    expect(page.locator(".snb-canvas")).to_be_hidden()
    assert page.locator(".snb-tensors").bounding_box()["height"] > 500
    page.keyboard.press("Escape"), press(page, "Fill the whole window")
    expect(page.locator(".snb-canvas")).to_be_visible()
    assert page.locator(".snb-debugger").bounding_box() == {"x": 0, "y": 0, **LAPTOP}
    page.keyboard.press("Escape")
    assert page.locator(".snb-debugger").bounding_box() == frame


def numbered_layers():
    """As a compiler makes them: each layer has its own copies of the kernels."""
    g = snb.Graph()
    x = zeros(g, 2)
    for layer in range(40):
        with g.scope():
            kept = g.alloc(New(2, fill=0)).output
            for nth, name in enumerate(("norm", "quant", "project")):
                kernel = snb.kernel("aiv", name=f"{name}_{3 * layer + nth}")(lambda x, kept: None)
                g.submit(kernel, snb.InOut(x), Input(kept))
    return g.run()


def test_going_to_a_layer_and_searching_in_it(show):
    page = show(numbered_layers())
    canvas, hits = page.locator(".snb-canvas"), page.locator(".snb-hits")
    expect(canvas).to_contain_text("40 × layer")
    expect(canvas.locator(".snb-title")).to_have_text(["norm", "quant", "project"])
    press(page, "Allocs")
    expect(canvas.locator('.snb-link[data-style="creator"]')).to_have_count(3)
    press(page, "Allocs")
    page.get_by_label("Go to layer").fill("17")
    page.keyboard.press("Enter")
    expect(canvas.locator(".snb-title")).to_have_text(["norm_48", "quant_49", "project_50"])
    page.get_by_role("searchbox").fill("quant")
    expect(hits).to_contain_text("1 task in layer 17 of 40")
    page.keyboard.press("Enter")
    expect(page.locator(".snb-task")).to_contain_text(re.compile("quant_49.*layer 17 of 40"))
    press(hits, "All 40"), press(hits, "+ 10"), press(hits, "quant_118")
    expect(page.get_by_label("Go to layer")).to_have_value("40")
    for query in ("0x0000000100000002", "4294967298", "r1t2"):
        page.get_by_role("searchbox").fill(query)
        expect(hits.locator(".snb-chip")).to_have_text(["quant_1 r1t2"])
    tab(page, "Timeline")
    expect(page.locator(".snb-status")).to_contain_text("showing")


def test_every_plus_opens_its_list(show):
    g = snb.Graph()
    source = g.submit(fill, New(2), 1.0).output
    for _ in range(25):
        g.submit(copy, Input(source), New(2))
    run = g.run(snb.Machine(clusters=1))
    page = show(run)
    seek(page, max(steps_of(run, "ready").values()))
    queued = role(page, "queues").locator(".snb-chip")
    more = role(page, "queues").get_by_role("button", name=re.compile(r"\+ \d+"))
    hidden = int(more.inner_text()[2:])
    more.click()
    expect(queued).to_have_count(3 + hidden)
    page.locator('[data-task="0"]').press("Enter"), press(page, "+ 21")
    expect(page.locator(".snb-task .snb-chip")).to_have_count(25)


def test_no_click_is_lost_during_play(show):
    page = show(examples.decoder(layers=12).graph.run())
    press(page, "Play"), tab(page, "Task")
    page.get_by_role("searchbox").fill("r1t5")
    page.keyboard.press("Enter")
    toggle = page.get_by_role("button", name="Break on write")
    page.get_by_role("searchbox").fill("")
    for click in range(20):
        box = toggle.bounding_box()
        page.mouse.click(box["x"] + 10, box["y"] + 10, delay=80)
        assert toggle.get_attribute("aria-pressed") == ("false" if click % 2 else "true")
    assert page.locator(".snb-debugger").get_attribute("data-step") != "0"


def test_a_page_names_its_capture_and_has_every_task_s_edges(visit, tmp_path):
    capture = snb.load(examples.decoder(layers=40).graph.run().save(tmp_path / "night_run"))
    page = visit(capture.to_html(tmp_path / "page.html", max_tensor_bytes=50_000))
    expect(page.get_by_role("heading")).to_have_text("night_run")
    page.get_by_role("searchbox").fill(str(capture.tasks[-1].id))
    page.keyboard.press("Enter")
    page.locator(".snb-task .snb-fields .snb-chip").first.click()
    expect(role(page, "edge")).to_contain_text(re.compile("(Creator|TensorMap) edge"))
    expect(page.locator(".snb-tensors")).to_contain_text("left out of the file")
    tab(page, "Findings")
    expect(role(page, "left-out")).to_contain_text("48.83 KiB")
