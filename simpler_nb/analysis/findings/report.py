"""The result of a check: groups of findings, worst first, and what could not be checked."""

import difflib
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.analysis.evidence import Check, not_checked, overall_status, reasons_not_checked
from simpler_nb.analysis.findings.diagnostic import SEVERITIES, GroupRecord, Severity
from simpler_nb.model.program import Program
from simpler_nb.support.lazy import chained
from simpler_nb.support.text import listing


class ReportRecord(Struct, frozen=True, eq=False, dict=True):
    """The result of a check.

    `found` has every group, acknowledged or not. `surveyed` lists what was looked for, and what could not be checked.
    """

    program: Program
    found: Sequence[GroupRecord]
    surveyed: Sequence[Check]
    assumptions: Sequence[str] = ()
    keys: frozenset[str] = frozenset()  # acknowledged

    def acknowledging(self, keys: Iterable[str]) -> "ReportRecord":
        """Return this report without the findings that the user says are intended. `keys` are those findings' keys."""
        return replace(self, keys=frozenset([keys] if isinstance(keys, str) else keys))

    @cached_property
    def groups(self) -> list[GroupRecord]:
        """The groups that are not acknowledged, worst first."""
        return _merged(group for group in self.found if self.keys.isdisjoint(group.accepted_keys))

    @cached_property
    def acknowledged(self) -> list[GroupRecord]:
        return _merged(group for group in self.found if not self.keys.isdisjoint(group.accepted_keys))

    @cached_property
    def tally(self) -> Counter[str]:
        """How many groups have each severity."""
        return Counter(group.severity for group in self.groups)

    @cached_property
    def checks(self) -> list[Check]:
        """Every check that the verdict depends on. Each error is a check that failed."""
        broken = [Check("failed", group.key) for group in self.groups if group.severity == "error"]
        untried = [f"{group.untried:,} of {group.key!r}" for group in self.groups if group.untried]
        limit = (
            [f"No run was made to test some of the warnings, so they may be errors: {listing(untried)}."]
            if untried
            else []
        )
        unknown_keys = self.keys.difference(*(group.accepted_keys for group in self.found))
        return [*broken, *self.surveyed, *not_checked(*limit, *map(self._unknown_key, sorted(unknown_keys)))]

    @property
    def verified(self) -> bool:
        """Whether anything at all could be checked."""
        return any(check.status != "not checked" for check in self.checks)

    @property
    def ok(self) -> bool:
        return self.verified and overall_status(self.checks) != "failed"

    @property
    def checked(self) -> list[str]:
        """What was looked for."""
        return list(dict.fromkeys(each.text for each in self.surveyed if each.status == "passed"))

    @property
    def unchecked(self) -> list[str]:
        return reasons_not_checked(self.checks)

    def _unknown_key(self, key: str) -> str:
        close = difflib.get_close_matches(key, [group.key for group in self.groups], n=1)
        return f"You acknowledged {key!r}, but no finding has that key." + (
            f" Did you mean {close[0]!r}?" if close else ""
        )


def _merged(groups: Iterable[GroupRecord]) -> list[GroupRecord]:
    """Sort the groups, and join those that differ only in which copy of a kernel they are about."""
    by_cause: dict[tuple[Severity, tuple[str, ...]], list[GroupRecord]] = {}
    for group in sorted(groups, key=lambda group: (SEVERITIES.index(group.severity), group.rank)):
        by_cause.setdefault((group.severity, group.common_name), []).append(group)
    return [parts[0] if len(parts) == 1 else _joined(parts) for parts in by_cause.values()]


def _joined(parts: list[GroupRecord]) -> GroupRecord:
    return replace(
        parts[0],
        name=parts[0].common_name,
        findings=chained([part.findings for part in parts]),
        times=sum(part.times for part in parts),
        untried=sum(part.untried for part in parts),
    )
