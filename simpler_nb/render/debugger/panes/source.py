"""The lines of source behind a run: that of each task and event, and the cells and files that hold them."""

from collections.abc import Iterable
from functools import cached_property
from types import FunctionType

import numpy as np

from simpler_nb.analysis.values.verdict import Verdict
from simpler_nb.model import events
from simpler_nb.model.program import Program, SourceLine
from simpler_nb.model.source_text import by_file, definition_of, unchanged_text
from simpler_nb.model.trace import NEVER, State
from simpler_nb.render.cards.listing import highlighted
from simpler_nb.render.messages import SourceFile, SourceFiles, SourceRow
from simpler_nb.simulator.execution import Execution

KERNEL_CAUSES = ("kernel", "rounding", "undecided")  # the causes of a wrong value for which to read the kernel
WHOLE_FILE_LINES = 600  # of a longer file, only what is around the lines that the run uses
_CONTEXT = 6
_WORDED = [code for code, template in enumerate(events.TEMPLATES) if "{text}" in template.sentence]


def blamed_lines(program: Program, comparison: Verdict | None) -> list[SourceLine]:
    """Return the lines of the kernel that may have made the first wrong value: its store, or else its first line."""
    first = comparison.first if comparison else None
    if first is None or first.cause not in KERNEL_CAUSES or first.item.task < 0:
        return []
    if first.in_kernels:
        return [frame for location in first.in_kernels for frame in location.frames]
    functions = (kernel.function for kernel in program.tasks[first.item.task].kernels if kernel)
    return [definition_of(function) for function in functions if isinstance(function, FunctionType)]


class LineNumbers:
    """Numbers the source lines of a run. The Program's lines come first, so they keep their numbers in a fork.

    The files of the `named` lines are shown too, although no step of the run is at them.
    """

    def __init__(self, execution: Execution, named: Iterable[SourceLine] = ()) -> None:
        program, self._trace = execution.program, execution.trace
        sources = (item.source for items in (program.ops, program.tasks, self._trace.texts) for item in items)
        self.all = list(dict.fromkeys(filter(None, sources)))
        self._tasks, self._named = program.tasks, list(named)
        self.has_text = any(line.text for line in (*self.all, *self._named))
        numbers: dict[SourceLine | None, int] = {None: -1, **{line: number for number, line in enumerate(self.all)}}
        self._numbers = numbers
        self.of_task, of_text = (
            np.array([numbers[item.source] for item in items], np.int32) for items in (program.tasks, self._trace.texts)
        )
        table = self._trace.events
        self.worded = np.isin(table["code"], _WORDED)
        self.of_event = np.append(self.of_task, np.int32(-1))[table["task"]]
        self.of_event[self.worded] = of_text[table["detail"][self.worded]]

    @cached_property
    def files(self) -> SourceFiles:
        """The cells and files that hold these lines, for the Source pane."""
        tags = (line for task in self._tasks for line in task.tagged_at)
        compiled = [line for line in self.all if line.generated]  # the user's own file comes first
        generated = (frame for line in compiled for frame in line.generated)
        lines = dict.fromkeys([*compiled, *self.all, *generated, *tags, *self._named])
        return SourceFiles([self._file(recorded) for recorded in by_file(lines).values()])

    @cached_property
    def _stops(self) -> list[list[int]]:
        """The steps at which a breakpoint on each line stops: when the orchestrator reaches it, or its task starts."""
        codes = self._trace.events["code"]
        reached = np.isin(codes, events.of_kind("submit")) | (self.worded & ~np.isin(codes, events.of_kind("blocked")))
        starts = self._trace.milestones[State.RUNNING - 1]
        reached[starts[(starts > 0) & (starts != NEVER)] - 1] = True
        stops: list[list[int]] = [[] for _ in range(len(self.all) + 1)]
        for step, line in zip((np.flatnonzero(reached) + 1).tolist(), self.of_event[reached].tolist(), strict=True):
            stops[line].append(step)
        return stops

    def _file(self, recorded: list[SourceLine]) -> SourceFile:
        place, used = recorded[0].place, dict[int, list[int]]()
        for line in recorded:
            used.setdefault(line.line, []).extend([self._numbers[line]] if line in self._numbers else [])
        text, remark = dict(enumerate(unchanged_text(recorded), 1)), ""
        if not text:
            text = {line.line: line.text for line in recorded}
            remark = (
                "Only the lines that were recorded with the run are shown."
                if any(text.values())
                else "Its text was not recorded."
            )
        elif len(text) > WHOLE_FILE_LINES:
            around = {at + offset for at in used for offset in range(-_CONTEXT, _CONTEXT + 1)}
            text, remark = {at: text[at] for at in around & text.keys()}, "Only the parts that this run uses are shown."
        numbers = sorted(text)
        rows = []
        for at, html in zip(numbers, highlighted(place, [text[at] for at in numbers]), strict=True):
            lines = used.get(at, [])
            rows.append(SourceRow(at, html, lines, sorted(step for line in lines for step in self._stops[line])))
        return SourceFile(place, remark, rows)
