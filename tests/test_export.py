"""`export-lessons`, on a teacher's own folder."""

import shutil

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_raw_cell

from simpler_nb.cli import main
from tests.course import NOTEBOOKS


@pytest.fixture
def own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "simpler-nb-lessons").mkdir()
    return folder


def write(path, *cells):
    nbformat.write(new_notebook(cells=list(cells)), path)


def test_the_teacher_s_own_notebooks_are_exported_and_named(own, capsys):
    (own / "data.txt").write_text("<beside it>")
    links = new_markdown_cell("# Mine\n[next](my%20lesson.ipynb), [broken](bad.ipynb)")
    write(own / "00-index.ipynb", new_raw_cell("raw"), links)
    write(own / "my lesson.ipynb", new_code_cell("print(open('data.txt').read())"), new_code_cell(""))
    write(own / "bad.ipynb", new_code_cell("1/0"))
    write(own / "debug-private-0a1b2c.ipynb", new_code_cell("1"))
    (own / "cut.ipynb").write_text('{"cells": [')
    assert main(["export-lessons", "site"]) == 1
    said, site = capsys.readouterr(), own.parent / "site"
    assert str(own) in said.out and "my lesson.ipynb" in said.out
    assert said.err.splitlines() == [
        "Left out bad.ipynb: a cell raised ZeroDivisionError: division by zero",
        "Left out cut.ipynb: it is not a notebook that can be read.",
    ]
    assert sorted(page.name for page in site.iterdir()) == ["index.html", "my lesson.html"]
    index = (site / "index.html").read_text("utf-8")
    assert 'href="my%20lesson.html"' in index and "broken (not on these pages)" in index
    assert "&lt;beside it&gt;" in (site / "my lesson.html").read_text("utf-8")
    assert main(["export-lessons", "site", "--dir", "site"]) == 2 and "no lesson in site" in capsys.readouterr().err


def test_without_a_compiler_its_lessons_are_left_out_in_a_line(own, capfd, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    for name in ("00-index", "01-tour", "03-life-of-a-task", "12-from-tiles-to-cpp"):
        shutil.copy(NOTEBOOKS[name], own)
    assert main(["export-lessons", "site", "--dir", str(own)]) == 0
    assert (
        capfd.readouterr().err == "Left out 12-from-tiles-to-cpp.ipynb: it needs a C++ compiler, and there is none.\n"
    )
    index, third = ((own.parent / f"site/{name}.html").read_text("utf-8") for name in ("index", "03-life-of-a-task"))
    assert "12-from" not in index and "Shift+Enter" not in index
    assert "front end" not in (own.parent / "site/01-tour.html").read_text("utf-8")
    assert "<strong>run next" not in third and "Turn the knob" not in third and "With clusters = 1" in third
