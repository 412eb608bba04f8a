"""The handles of a Program on named lanes, which has findings of its own: a kernel's pipes, or a plan's streams."""

from collections.abc import Callable
from functools import cached_property
from numbers import Integral

from simpler_nb.analysis import findings
from simpler_nb.analysis.witness import witness
from simpler_nb.api.run import Run
from simpler_nb.api.task import Catalog
from simpler_nb.machine.execution import Settings, execute
from simpler_nb.machine.policy import Policy
from simpler_nb.machine.reference import Reference
from simpler_nb.program.records import Program

_MOST_WITNESSES = 4


class LaneCatalog(Catalog):
    """`intended` is the Program whose submission order defines the right values, where that is another one."""

    def __init__(self, program: Program, check: Callable[[], findings.Report], intended: Program | None = None) -> None:
        super().__init__(program)
        self.reference = Reference(intended or program)
        self._check = check

    @cached_property
    def report(self) -> findings.Report:
        return self._check()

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
