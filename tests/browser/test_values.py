"""Reading values in the tensor pane."""

import numpy as np
from playwright.sync_api import expect

from tests.browser.driving import cells, copied, numbers, one_wrong, press, role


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
    assert 20 < page.locator('[data-side="difference"] canvas').evaluate(reddish) < 200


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
