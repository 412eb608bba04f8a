"""The course's notebooks, and the parts of an exercise."""

import re

from simpler_nb.cli.lab import lessons

NOTEBOOKS = {path.stem: path for path in lessons()}
LESSONS = [name for name in NOTEBOOKS if re.match(r"(?!00)\d\d-", name)]


def tagged(notebook, tag):
    (cell,) = (cell for cell in notebook.cells if tag in cell.metadata.get("tags", ()))
    return cell


def solution_of(notebook):
    return re.search(r"```python\n(.*?)```", tagged(notebook, "solution").source, re.DOTALL)[1]
