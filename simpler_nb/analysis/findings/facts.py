"""Facts: all that a rule may look at. Each fact is worked out once, when the first rule asks for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from simpler_nb.analysis.findings.buffer_names import BufferNames
from simpler_nb.analysis.ordering.hazards import Conflict, find_conflicts
from simpler_nb.analysis.ordering.lifetimes import Lifetimes, lifetimes_of
from simpler_nb.analysis.signals.program_order import SignalOrder
from simpler_nb.analysis.values.coverage import Coverage
from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.analysis.values.verdict import Verdict
from simpler_nb.backends.backend import Backend
from simpler_nb.model.accesses import Accesses
from simpler_nb.model.program import Program
from simpler_nb.simulator.execution import Execution
from simpler_nb.simulator.machine import Machine


@dataclass(frozen=True)
class Facts:
    """A Program, whatever else is known about it, and the analyses that several rules share."""

    program: Program
    backend: Backend | None = None  # if the kernels may be run
    execution: Execution | None = None  # a run of the program, with its failure, dump and timing
    machine: Machine | None = None  # the one that the program is meant for, if that is known
    compare_outputs: Callable[[], Verdict | None] | None = None  # with the program's own golden values
    made_up: Sequence[str] = ()  # the names of the inputs whose values were made up

    @cached_property
    def flow(self) -> Dataflow | None:
        return Dataflow(self.execution, self.backend) if self.execution else None

    @cached_property
    def accesses(self) -> Accesses:
        """What the kernels read and write. With a Backend, the first use runs them."""
        if self.flow:
            return self.flow.accesses
        return self.backend.observe() if self.backend else Accesses(self.program)

    @property
    def kernels_ran(self) -> bool:
        """Whether the kernels were observed, now or before the run was saved."""
        return bool(self.backend or self.accesses.ran or self.accesses.failure)

    @cached_property
    def conflicts(self) -> list[Conflict]:
        return (
            self.flow.conflicts
            if self.flow
            else self.signal_order.remaining(find_conflicts(self.program, self.accesses))
        )

    @cached_property
    def signal_order(self) -> SignalOrder:
        return self.flow.signal_order if self.flow else SignalOrder(self.accesses)

    @cached_property
    def outputs(self) -> Verdict | None:
        return self.compare_outputs() if self.compare_outputs else None

    @cached_property
    def lifetimes(self) -> Lifetimes:
        return lifetimes_of(self.program)

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage(self.accesses)

    @cached_property
    def buffer_names(self) -> BufferNames:
        return BufferNames(self.program)
