"""Reading values in the tensor pane."""

import re

import numpy as np
from playwright.sync_api import expect

import simpler_nb as snb
from tests.browser.driving import cells, copied, node, numbers, one_wrong, press, role
from tests.kernels import bump, copy, fill, zeros


def test_what_differs_is_never_rounded_away(show):
    page = show(copied(np.array([123456, 7], "int32")), {"out": np.array([123499, 7], "int32")})
    assert [numbers(page, side)[0] for side in ("got", "want", "difference")] == ["123456", "123499", "-43"]
    page = show(copied(np.array([1.0001, 2], "float32")), {"out": np.array([1.0003, 2], "float32")})
    assert [numbers(page, side)[0] for side in ("got", "want", "difference")] == ["1.0001", "1.0003", "-2e-4"]
    expect(role(page, "element")).to_contain_text("[0] 1.0001 against 1.0003: off by -0.00020003")


def test_grids_are_numbered_and_arrow_keys_pan(show):
    page = show(*one_wrong((40, 40), (20, 30)))
    press(page, "First mismatch")
    rows, columns = (page.locator(f'[data-side="got"] th[scope={scope}]') for scope in ("row", "col"))
    assert "20" in rows.all_inner_texts() and "30" in columns.all_inner_texts() and "5" not in columns.all_inner_texts()
    page.get_by_role("group", name="Values").focus()
    for key in ["ArrowLeft"] * 25 + ["ArrowDown"] * 25:
        page.keyboard.press(key)
    expect(role(page, "element")).to_contain_text("[39, 5] ")
    assert (rows.all_inner_texts()[-1], columns.all_inner_texts()[0]) == ("39", "5")


def test_padding_is_not_clickable(show):
    page = show(*one_wrong(11, 3))
    assert cells(page, "got").count() == 11
    page.locator('[data-side="got"] .snb-padding').last.click()
    expect(role(page, "element")).to_contain_text("[3] ")
    page = show(*one_wrong(1030, 3))  # 17 rows of 64, of which the last holds 6
    canvas = page.locator('[data-side="got"] canvas')
    canvas.click(position={"x": canvas.bounding_box()["width"] - 5, "y": canvas.bounding_box()["height"] - 2})
    expect(role(page, "element")).to_contain_text("[3] ")


def test_one_wrong_element_of_a_large_tensor_stays_visible(show):
    page = show(*one_wrong((2048, 2048), (1234, 77)))
    expect(role(page, "summary")).to_contain_text("differs (rows 1234:1235, columns 77:78)")
    page.locator('[data-side="got"] canvas').click(position={"x": 200, "y": 20})
    reddish = """canvas => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data
        .filter((red, at, all) => at % 4 === 0 && red > all[at + 2] + 100).length"""
    assert (
        200 < page.locator('[data-side="difference"] canvas').evaluate(reddish) < 1200
    )  # a ring and two lines, which leave the rest readable


def test_a_page_holds_the_planes_of_the_first_and_the_worst_mismatch(show):
    run, golden = one_wrong((3, 400, 400), (1, 30, 5))
    golden["out"][2, 300, 350] += 4
    page = show(run, golden)
    expect(page.get_by_label("axis 0 at")).to_have_value("1")
    for name, plane, difference in (("Worst mismatch", "2", "-4"), ("First mismatch", "1", "-0.5")):
        press(page, name)
        expect(page.get_by_label("axis 0 at")).to_have_value(plane)
        expect(page.locator('[data-side="difference"] .snb-wrong')).to_have_text(difference)
    page.get_by_label("axis 0 at").fill("0")
    page.keyboard.press("Enter")
    expect(page.locator(".snb-tensors")).to_contain_text("left out of the file")
    press(page, "First mismatch")
    expect(page.locator('[data-side="difference"] .snb-wrong')).to_have_text("-0.5")


def test_in_a_race_before_dispatch_shows_what_was_there_at_the_dispatch(show):
    g = snb.Graph()
    x = zeros(g, 2, "x")
    g.submit(snb.kernel("aiv", name="slow_copy", cost=9)(copy.function), snb.Input(x), snb.New(2))
    g.submit(fill, snb.Output(x), 7.0)
    page = show(g.run())
    node(page, 0).click(), press(page, "Input x")
    for stage, value in (("Before dispatch", "0"), ("As the kernel read it", "7")):
        page.get_by_label("Stage", exact=True).select_option(label=stage)
        expect(cells(page, "got")).to_have_text([value] * 2)


def tiled_with_one_wrong_tile():
    g = snb.Graph()
    out = zeros(g, (4, 4), "out")
    for row in range(4):
        g.submit(fill, snb.Output(out[row : row + 1]), 5.0 if row == 2 else 1.0)
    return g.run(), {"out": np.ones((4, 4), "float32")}


def test_the_label_names_the_tensor_that_the_grid_shows(show):
    page = show(*tiled_with_one_wrong_tile())
    expect(cells(page, "got")).to_have_count(16)
    expect(role(page, "whole")).to_contain_text("out: float32[4, 4]")
    expect(page.locator(".snb-arguments [aria-pressed=true]")).to_have_count(0)
    press(page, "Output out[2")
    expect(cells(page, "got")).to_have_count(4)
    expect(role(page, "whole")).to_have_count(0)


def test_next_mismatch_shows_the_wrong_tensor(show):
    page = show(*tiled_with_one_wrong_tile())
    press(page, "First step"), node(page, 0).click(), press(page, "next mismatch")
    expect(page.locator('[data-side="got"] .snb-wrong')).to_have_text(["5"] * 4)


def test_a_page_has_every_plane_of_a_tiny_tensor(show):
    page = show(copied(np.arange(24, dtype="float32").reshape(3, 2, 4)))
    node(page, 0).click(), press(page, "Last step")
    page.get_by_label("axis 0 at").fill("2"), page.keyboard.press("Enter")
    expect(cells(page, "got").first).to_have_text("16")
    press(page, "Axis 1 gives the rows")
    expect(cells(page, "got").nth(4)).to_have_text("8")


def test_the_page_of_a_wrong_kernel_has_its_source(show):
    g = snb.Graph()
    g.submit(bump, snb.InOut(zeros(g, 4, "x")))
    run = g.run()
    page = show(run, run.compare(reference={"bump": lambda x: np.add(x, 2, out=x)}))
    press(page, "Show the kernel's source")
    expect(page.locator(".snb-source-row", has_text=re.compile(r"^\d+ +x \+= 1$"))).to_be_in_viewport()


COLOUR_AT = (
    """(canvas, [x, y]) => [...canvas.getContext("2d").getImageData(canvas.width * x, canvas.height * y, 1, 1).data]"""
)


def test_nearly_equal_values_get_nearly_equal_colours(show):
    page = show(copied(np.full((64, 64), 1.0001, "float32")), {"out": np.ones((64, 64), "float32")})
    got, want = (page.locator(f"[data-side={side}] canvas").evaluate(COLOUR_AT, [0.7, 0.7]) for side in ("got", "want"))
    assert np.abs(np.subtract(got, want)).max() < 10


def test_elements_without_a_value_are_one_flat_colour(show):
    page = show(copied(np.ones((64, 64), "float32")))
    node(page, 0).click()
    canvas = page.locator("[data-side=got] canvas")
    assert len({tuple(canvas.evaluate(COLOUR_AT, [x / 100, 0.5])) for x in range(40, 60)}) == 1
