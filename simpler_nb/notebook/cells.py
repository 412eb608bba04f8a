"""Which notebook cell is running. Without IPython, or without a cell id from the front end, none is."""

import sys
import threading
from dataclasses import dataclass
from typing import Any, Protocol
from weakref import WeakSet


@dataclass(eq=False)
class Cell:
    """One execution of a cell. `id` stays the same when the cell is edited and run again."""

    id: str
    number: int | None
    first_line: str
    thread: int
    failed: bool = False

    def __str__(self) -> str:
        return f"cell [{self.number or ' '}] (`{self.first_line}`)"


class Listener(Protocol):
    def cell_began(self, cell: Cell) -> None: ...

    def cell_ended(self, cell: Cell) -> None: ...


class CellTracker:
    def __init__(self) -> None:
        self.listeners: WeakSet[Listener] = WeakSet()
        self.shell: Any = None
        self._cell: Cell | None = None
        self._info: object = None

    @property
    def current(self) -> Cell | None:
        """A widget callback on another thread is outside any cell, even while one runs."""
        cell = self._cell
        return cell if cell is None or cell.thread == threading.get_ident() else None

    def is_named(self, value: object) -> bool:
        """Whether a variable of the notebook holds it; the output history does not count."""
        return any(held is value and not name.startswith("_") for name, held in list(self.shell.user_ns.items()))

    def attach(self) -> None:
        """Start following the IPython shell, if there is one, from the cell that is running now."""
        get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
        shell = get_ipython() if get_ipython else None
        if shell is not None and shell is not self.shell:
            self.shell = shell
            shell.events.register("pre_run_cell", self._begin)
            shell.events.register("post_run_cell", self._end)
            self._begin(_outermost_execution().get("info"))

    def _begin(self, info: Any) -> None:
        execution = _outermost_execution()
        if execution.get("info", info) is not info:  # %%capture and its like run a cell within the cell
            return
        self._finish(failed=False)
        if cell_id := getattr(info, "cell_id", None):
            lines = [line.strip() for line in info.raw_cell.splitlines() if line.strip()] or [""]
            first_line = lines[0] if len(lines[0]) <= 48 else f"{lines[0][:47]}…"
            number = getattr(execution.get("result"), "execution_count", None)
            self._cell, self._info = Cell(cell_id, number, first_line, threading.get_ident()), info
            for listener in list(self.listeners):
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
