"""What a Run and a Capture have in common: a trace to step through, and dumped values to compare."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simpler_nb.analysis.check.checker import check
from simpler_nb.analysis.check.witness import Witness
from simpler_nb.analysis.evidence import not_checked
from simpler_nb.analysis.findings.facts import Facts
from simpler_nb.analysis.findings.report import ReportRecord
from simpler_nb.analysis.signals.program_order import SignalOrder
from simpler_nb.analysis.speed import timing_of
from simpler_nb.analysis.values import verdict
from simpler_nb.analysis.values.compare import compare
from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.analysis.values.tolerance import BY_TYPE, ToleranceRule
from simpler_nb.api.goldens.resolving import (
    Bindings,
    HasTolerance,
    References,
    resolve_golden,
    resolve_references,
    tolerance_rule,
)
from simpler_nb.api.results.comparison import Comparison
from simpler_nb.api.results.listings import DumpRecords, Events, Span, swimlane_of
from simpler_nb.api.results.timing import Timing
from simpler_nb.api.subject import Subject
from simpler_nb.api.task import Catalog
from simpler_nb.backends.backend import Backend
from simpler_nb.formats.capture import read_capture
from simpler_nb.formats.locate import is_archive
from simpler_nb.model.trace import ScopeStat, Trace
from simpler_nb.simulator.execution import Execution
from simpler_nb.simulator.machine import Machine
from simpler_nb.support.collector import collector_paused
from simpler_nb.support.notices import notify

if TYPE_CHECKING:
    from simpler_nb.render.debugger.session import Session
    from simpler_nb.render.debugger.widget import Debugger


class Executed(Subject, HasTolerance):
    """What a Run and a Capture have in common. `notes` lists what a reader of this run should know."""

    _witness: Witness | None = None
    _title = ""  # of its page

    def __init__(
        self, catalog: Catalog, execution: Execution, backend: Backend | None, notes: Iterable[str] = ()
    ) -> None:
        self._fixed_catalog, self._execution, self._backend = catalog, execution, backend
        self.notes = [*notes, *execution.notes]
        if execution.test:
            self._tolerance = BY_TYPE.given(execution.test.rtol, execution.test.atol, "scene file")

    @property
    def _catalog(self) -> Catalog:
        return self._fixed_catalog

    @property
    def _measured_trace(self) -> Trace:
        return self._execution.trace

    @property
    def _own_machine(self) -> Machine:
        lanes = len(self._execution.trace.lanes) // (3 * max(len(self._execution.program.chips), 1))
        return self._execution.settings.machine if self._backend else Machine._with_clusters(lanes)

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

    @collector_paused()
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
        None, for a capture's own golden file or else the graph's tasks in submission order. `reference` maps kernels
        to trusted functions, which are run on each task's dumped inputs. `bind` ties a golden name to a (task, arg) of
        a capture. Without `rtol` and `atol`, the test's tolerances are used, or else a default for each tensor's type.
        """
        if golden is None and not reference:
            golden = self._default_golden()
        elif isinstance(golden, str | PathLike):
            golden = Path(golden).expanduser()
            if golden.is_dir() or is_archive(golden):
                execution = read_capture([golden])[0]
                golden = Executed(Catalog(execution.program), execution, None)
        judge = self._judge(golden, reference, tolerance_rule(rtol, atol, golden, reference, self), bind)
        return Comparison(self._catalog, judge(self._execution), judge)

    @collector_paused()
    def timing(self) -> Timing:
        """Say where the time went, and what would make the run faster."""
        return Timing(self._catalog, timing_of(self._execution, self._backend))

    @collector_paused()
    def debug(self, golden: Any = None, *, rtol: float | None = None, atol: float | None = None) -> "Debugger":
        """Step through the run. The arguments are as for `compare`; `golden` may also be a Comparison of this run."""
        from simpler_nb.render.debugger.widget import Debugger

        return Debugger(self._session(golden, rtol, atol), self._catalog.of)

    @collector_paused()
    def to_html(
        self,
        path: str | PathLike[str],
        golden: Any = None,
        max_tensor_bytes: int = 8 << 20,
        *,
        step: int | None = None,
        title: str | None = None,
    ) -> Path:
        """Write the debugger as one file that needs no kernel and no network. The page says what was left out.

        It opens on `step`, or else on the first thing that is wrong.
        """
        from simpler_nb.render.debugger.export import write_run

        return write_run(self._session(golden), Path(path).expanduser(), max_tensor_bytes, step, title)

    def _default_golden(self) -> dict[str, Any] | None:
        """Return the values to compare with when the caller gives none."""
        return None

    @collector_paused()
    def _check(self, values: bool = True, acknowledge: Iterable[str] = ()) -> ReportRecord:
        if inner := self._catalog.inner:
            return inner.report.acknowledging(acknowledge)
        facts = Facts(self._execution.program, execution=self._execution, made_up=self._catalog.made_up)
        if values:
            facts = dataclasses.replace(facts, backend=self._backend, compare_outputs=self._compare_with_own_golden)
        return check(facts, acknowledge)

    def _compare_with_own_golden(self) -> verdict.Verdict | None:
        """Compare with the golden values that came with the program or the capture, if any did."""
        if not self._execution.program.known.values or self._execution.failure:
            return None
        if self._catalog.test and self._backend:
            return self._catalog.test(self._backend)
        try:
            golden = self._default_golden()
            return None if golden is None else self.compare(golden)._result
        except (ValueError, TypeError) as error:
            return verdict.Verdict(not_checked(f"The golden file in the folder was not used. {error}"))

    def _judge(
        self, golden: Any, reference: References | None, tolerance: ToleranceRule, bind: Bindings | None
    ) -> Callable[[Execution], verdict.Verdict]:
        """Compares any execution of this Program, so that a fork or a witness is held to the same values."""
        trusted = resolve_references(self._catalog.program, reference or {})
        if isinstance(golden, Executed):
            golden = Dataflow(golden._execution, golden._backend)
            if bool(golden.program.lanes) != bool(self._catalog.program.lanes):
                raise ValueError(
                    "A run on pipes or streams cannot be compared task by task with a graph's run. "
                    "Compare tensors instead, with {tensor: run[tensor]}."
                )
        elif golden is not None:
            golden = resolve_golden(self._catalog, self._execution, golden, bind or {})
        return partial(compare, golden=golden, trusted=trusted, tolerance=tolerance, backend=self._backend)

    def _session(self, golden: Any, rtol: float | None = None, atol: float | None = None) -> "Session":
        from simpler_nb.render.debugger.session import Session

        given = self._comparison_to_show(golden, rtol, atol)
        comparison, judge = (None, None) if given is None else (given._result, given._judge)
        parts = self._witness, self.notes, self._catalog.inner, judge
        title = self._title or self._catalog.title
        return Session(self._execution, self._check(), comparison, *parts, title=title, backend=self._backend)

    def _comparison_to_show(self, golden: Any, rtol: float | None, atol: float | None) -> Comparison | None:
        has_tolerance = rtol is not None or atol is not None
        if isinstance(golden, Comparison):
            if golden._catalog is not self._catalog:
                raise ValueError("That comparison was made from another run.")
            if has_tolerance:
                raise ValueError("That comparison has its tolerances already. Give rtol and atol to compare().")
            return golden
        if golden is not None or has_tolerance:
            return self.compare(golden, rtol=rtol, atol=atol)
        try:
            own = self._default_golden()
            return None if own is None else self.compare(own)
        except (ValueError, TypeError) as error:
            notify(f"The debugger does not use the golden file in the folder. {error}")
            return None

    @property
    def _headline(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{self._headline}>"

    def _repr_html_(self) -> str:
        from simpler_nb.render.cards.graph_card import graph_card

        failure, accesses = self._execution.failure, self._execution.accesses
        notes = [*([failure.message] if failure else []), *self.notes]
        signals = SignalOrder(accesses).edges if accesses else {}
        return graph_card(self._catalog.program, self._headline, notes, signals=signals)
