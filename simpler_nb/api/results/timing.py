"""Timing: where a run's time went, and what a change would gain."""

from collections.abc import Iterable, Iterator, Mapping
from math import isfinite
from numbers import Integral, Real
from typing import Any, Protocol

from simpler_nb.analysis.speed import TimingRecord
from simpler_nb.analysis.timing.suggestions import Suggestion
from simpler_nb.analysis.timing.what_if import Change
from simpler_nb.api.results.report import Finding, Group, Printable
from simpler_nb.api.task import Catalog, Edge
from simpler_nb.model.kernel import Kernel, family_of
from simpler_nb.render import timing_text as words
from simpler_nb.simulator.machine import PLATFORM_CLUSTERS
from simpler_nb.support.text import listing

MAX_CLUSTERS = max(PLATFORM_CLUSTERS.values())


class Timed(Protocol):
    """Anything that has a timing, such as a run, a capture or a scene."""

    def timing(self) -> "Timing":
        """Return its timing."""


class Timing(Printable):
    """Says where a run's time went. Times are in microseconds for a measured run, and in ticks otherwise.

    `makespan` is the length of the whole run. `chain` has the tasks that decided when it ended, and `breakdown`
    splits the makespan by what that chain was doing. `waited_for` has the time that other chips waited for each chip.
    """

    def __init__(self, catalog: Catalog, record: TimingRecord) -> None:
        self._catalog, self._record = catalog, record
        self.makespan, self.measured = record.timeline.makespan, record.measured
        self.breakdown: dict[str, float] = {str(part): time for part, time in record.breakdown.items()}
        self.by_kernel = dict(record.by_kernel)
        self.chain = tuple(catalog.tasks[link.task] for link in record.chain)
        self.waited_for, self.notes = dict(record.waited_for), record.notes

    @property
    def suggestions(self) -> list[Suggestion]:
        """The few changes that were tried, by what each would gain."""
        return list(self._record.suggestions)

    def what_if(
        self,
        speedup: Mapping[str | Kernel, float] | None = None,
        clusters: int | None = None,
        without: Iterable[Any] = (),
    ) -> "Timing":
        """The modelled timing with kernels so many times as fast, with other clusters, or without some edges.

        `without` has edges, (task, task) pairs, or the findings or groups of false edges.
        """
        record, program = self._record, self._catalog.program
        if not program.known.edges:
            raise ValueError("Predicting a change needs the graph's edges. Record them with --enable-dep-gen.")
        if clusters is not None and not (isinstance(clusters, Integral) and 1 <= clusters <= MAX_CLUSTERS):
            raise ValueError(f"clusters must be a whole number from 1 to {MAX_CLUSTERS}; got {clusters!r}.")
        if clusters and program.lanes:
            raise ValueError("`clusters` does not apply to a run on pipes or streams.")
        listed = [without] if isinstance(without, Edge | Finding | Group) else without
        edges = frozenset(pair for each in listed for pair in self._pairs(each))
        change = Change(dict(self._speedups(speedup or {})), clusters and int(clusters), edges)
        return Timing(
            self._catalog, TimingRecord(record.timing_model, record.backend, (record.change or Change()).then(change))
        )

    def against(self, other: "Timing | Timed") -> "TimingDifference":
        """Which kernels and which waits account for the difference from another timing, run or capture."""
        if not (isinstance(other, Timing) or hasattr(other, "timing")):
            raise TypeError(f"against() takes a timing, a run or a capture, not {type(other).__name__}.")
        return TimingDifference(self._record, (other if isinstance(other, Timing) else other.timing())._record)

    def __str__(self) -> str:
        return words.timing_text(self._record)

    def __repr__(self) -> str:
        return f"<Timing: {words.headline(self._record)}>"

    def _repr_html_(self) -> str:
        from simpler_nb.render.cards.timing_card import timing_card

        return timing_card(self._record)

    def _speedups(self, speedup: Mapping[str | Kernel, float]) -> Iterator[tuple[str, float]]:
        if not isinstance(speedup, Mapping):
            raise TypeError(f'speedup maps kernels to factors, such as {{"matmul": 2}}; got {speedup!r}.')
        for kernel, factor in speedup.items():
            name = kernel.name if isinstance(kernel, Kernel) else kernel
            names = [name] if name in self.by_kernel else [own for own in self.by_kernel if family_of(own) == name]
            if not names:
                raise ValueError(
                    f"No kernel that ran is called {name!r}. They are {listing(list(self.by_kernel), 12)}."
                )
            if not (isinstance(factor, Real) and isfinite(factor) and factor > 0):
                raise ValueError(f"A speedup is a positive number, with 2 for twice as fast; got {factor!r}.")
            yield from ((each, float(factor)) for each in names)

    def _pairs(self, given: Any) -> Iterator[tuple[int, int]]:
        if isinstance(given, Group):
            yield from (pair for finding in given.findings for pair in self._pairs(finding))
            return
        ends = (
            (given.pred, given.succ)
            if isinstance(given, Edge)
            else given.tasks
            if isinstance(given, Finding)
            else given
        )
        if not (isinstance(ends, tuple | list) and len(ends) == 2):
            raise TypeError(f"`without` lists edges, (task, task) pairs or false-edge findings; got {given!r}.")
        pred, succ = (self._catalog.program.tasks[self._catalog.index(end)] for end in ends)
        if pred.index not in succ.producers:
            raise ValueError(f"There is no edge from {pred.label} to {succ.label}.")
        yield pred.index, succ.index


class TimingDifference(Printable):
    """Explains why one run took longer than another.

    `kernels` and `waits` give this run's time on the chain minus the other run's. Together they add up to `total`.
    """

    def __init__(self, here: TimingRecord, there: TimingRecord) -> None:
        self._here, self._there, self._gaps = here, there, here.gaps(there)
        self.total = here.timeline.makespan - there.timeline.makespan
        self.kernels = {gap.what: gap.here - gap.there for gap in self._gaps if gap.is_kernel}
        self.waits = {gap.what: gap.here - gap.there for gap in self._gaps if not gap.is_kernel}

    def __str__(self) -> str:
        table = words.aligned(words.gap_table(self._here, self._there, self._gaps))
        notes = (f"note: {note}" for note in dict.fromkeys([*self._here.notes, *self._there.notes]))
        return "\n".join([f"{words.gap_headline(self._here, self._there)}.", *table, *notes])

    def __repr__(self) -> str:
        return f"<Timing difference: {words.gap_headline(self._here, self._there)}>"

    def _repr_html_(self) -> str:
        from simpler_nb.render.cards.timing_card import gap_card

        return gap_card(self._here, self._there, self._gaps)
