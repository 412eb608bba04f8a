"""Lets the checkers for pipes and streams give their findings in words that are ready."""

from collections.abc import Callable, Sequence

from simpler_nb.analysis.findings.diagnostic import Diagnostic, Group, Severity
from simpler_nb.machine.execution import Settings
from simpler_nb.program.message import Message
from simpler_nb.program.records import Program


class FindingRecord(Diagnostic, frozen=True, kw_only=True):
    is_inside_kernel = True

    own_kind: str
    words: Callable[[], Message]
    settings: Callable[[], Settings] | None

    @property
    def kind(self) -> str:
        return self.own_kind

    @property
    def has_schedule(self) -> bool:
        return self.settings is not None

    def schedule(self, program: Program) -> Settings:
        assert self.settings
        return self.settings()

    def describe(self, program: Program) -> Message:
        return self.words()


def worded(
    kind: str,
    severity: Severity,
    tasks: tuple[int, ...],
    buffer: int | None,
    words: Callable[[], Message],
    settings: Callable[[], Settings] | None = None,
) -> FindingRecord:
    return FindingRecord(severity=severity, tasks=tasks, buffer=buffer, own_kind=kind, words=words, settings=settings)


def keyed(
    key: str, severity: Severity, findings: Sequence[Diagnostic], times: int = 1, rank: tuple[float, ...] = (1,)
) -> Group:
    return Group((key,), severity, findings, times=times, rank=rank)
