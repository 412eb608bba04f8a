"""The course's notebooks, and the parts of an exercise."""

import re

from simpler_nb.publishing import lessons

NOTEBOOKS = {path.stem: path for path in lessons.lessons()}
LESSONS = [name for name in NOTEBOOKS if re.match(r"(?!00)\d\d-", name)]


def tagged(notebook, tag):
    (cell,) = lessons.tagged(notebook, tag)
    return cell


def solution_of(notebook):
    return lessons.solution_in(tagged(notebook, "solution"))
