"""Chooses the C++ variable that holds each new tensor, and each task id that a later task names.

All that one line of Python makes share a variable, as they do in Python. If an earlier one is still needed after the
line has run again, the variable is an array.
"""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import lru_cache

from simpler_nb.codegen.code import Identifiers
from simpler_nb.codegen.scene.text import HOLE
from simpler_nb.model.program import Program, TaskRecord

Value = tuple[int, int]  # a task, and a buffer that it allocates or else ID
ID = -1


@dataclass(eq=False)
class Variable:
    """A C++ variable. `count` is the number of values that it holds during the run."""

    name: str
    is_id: bool
    count: int = 0
    is_array: bool = False


class Variables:
    """The variables of one C++ function. Tell it of each task in order, after the values that the task uses."""

    def __init__(self, program: Program, names: Identifiers, named_tasks: set[int]) -> None:
        self._program, self._names, self._named_tasks = program, names, named_tasks
        self._by_origin: dict[Hashable, Variable] = {}
        self._wanted: dict[Variable, str] = {}
        self._places: dict[Value, tuple[Variable, int]] = {}

    def note_uses(self, values: Iterable[Value]) -> None:
        """Record that these values are needed now. A value that this function did not make is passed over."""
        for value in values:
            if (place := self._places.get(value)) and place[1] != place[0].count - 1:
                place[0].is_array = True

    def note_task(self, task: TaskRecord) -> None:
        """Give a variable to each value that a task makes."""
        for position, buffer in enumerate(task.outputs):
            self._note((task.index, buffer), task, position, self._program.buffers[buffer].name or "")
        if task.index in self._named_tasks:
            self._note((task.index, ID), task, ID, task.name)

    def name_all(self) -> None:
        """Give each variable its name, once every task has been noted."""
        for variable, wanted in self._wanted.items():
            variable.name = self._names.claim(f"{wanted}_id" if variable.is_id else wanted)

    def place_of(self, value: Value) -> tuple[Variable, int] | None:
        """Return the variable that holds a value, and the value's position among those that it holds."""
        return self._places.get(value)

    def text_of(self, value: Value) -> tuple[Variable, str, tuple[int, ...]]:
        """Return a value's variable, the C++ for the value, and the numbers for its holes."""
        variable, position = self._places[value]
        return (
            (variable, f"{variable.name}[{HOLE}]", (position,)) if variable.is_array else (variable, variable.name, ())
        )

    def _note(self, value: Value, task: TaskRecord, position: int, name: str) -> None:
        stem = without_numbers(name)
        if (variable := self._by_origin.get(origin := (task.source, task.kernels, position, stem))) is None:
            variable = self._by_origin[origin] = Variable("", is_id=position == ID)
            self._wanted[variable] = name or f"{task.kernel_name}_out"
        elif name and name != self._wanted[variable]:
            self._wanted[variable] = stem
        self._places[value] = variable, variable.count
        variable.count += 1


@lru_cache(maxsize=4096)
def without_numbers(name: str) -> str:
    """Return a name without the numbers that a loop may have put in it."""
    return re.sub(r"\d+", "", name)
