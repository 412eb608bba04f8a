"""Names buffers for the keys of groups. A name is the same in every iteration of a loop, and in every run."""

import re
from functools import cached_property

from simpler_nb.analysis.ordering.outline import Repeats
from simpler_nb.model.program import Program


class BufferNames:
    """Gives each buffer of a Program a name that stays the same."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._known: dict[int, str] = {}

    @cached_property
    def repeats(self) -> Repeats:
        return Repeats(self._program)

    def of(self, buffer: int) -> str:
        """The buffer's name (in a repeat, without its numbers), or else the kernel argument that first uses it."""
        if buffer not in self._known:
            name, first = self._program.buffers[buffer].name, next(iter(self._program.uses.get(buffer, ())), None)
            if name is None and first:
                name = f"{self._program.tasks[first[0]].kernel_name}.arg{first[1]}"
            elif name and first and re.search(r"\d", name) and self.repeats.around(first[0]):
                name = re.sub(r"\d+", "#", name)
            self._known[buffer] = name or "unused"
        return self._known[buffer]
