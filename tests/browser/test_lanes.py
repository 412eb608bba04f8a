"""The listing and the buffers' two sides, in a real browser."""

from simpler_nb.lowering import offload
from tests.browser.driving import role, seek
from tests.lowering.graphs import diamond
from tests.tile.kernels import adder, arrays


def step_until(page, run, words):
    seek(page, next(event.step for event in run.events if words in event.text))


def test_the_listing_marks_the_running_ops(show):
    run = adder().trace(*arrays(*[(64, 128)] * 3)).sync().run()
    step_until(page := show(run), run, "starts on V")
    running = page.locator(".snb-listed[data-state]").all_inner_texts()
    assert ["x = load" in running[0], "x + y" in running[1], len(running)] == [True, True, 2]
    assert "wait_flag(MTE3, S, 0)" in page.locator(".snb-listed[data-inserted=true]").last.inner_text()


def test_a_buffer_goes_stale_and_a_copy_says_why(show):
    run = offload(diamond()).run()
    step_until(page := show(run), run, "`upload x` r0t1 starts")
    strips = page.locator(".snb-sides", has=page.get_by_text("x", exact=True)).get_by_role("img")
    assert [strip.get_attribute("aria-label") for strip in strips.all()] == ["host: current", "device: stale"]
    assert "A needs x, which is stale on the device" in role(page, "reason").inner_text()
