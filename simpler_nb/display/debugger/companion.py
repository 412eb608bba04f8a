"""What a kernel's pipes or a plan's streams bring to the debugger, and how a task leads to its pipes."""

from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from simpler_nb.analysis.check.findings import ReportRecord
from simpler_nb.machine.execution import Execution
from simpler_nb.machine.trace import Trace
from simpler_nb.program.geometry.view import View
from simpler_nb.program.records import TaskRecord

if TYPE_CHECKING:
    from simpler_nb.display.debugger.session import Session


class Companion(Protocol):
    """Goes with a Program on named lanes."""

    @property
    def report(self) -> ReportRecord:
        """In place of the findings about tags and edges."""

    def pane(self, trace: Trace) -> dict[str, Any]:
        """What companion.js paints."""

    def index(self, task: Any) -> int: ...

    def view(self, tensor: Any) -> View: ...


@runtime_checkable
class HasPipes(Protocol):
    """The function of a tile kernel's task."""

    def _pipe_session(self, execution: Execution, task: TaskRecord) -> "Session": ...


def pipes_of(task: TaskRecord) -> HasPipes | None:
    functions: list[object] = [kernel.function for kernel in task.kernels if kernel]
    return next((function for function in functions if isinstance(function, HasPipes)), None)
