"""The handles of a Program on named lanes, which has findings of its own: a kernel's pipes, or a plan's streams."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any

from simpler_nb.analysis.check import findings
from simpler_nb.analysis.check.witness import witness
from simpler_nb.api.report import Report
from simpler_nb.api.run import Run
from simpler_nb.api.task import Catalog
from simpler_nb.machine.execution import Settings, execute
from simpler_nb.machine.policy import Policy
from simpler_nb.machine.reference import Reference
from simpler_nb.machine.trace import Trace
from simpler_nb.program.records import Program

_MOST_WITNESSES = 4


class LaneCatalog(Catalog):
    """`intended` is the Program whose submission order defines the right values, where that is another one."""

    def __init__(
        self,
        program: Program,
        check: Callable[[], findings.ReportRecord],
        pane: Callable[[Trace], dict[str, Any]],
        intended: Program | None = None,
    ) -> None:
        super().__init__(program)
        self.reference = Reference(intended or program)
        self._find, self._pane = check, pane
        self.companion = self

    def pane(self, trace: Trace) -> dict[str, Any]:
        return self._pane(trace)

    @cached_property
    def report(self) -> findings.ReportRecord:
        return self._find()

    def check(self, acknowledge: Iterable[str]) -> Report:
        keys, groups = {acknowledge} if isinstance(acknowledge, str) else set(acknowledge), self.report.groups
        unknown = sorted(keys - {group.key for group in groups})
        report = replace(
            self.report,
            groups=[group for group in groups if group.key not in keys],
            acknowledged=[group for group in groups if group.key in keys],
            unchecked=[f"No group has the acknowledged key {key!r}." for key in unknown],
        )
        return Report(self, report, self.reference)

    def run(self, seed: int | None) -> Run:
        """Without a seed: the first witness that shows a wrong value, or else the first one, if there is any."""
        if seed is not None and not isinstance(seed, Integral):
            raise TypeError(f"seed must be a whole number; got {seed!r}.")
        notes = [
            f"{finding.describe().headline}. This run passes over it."
            for group in self.report.groups
            if (finding := group.findings[0]).kind == "unmatched"
        ]
        if seed is None:
            exposed = [group.findings[0] for group in self.report.groups if group.findings[0].schedule]
            witnesses = [witness(self.program, finding, self.reference) for finding in exposed[:_MOST_WITNESSES]]
            if found := max(witnesses, key=lambda tried: tried.wrong, default=None):
                return Run(self, found.execution, [found.verdict, *notes], found)
        settings = Settings(policy=Policy(None if seed is None else int(seed)))
        return Run(self, execute(self.program, settings, self.reference), notes)
