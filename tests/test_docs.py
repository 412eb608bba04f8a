"""The README and the manual: their examples print what they show, their links work, and the API page is complete."""

import re
from pathlib import Path

import pytest

import simpler_nb as snb
from docs import outputs
from simpler_nb import examples, lowering, tile
from simpler_nb.targets.target import DEFAULT_TARGET

ROOT = Path(__file__).parent.parent
PAGES = {page.name: page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}


def text_of(name):
    return PAGES[name].read_text("utf-8")


@pytest.mark.parametrize("name", [page.name for page in outputs.PAGES if outputs.EXAMPLE.search(text_of(page.name))])
def test_the_examples_print_what_the_page_shows(name):
    assert outputs.with_outputs(text_of(name)) == text_of(name), "Run `python -m docs.outputs`."


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    prose = re.sub(r"(?ms)^```.*?^```", "", text_of(name))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = PAGES[name].parent / path if path else PAGES[name]
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_page_public_name_and_fault_is_listed():
    assert [name for name in PAGES if name != "README.md" and f"docs/{name}" not in text_of("README.md")] == []
    names = {name for module in (snb, examples, lowering, tile) for name in module.__all__}
    classes = (snb.Graph, snb.Run, snb.Capture, snb.Task)
    names |= {name for public in classes for name in dir(public) if not name.startswith("_")}
    reference = text_of("api.md") + text_of("tile-kernels.md") + text_of("offload.md")
    assert [name for name in names if not re.search(rf"\b{name}\b", reference)] == []
    assert [name for name in DEFAULT_TARGET.fault_names.values() if name not in text_of("faults.md")] == []
