"""Remembers which cell added which part of a graph, so that the graph can follow edits to the notebook.

A cell's changes come after those of the cells above it. So when a cell runs, the graph is rewound to before that cell's
earlier run, and before any cell below it. The changes of a deleted cell are dropped, and so are those of a cell that
raises an error.
"""

import sys
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from simpler_nb.backends.backend import LiveReference
from simpler_nb.backends.numpy.caller import CallHistory
from simpler_nb.building.builder import Builder, Mark
from simpler_nb.frontends.notebook.cells import Cell, tracker
from simpler_nb.frontends.notebook.stale_cells import GraphCells, is_removed, stale_note
from simpler_nb.frontends.notebook.variables import names_of, put_back
from simpler_nb.model.program import Program
from simpler_nb.support.text import count, listing

Follower = Callable[
    [Program, range, str], bool
]  # a live view: takes the new tasks and the out-of-date note, and returns False to stop


class Handle:
    """A task or a tensor as the user holds it. It remembers the cell that made it."""

    __slots__ = ("_cell",)
    _cell: Cell | None


TaskHandle = TypeVar("TaskHandle", bound=Handle)


@dataclass(frozen=True)
class Checkpoint:
    """The state of the graph just before a cell first changed it."""

    cell: Cell
    mark: Mark
    tasks: int


@dataclass(frozen=True)
class _Undo(Generic[TaskHandle]):
    """Everything that is needed to undo the running cell if it fails.

    `notice` describes the rewind that the cell caused, and is printed only if the cell succeeds.
    """

    cell: Cell
    program: Program
    checkpoints: list[Checkpoint]
    rewound: dict[str, Cell]
    handles: list[TaskHandle]
    variables: dict[str, object]
    notice: str


