"""Which notebook cell is running. Without IPython, or without a cell id from the front end, none is."""

import sys
import threading
from dataclasses import dataclass
from typing import Any, Protocol
from weakref import WeakSet

from simpler_nb.frontends.notebook.cell_order import CellOrder, quoted

_NO_IDS = (
    "This front end does not say which cell is running, so running a cell again adds its tasks again. "
    "To start afresh, run the cells from the one that makes the graph."
)
_NO_ORDER = (
    "This front end does not tell the order of the cells, so the graph follows the order in which they first ran. "
    "After you insert, move or empty a cell, run the cells from the one that makes the graph."
)


@dataclass(eq=False)
class Cell:
    """One execution of a cell. `id` stays the same when the cell is edited and run again."""

    id: str
    source: str
    thread: int
    cell_order: CellOrder | None  # in which it ran
    failed: bool = False

    def __str__(self) -> str:
        return f"cell [{tracker.numbers.get(self.id) or ' '}] ({quoted(self.source)})"


class Listener(Protocol):
    def cell_began(self, cell: Cell) -> None: ...

    def cell_ended(self, cell: Cell) -> None: ...

    def cell_order_changed(self) -> None: ...


class CellTracker:
    """`deleted` has the cells that the running request says are gone, and `numbers` what their margins show."""

    def __init__(self) -> None:
        self.listeners: WeakSet[Listener] = WeakSet()
        self.shell: Any = None
        self.cell_order: CellOrder | None = None
        self.deleted: set[str] = set()
        self.numbers: dict[str, int | None] = {}
        self.unsaid = {_NO_IDS, _NO_ORDER}
        self._hearing: list[Listener] = []  # kept alive until the cell ends, although it may replace their graphs
        self._cell: Cell | None = None
        self._info: object = None

    @property
    def current(self) -> Cell | None:
        """A widget callback on another thread is outside any cell, even while one runs."""
        cell = self._cell
        return cell if cell is None or cell.thread == threading.get_ident() else None

    @property
    def variables(self) -> dict[str, object]:
        return self.shell.user_ns if self.shell else {}

    @property
    def execution(self) -> int | None:
        """Tells apart the executions of a kernel, with or without cell ids."""
        return self.shell.execution_count if self._info is not None and hasattr(self.shell, "kernel") else None

    def say_what_is_not_told(self) -> None:
        """Once in a kernel's life."""
        notice = _NO_IDS if self._cell is None else None if self._cell.cell_order else _NO_ORDER
        if notice in self.unsaid and notice:
            self.unsaid.remove(notice)
            print(notice)

    def attach(self) -> None:
        """Start following the IPython shell, if there is one, from the cell that is running now."""
        get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
        shell = get_ipython() if get_ipython else None
        if shell is not None and shell is not self.shell:
            self.shell = shell
            shell.events.register("pre_execute", self._listen)
            shell.events.register("pre_run_cell", self._begin)
            shell.events.register("post_run_cell", self._end)
            self._listen()
            self._begin(_outermost_execution().get("info"))

    def _listen(self) -> None:
        """Before any request, even the silent ones with which the extension tells of an edit."""
        metadata = (self.shell.get_parent() if hasattr(self.shell, "get_parent") else {}).get("metadata") or {}
        self.deleted = set(metadata.get("deletedCells") or ())
        if cell_order := CellOrder.of(metadata):
            self.cell_order = cell_order
            for listener in list(self.listeners) if "cellId" not in metadata else ():
                listener.cell_order_changed()

    def _begin(self, info: Any) -> None:
        execution = _outermost_execution()
        if execution.get("info", info) is not info:  # %%capture and its like run a cell within the cell
            return
        self._finish(failed=False)
        self._info = info
        if cell_id := getattr(info, "cell_id", None):
            self.numbers[cell_id] = getattr(execution.get("result"), "execution_count", None)
            cell_order = self.cell_order if self.cell_order and cell_id in self.cell_order.sources else None
            self._cell, self._hearing = (
                Cell(cell_id, info.raw_cell, threading.get_ident(), cell_order),
                [*self.listeners],
            )
            for listener in self._hearing:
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
            for listener in list(self.listeners):
                listener.cell_ended(cell)
        self._hearing = []


def _outermost_execution() -> dict[str, Any]:
    """The locals of IPython's outermost `run_cell_async`: the events alone do not tell nested cells apart."""
    frame: Any = sys._getframe()
    found: dict[str, Any] = {}
    while frame:
        if frame.f_code.co_name == "run_cell_async" and "info" in frame.f_code.co_varnames:
            found = dict(frame.f_locals)
        frame = frame.f_back
    return found


tracker = CellTracker()
