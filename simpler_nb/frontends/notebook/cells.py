"""Tracks which notebook cell is running. Without IPython, or without cell ids from the front end, no cell is known."""

import sys
import threading
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Protocol
from weakref import WeakSet

from simpler_nb.frontends.notebook.cell_order import CellOrder, quoted
from simpler_nb.frontends.notebook.name_flow import NameFlow

_NO_IDS = (
    "This front end does not say which cell is running, so running a cell again adds its tasks again. "
    "To start again, run the cell that makes the graph, and then the cells below it."
)
_NO_ORDER = (
    "This front end does not report the order of the cells, so the graph follows the order in which they first ran. "
    "After you insert, move or empty a cell, run the cell that makes the graph, and then the cells below it."
)


@dataclass(eq=False)
class Cell:
    """One execution of a cell. `id` stays the same when the cell is edited and run again."""

    id: str
    source: str
    thread: int
    cell_order: CellOrder | None  # the notebook's cells at the time when this cell ran
    sequence: int  # counts the runs of all cells
    failed: bool = False
    flow: NameFlow = field(default_factory=NameFlow)

    def __str__(self) -> str:
        return f"cell [{tracker.numbers.get(self.id) or ' '}] ({quoted(self.source)})"


class Listener(Protocol):
    """An object that the CellTracker informs when a cell starts or ends, and when the notebook is edited."""

    def cell_began(self, cell: Cell) -> None:
        """React to a cell that is about to run."""

    def cell_ended(self, cell: Cell) -> None:
        """React to a cell that has finished, or has failed."""

    def cell_order_changed(self) -> None:
        """React to an edit of the notebook that ran no cell."""


class CellTracker:
    """Follows IPython's events to know the running cell, and passes them on to its listeners.

    `deleted` holds the ids of the cells that the current request reports as deleted. `numbers` maps each cell id to the
    execution count shown in its margin. `latest` has the last run of each cell that has ended, in the order in which
    the cells first ran.
    """

    def __init__(self) -> None:
        self.listeners: WeakSet[Listener] = WeakSet()
        self.shell: Any = None
        self.cell_order: CellOrder | None = None
        self.deleted: set[str] = set()
        self.numbers: dict[str, int | None] = {}
        self.unsaid = {_NO_IDS, _NO_ORDER}
        self.latest: dict[str, Cell] = {}
        self._runs = count()
        self._active_listeners: list[Listener] = []  # kept alive until the cell ends, even if it replaces their graphs
        self._cell: Cell | None = None
        self._info: object = None

    @property
    def current(self) -> Cell | None:
        """The running cell, or None. Code on another thread, such as a widget callback, is in no cell."""
        cell = self._cell
        return cell if cell is None or cell.thread == threading.get_ident() else None

    @property
    def variables(self) -> dict[str, object]:
        return self.shell.user_ns if self.shell else {}

    @property
    def execution(self) -> int | None:
        """The Jupyter kernel's execution count while a cell runs, even without cell ids. Otherwise None."""
        return self.shell.execution_count if self._info is not None and hasattr(self.shell, "kernel") else None

    def warn_about_front_end(self) -> None:
        """Warn if the front end sends no cell ids or no cell order. Each warning is printed once."""
        if self._cell and self._cell.cell_order:
            return
        notice = _NO_ORDER if self._cell else _NO_IDS
        if notice in self.unsaid:
            self.unsaid.remove(notice)
            print(notice)

    def attach(self) -> None:
        """Start following the IPython shell, if there is one, from the cell that is running now."""
        get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
        shell = get_ipython() if get_ipython else None
        if shell is not None and shell is not self.shell:
            self.shell = shell
            shell.events.register("pre_execute", self._listen)
            shell.events.register("post_execute", self._listen)  # the only event of a request that has no code
            shell.events.register("pre_run_cell", self._begin)
            shell.events.register("post_run_cell", self._end)
            self._listen()
            self._begin(_outermost_execution().get("info"))

    @property
    def _metadata(self) -> dict[str, Any]:
        """The metadata of the request that the Jupyter kernel is handling."""
        request = self.shell.kernel.get_parent() if hasattr(self.shell, "kernel") else None
        return (request or {}).get("metadata") or {}

    def _listen(self) -> None:
        """Read the metadata of a request. This runs for the extension's silent requests about edits too."""
        metadata = self._metadata
        self.deleted = set(metadata.get("deletedCells") or ())
        if cell_order := CellOrder.of(metadata):
            self.cell_order = cell_order
            if "cellId" not in metadata:
                for listener in list(self.listeners):
                    listener.cell_order_changed()

    def _begin(self, info: Any) -> None:
        execution = _outermost_execution()
        if execution.get("info", info) is not info:  # magics such as %%capture run a cell within the cell
            return
        self._finish(failed=False)
        self._info = info
        if info and (cell_id := getattr(info, "cell_id", None) or self._metadata.get("cellId")):
            self.numbers[cell_id] = getattr(execution.get("result"), "execution_count", None)
            cell_order = self.cell_order if self.cell_order and cell_id in self.cell_order.sources else None
            self._cell = Cell(cell_id, info.raw_cell, threading.get_ident(), cell_order, next(self._runs))
            self._cell.flow.begin(info.raw_cell, self.variables)
            self._active_listeners = list(self.listeners)
            for listener in self._active_listeners:
                listener.cell_began(self._cell)

    def _end(self, result: Any) -> None:
        failed = result is None or not result.success
        if result is None or result.info is self._info:
            self._finish(failed)
        elif self._cell and failed and result.info.raw_cell.strip() in getattr(self._info, "raw_cell", ""):
            self._cell.failed = True  # the body of a cell magic, which hides the error from the outer cell

    def _finish(self, failed: bool) -> None:
        cell, self._cell, self._info = self._cell, None, None
        if cell:
            cell.failed |= failed
            earlier = self.latest.get(cell.id)
            cell.flow.end(cell.source, self.variables, earlier.flow if earlier else None)
            self.latest[cell.id] = cell
            for listener in list(self.listeners):
                listener.cell_ended(cell)
        self._active_listeners = []


def _outermost_execution() -> dict[str, Any]:
    """Return the locals of IPython's outermost `run_cell_async`, which identify the cell that the user ran."""
    frame: Any = sys._getframe()
    found: dict[str, Any] = {}
    while frame:
        if frame.f_code.co_name == "run_cell_async" and "info" in frame.f_code.co_varnames:
            found = dict(frame.f_locals)
        frame = frame.f_back
    return found


tracker = CellTracker()
