"""The listing, tile memory, the buffers' two sides and the plot of errors, in a real browser."""

from playwright.sync_api import expect

from simpler_nb.lowering import offload
from simpler_nb.render.cards.error_plot import PLOT_TITLE
from tests.analysis.test_numbers import drifting
from tests.browser.driving import press, role, seek, tab
from tests.lowering.graphs import diamond
from tests.scenes.device_runs import recorded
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


def test_tile_memory_follows_the_instructions_of_a_real_kernel(show):
    press(page := show(recorded("UNZEROED", True)), "Step into its pipes")
    page.wait_for_selector('[data-depth="1"]')
    tab(page, "Memory")
    seek(page, 0)
    expect(page.locator(".snb-held")).to_have_count(0)
    page.locator(".snb-debugger").press("End")
    expect(page.locator(".snb-held code")).to_have_text(["a", "b"])
    expect(page.locator(".snb-held[data-garbage=true] code")).to_have_text(["b"])


def test_the_comparison_plots_the_error_of_each_task_of_the_chain(show):
    page = show(drifting([1.0, 1.5, 1.0]), drifting([1.0] * 3))
    plot = page.get_by_role("img", name=PLOT_TITLE)
    assert (plot.locator("circle").count(), plot.locator("rect").count()) == (1, 2)
