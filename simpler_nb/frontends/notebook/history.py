"""A graph's growing Program, with the point at which each cell began, so that it can follow the notebook's cells.

A cell's changes go after those of the cells above it. So a cell that runs rewinds the graph to before its own earlier
run and before any cell below it, and a cell that is deleted takes its changes with it. A cell that raises is undone.
"""

import sys
import weakref
from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeVar

from simpler_nb.backends.backend import LiveReference
from simpler_nb.backends.numpy.caller import CallHistory
from simpler_nb.building.builder import Builder, Mark
from simpler_nb.frontends.notebook.cells import Cell, tracker
from simpler_nb.frontends.notebook.stale_cells import Past, is_removed, stale_note
from simpler_nb.model.program import Program
from simpler_nb.support.text import count, listing

Follower = Callable[[Program, range, str], bool]  # gets the new tasks and the lag; returns whether to go on
_MOST_ITEMS = 1000


class Handle:
    """A task or a tensor as the user holds it. It remembers the cell that made it."""

    __slots__ = ("_cell",)
    _cell: Cell | None


Task = TypeVar("Task", bound=Handle)


@dataclass(frozen=True)
class Start:
    cell: Cell
    mark: Mark
    tasks: int


@dataclass(frozen=True)
class _Undo(Generic[Task]):
    """`notice` tells of the rewind, once it is sure to stand."""

    cell: Cell
    program: Program
    starts: list[Start]
    rewound: dict[str, Cell]
    handles: list[Task]
    variables: dict[str, object]
    notice: str


