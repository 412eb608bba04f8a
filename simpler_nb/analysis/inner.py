"""The interface for opening a task as a small Program of its own.

Inside a task there can be a kernel's instructions on their pipes, or an offload plan's steps on their streams. Whatever
can be opened implements `Nesting`, and the opened form implements `Inner`. Checking, running and stepping into a task
use only these two classes.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from msgspec import Struct

from simpler_nb.analysis.check.witness import Witness, witness
from simpler_nb.analysis.findings.report import ReportRecord
from simpler_nb.analysis.held_tiles import MemoryPane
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
    """The debugger's pane that lists a kernel's code.

    Each row of `listing` has the code, a remark, and whether we inserted the line. `row_of` gives each task's row.
    """

    title: str
    note: str
    listing: list[tuple[str, str, bool]]
    row_of: list[int]


class BufferSides(Struct, frozen=True, rename="camel"):
    """How up to date the host's and the device's copy of one buffer are, at each step of a plan.

    For each of the `steps`, `sides` has two strings with one letter for each part of the buffer: current, stale or
    unwritten.
    """

    name: str
    steps: list[int]
    sides: list[tuple[str, str]]


class BuffersPane(Struct, frozen=True, rename="camel"):
    """The debugger's pane that shows both copies of each buffer of a plan, and the reason for each step."""

    title: str
    note: str
    buffers: list[BufferSides]
    reasons: list[str]


class Inner(ABC):
    """An opened task: a Program whose tasks run on named lanes.

    If the right values come from running a different Program in submission order, that Program is given as `intended`.
    """

    def __init__(self, program: Program, intended: Program | None = None, notes: Sequence[str] = ()) -> None:
        self.program, self._notes = program, notes
        self.backend = Backend(program, intended=intended) if program.known.kernels else None

    @abstractmethod
    def check(self) -> ReportRecord:
        """Check that the flags and waits order everything that needs it."""

    @abstractmethod
    def pane(self, trace: Trace) -> ListingPane | BuffersPane:
        """Return the pane that the debugger shows next to the lanes."""

    def memory(self) -> MemoryPane | None:
        """Return the pane that shows tile memory, if the tiles have addresses."""
        return None

    @cached_property
    def report(self) -> ReportRecord:
        return self.check()

    def run(self, seed: int | None = None) -> tuple[Execution, list[str], Witness | None]:
        """Run the Program, and return the run, its notes and the witness that it came from, if any.

        Without a seed, run the first witness that gives a wrong value. If none does, run the first witness.
        """
        leading = [group.findings[0] for group in self.report.groups]
        notes = [
            f"{f.describe(self.program).headline}. This run ignores that flag."
            for f in leading
            if f.kind == "unmatched"
        ]
        exposed = [finding for finding in leading if finding.has_schedule and seed is None]
        witnesses = [witness(self.program, finding, self.backend) for finding in exposed[:_MOST_WITNESSES]]
        if found := max(witnesses, key=lambda tried: tried.wrong, default=None):
            return found.execution, [*self._notes, found.verdict, *notes], found
        return execute(self.program, Settings(policy=Policy(seed)), self.backend), [*self._notes, *notes], None


class Nesting(SelfLimited, ABC):
    """A kernel whose own steps can be shown as a small Program, as a tile kernel's operations on their pipes are."""

    @abstractmethod
    def kernel_for(self, arrays: Sequence[Array], scalars: Sequence[Any]) -> Kernel:
        """Return the Kernel for a task with these arguments. The arrays have shapes and strides, but no data."""

    @abstractmethod
    def inside(self, task: TaskRecord, arrays: Sequence[Array], chip: str) -> Inner:
        """Open the task as it runs with these values on this chip."""


def nesting_of(task: TaskRecord) -> Nesting | None:
    """Return the task's kernel if it can be opened as a Program, and otherwise None."""
    functions: list[object] = [kernel.function for kernel in task.kernels if kernel]
    return next((function for function in functions if isinstance(function, Nesting)), None)


def inner_of(execution: Execution, task: TaskRecord) -> Inner:
    """Open a task that runs a tile kernel, using the values that the task was given in this run."""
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
