"""A graph's growing Program, with the point at which each cell began, so that a cell can be run again.

Running a cell again rewinds to that point. A cell that raises is undone, rewind included.
"""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from simpler_nb.machine.reference import LiveReference
from simpler_nb.notebook.cells import Cell, tracker
from simpler_nb.program.builder import Builder, Mark
from simpler_nb.program.records import Program
from simpler_nb.program.text import count, listing


@dataclass(frozen=True)
class Start:
    cell: Cell
    mark: Mark
    tasks: int


@dataclass(frozen=True)
class _Undo:
    cell: Cell
    program: Program
    starts: list[Start]
    handles: list[Any]


class Ledger:
    """`handles` holds the public object of each task."""

    def __init__(self, builder: Builder, graph: object) -> None:
        tracker.attach()
        tracker.listeners.add(self)
        self.builder = builder
        self.handles: list[Any] = []
        self.live = LiveReference(builder)
        self.followers: list[Callable[[Program, range], bool]] = []  # each returns whether it wants to hear more
        self._graph, self._birth = weakref.ref(graph), tracker.current
        self._starts: list[Start] = []
        self._undo: _Undo | None = None

    def change(self) -> Cell | None:
        """Call before changing the Program. Returns the running cell."""
        cell = tracker.current
        if cell and (self._undo is None or self._undo.cell is not cell):
            self._enter(cell)
        return cell

    def tasks_of_running_cell(self) -> range:
        in_cell = self._starts and self._starts[-1].cell is tracker.current
        return range(self._starts[-1].tasks, len(self.handles)) if in_cell else range(0)

    def cell_began(self, cell: Cell) -> None:
        """A graph that this cell made, or that has lost its name, has probably been replaced by a new one.

        It rewinds only if the cell does change it again.
        """
        graph, made_here = self._graph(), self._birth is not None and self._birth.id == cell.id
        if (
            not made_here
            and any(start.cell.id == cell.id for start in self._starts)
            and graph
            and tracker.is_named(graph)
        ):
            self._enter(cell)

    def cell_ended(self, cell: Cell) -> None:
        undo, self._undo = self._undo, None
        if undo is None or undo.cell is not cell:
            return
        before = Mark(len(undo.program.ops), len(undo.program.buffers))
        changed = self._starts[-1].mark != self.builder.mark
        if cell.failed and cell is not self._birth:
            if changed or before != self.builder.mark:
                self.restore(undo.program, before, undo.handles)
                print(
                    f"This cell failed, so the graph is as it was before it, with {count(len(self.handles), 'task')}."
                )
            self._starts = undo.starts
        elif not changed:
            self._starts.pop()
        added = range(self._starts[-1].tasks, len(self.handles)) if changed and not cell.failed else range(0)
        self.followers = [follow for follow in self.followers if follow(self.builder.program, added)]

    def _enter(self, cell: Cell) -> None:
        program = self.builder.program
        self._undo = _Undo(cell, program, list(self._starts), list(self.handles))
        position = next((at for at, start in enumerate(self._starts) if start.cell.id == cell.id), None)
        if position is not None:
            (start, *later), self._starts = self._starts[position:], self._starts[:position]
            self.restore(program, start.mark, self.handles[: start.tasks])
            print(_rewind_notice(program, start, later))
        self._starts.append(Start(cell, self.builder.mark, len(self.handles)))

    def restore(self, program: Program, mark: Mark, handles: list[Any]) -> None:
        self.builder.restore(program, mark)
        self.handles, self.live = handles, LiveReference(self.builder)


def _rewind_notice(program: Program, start: Start, later: list[Start]) -> str:
    tasks = program.tasks[start.tasks :]
    tensors = sum(buffer.owner < 0 for buffer in program.buffers[start.mark.buffers :])
    others = len(program.ops) - start.mark.ops - len(tasks)
    dropped = [f"{count(len(tasks), 'task')} ({listing([task.name for task in tasks])})"] if tasks else []
    dropped += [count(n, noun) for n, noun in ((tensors, "tensor"), (others, "other operation")) if n]
    notice = f"Rewound the graph to where this cell began, and dropped {listing(dropped)}."
    return notice + (f" Run {listing([str(other.cell) for other in later])} again too." if later else "")