class CellHistory(Generic[TaskHandle]):
    """A graph's Program under construction, with a checkpoint for each cell that changed it.

    `handles` holds the public object of each task.
    """

    def __init__(self, builder: Builder, graph: object) -> None:
        tracker.attach()
        tracker.listeners.add(self)
        self.builder = builder
        self.handles: list[TaskHandle] = []
        self.history = CallHistory()
        self.live = LiveReference(builder, self.history)
        self.followers: list[Follower] = []
        self._graph = weakref.ref(graph)
        self._creator = tracker.current  # the cell that made the graph
        self._created_at = tracker.execution
        self._checkpoints: list[Checkpoint] = []
        self._rewound: dict[str, Cell] = {}  # cells whose changes were dropped, and are still wanted
        self._finished: dict[str, Cell] = {}
        self._names: set[str] = set()  # the variables that held the graph when the running cell began
        self._undo: _Undo[TaskHandle] | None = None
        self._warned: Cell | None = None

    def change(self) -> Cell | None:
        """Prepare for a change to the Program, rewinding it first if necessary. Return the running cell."""
        cell = tracker.current
        if cell is None or self._undo is None or self._undo.cell is not cell:
            if tracker.execution not in (None, self._created_at):
                tracker.warn_about_front_end()
            if cell:
                self._enter(cell)
        return cell

    def stale_note(self, running: Cell | None = None) -> str:
        """Return a sentence that says why the graph is out of date with the notebook, or "" if it is not."""
        applied = [start.cell for start in self._checkpoints]
        past = GraphCells(self._creator, applied, self._rewound, self._finished, self._current_names())
        return stale_note(past, tracker.cell_order, tracker.variables, running)

    def stale_note_in_cell(self) -> str:
        """Return `stale_note` for the running cell, or "" if no cell is running."""
        return self.stale_note(tracker.current) if tracker.current else ""

    def warn_if_stale(self) -> None:
        """Print a warning if the graph is out of date, at most once for each run of a cell."""
        if self._warned is not tracker.current and (words := self.stale_note_in_cell()):
            self._warned = tracker.current
            print(words, file=sys.stderr)

    def tasks_of_running_cell(self) -> range:
        """Return the indices of the tasks that the running cell has added so far."""
        in_cell = self._checkpoints and self._checkpoints[-1].cell is tracker.current
        return range(self._checkpoints[-1].tasks, len(self.handles)) if in_cell else range(0)

    def restore(self, program: Program, mark: Mark, handles: list[TaskHandle]) -> None:
        """Reset the graph to the part of `program` that comes before `mark`."""
        self.builder.restore(program, mark)
        self.handles, self.live = handles, LiveReference(self.builder, self.history)

    def cell_began(self, cell: Cell) -> None:
        """Drop the changes of deleted cells, and rewind the graph if this cell has changed it before.

        If this cell made the graph, or no variable holds the graph any more, it is probably being replaced. Then it is
        rewound only when the cell really changes it.
        """
        self._names = self._current_names()
        if (self._names or self.followers) and not self._was_made_by(cell):
            self._drop_removed(cell)
            if self._names and any(start.cell.id == cell.id for start in self._checkpoints):
                self._enter(cell)

    def cell_ended(self, cell: Cell) -> None:
        """Keep the cell's changes, or undo them if it failed. Then update the live views."""
        undo, self._undo = self._undo, None
        added = self._commit_or_undo(undo) if undo and undo.cell is cell else range(0)
        if not cell.failed:
            self._finished[cell.id] = cell
            self._rewound.pop(cell.id, None)
        if self.followers and cell is not self._creator:
            self._hand_over(cell)
        self._tell_followers(added)

    def cell_order_changed(self) -> None:
        """Update the live views after an edit, which may have made the graph out of date."""
        self._tell_followers(range(0))

    def _current_names(self) -> set[str]:
        return names_of(graph, tracker.variables) if (graph := self._graph()) is not None else set()

    def _was_made_by(self, cell: Cell) -> bool:
        return self._creator is not None and self._creator.id == cell.id

    def _drop_removed(self, running: Cell) -> None:
        def removed(cell: Cell) -> bool:
            if running.cell_order and cell.cell_order:
                return is_removed(cell, running.cell_order)
            return cell.id in tracker.deleted and cell.id != running.id

        gone = [
            at
            for at, start in enumerate(self._checkpoints)
            if removed(start.cell) and not self._was_made_by(start.cell)
        ]
        if gone:
            cells, dropped = [str(self._checkpoints[at].cell) for at in gone], self._rewind(gone[0])
        self._rewound = {key: cell for key, cell in self._rewound.items() if not removed(cell)}
        self._finished = {key: cell for key, cell in self._finished.items() if not removed(cell)}  # it may come back
        if gone:
            verb = "is" if len(cells) == 1 else "are"
            print(f"Because {listing(cells)} {verb} gone, the graph dropped {dropped}.{self._advice(running)}")

    def _enter(self, cell: Cell) -> None:
        """Make a checkpoint for this cell, after rewinding past its earlier run and past the cells below it."""
        places = cell.cell_order.positions if cell.cell_order else {}

        def must_go(other: Cell) -> bool:
            below = places.get(other.id, -1) > places.get(cell.id, len(places)) and not self._was_made_by(other)
            return other.id == cell.id or below

        kept = self.builder.program, list(self._checkpoints), dict(self._rewound), list(self.handles)
        position = next((at for at, start in enumerate(self._checkpoints) if must_go(start.cell)), None)
        notice = ""
        if position is not None:
            where = "where this cell began" if self._checkpoints[position].cell.id == cell.id else "this cell's place"
            notice = f"Rewound the graph to {where}, and dropped {self._rewind(position)}.{self._advice(cell)}"
        self._rewound.pop(cell.id, None)
        self._undo = _Undo(cell, *kept, dict(tracker.variables), notice)
        self._checkpoints.append(Checkpoint(cell, self.builder.mark, len(self.handles)))

    def _rewind(self, position: int) -> str:
        """Rewind the graph to the checkpoint at this position, and return a description of what was dropped."""
        program, start = self.builder.program, self._checkpoints[position]
        self._rewound = {later.cell.id: later.cell for later in self._checkpoints[position:]} | self._rewound
        self._checkpoints = self._checkpoints[:position]
        self.restore(program, start.mark, self.handles[: start.tasks])
        tasks = program.tasks[start.tasks :]
        tensors = sum(buffer.owner < 0 for buffer in program.buffers[start.mark.buffers :])
        others = len(program.ops) - start.mark.ops - len(tasks)
        dropped = [f"{count(len(tasks), 'task')} ({listing([task.name for task in tasks])})"] if tasks else []
        return listing(
            dropped + [count(n, noun) for n, noun in ((tensors, "tensor"), (others, "other operation")) if n]
        )

    def _advice(self, running: Cell) -> str:
        places = running.cell_order.positions if running.cell_order else {}
        waiting = sorted((c for c in self._rewound.values() if c.id != running.id), key=lambda c: places.get(c.id, 0))
        return f" Run {listing([str(cell) for cell in waiting])} again too." if waiting else ""

    def _commit_or_undo(self, undo: _Undo[TaskHandle]) -> range:
        """Keep or undo the changes of the cell that has just ended, and return the tasks that it added."""
        cell, changed = undo.cell, self._checkpoints[-1].mark != self.builder.mark
        if not cell.failed or cell is self._creator:
            if undo.notice:
                print(undo.notice)
            first_task = self._checkpoints[-1].tasks
            if not changed:
                self._checkpoints.pop()
            return range(first_task, len(self.handles))
        if changed or undo.notice:
            self.restore(undo.program, Mark(len(undo.program.ops), len(undo.program.buffers)), undo.handles)
            put_back(tracker.variables, undo.variables, lambda value: _made_in(value) is cell)
            print(
                "This cell failed, so its changes to the graph were undone. "
                f"The graph has {count(len(self.handles), 'task')}."
            )
        self._checkpoints, self._rewound = undo.checkpoints, undo.rewound
        return range(0)

    def _hand_over(self, cell: Cell) -> None:
        """If the cell has replaced this graph, move the live views to the new graph, or tell them that it is gone."""
        names, again = self._current_names(), self._was_made_by(cell)
        lost_a_name, lost_all = bool(self._names - names), bool(self._names) and not names
        if not (lost_all or (again and (lost_a_name or not names))):
            return
        younger = [other for other in tracker.listeners if isinstance(other, CellHistory) and other._creator is cell]
        successors = [other for other in younger if other._current_names() & self._names or (again and not self._names)]
        if len(successors) == 1:
            successors[0].followers += self.followers
            successors[0]._tell_followers(range(len(successors[0].handles)))
        else:
            words = f"This graph is no longer live: {cell} has replaced it. Run the cell with live() again."
            for follow in self.followers:
                follow(self.builder.program, range(0), words)
        self.followers = []

    def _tell_followers(self, added: range) -> None:
        if self.followers:
            words = self.stale_note()
            self.followers = [follow for follow in self.followers if follow(self.builder.program, added, words)]


def _made_in(value: object) -> Cell | None:
    """Return the cell that made a task or a tensor. `isinstance` alone could run a proxy's code."""
    return value._cell if issubclass(type(value), Handle) and isinstance(value, Handle) else None
