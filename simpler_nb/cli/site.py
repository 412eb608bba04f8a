"""The commands for teachers: `export-lessons` and `check-lessons`."""

import re
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from simpler_nb.cli.output import print_problem, print_text
from simpler_nb.publishing.exercises import run_unsolved, run_with_solutions
from simpler_nb.publishing.exporting_kernel import SET_UP
from simpler_nb.publishing.lessons import OWN_FOLDER, BadLesson, is_on_a_capture, lessons, read_lesson
from simpler_nb.support.text import count


def export(options: Namespace) -> int:
    """Write the lessons as offline pages, or as a live site."""
    from simpler_nb.publishing.live import notebooks as live_notebooks
    from simpler_nb.publishing.live import site as live
    from simpler_nb.publishing.offline_site import write_offline_site

    if options.pyodide and not options.live:
        raise ValueError("--pyodide is for a live site. Add --live.")
    paths = _chosen(options.dir, "Exporting")
    if options.live:
        live.check_can_build(options.folder, options.pyodide)
    notebooks, status = _prepared(paths, live_notebooks.prepared if options.live else _for_a_page)
    if not notebooks:
        print_problem("No lesson could be exported, so nothing was written.")
        return 1
    if options.live:
        live.write_live_site(options.folder, notebooks, options.pyodide, _complain)
        print_text(f"Wrote a live site with {count(len(notebooks), 'notebook')}. To try it, serve the folder:")
        print_text(f"  python3 -m http.server --bind 127.0.0.1 --directory {shlex.quote(str(options.folder))}")
    else:
        write_offline_site(options.folder, notebooks, _complain)
        print_text(f"Wrote the pages of {count(len(notebooks), 'notebook')}. Open {options.folder / 'index.html'}")
    return status


def check(options: Namespace) -> int:
    """Test that each lesson runs, that its exercises fail as they are given, and that their solutions pass."""
    paths = [lesson for path in options.paths or [None] for lesson in _chosen(path, "Checking")]
    failed = 0
    for path in paths:
        try:
            exercises = run_with_solutions(path)[1]
            outcome = "fails as it is given, and passes with its solution"
            print_text(f"  {path.name}: runs. " + (f"Each exercise {outcome}." if exercises else "It has no exercise."))
        except BadLesson as problem:
            failed += 1
            _complain(path, str(problem))
    return 1 if failed else 0


def _chosen(given: Path | None, doing: str) -> list[Path]:
    """List the lessons to work on: those given, or else the user's own copies, or else the originals."""
    if given and given.is_file():
        return [given]
    folder = given or OWN_FOLDER
    paths = sorted(path for path in folder.glob("*.ipynb") if not is_on_a_capture(path))
    untitled = [path for path in paths if re.fullmatch(r"Untitled\d*(-Copy\d+)?", path.stem)]
    paths = [path for path in paths if path not in untitled]
    if paths:
        print_text(f"{doing} the notebooks in {folder.resolve()}")
    elif given:
        raise ValueError(f"There is no lesson in {given}." if given.is_dir() else f"There is no folder {given}.")
    else:
        print_text(f"{doing} the lessons that come with simpler-nb.")
    for path in untitled:
        print_text(f"  Skipped {path.name}. To include it, give it a name.")
    return paths or lessons()


def _prepared(paths: list[Path], prepare: Callable[[Path], tuple[Any, bool]]) -> tuple[dict[Path, Any], int]:
    """Prepare each lesson for a site. Return those that can be used, and the exit status."""
    notebooks, status = {}, 0
    for path in paths:
        try:
            notebooks[path], put_back = prepare(path)
            remark = ", with its exercise as the course gives it, because this copy is solved" if put_back else ""
            print_text(f"  {path.name}{remark}")
        except BadLesson as problem:
            print_text(f"Left out {path.name}: {problem}", sys.stderr)
            status |= problem.by_mistake
    return notebooks, status


def _for_a_page(path: Path) -> tuple[Any, bool]:
    notebook = read_lesson(path)
    has_code = any(cell.cell_type == "code" for cell in notebook.cells)
    return run_unsolved(notebook, path, SET_UP) if has_code else (notebook, False)


def _complain(path: Path, problem: str) -> None:
    print_text(f"{path.name}: {problem}", sys.stderr)
