"""What `check` reports: findings, grouped by cause and ranked."""

import difflib
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.analysis.evidence import Obligation, reasons_unseen, standing_of, unseen
from simpler_nb.analysis.ordering.pairs import Site
from simpler_nb.machine.execution import Settings
from simpler_nb.program.geometry.elements import fits_canvas, project
from simpler_nb.program.lazy import chained
from simpler_nb.program.records import Program
from simpler_nb.program.spelling import spell_region
from simpler_nb.program.text import count, listing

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
    is_pair: bool = True  # else two sites with views show an access beside the view that it should keep to

    def shared_region(self) -> str:
        """The elements that two sites have in common, in the later one's axes."""
        views = [site.view for site in self.sites if site.view is not None]
        if not self.is_pair or len(views) != 2 or views[0].buffer != views[1].buffer or not fits_canvas(*views):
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


class GroupRecord(Struct, frozen=True, eq=False):
    """Findings with one cause. Within a severity, a lower `rank` comes first."""

    key: str
    severity: Severity
    findings: Sequence[FindingRecord]
    times: int = 1  # in how many rounds of a repeat, or on how many buffers
    remark: str = ""
    rank: tuple[float, ...] = (1,)
    untried: int = 0  # warnings that a witness might have shown to be errors


class ReportRecord(Struct, frozen=True, eq=False, dict=True):
    """`surveyed` has an obligation for each thing that was looked for: held, apart from what was `found`, or unseen."""

    program: Program
    found: Sequence[GroupRecord]
    surveyed: Sequence[Obligation]
    assumptions: Sequence[str] = ()
    keys: tuple[str, ...] = ()  # acknowledged

    def acknowledging(self, keys: Iterable[str]) -> "ReportRecord":
        return replace(self, keys=(keys,) if isinstance(keys, str) else tuple(keys))

    @cached_property
    def groups(self) -> list[GroupRecord]:
        """Worst first, without those that are acknowledged."""
        return _merged(group for group in self.found if not any(_names(key, group) for key in self.keys))

    @cached_property
    def acknowledged(self) -> list[GroupRecord]:
        return _merged(group for group in self.found if any(_names(key, group) for key in self.keys))

    @cached_property
    def obligations(self) -> list[Obligation]:
        broken = [Obligation("broken", group.key) for group in self.groups if group.severity == "error"]
        untried = [f"{group.untried:,} of {group.key!r}" for group in self.groups if group.untried]
        limit = [f"No witness was tried for some warnings, which may be errors: {listing(untried)}."] if untried else []
        strangers = [key for key in self.keys if not any(_names(key, group) for group in self.found)]
        return [*broken, *self.surveyed, *unseen(*limit, *map(self._unknown_key, strangers))]

    @property
    def verified(self) -> bool:
        """Whether there was anything to go on."""
        return any(obligation.standing != "unseen" for obligation in self.obligations)

    @property
    def ok(self) -> bool:
        return self.verified and standing_of(self.obligations) != "broken"

    @property
    def unchecked(self) -> list[str]:
        return reasons_unseen(self.obligations)

    def _unknown_key(self, key: str) -> str:
        close = difflib.get_close_matches(key, [group.key for group in self.groups], n=1)
        return f"No group has the acknowledged key {key!r}." + (f" Did you mean {close[0]!r}?" if close else "")


def _merged(groups: Iterable[GroupRecord]) -> list[GroupRecord]:
    """A compiler numbers its copies of a kernel (`quant`, `quant_0`, ...), but their findings have one cause."""
    by_cause: dict[str, list[GroupRecord]] = {}
    for group in sorted(groups, key=lambda group: (SEVERITIES.index(group.severity), group.rank)):
        by_cause.setdefault(_cause_of(group), []).append(group)
    return [
        parts[0]
        if len(parts) == 1
        else replace(
            parts[0],
            key=key,
            findings=chained([part.findings for part in parts]),
            times=sum(part.times for part in parts),
            untried=sum(part.untried for part in parts),
        )
        for key, parts in by_cause.items()
    ]


def _cause_of(group: GroupRecord) -> str:
    return re.sub(r"(?<=\w)(_\d+)+(?=[.:+]|$)", "", group.key)


def _names(key: str, group: GroupRecord) -> bool:
    """By its own key or its cause's. A `#` stands for any number, as it does in the name of a repeat's tensor."""
    return key == _cause_of(group) or bool(re.fullmatch(re.escape(group.key).replace(r"\#", r"(\d+|#)"), key))
