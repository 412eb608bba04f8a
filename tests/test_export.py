"""`export-lessons`, on a teacher's own folder."""

import re
import shutil

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_raw_cell

from simpler_nb.cli import main
from simpler_nb.publishing.exercises import run_with_solutions
from tests.course import NOTEBOOKS, solution_of, tagged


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
    assert "<strong>run next" not in third and "Turn the knob" not in third


SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>'
STARTER, CHECK = "answer = 1", "grade(snb.Graph(), require={'the answer is 2': answer == 2})"


def exercise(starter=STARTER, check=CHECK, solution="answer = 2"):
    cells = [new_code_cell(starter), new_code_cell(check), new_markdown_cell(f"```python\n{solution}\n```")]
    for cell, tag in zip(cells, ("exercise", "check", "solution"), strict=True):
        cell.metadata["tags"] = [tag]
    return new_code_cell("import simpler_nb as snb\nfrom simpler_nb.examples import grade"), *cells


def test_a_page_keeps_its_images_and_formulas_and_the_site_has_an_index_and_no_old_page(own, capsys):
    (own / "my figure.svg").write_text(SVG)
    text = "# Fractions\n![a](my%20figure.svg) <img src='my figure.svg'> ![b](gone.png) $\\frac{a}{b} < \\text{<i>}$"
    shown = f"from IPython.display import *\ndisplay(SVG({SVG!r}), Math('x^2'), Markdown('**bold**'))"
    write(own / "one.ipynb", new_markdown_cell(text), new_code_cell(shown))
    write(own / "two.ipynb", new_markdown_cell("Soon removed"))
    write(own / "Untitled1.ipynb", new_markdown_cell("Private"))
    site = own.parent / "site"
    assert main(["export-lessons", "site"]) == 0
    assert "one.ipynb: the image gone.png is left out" in capsys.readouterr().err
    page = (site / "one.html").read_text("utf-8").partition("<main")[2].partition("</main>")[0]
    assert len(re.findall('<img src="data:image/svg', page)) == 3
    assert "<mfrac>" in page and "<msup>" in page and "<strong>bold" in page and "<i>" not in page
    assert '<a href="one.html">Fractions</a>' in (site / "index.html").read_text("utf-8")
    (own / "two.ipynb").unlink(), write(own / "one.ipynb", new_markdown_cell("Changed"))
    (site / "mine.html").write_text("The teacher's own page")
    assert main(["export-lessons", "site"]) == 0
    assert sorted(path.name for path in site.iterdir()) == ["index.html", "mine.html", "one.html"]


def test_a_solved_exercise_is_not_published(own, capsys):
    lesson = nbformat.read(NOTEBOOKS["08-manual-mix-spmd"], 4)
    tagged(lesson, "exercise").source = solution_of(lesson)
    nbformat.write(lesson, own / "08-manual-mix-spmd.ipynb")
    write(own / "solved.ipynb", *exercise("answer = 2"))
    assert main(["export-lessons", "site"]) == 1
    assert "Left out solved.ipynb: its exercise is already solved" in capsys.readouterr().err
    page = (own.parent / "site/08-manual-mix-spmd.html").read_text("utf-8")
    assert "start = block.index" in page and "Not yet" in page and not (own.parent / "site/solved.html").exists()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, ""),
        ({"starter": "answer = 2"}, "passes as it is given"),
        ({"solution": "answer = 3"}, "does not pass"),
        ({"check": "answer == 2"}, "shows no verdict"),
    ],
)
def test_check_lessons_wants_a_starter_that_fails_and_a_solution_that_passes(own, capsys, changes, words):
    write(own / "mine.ipynb", *exercise(**changes))
    assert main(["check-lessons", str(own / "mine.ipynb")]) == (1 if words else 0)
    assert words in capsys.readouterr().err


def test_the_lesson_that_the_manual_writes_is_a_good_one(own):
    section = (NOTEBOOKS["00-index"].parents[1] / "docs/teaching.md").read_text("utf-8").partition("## Writing")[2]
    cells = []
    for tag, _, language, source in re.findall(
        r"(?ms)^\*\*A \w+ cell(?: with the tag `(\w+)`)?\*\*.*?^(`{3,})(\w+)\n(.*?)^\2$", section
    ):
        cells.append(
            (new_code_cell if language == "py" else new_markdown_cell)(source, metadata={"tags": [tag] if tag else []})
        )
    write(own / "waiting.ipynb", *cells)
    assert len(cells) == 7 and run_with_solutions(own / "waiting.ipynb")[1] == 1
