"""Run, one modelled execution of a graph; and the errors that can stop a run."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

from msgspec.structs import replace

from simpler_nb.analysis.check.witness import Witness, witness
from simpler_nb.analysis.findings.diagnostic import Diagnostic
from simpler_nb.analysis.findings.report import ReportRecord
from simpler_nb.analysis.rules.unwritten import harmful_reads
from simpler_nb.analysis.timing.sizing import sizing_advice
from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.api.executed import Executed
from simpler_nb.api.results.listings import DumpRecords, Span
from simpler_nb.api.results.report import Report
from simpler_nb.api.results.timing import Timing
from simpler_nb.api.task import Catalog, Edge, Task, TaskName
from simpler_nb.api.tensor import Tensor
from simpler_nb.backends.backend import Backend
from simpler_nb.backends.native.interface import call_on_copies, is_native
from simpler_nb.backends.numpy.calls import invoke, sub_blocks_of
from simpler_nb.backends.recorder import dumped_arguments
from simpler_nb.formats.saved.save import save
from simpler_nb.model.dtypes import Array
from simpler_nb.model.dump import Unknown
from simpler_nb.model.errors import KernelFailure, RuntimeFault, format_fault
from simpler_nb.model.trace import ScopeStat
from simpler_nb.simulator.execution import Execution
from simpler_nb.simulator.machine import Profile
from simpler_nb.support.collector import collector_paused
from simpler_nb.support.notices import notify
from simpler_nb.support.text import count
from simpler_nb.targets.target import DEFAULT_TARGET, Target


class Fault(RuntimeError):
    """The runtime gave up with one of upstream's error codes.

    `task` is the task that was refused and `run` the run up to that point; both are None when the call itself raised.
    """

    task: Task | None = None
    run: "Run | None" = None

    def __init__(self, code: int, explanation: str, target: Target = DEFAULT_TARGET) -> None:
        super().__init__(code, explanation)
        self.code, self.name, self._text = code, target.fault_name(code), format_fault(code, explanation, target)

    def __str__(self) -> str:
        return self._text


class KernelError(RuntimeError):
    """A kernel raised, wrote an Input or returned its result. `task` is its task, and `run` the run up to there."""

    task: Task | None = None
    run: "Run | None" = None


class Run(Executed):
    """One execution of a graph on the model. It stays as it is when the graph changes.

    `error` is the Fault or the KernelError that stopped it, or None.
    """

    def __init__(
        self,
        catalog: Catalog,
        execution: Execution,
        backend: Backend | None,
        notes: Iterable[str] = (),
        witness: Witness | None = None,
    ) -> None:
        self._witness = witness
        self.error: Fault | KernelError | None = None
        if (failure := execution.failure) and failure.error:
            self.error = public_error(failure.error, catalog.tasks, sizing_advice(execution), execution.program.target)
            self.error.run = self
            execution = replace(execution, failure=replace(failure, message=str(self.error)))
        super().__init__(catalog, execution, backend, notes)

    def __getitem__(self, tensor: Tensor | str) -> Array:
        """The value after the tensor's last writer, even if the heap has reused its bytes since."""
        view = self._catalog.view(tensor)
        value = self._execution.dump.final(view)
        if self.error and isinstance(unfinished := Dataflow(self._execution, self._backend).final(view), Unknown):
            notify(f"This is not the final value: {unfinished.reason}.")
        if value is None or isinstance(value, Unknown):
            raise LookupError(f"The value is not known: {value.reason if value else 'this run has no values'}.")
        return value.copy()

    @property
    def edges(self) -> tuple[Edge, ...]:
        """The graph's edges. The run must have had Profile.DEP_GEN."""
        self._require(Profile.DEP_GEN, "dependency graph")
        return super().edges

    @property
    def dump(self) -> DumpRecords:
        """The values of the tasks' arguments. The run must have had Profile.DUMP_ARGS."""
        self._require(Profile.DUMP_ARGS, "dump")
        return super().dump

    @property
    def swimlane(self) -> Sequence[Span]:
        """Every kernel call, by core. The run must have had Profile.CHIP_SWIMLANE."""
        self._require(Profile.CHIP_SWIMLANE, "swimlane")
        return super().swimlane

    @property
    def scope_stats(self) -> Sequence[ScopeStat]:
        """How full the rings were at each scope. The run must have had Profile.SCOPE_STATS."""
        self._require(Profile.SCOPE_STATS, "scope statistics")
        return super().scope_stats

    def check(self, values: bool = True, acknowledge: Iterable[str] = ()) -> Report["Run"]:
        """Find races, lifetime errors and false edges. With values=False, no kernel is run."""
        return report_of(self._catalog, self._check(values, acknowledge), self._backend)

    def timing(self) -> Timing:
        """Say where the time went, and what would make the run faster."""
        self._require(Profile.CHIP_SWIMLANE, "swimlane")
        return super().timing()

    def replay(self, task: TaskName, block: int = 0) -> tuple[Array, ...]:
        """Call one block of a task again on its dumped inputs, and return the tensors that it writes.

        Exceptions pass through untouched, so `%debug` and `breakpoint()` land inside the kernel.
        """
        self._require(Profile.DUMP_ARGS, "dump")
        record = self._catalog.program.tasks[self._catalog.index(task)]
        if not record.runs_kernel or block not in range(record.blocks):
            raise ValueError(f"{record.label} has no kernel call for block {block}.")
        found = dumped_arguments(self._catalog.program, self._execution.dump, record, block)
        if isinstance(found, Unknown):
            raise LookupError(f"Cannot replay {record.label}: {found.reason}.")
        if is_native(record):
            try:
                call_on_copies(record, found[0], [block])
            except KernelFailure as failure:
                raise public_error(failure, self._catalog.tasks) from None
        else:
            for kernel, lane in sub_blocks_of(record):
                invoke(record, kernel, found[0], block, lane)
        return tuple(array for array in found[0] if array.flags.writeable)

    @collector_paused()
    def save(self, folder: str | PathLike[str]) -> Path:
        """Write upstream's files, a Perfetto trace, and one file of our own; `snb.load` opens them."""
        return save(self._with_accesses(), Path(folder))

    @property
    def _headline(self) -> str:
        trace, failure = self._execution.trace, self._execution.failure
        ending = f"{trace.time_at(len(trace)):.4g} modelled ticks"
        if failure:
            ending = f"stopped by {f'code {failure.code}' if failure.code else 'a kernel error'}"
        verdict = f". {self._witness.verdict}" if self._witness else ""
        return f"Run: {count(len(self.tasks), 'task')}, {count(len(trace), 'step')}, {ending}{verdict}"

    def _with_accesses(self) -> Execution:
        """Real kernels cannot be run where a saved run is opened, so what they touch goes with it."""
        execution, backend = self._execution, self._backend
        if backend is None or not any(map(is_native, execution.program.tasks)):
            return execution
        harmful = dict.fromkeys(harmful_reads(backend), 0.0)
        return replace(execution, accesses=replace(backend.observe(), poison_matters=harmful))

    def _require(self, flag: Profile, what: str) -> None:
        if flag not in self._execution.settings.profile:
            raise RuntimeError(f"This run kept no {what}. Run again with profile=snb.Profile.{flag.name} set.")


def report_of(catalog: Catalog, record: ReportRecord, backend: Backend | None) -> Report[Run]:
    """Wrap the result of a check in a Report whose findings can run their witnesses."""

    def run_witness(finding: Diagnostic) -> Run:
        found = witness(catalog.program, finding, backend)
        return Run(catalog, found.execution, backend, [found.verdict], found)

    return Report(catalog, record, run_witness)


def public_error(
    error: RuntimeFault | KernelFailure, tasks: Sequence[Task], advice: str = "", target: Target = DEFAULT_TARGET
) -> Fault | KernelError:
    """Turn an internal error into the Fault or KernelError that users catch."""
    made: Fault | KernelError = KernelError(str(error))
    if isinstance(error, RuntimeFault):
        made = Fault(error.code, f"{error.explanation}\n{advice}".rstrip(), target)
    made.task, made.__cause__ = tasks[error.task] if error.task >= 0 else None, error.__cause__
    return made
