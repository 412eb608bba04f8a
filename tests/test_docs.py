"""The README and the manual: their Python runs, their links lead somewhere, and the API page is complete."""

import re
from pathlib import Path

import pytest

import simpler_nb as snb
from simpler_nb import examples, lowering, tile
from simpler_nb.targets.target import DEFAULT_TARGET

ROOT = Path(__file__).parent.parent
PAGES = {page.name: page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
PYTHON = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def text_of(name):
    return PAGES[name].read_text("utf-8")


@pytest.mark.parametrize("name", [name for name in PAGES if PYTHON.search(text_of(name))])
def test_the_code_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (script := tmp_path / "page.py").write_text("\n".join(PYTHON.findall(text_of(name))), "utf-8")
    exec(compile(script.read_text("utf-8"), script, "exec"), variables := {})
    assert len(variables) > 1


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", text_of(name))
    assert [link for link in links if not (PAGES[name].parent / link).exists()] == []


def test_every_page_public_name_and_fault_is_listed():
    assert [name for name in PAGES if name != "README.md" and f"docs/{name}" not in text_of("README.md")] == []
    names = {name for module in (snb, examples, lowering, tile) for name in module.__all__}
    classes = (snb.Graph, snb.Run, snb.Capture, snb.Task)
    names |= {name for public in classes for name in dir(public) if not name.startswith("_")}
    reference = text_of("api.md") + text_of("tile-kernels.md") + text_of("offload.md")
    assert [name for name in names if not re.search(rf"\b{name}\b", reference)] == []
    assert [name for name in DEFAULT_TARGET.fault_names.values() if name not in text_of("findings.md")] == []
