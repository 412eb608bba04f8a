"""Names for what a buffer is for. They are the same in every round of a repeat, and from one run to the next."""

import re
from collections.abc import Iterable
from functools import cached_property

from simpler_nb.analysis.check.findings import SEVERITIES, FindingRecord, GroupRecord
from simpler_nb.analysis.ordering.outline import Repeats
from simpler_nb.program.records import Program

_FIRST = {"fault": (-2,), "unfinished": (-1,)}  # what stopped the run


class Roles:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._known: dict[int, str] = {}

    @cached_property
    def repeats(self) -> Repeats:
        return Repeats(self._program)

    def of(self, buffer: int) -> str:
        """The buffer's name (in a repeat, without its numbers), or else the kernel argument that first uses it."""
        if buffer not in self._known:
            name, first = self._program.buffers[buffer].name, next(iter(self._program.uses.get(buffer, ())), None)
            if name is None and first:
                name = f"{self._program.tasks[first[0]].kernel_name}.arg{first[1]}"
            elif name and first and re.search(r"\d", name) and self.repeats.around(first[0]):
                name = re.sub(r"\d+", "#", name)
            self._known[buffer] = name or "unused"
        return self._known[buffer]

    def group(self, findings: Iterable[FindingRecord]) -> list[GroupRecord]:
        """By kind and by the role of the buffer, or else by the kernel. The worst finding leads its group."""
        by_key: dict[str, list[FindingRecord]] = {}
        for finding in findings:
            kernel = self._program.tasks[finding.tasks[0]].kernel_name if finding.tasks else "run"
            subject = kernel if finding.buffer is None else self.of(finding.buffer)
            by_key.setdefault(f"{finding.kind}:{subject}", []).append(finding)
        groups = []
        for key, members in by_key.items():
            members.sort(key=lambda finding: SEVERITIES.index(finding.severity))
            severity, times = members[0].severity, len({finding.buffer for finding in members})
            rank = (1,) if severity == "error" else (1, 1)  # before or after the races that are not repeated
            groups.append(GroupRecord(key, severity, members, times, rank=_FIRST.get(members[0].kind, rank)))
        return groups
