"""Turns conflicts into findings: severity by evidence, grouped by the buffer's role across repeats."""

from collections import defaultdict
from functools import cache, partial

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.analysis.check.findings import Details, FindingRecord, GroupRecord, Severity
from simpler_nb.analysis.check.fixes import fixes_for, reinferred
from simpler_nb.analysis.check.recorded_races import Meeting, RecordedTasks
from simpler_nb.analysis.check.roles import Roles
from simpler_nb.analysis.check.schedules import race_schedule
from simpler_nb.analysis.check.unusual import split_unusual
from simpler_nb.analysis.ordering.hazards import Conflict, TaskSet, find_conflicts
from simpler_nb.analysis.ordering.outline import Repeats
from simpler_nb.analysis.ordering.pairs import RACE_NAMES, pair_of, rule_for, site_of
from simpler_nb.analysis.ordering.screening import HOST
from simpler_nb.machine.accesses import Accesses
from simpler_nb.program.lazy import LazySequence
from simpler_nb.program.records import Program

UNUSUAL, UNREPEATED, REPEATED, SIBLINGS = range(4)  # the order of groups within a severity
_VERDICTS: dict[Severity, str] = {
    "error": "",
    "warning": " Not proven safe.",
    "note": " With these inputs, the kernels were recorded touching different elements.",
}


class _Cause(Struct, frozen=True, gc=False):
    key: str
    severity: Severity
    unusual: bool
    recorded: bool = False

    @property
    def verdict(self) -> str:
        if self.key.startswith("commute:"):
            return " Both only add atomically, which gives the same sum in either order, up to rounding."
        return " The kernels were recorded touching the same elements." if self.recorded else _VERDICTS[self.severity]


def race_groups(program: Program, conflicts: list[Conflict], accesses: Accesses, roles: Roles) -> list[GroupRecord]:
    by_cause = defaultdict[_Cause, list[Conflict]](list)
    meeting = cache(partial(_recorded_meetings, program, accesses))
    recorded = RecordedTasks(program, accesses) if accesses.recorded else None
    lacks_edges = cache(partial(_lacks_demanded_edge, program))

    def role(buffer: int, unusual: bool) -> str:
        return roles.of(buffer) + (":unusual" if unusual else "")

    @cache
    def members_of(subject: str, severity: Severity, buffer: int, unusual: bool) -> list[Conflict]:
        return by_cause[_Cause(f"{subject}:{role(buffer, unusual)}", severity, unusual)]

    for whole, unusual in split_unusual(conflicts, roles.repeats) if conflicts else ():
        buffer = whole.view.buffer
        opted_out = whole.opted_out or (not program.known.orchestration and lacks_edges(buffer))
        if recorded and whole.arg >= 0 and whole.later in recorded and not whole.by_predicate:
            judged, whole = recorded.split(whole, meeting())
            for conflict, how in judged:
                by_cause[_recorded_cause(program, conflict, how, role(buffer, unusual), unusual)].append(conflict)
            if not whole.earlier.bits:
                continue
        if not opted_out:
            later = "host" if whole.arg == HOST else program.tasks[whole.later].kernel_name
            members_of(f"{whole.kind}:{later}", "error", buffer, unusual).append(whole)
        elif (met := meeting()) is None:
            members_of("manual", "warning", buffer, unusual).append(whole)
        else:
            for conflict, touching in _split_by_touch(whole, met):
                subject, severity = ("manual", "warning") if touching else ("apart", "note")
                members_of(subject, severity, buffer, unusual).append(conflict)
    return [_group(program, cause, members, roles.repeats) for cause, members in by_cause.items()]


def _recorded_cause(program: Program, conflict: Conflict, how: Meeting, role: str, unusual: bool) -> _Cause:
    if how == "apart" or how == "commute":
        return _Cause(f"{how}:{role}", "note", unusual)
    if how == "beyond":
        return _Cause(f"beyond:{role}", "warning", unusual)
    subject = "manual" if conflict.opted_out else f"{conflict.kind}:{program.tasks[conflict.later].kernel_name}"
    return _Cause(f"{subject}:{role}", "error", unusual, recorded=True)


