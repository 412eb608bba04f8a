"""Tests a lesson's exercises, and keeps solved ones from being published."""

import copy
from pathlib import Path
from typing import Any

from simpler_nb.publishing.lessons import BadLesson, lessons, read_lesson, run_lesson, solution_in, tagged, verdicts_of


def run_with_solutions(path: Path) -> tuple[Any, int]:
    """Run a lesson, and after each check run the solution and that check again. Return it, and its number of exercises.

    Raise BadLesson unless each exercise fails as it is given, and passes with its solution.
    """
    import nbformat

    notebook = read_lesson(path)
    starters, checks, solutions = (tagged(notebook, tag) for tag in ("exercise", "check", "solution"))
    if not len(starters) == len(checks) == len(solutions):
        raise BadLesson(
            "each exercise needs three cells, with the tags exercise, check and solution. "
            f"The numbers of such cells are {len(starters)}, {len(checks)} and {len(solutions)}."
        )
    repeats = [nbformat.v4.new_code_cell(check.source) for check in checks]
    for check, solution, repeat in zip(checks, solutions, repeats, strict=True):
        after = next(at for at, cell in enumerate(notebook.cells, 1) if cell is check)
        notebook.cells[after:after] = [nbformat.v4.new_code_cell(solution_in(solution)), repeat]
    run_lesson(notebook, path)
    for number, (check, repeat) in enumerate(zip(checks, repeats, strict=True), 1):
        name = f"exercise {number}" if len(checks) > 1 else "the exercise"
        given, solved = list(verdicts_of(check)), list(verdicts_of(repeat))
        if not given or not solved:
            raise BadLesson(f"the check of {name} shows no verdict. Make grade(...) its last line, without print.")
        if all(passed for passed, _ in given):
            raise BadLesson(f"{name} passes as it is given.")
        if refusals := [text for passed, text in solved if not passed]:
            raise BadLesson(f"the solution of {name} does not pass. {refusals[0]}")
    return notebook, len(checks)


def has_own_exercise(notebook: Any, path: Path) -> bool:
    """Whether a lesson has an exercise that is not one of the course's own, as it came."""
    starters = _starters(notebook)
    return bool(starters) and starters != _original_starters(path)


def run_unsolved(notebook: Any, path: Path, set_up: str = "pass") -> tuple[Any, bool]:
    """Run a copy of a lesson. Return it, and whether a solved exercise had to be put back as the course gives it.

    Raise BadLesson if an exercise is solved, and is not one that can be put back.
    """
    ran = copy.deepcopy(notebook)
    run_lesson(ran, path, set_up)
    if not _is_solved(ran):
        return ran, False
    originals, ran = _original_starters(path), copy.deepcopy(notebook)
    if len(originals) == len(_starters(ran)) and originals != _starters(ran):
        for cell, source in zip(tagged(ran, "exercise"), originals, strict=True):
            cell.source = source
        run_lesson(ran, path, set_up)
        if not _is_solved(ran):
            return ran, True
    raise BadLesson(
        "its exercise is already solved, so the page would give the answer away. Put the starting code back."
    )


def _is_solved(notebook: Any) -> bool:
    verdicts = ([passed for passed, _ in verdicts_of(cell)] for cell in tagged(notebook, "check"))
    return any(passes and all(passes) for passes in verdicts)


def _starters(notebook: Any) -> list[str]:
    return [cell.source for cell in tagged(notebook, "exercise")]


def _original_starters(path: Path) -> list[str]:
    """Return the starting code of the course's lesson that has the same name, if there is one."""
    return next((_starters(read_lesson(original)) for original in lessons() if original.name == path.name), [])
