"""Sharing a moment: the page's address, its title, and the picture as a file."""

import re
import shutil
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

import simpler_nb as snb
from simpler_nb import examples
from simpler_nb.examples.real_scenes import SAVED
from tests.browser.driving import node, press, seek, tab, two_writers, witness


def at_step(page, step):
    expect(page.locator(".snb-debugger:visible")).to_have_attribute("data-step", str(step))


def test_the_address_keeps_the_step_the_selection_and_the_witness(show):
    page = show(examples.mystery().graph.run())
    press(page, "Open the witness"), seek(page, 9), node(page, 1).click()
    expect(page).to_have_url(re.compile(r"#witness=0&step=9&task=1$"))
    page.reload()
    at_step(page, 9)
    expect(node(page, 1)).to_have_attribute("aria-current", "true")
    expect(page.locator(".snb-banner")).to_contain_text("Witness")
    page.evaluate("location.hash = '#step=3'")
    at_step(page, 3)
    expect(page.locator(".snb-debugger")).to_have_attribute("data-depth", "0")


def test_a_damaged_address_does_no_harm(show):
    page = show(witness())
    for address, step in (("step=2&task=99&arg=x", 2), ("step=4&edge=7,70&inside=5", 4), ("step=1&task=1&lane=900", 1)):
        page.evaluate("address => location.hash = address", address)
        at_step(page, step)
        tab(page, "Task"), tab(page, "Timeline"), tab(page, "Machine")


def test_a_page_opens_on_a_given_step_under_a_given_title(visit, tmp_path):
    run, title = witness(), "Why <b>this</b> fails"
    page = visit(run.to_html(tmp_path / "page.html", step=5, title=title))
    at_step(page, 5)
    assert page.title() == page.locator("h1").inner_text() == title
    with pytest.raises(ValueError, match="There is no step 5000"):
        run.to_html(tmp_path / "page.html", step=5000)
    with pytest.raises(TypeError, match="whole number"):
        run.to_html(tmp_path / "page.html", step="5")


def test_the_address_of_a_page_of_ranks_keeps_the_rank(visit, tmp_path):
    shutil.copytree(two_writers().run().save(tmp_path / "run/rank0"), tmp_path / "run/rank1")
    page = visit(snb.load(tmp_path / "run").to_html(tmp_path / "page.html", step=1))
    at_step(page, 1)
    page.get_by_label("Rank").select_option("rank1"), seek(page, 4)
    expect(page).to_have_url(re.compile(r"#debugger=2&step=4"))
    page.reload()
    at_step(page, 4)
    expect(page.get_by_label("Rank")).to_have_value("rank1")


def test_the_page_of_a_scene_is_titled_by_its_case(show):
    assert "Square" in show(snb.load(SAVED / "Square.zip")).locator("h1").inner_text()


def test_the_picture_is_saved_with_its_missing_edge(show):
    page = show(witness())

    def saved(*buttons):
        with page.expect_download() as download:
            for name in buttons:
                press(page, name)
        return download.value.path().read_bytes()

    svg = saved("Save the picture", "Save as SVG").decode()
    red = page.locator(".snb-link[data-style=missing] .snb-line").first.evaluate(
        "line => getComputedStyle(line).stroke"
    )
    assert any(
        shape.get("stroke") == red and shape.get("stroke-dasharray") for shape in ElementTree.fromstring(svg).iter()
    )
    assert not re.search(r"var\(|light-dark\(|<style", svg)
    assert saved("Save the picture", "Save as PNG").startswith(b"\x89PNG")
    tab(page, "Timeline")
    assert saved("Save the timeline").startswith(b"\x89PNG")
