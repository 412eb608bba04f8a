"""What `check` reports: findings, grouped by cause and ranked."""

import difflib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from msgspec import Struct

from simpler_nb.analysis.ordering.pairs import Site
from simpler_nb.machine.execution import Settings
from simpler_nb.program.geometry.elements import fits_canvas, project
from simpler_nb.program.records import Program
from simpler_nb.program.spelling import spell_region
from simpler_nb.program.text import count

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


class Fix(Struct, frozen=True):
    """A change that has been checked to remove a finding, in our spelling and in upstream's."""

    advice: str
    python: str = ""
    cpp: str = ""

    def __str__(self) -> str:
        spellings = [f"\n  {name} {code}" for name, code in (("Python:", self.python), ("C++:   ", self.cpp)) if code]
        return self.advice + "".join(spellings)


class Details(Struct, frozen=True):
    headline: str
    rule: str
    sites: tuple[Site, ...] = ()
    fixes: tuple[Fix, ...] = ()

    def shared_region(self) -> str:
        """The elements that two sites have in common, in the later one's axes."""
        views = [site.view for site in self.sites if site.view is not None]
        if len(views) != 2 or views[0].buffer != views[1].buffer or not fits_canvas(*views):
            return ""
        shared, later = project(views[0], self.sites[0].elements, views[1]), self.sites[1].elements
        shared = shared if later is None else shared & later
        region = f" ({spell_region(shared)} of the second view)" if shared.any() and not shared.all() else ""
        return count(int(shared.sum()), "element") + region


class FindingRecord(Struct, frozen=True, eq=False):
    """There can be very many, so the words and the witness's schedule are made only on request."""

    kind: str
    severity: Severity
    tasks: tuple[int, ...]
    buffer: int | None
    describe: Callable[[], Details]
    schedule: Callable[[], Settings] | None = None


@dataclass
class GroupRecord:
    """Findings with one cause. Within a severity, a lower `rank` comes first."""

    key: str
    severity: Severity
    findings: Sequence[FindingRecord]
    times: int = 1  # in how many rounds of a repeat, or on how many buffers
    remark: str = ""
    rank: tuple[float, ...] = (1,)


@dataclass
class ReportRecord:
    program: Program
    groups: list[GroupRecord]
    unchecked: list[str] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    acknowledged: list[GroupRecord] = field(default_factory=list)
    verified: bool = True  # False when there was nothing to go on

    def __post_init__(self) -> None:
        self.groups.sort(key=lambda group: (SEVERITIES.index(group.severity), group.rank))

    def acknowledging(self, keys: Iterable[str]) -> "ReportRecord":
        """With the groups of these keys set aside as intended."""
        wanted, known = [keys] if isinstance(keys, str) else list(keys), [group.key for group in self.groups]
        return replace(
            self,
            groups=[group for group in self.groups if group.key not in wanted],
            acknowledged=[group for group in self.groups if group.key in wanted],
            unchecked=[*self.unchecked, *(_unknown_key(key, known) for key in wanted if key not in known)],
        )


def _unknown_key(key: str, known: list[str]) -> str:
    close = difflib.get_close_matches(key, known, n=1)
    return f"No group has the acknowledged key {key!r}." + (f" Did you mean {close[0]!r}?" if close else "")
