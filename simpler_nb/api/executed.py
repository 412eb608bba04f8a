"""What a Run and a Capture have in common: a trace to step through, and dumped values to compare."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simpler_nb.analysis.check import findings
from simpler_nb.analysis.check.checker import check
from simpler_nb.analysis.check.witness import Witness
from simpler_nb.analysis.speed import TimingRecord
from simpler_nb.analysis.timing.what_if import Replayer
from simpler_nb.analysis.values import verdict
from simpler_nb.analysis.values.compare import compare
from simpler_nb.analysis.values.difference import Tolerance
from simpler_nb.api.comparison import Comparison
from simpler_nb.api.golden import Bindings, References, SceneGolden, SceneKernels, resolve_golden, resolve_references
from simpler_nb.api.records import DumpRecords, Events, Span, swimlane_of
from simpler_nb.api.subject import Subject
from simpler_nb.api.task import Catalog
from simpler_nb.api.timing import Timing
from simpler_nb.formats.capture import read_capture
from simpler_nb.formats.locate import is_archive
from simpler_nb.machine.config import Machine
from simpler_nb.machine.execution import Execution
from simpler_nb.machine.trace import ScopeStat, Trace
from simpler_nb.program.collector import collector_paused

if TYPE_CHECKING:
    from simpler_nb.display.debugger.session import Session
    from simpler_nb.display.debugger.widget import Debugger


class Executed(Subject):
    """`notes` lists what a reader of this run should know."""

    _witness: Witness | None = None
    _tolerance = Tolerance()
    _title = ""  # of its page

    def __init__(self, catalog: Catalog, execution: Execution, notes: Iterable[str] = ()) -> None:
        self._fixed_catalog, self._execution = catalog, execution
        self.notes = [*notes, *execution.notes]

    @property
    def _catalog(self) -> Catalog:
        return self._fixed_catalog

    @property
    def _measured_trace(self) -> Trace:
        return self._execution.trace

    @property
    def _own_machine(self) -> Machine:
        lanes = len(self._execution.trace.lanes) // 3
        return self._execution.settings.machine if self._execution.reference else Machine._with_clusters(lanes)

    @cached_property
    def events(self) -> Events:
        return Events(self._catalog, self._execution.trace)

    @property
    def dump(self) -> DumpRecords:
        return self._dump

    @cached_property
    def _dump(self) -> DumpRecords:
        return DumpRecords(self._catalog, self._execution.dump)

    @property
    def swimlane(self) -> Sequence[Span]:
        """Every kernel call, by core."""
        return swimlane_of(self._catalog, self._execution.trace)

    @property
    def scope_stats(self) -> Sequence[ScopeStat]:
        """A ring's occupancy at each scope's beginning and end."""
        return self._execution.scope_stats or ()

    def compare(
        self,
        golden: Any = None,
        *,
        reference: References | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        bind: Bindings | None = None,
    ) -> Comparison:
        """Find the first wrong task, and why it is wrong.

        `golden` maps names, tensors or (task, arg) to arrays; or is a file of them, or another run or capture; or is
        None, for the graph's own tasks in submission order. `reference` maps kernels to trusted functions, which are
        run on each task's dumped inputs. `bind` ties a golden name to a (task, arg) of a capture. The tolerances are
        1e-5, or the test's own for what comes from a scene.
        """
        own = self._tolerance_for(golden, reference)
        tolerance = Tolerance(own.rtol if rtol is None else rtol, own.atol if atol is None else atol)
        judge = self._judge(golden, reference, tolerance, bind)
        return Comparison(self._catalog, judge(self._execution), judge)

    def timing(self) -> Timing:
        """Where the time went along the chain that ended last, and what would help."""
        return Timing(self._catalog, TimingRecord(Replayer(self._execution)))

    def debug(self, golden: Any = None) -> "Debugger":
        """Step through the run. `golden` is as for `compare`, or a Comparison that this run gave."""
        from simpler_nb.display.debugger.widget import Debugger

        with collector_paused():
            return Debugger(self._session(golden), self._catalog.of)

    def to_html(self, path: str | PathLike[str], golden: Any = None, max_tensor_bytes: int = 8 << 20) -> Path:
        """Write the debugger as one file that needs no kernel and no network. The page says what was left out."""
        from simpler_nb.display.debugger.export import write_page

        return write_page(self._session(golden), Path(path), max_tensor_bytes)

    def _tolerance_for(self, *given: object) -> Tolerance:
        return next((each.tolerance for each in given if isinstance(each, SceneGolden | SceneKernels)), self._tolerance)

    def _check(self, values: bool = True) -> findings.ReportRecord:
        execution, inner = self._execution, self._catalog.inner
        return inner.report if inner else check(execution.program, execution.reference if values else None, execution)

    def _judge(
        self, golden: Any, reference: References | None, tolerance: Tolerance, bind: Bindings | None
    ) -> Callable[[Execution], verdict.Verdict]:
        """Compares any execution of this Program, so that a fork or a witness is held to the same values."""
        trusted = resolve_references(self._catalog.program, reference or {})
        if isinstance(golden, str | PathLike) and (Path(golden).is_dir() or is_archive(Path(golden))):
            golden = read_capture([Path(golden)])[0]
        elif isinstance(golden, Executed):
            golden = golden._execution
        if isinstance(golden, Execution):
            if bool(golden.program.lanes) != bool(self._catalog.program.lanes):
                raise ValueError("The steps of pipes or streams are not a graph's tasks. Give {tensor: run[tensor]}.")
        elif golden is not None:
            golden = resolve_golden(self._catalog, self._execution, golden, bind or {})
        return partial(compare, golden=golden, trusted=trusted, tolerance=tolerance)

    def _session(self, golden: Any) -> "Session":
        from simpler_nb.display.debugger.session import Session

        given = golden if golden is None or isinstance(golden, Comparison) else self.compare(golden)
        if given is not None and given._catalog is not self._catalog:
            raise ValueError("That comparison was made from another run.")
        comparison, judge = (None, None) if given is None else (given._result, given._judge)
        parts = self._witness, self.notes, self._catalog.inner, judge
        return Session(self._execution, self._check(), comparison, *parts, title=self._title)

    def _repr_html_(self) -> str:
        from simpler_nb.display.cards.graph_card import graph_card

        failure = self._execution.failure
        return graph_card(
            self._catalog.program, repr(self)[1:-1], [*([failure.message] if failure else []), *self.notes]
        )