def race_findings(
    program: Program, conflict: Conflict, severity: Severity, verdict: str | None = None
) -> list[FindingRecord]:
    findings = []
    for task in conflict.earlier:
        kind, tasks = ("host_race", (task,)) if conflict.arg == HOST else (conflict.kind, (task, conflict.later))
        describe = partial(
            _describe, program, conflict, task, severity, _VERDICTS[severity] if verdict is None else verdict
        )
        schedule = partial(race_schedule, program, conflict, task)
        findings.append(FindingRecord(kind, severity, tasks, conflict.view.buffer, describe, schedule))
    return findings


def _describe(program: Program, conflict: Conflict, task: int, severity: Severity, verdict: str) -> Details:
    pair = pair_of(program, conflict, task)
    sites = (site_of(program, pair.earlier), site_of(program, pair.later))
    name = program.buffer_name(conflict.view.buffer)
    headline = f"Unordered {RACE_NAMES[pair.kind]} ({pair.kind.upper()}) on `{name}`: {sites[0].who} and {sites[1].who}"
    rule = rule_for(program, pair) + verdict
    if not program.known.orchestration and severity == "error":
        rule += " A blocking read in the orchestration would order them, and would not be visible in a capture."
    return Details(headline, rule, sites, fixes_for(program, pair))


def _group(program: Program, cause: _Cause, conflicts: list[Conflict], repeats: Repeats) -> GroupRecord:
    findings = LazySequence(
        (conflict.earlier.bits.bit_count() for conflict in conflicts),
        lambda number: race_findings(program, conflicts[number], cause.severity, cause.verdict),
    )
    in_tasks = [conflict for conflict in conflicts if conflict.arg != HOST]
    starts = repeats.round_starts
    times = max(len({starts[c.later] for c in in_tasks}), len({c.view.buffer for c in conflicts}))
    if cause.unusual:
        standing, remark = UNUSUAL, "The other repeats order these tasks; this one does not."
    elif in_tasks and all(_among_siblings(program, conflict) for conflict in in_tasks):
        standing, remark = SIBLINGS, ""
    else:
        standing, remark = (REPEATED if times > 1 else UNREPEATED), ""
    return GroupRecord(cause.key, cause.severity, findings, times, remark, (standing, times if cause.unusual else 0))


def _among_siblings(program: Program, conflict: Conflict) -> bool:
    """Tasks of one kernel with the same tensors: they can differ only in their scalars."""
    tasks, earlier = program.tasks, conflict.earlier
    first, last, later = tasks[earlier.base], tasks[earlier.base + earlier.bits.bit_length() - 1], tasks[conflict.later]
    return (first.kernels, first.args) == (later.kernels, later.args) == (last.kernels, last.args)


def _recorded_meetings(program: Program, accesses: Accesses) -> dict[tuple[int, int], int] | None:
    """For each later access, as bits, the earlier tasks that it still meets once recorded accesses stand for views."""
    if not accesses.touched:
        return None
    meeting: dict[tuple[int, int], int] = {}
    for conflict in find_conflicts(program, accesses, narrow=True):
        access = conflict.later, conflict.arg
        meeting[access] = meeting.get(access, 0) | conflict.earlier.bits << conflict.earlier.base
    return meeting


def _split_by_touch(conflict: Conflict, meeting: dict[tuple[int, int], int]) -> list[tuple[Conflict, bool]]:
    base, bits = conflict.earlier.base, conflict.earlier.bits
    met = bits & meeting.get((conflict.later, conflict.arg), 0) >> base
    parts = ((met, True), (bits ^ met, False))
    return [(replace(conflict, earlier=TaskSet(base, part)), touching) for part, touching in parts if part]


def _lacks_demanded_edge(program: Program, buffer: int) -> bool:
    """A capture does not record manual_dep; a missing edge is its only trace."""
    uses = program.uses[buffer]
    demanded = reinferred(program, buffer, {}, uses[-1][0] + 1)
    return any(not set(producers) <= set(program.tasks[task].producers) for task, producers in demanded.items())
