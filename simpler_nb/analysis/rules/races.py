"""Rules about two accesses to the same elements that nothing orders. The severity follows from the evidence."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.analysis.findings.diagnostic import Diagnostic, GroupRecord, Severity
from simpler_nb.analysis.findings.examples import RuleExample
from simpler_nb.analysis.findings.facts import Facts
from simpler_nb.analysis.findings.fixes import fixes_for, reinferred
from simpler_nb.analysis.findings.pypto import ordering_fixes, without_code
from simpler_nb.analysis.findings.schedules import holding
from simpler_nb.analysis.ordering.hazards import Conflict, TaskSet, recorded_overlaps
from simpler_nb.analysis.ordering.outline import Repeats
from simpler_nb.analysis.ordering.pairs import RACE_NAMES, location_of, pair_of, rule_for
from simpler_nb.analysis.ordering.prefilter import HOST
from simpler_nb.analysis.rules.recorded_races import RecordedTasks
from simpler_nb.analysis.rules.unusual import split_unusual
from simpler_nb.backends.native.interface import KernelStop
from simpler_nb.model.message import Message
from simpler_nb.model.program import Program
from simpler_nb.model.reachability import ancestors_of, closure
from simpler_nb.simulator.execution import Settings
from simpler_nb.simulator.policy import Hold
from simpler_nb.support.lazy import LazySequence

UNUSUAL, UNREPEATED, REPEATED, SIBLINGS = range(4)  # the order of groups within a severity
Grounds = Literal["declared", "manual", "meet", "beyond", "apart", "commute", "in_parts"]
_GROUNDS: dict[Grounds, tuple[Severity, str]] = {
    "declared": ("error", ""),  # the views overlap, and the user left the ordering to the runtime
    "manual": ("warning", ""),  # the views overlap, but the user took over the ordering
    "meet": ("error", " The kernels were recorded touching the same elements."),
    "beyond": ("warning", ""),  # a read outside a view, which may be of padding
    "in_parts": ("warning", ""),  # the views are whole tensors, of which each kernel may use another part
    "apart": ("note", " That does no harm with these inputs: the kernels were recorded touching different elements."),
    "commute": ("note", " That does no harm: both only add atomically, so the sum differs only by rounding."),
}


class Race(Diagnostic, frozen=True, kw_only=True):
    """What the four kinds of race share. `tasks` has the earlier task, and then the later one unless it is the host."""

    buffer: int
    conflict: Conflict
    grounds: Grounds

    @property
    def is_between_arguments(self) -> bool:
        """False if the host or a predicate makes one of the accesses."""
        return self.conflict.arg >= 0 and not self.conflict.by_predicate

    @property
    def has_schedule(self) -> bool:
        """A dump cannot show what one of several tasks read of a whole tensor, but it shows what each wrote."""
        return self.grounds != "in_parts" or self.conflict.kind == "waw"

    def in_pypto(self, program: Program, message: Message) -> Message:
        if len(self.tasks) < 2 or self.severity == "note":
            return without_code(message)
        first, last = (program.tasks[task] for task in self.tasks)
        return replace(message, fixes=ordering_fixes(program, first, last, program.buffer_name(self.buffer)))

    def schedule(self, program: Program) -> Settings:
        return holding(program, self.holds(program))

    def holds(self, program: Program) -> list[Hold]:
        """Keep the earlier task back until the later access is over."""
        conflict, held = self.conflict, [self.tasks[0]]
        if conflict.by_predicate:  # which is read when its task becomes ready, so the producers must be late
            before_later = set() if conflict.arg == HOST else ancestors_of(program, conflict.later)
            held = sorted(closure(program, program.tasks[self.tasks[0]].producers) - before_later)
        if conflict.arg == HOST:
            return [Hold(task, until_op=conflict.later) for task in held]
        return [Hold(task, until_task=conflict.later) for task in held]

    def describe(self, program: Program) -> Message:
        pair, name = pair_of(program, self.conflict, self.tasks[0]), program.buffer_name(self.buffer)
        first, second = location_of(program, pair.earlier), location_of(program, pair.later)
        headline = f"Unordered {RACE_NAMES[pair.kind]} ({pair.kind.upper()}) on `{name}`: {first.who} and {second.who}"
        why = rule_for(program, pair) + _GROUNDS[self.grounds][1]
        if not program.known.orchestration and self.grounds == "declared":
            why += " A blocking read in the orchestration could order them, but a capture does not show such reads."
        return Message(headline, why, (first, second), () if self.severity == "note" else fixes_for(program, pair))


class ReadAfterWrite(Race, frozen=True, kw_only=True):
    """A task reads elements that an earlier task writes, and does not wait for it.

    The runtime normally adds this edge. It is missing when a task is in a manual scope, an argument is NoDep or sets
    manual_dep, or the writer's tag is wrong. Add the edge by hand, or correct the tag.
    """

    name = "raw"
    example = RuleExample("""
          with g.scope(manual=True):
              writer = g.submit(fill, Output(x), 1.0)
        -     g.submit(copy, Input(x), Output(y))
        +     g.submit(copy, Input(x), Output(y), after=[writer])
    """)

    @classmethod
    def groups(cls, facts: Facts) -> Iterator[GroupRecord]:
        """Find all four kinds of race. One search serves them, since a group can hold several kinds."""
        for cause, conflicts in _by_cause(facts).items():
            yield _group(facts.program, cause, conflicts, facts.buffer_names.repeats)


class WriteAfterRead(Race, frozen=True, kw_only=True):
    """A task overwrites elements that an earlier task reads, and does not wait for it.

    The runtime never adds this edge, because it does not keep track of readers. Make the writer wait for the reader,
    or write to a new tensor.
    """

    name = "war"
    example = RuleExample("""
          reader = g.submit(copy, Input(x), Output(y))
        - g.submit(fill, Output(x), 1.0)
        + g.submit(fill, Output(x), 1.0, after=[reader])
    """)


class WriteAfterWrite(Race, frozen=True, kw_only=True):
    """Two tasks write the same elements, and either one can be the last.

    A task does not wait for the earlier writers of an argument that is tagged Output. Tag the later argument InOut, or
    add the edge by hand.
    """

    name = "waw"
    example = RuleExample("""
          g.submit(fill, Output(x), 1.0)
        - g.submit(fill, Output(x), 2.0)
        + g.submit(fill, InOut(x), 2.0)
    """)


class HostRace(Race, frozen=True, kw_only=True):
    """The orchestration reads or writes an element while an earlier task may still be using it.

    Such an access waits for the tensor's writers, but not for all of its readers, nor for tasks in a manual scope.
    Submit a dummy task that waits for the earlier task and has the element tagged InOut.
    """

    name = "host_race"
    example = RuleExample("""
          reader = g.submit(copy, Input(x), Output(y))
        + g.dummy(InOut(x), after=[reader])
          g.write(x, 0, 1.0)
    """)


_RACES: dict[str, type[Race]] = {rule.name: rule for rule in (ReadAfterWrite, WriteAfterRead, WriteAfterWrite)}


class _Cause(Struct, frozen=True, gc=False):
    name: tuple[str, ...]
    grounds: Grounds
    unusual: bool  # whether the other iterations of a loop lack it


def _by_cause(facts: Facts) -> dict[_Cause, list[Conflict]]:
    program, by_cause = facts.program, defaultdict[_Cause, list[Conflict]](list)

    @cache
    def members(subject: tuple[str, ...], grounds: Grounds, buffer: int, unusual: bool) -> list[Conflict]:
        name = (*subject, facts.buffer_names.of(buffer))
        return by_cause[_Cause((*name, "unusual") if unusual else name, grounds, unusual)]

    for conflict, grounds, unusual in _judged(facts):
        subject: tuple[str, ...] = ("manual",) if grounds == "meet" else (grounds,)
        if grounds == "declared" or (grounds == "meet" and not conflict.opted_out):
            subject = conflict.kind, "host" if conflict.arg == HOST else program.tasks[conflict.later].kernel_name
        members(subject, grounds, conflict.view.buffer, unusual).append(conflict)
    return by_cause


def _judged(facts: Facts) -> Iterator[tuple[Conflict, Grounds, bool]]:
    """Yield each conflict with why it is reported and whether it is unusual. Split it if its pairs differ."""
    if not facts.conflicts:
        return
    program, accesses = facts.program, facts.accesses
    meetings, recorded = cache(partial(recorded_overlaps, accesses)), RecordedTasks(program, accesses)
    lacks_edges = cache(partial(_lacks_demanded_edge, program))
    in_parts = _UsedInParts(facts)
    for conflict, unusual in split_unusual(facts.conflicts, facts.buffer_names.repeats):
        if conflict.arg >= 0 and conflict.later in recorded and not conflict.by_predicate:
            judged, conflict = recorded.split(conflict, meetings())
            yield from ((part, grounds, unusual) for part, grounds in judged)
            if not conflict.earlier.bits:
                continue
        if in_parts(conflict) and not unusual:  # if the other iterations order the two tasks, they do need it
            yield conflict, "in_parts", unusual
        elif not conflict.opted_out and (program.known.orchestration or not lacks_edges(conflict.view.buffer)):
            yield conflict, "declared", unusual
        elif (meeting := meetings()) is None:
            yield conflict, "manual", unusual
        else:
            for part, touching in _split_by_touch(conflict, meeting):
                yield part, "manual" if touching else "apart", unusual


class _UsedInParts:
    """Tells whether two tasks that were not seen running may each use their own part of a whole tensor.

    Generated code gives a task the whole tensor, and an offset as a scalar. In other C++, the sign of that habit is
    several unordered tasks that write the tensor, and that can differ only in their scalars.
    """

    def __init__(self, facts: Facts) -> None:
        self._program, self._buffers = facts.program, set[int]()
        if not facts.program.known.orchestration or isinstance(facts.accesses.failure, KernelStop):
            writes = (each for each in facts.conflicts if each.kind == "waw" and self._is_on_whole_tensor(each))
            self._buffers = {each.view.buffer for each in writes if self._differ_in_scalars(each)}

    def __call__(self, conflict: Conflict) -> bool:
        may_be = self._program.known.generated or conflict.view.buffer in self._buffers
        return may_be and self._is_on_whole_tensor(conflict)

    def _is_on_whole_tensor(self, conflict: Conflict) -> bool:
        size = self._program.buffers[conflict.view.buffer].size
        sizes = conflict.view.size, conflict.earlier_view.size
        return conflict.arg >= 0 and not conflict.by_predicate and size in sizes

    def _differ_in_scalars(self, conflict: Conflict) -> bool:
        """A capture usually has no scalars, and then they may differ."""
        later = self._program.tasks[conflict.later]
        earlier = (self._program.tasks[task] for task in conflict.earlier)
        alike = (each for each in earlier if (each.kernels, each.args) == (later.kernels, later.args))
        has_scalars = self._program.known.orchestration or bool(later.scalars)
        return any(not has_scalars or each.scalars != later.scalars for each in alike)


def _findings(conflict: Conflict, grounds: Grounds) -> list[Race]:
    rule, later = (HostRace, ()) if conflict.arg == HOST else (_RACES[conflict.kind], (conflict.later,))
    severity, buffer = _GROUNDS[grounds][0], conflict.view.buffer
    return [
        rule(severity=severity, tasks=(task, *later), buffer=buffer, conflict=conflict, grounds=grounds)
        for task in conflict.earlier
    ]


def _group(program: Program, cause: _Cause, conflicts: list[Conflict], repeats: Repeats) -> GroupRecord:
    findings = LazySequence(
        (conflict.earlier.bits.bit_count() for conflict in conflicts),
        lambda number: _findings(conflicts[number], cause.grounds),
    )
    in_tasks = [conflict for conflict in conflicts if conflict.arg != HOST]
    times = max(len({repeats.round_starts[c.later] for c in in_tasks}), len({c.view.buffer for c in conflicts}))
    remark = "The other iterations order these tasks, but this one does not." if cause.unusual else ""
    if cause.unusual:
        rank = UNUSUAL, times
    elif in_tasks and all(_among_siblings(program, conflict) for conflict in in_tasks):
        rank = SIBLINGS, 0
    else:
        rank = REPEATED if times > 1 else UNREPEATED, 0
    usual: Severity | None = "warning" if cause.name[0] == "manual" else None
    return GroupRecord(cause.name, _GROUNDS[cause.grounds][0], findings, usual, times, remark, rank)


def _among_siblings(program: Program, conflict: Conflict) -> bool:
    """Tasks of one kernel with the same tensors: they can differ only in their scalars."""
    tasks, earlier = program.tasks, conflict.earlier
    first, last, later = tasks[earlier.base], tasks[earlier.base + earlier.bits.bit_length() - 1], tasks[conflict.later]
    return (first.kernels, first.args) == (later.kernels, later.args) == (last.kernels, last.args)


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
