"""A Program inside a task: a tile kernel's or a real kernel's instructions on their pipes, or a plan on its streams.

Whatever can be opened like that implements `Nesting`, and what it opens into implements `Inner`. Checking, running and
stepping into a task need nothing else of either.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from msgspec import Struct

from simpler_nb.analysis.check.witness import Witness, witness
from simpler_nb.analysis.findings.report import ReportRecord
from simpler_nb.backends.backend import Backend, execute
from simpler_nb.backends.recorder import dumped_arguments
from simpler_nb.model.dtypes import Array
from simpler_nb.model.dump import Unknown
from simpler_nb.model.geometry.elements import aliased_copies
from simpler_nb.model.kernel import Kernel, SelfLimited
from simpler_nb.model.program import Program, TaskRecord
from simpler_nb.model.trace import Trace
from simpler_nb.simulator.execution import Execution, Settings
from simpler_nb.simulator.policy import Policy

_MOST_WITNESSES = 4


class ListingPane(Struct, frozen=True, rename="camel"):
    """A kernel's operations as (code, remark, whether it was inserted), and the row of each task."""

    title: str
    note: str
    listing: list[tuple[str, str, bool]]
    row_of: list[int]


class BufferSides(Struct, frozen=True, rename="camel"):
    """From each step on, a letter for each stretch of the host's and the device's copy: current, stale or unwritten."""

    name: str
    steps: list[int]
    sides: list[tuple[str, str]]


class BuffersPane(Struct, frozen=True, rename="camel"):
    """Both copies of each buffer of a plan, and the reason for each step."""

    title: str
    note: str
    buffers: list[BufferSides]
    reasons: list[str]


class Inner(ABC):
    """A Program on named lanes. `intended` is the one whose submission order gives the right values, if another."""

    def __init__(self, program: Program, intended: Program | None = None, notes: Sequence[str] = ()) -> None:
        self.program, self._notes = program, notes
        self.backend = Backend(program, intended=intended) if program.known.kernels else None

    @abstractmethod
    def check(self) -> ReportRecord:
        """Findings about flags and waits, in place of those about tags."""

    @abstractmethod
    def pane(self, trace: Trace) -> ListingPane | BuffersPane:
        """What the debugger paints beside the lanes."""

    @cached_property
    def report(self) -> ReportRecord:
        return self.check()

    def run(self, seed: int | None = None) -> tuple[Execution, list[str], Witness | None]:
        """With its notes. Without a seed: the first witness that shows a wrong value, or else the first there is."""
        leading = [group.findings[0] for group in self.report.groups]
        notes = [
            f"{f.describe(self.program).headline}. This run passes over it." for f in leading if f.kind == "unmatched"
        ]
        exposed = [finding for finding in leading if finding.has_schedule and seed is None]
        witnesses = [witness(self.program, finding, self.backend) for finding in exposed[:_MOST_WITNESSES]]
        if found := max(witnesses, key=lambda tried: tried.wrong, default=None):
            return found.execution, [*self._notes, found.verdict, *notes], found
        return execute(self.program, Settings(policy=Policy(seed)), self.backend), [*self._notes, *notes], None


class Nesting(SelfLimited, ABC):
    """Something to submit that is a Program itself. It is the `function` of the Kernels that it gives."""

    @abstractmethod
    def kernel_for(self, arrays: Sequence[Array], scalars: Sequence[Any]) -> Kernel:
        """For a task with these arguments. The arrays have their layouts, and no memory behind them."""

    @abstractmethod
    def inside(self, task: TaskRecord, arrays: Sequence[Array], chip: str) -> Inner:
        """What the task does with these values, on this chip."""


def nesting_of(task: TaskRecord) -> Nesting | None:
    functions: list[object] = [kernel.function for kernel in task.kernels if kernel]
    return next((function for function in functions if isinstance(function, Nesting)), None)


def inner_of(execution: Execution, task: TaskRecord) -> Inner:
    """On the values that the task was given in this run."""
    if (nesting := nesting_of(task)) is None:
        raise ValueError(f"{task.label} does not run a tile kernel, so it has no pipes to show.")
    found = dumped_arguments(execution.program, execution.dump, task)
    if isinstance(found, Unknown):
        raise LookupError(f"The pipes of {task.label} cannot be shown: {found.reason}.")
    views = [execution.program.view_of(task.index, position) for position in range(len(task.args))]
    inputs_last = sorted(range(len(views)), key=lambda position: task.args[position].tag.reads)
    copies = aliased_copies({position: (views[position], found[0][position]) for position in inputs_last})
    chip = execution.settings.machine.platform.removesuffix("sim")
    return nesting.inside(task, [copies[position] for position in range(len(views))], chip)