class CellHistory(Generic[Task]):
    """`handles` holds the public object of each task."""

    def __init__(self, builder: Builder, graph: object) -> None:
        tracker.attach()
        tracker.listeners.add(self)
        self.builder = builder
        self.handles: list[Task] = []
        self.history = CallHistory()
        self.live = LiveReference(builder, self.history)
        self.followers: list[Follower] = []
        self._graph, self._birth, self._born_in = weakref.ref(graph), tracker.current, tracker.execution
        self._starts: list[Start] = []
        self._rewound: dict[str, Cell] = {}  # cells whose changes were dropped, and are still wanted
        self._finished: dict[str, Cell] = {}
        self._names: set[str] = set()  # when the running cell began
        self._undo: _Undo[Task] | None = None
        self._warned: Cell | None = None

    def change(self) -> Cell | None:
        """Call before changing the Program. Returns the running cell."""
        cell = tracker.current
        if cell is None or self._undo is None or self._undo.cell is not cell:
            if tracker.execution not in (None, self._born_in):
                tracker.say_what_is_not_told()
            if cell:
                self._enter(cell)
        return cell

    def stale_note(self, running: Cell | None = None) -> str:
        """In words, how the graph differs from what the cells say; empty if it does not."""
        applied = [start.cell for start in self._starts]
        past = Past(self._birth, applied, self._rewound, self._finished, self._current_names())
        return stale_note(past, tracker.cell_order, tracker.variables, running)

    def stale_note_in_cell(self) -> str:
        return self.stale_note(tracker.current) if tracker.current else ""

    def warn_if_stale(self) -> None:
        """Call before giving a result. It speaks once in a cell."""
        if self._warned is not tracker.current and (words := self.stale_note_in_cell()):
            self._warned = tracker.current
            print(words, file=sys.stderr)

    def tasks_of_running_cell(self) -> range:
        in_cell = self._starts and self._starts[-1].cell is tracker.current
        return range(self._starts[-1].tasks, len(self.handles)) if in_cell else range(0)

    def restore(self, program: Program, mark: Mark, handles: list[Task]) -> None:
        self.builder.restore(program, mark)
        self.handles, self.live = handles, LiveReference(self.builder, self.history)

    def cell_began(self, cell: Cell) -> None:
        """A graph that this cell made, or that has lost its name, has probably been replaced by a new one.

        It rewinds only if the cell does change it again.
        """
        self._names = self._current_names()
        if (self._names or self.followers) and not self._was_made_by(cell):
            self._drop_removed(cell)
            if self._names and any(start.cell.id == cell.id for start in self._starts):
                self._enter(cell)

    def cell_ended(self, cell: Cell) -> None:
        undo, self._undo = self._undo, None
        added = self._settle(undo) if undo and undo.cell is cell else range(0)
        if not cell.failed:
            self._finished[cell.id] = cell
            self._rewound.pop(cell.id, None)
        if self.followers and cell is not self._birth:
            self._hand_over(cell)
        self._tell_followers(added)

    def cell_order_changed(self) -> None:
        self._tell_followers(range(0))

    def _current_names(self) -> set[str]:
        return names_of(graph, tracker.variables) if (graph := self._graph()) is not None else set()

    def _was_made_by(self, cell: Cell) -> bool:
        return self._birth is not None and self._birth.id == cell.id

    def _drop_removed(self, running: Cell) -> None:
        def removed(cell: Cell) -> bool:
            if running.cell_order and cell.cell_order:
                return is_removed(cell, running.cell_order)
            return cell.id in tracker.deleted and cell.id != running.id

        gone = [
            at for at, start in enumerate(self._starts) if removed(start.cell) and not self._was_made_by(start.cell)
        ]
        if gone:
            cells, dropped = [str(self._starts[at].cell) for at in gone], self._rewind(gone[0])
        self._rewound = {key: cell for key, cell in self._rewound.items() if not removed(cell)}
        self._finished = {key: cell for key, cell in self._finished.items() if not removed(cell)}  # it may come back
        if gone:
            verb = "is" if len(cells) == 1 else "are"
            print(f"As {listing(cells)} {verb} gone, the graph dropped {dropped}.{self._advice(running)}")

    def _enter(self, cell: Cell) -> None:
        places = cell.cell_order.positions if cell.cell_order else {}

        def must_go(other: Cell) -> bool:
            below = places.get(other.id, -1) > places.get(cell.id, len(places)) and not self._was_made_by(other)
            return other.id == cell.id or below

        kept = self.builder.program, list(self._starts), dict(self._rewound), list(self.handles)
        position, notice = next((at for at, start in enumerate(self._starts) if must_go(start.cell)), None), ""
        if position is not None:
            where = "where this cell began" if self._starts[position].cell.id == cell.id else "this cell's place"
            notice = f"Rewound the graph to {where}, and dropped {self._rewind(position)}.{self._advice(cell)}"
        self._rewound.pop(cell.id, None)
        self._undo = _Undo(cell, *kept, dict(tracker.variables), notice)
        self._starts.append(Start(cell, self.builder.mark, len(self.handles)))

    def _rewind(self, position: int) -> str:
        """To before one of the starts. Returns what was dropped, in words."""
        program, start = self.builder.program, self._starts[position]
        self._rewound = {later.cell.id: later.cell for later in self._starts[position:]} | self._rewound
        self._starts = self._starts[:position]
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

    def _settle(self, undo: _Undo[Task]) -> range:
        """Returns the tasks that the cell added."""
        cell, changed = undo.cell, self._starts[-1].mark != self.builder.mark
        if not cell.failed or cell is self._birth:
            if undo.notice:
                print(undo.notice)
            return range(self._starts[-1].tasks if changed else self._starts.pop().tasks, len(self.handles))
        if changed or undo.notice:
            self.restore(undo.program, Mark(len(undo.program.ops), len(undo.program.buffers)), undo.handles)
            put_back(tracker.variables, undo.variables, lambda value: _made_in(value) is cell)
            print(f"This cell failed, so the graph is as it was before it, with {count(len(self.handles), 'task')}.")
        self._starts, self._rewound = undo.starts, undo.rewound
        return range(0)

    def _hand_over(self, cell: Cell) -> None:
        """If the cell has replaced this graph, its live pictures go on with the new one, or say that they ended."""
        names, again = self._current_names(), self._was_made_by(cell)
        lost_a_name, lost_all = bool(self._names - names), bool(self._names) and not names
        if not (lost_all or (again and (lost_a_name or not names))):
            return
        younger = [other for other in tracker.listeners if isinstance(other, CellHistory) and other._birth is cell]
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


def names_of(value: object, variables: Mapping[str, object]) -> set[str]:
    """The output history does not count."""
    return {name for name, held in list(variables.items()) if held is value and not name.startswith("_")}


def put_back(
    variables: MutableMapping[str, object], before: Mapping[str, object], is_lost: Callable[[object], bool]
) -> None:
    """Give a variable its earlier value if it now holds something that is lost, alone or in a plain container."""

    def holds_lost(value: object, depth: int) -> bool:
        if type(value) in (list, tuple, set, dict) and isinstance(value, list | tuple | set | dict):
            items = value.values() if isinstance(value, dict) else value
            return depth > 0 and any(holds_lost(item, depth - 1) for item in islice(items, _MOST_ITEMS))
        return is_lost(value)

    for name, value in list(variables.items()):
        if name in before and value is not before[name] and holds_lost(value, 3):
            variables[name] = before[name]
