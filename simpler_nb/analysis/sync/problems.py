"""Finds what is wrong with the flags and barriers of one kernel, and the edits that fix it.

All the faults that one edit fixes count as one problem. An edit is offered only after the kernel has been checked again
with it.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice

from msgspec import Struct

from simpler_nb.analysis.sync.breaches import Breach, breaches
from simpler_nb.analysis.sync.edits import (
    SourceFix,
    insertions,
    partners,
    redirections,
)
from simpler_nb.analysis.sync.hazards import Hazard, atoms_of, hazards_of
from simpler_nb.analysis.sync.ordering import Ordering, UnmatchedFlag, common_pipe, step_at
from simpler_nb.analysis.sync.placement import Misplacement, overflows, overlaps
from simpler_nb.backends.native.tile_memory import Leak, leaks_of
from simpler_nb.model.instructions import GarbageEffect, InstructionTrace, InstructionTraces, TileUse
from simpler_nb.targets.chips import BLOCK, ISSUER

_FIX_EFFORT = 2_000_000  # steps that are checked again, to try edits
_REDUNDANCY_EFFORT = 400_000  # and to try deletions


class RedundantFlags(Struct, frozen=True):
    """A group of sets and waits that can be deleted together without harm."""

    positions: tuple[int, ...]


class HarmfulLeak(Struct, frozen=True):
    """Garbage that leaves a kernel, and what it changed in a run with leftovers in tile memory."""

    leak: Leak
    effect: GarbageEffect


SyncCause = Hazard | UnmatchedFlag | Misplacement | RedundantFlags | Breach | HarmfulLeak
SyncFault = tuple[InstructionTrace, Hazard | UnmatchedFlag]


class Problem(Struct, frozen=True):
    """One mistake in a kernel, with the edits that fix it.

    `causes` has its first occurrence in each distinct call. If the mistake is an unmatched flag, `exposes` is a hazard
    that it leaves unordered. `times` counts the occurrences in the first call, such as one for each iteration of a
    loop.
    """

    causes: dict[InstructionTrace, SyncCause]
    fixes: tuple[SourceFix, ...] = ()
    exposes: Hazard | None = None
    times: int = 1

    def hazard_in(self, call_trace: InstructionTrace) -> Hazard | None:
        """Return the two instructions that this problem leaves unordered in a call, or None."""
        if isinstance(cause := self.causes[call_trace], Hazard):
            return cause
        return self.exposes if call_trace is next(iter(self.causes)) else None


class Diagnosis(Struct, frozen=True):
    """All the problems of one kernel."""

    problems: list[Problem]
    tried_deletions: bool  # False if there were too many to try


def positions_of(cause: SyncCause) -> tuple[int, ...]:
    """Return the positions of the steps that a cause involves."""
    if isinstance(cause, Hazard):
        return cause.producer, cause.consumer
    if isinstance(cause, Misplacement):
        return tuple(dict.fromkeys(position for position, _ in cause.uses))
    if isinstance(cause, HarmfulLeak):
        return tuple(dict.fromkeys((cause.leak.first_read.position, cause.leak.position)))
    return (cause.position,) if isinstance(cause, UnmatchedFlag) else cause.positions


def diagnoses(call_traces: InstructionTraces) -> dict[str, Diagnosis]:
    """Check the recorded calls of each kernel of a graph."""
    by_kernel: dict[str, list[InstructionTrace]] = {}
    for call_trace in call_traces.calls:
        by_kernel.setdefault(call_trace.kernel, []).append(call_trace)
    return {kernel: diagnose(tuple(own), call_traces.garbage.get(kernel)) for kernel, own in by_kernel.items()}


@lru_cache(maxsize=256)
def diagnose(call_traces: tuple[InstructionTrace, ...], garbage: GarbageEffect | None = None) -> Diagnosis:
    """Check the recorded calls of one kernel. Their hazards are worked out from the addresses of their tiles.

    `garbage` is the effect of the garbage that the kernel stores, if that is known.
    """
    atoms = {call_trace: atoms_of(call_trace) for call_trace in call_traces}
    hazards = {call_trace: list(hazards_of(call_trace, own)) for call_trace, own in atoms.items()}
    found = [*_misplaced(atoms), *_breached(call_traces), *_leaked(call_traces, garbage)]
    diagnosis = Examination(hazards).diagnosis(found)
    return Diagnosis([each for each in diagnosis.problems if not _may_be_cured(each)], diagnosis.tried_deletions)


def _may_be_cured(problem: Problem) -> bool:
    """Whether the device's branch of the kernel, which did not run, may be free of this problem."""
    call_trace, cause = next(iter(problem.causes.items()))
    return call_trace.branches.may_cure(step_at(call_trace, position).source for position in positions_of(cause))


def _breached(call_traces: Iterable[InstructionTrace]) -> Iterator[Problem]:
    """Yield one problem for each line that gives a tile a wrong address, and for each other set of lines."""
    alike: dict[Hashable, dict[InstructionTrace, SyncCause]] = {}
    for call_trace in call_traces:
        for found in breaches(call_trace):
            lines = tuple(call_trace.steps[position].source for position in found.positions)
            placed = found.tile and len(lines) == 1 and (call_trace.placed_at.get(found.tile.tile) or found.tile.name)
            alike.setdefault((found.kind, placed or lines, found.is_certain), {}).setdefault(call_trace, found)
    return map(Problem, alike.values())


def _leaked(call_traces: Iterable[InstructionTrace], effect: GarbageEffect | None) -> Iterator[Problem]:
    """Yield one problem for each line that reads harmful garbage. Garbage that may be dropped is blamed last."""
    if effect is None or effect == GarbageEffect():
        return
    leaks = [(call_trace, leak) for call_trace in call_traces for leak in leaks_of(call_trace)]
    alike: dict[Hashable, dict[InstructionTrace, SyncCause]] = {}
    for call_trace, leak in [pair for pair in leaks if pair[1].is_sure] or leaks:
        line = call_trace.steps[leak.first_read.position].source
        alike.setdefault(line, {}).setdefault(call_trace, HarmfulLeak(leak, effect))
    yield from map(Problem, alike.values())


def _misplaced(atoms: Mapping[InstructionTrace, dict[TileUse, list[Hashable]]]) -> Iterator[Problem]:
    alike: dict[Hashable, dict[InstructionTrace, SyncCause]] = {}
    for call_trace, own in atoms.items():
        for found in (*overflows(call_trace), *overlaps(call_trace, own)):
            names = frozenset(tile.name for _, tile in found.uses)
            alike.setdefault((found.kind, names, found.is_certain), {}).setdefault(call_trace, found)
    return map(Problem, alike.values())


class Examination:
    """Finds the problems with one kernel's flags and barriers, given the hazards of each distinct call."""

    def __init__(self, hazards: Mapping[InstructionTrace, Sequence[Hazard]]) -> None:
        self._hazards, self._size = hazards, sum(len(call_trace.steps) + 1 for call_trace in hazards)
        self._orderings = self._ordered()
        self._faults = _faults_of(self._orderings)
        self._tries_left = _FIX_EFFORT // self._size

    def diagnosis(self, found: Iterable[Problem] = ()) -> Diagnosis:
        """Return the kernel's problems, starting with those that were `found` already."""
        problems = [*found, *self._unordered()]
        seen_whole = all(call_trace.whole and not call_trace.unknown for call_trace in self._hazards)
        is_editable = not any(call_trace.is_generated for call_trace in self._hazards)
        groups = self._flag_groups() if seen_whole and is_editable and all(map(_is_within_a_pipe, self._faults)) else []
        if len(groups) * self._size > _REDUNDANCY_EFFORT:
            return Diagnosis(problems, tried_deletions=False)
        return Diagnosis([*problems, *self._redundant(groups)], tried_deletions=True)

    def _ordered(self, edits: SourceFix = ()) -> dict[InstructionTrace, Ordering]:
        return {call_trace: Ordering(call_trace, own, edits) for call_trace, own in self._hazards.items()}

    def _unordered(self) -> Iterator[Problem]:
        alike: dict[Hashable, list[SyncFault]] = {}
        doubt = {f: (_is_within_a_pipe(f), isinstance(f[1], Hazard) and not f[1].is_certain) for f in self._faults}
        for fault in sorted(doubt, key=doubt.__getitem__):
            steps = (step_at(fault[0], position) for position in positions_of(fault[1]))
            alike.setdefault(tuple((step.source, step.kind, step.pipe) for step in steps), []).append(fault)
        left = dict(self._faults)
        for faults in alike.values():
            if not (faults := [fault for fault in faults if fault in left]):
                continue
            passed, (first, cause) = self._fixes_for(faults), faults[0]
            fixed = [fault for fault in left if fault not in passed[0][1]] if passed else faults
            causes: dict[InstructionTrace, SyncCause] = {}
            for call_trace, each in faults:
                causes.setdefault(call_trace, each)
            exposed = (each for call_trace, each in fixed if call_trace is first and isinstance(each, Hazard))
            exposes = next(exposed, None) if isinstance(cause, UnmatchedFlag) else None
            times = len({positions_of(each)[-1] for call_trace, each in faults if call_trace is first})
            yield Problem(causes, tuple(fix for fix, _ in passed), exposes, times)
            for fault in fixed:
                del left[fault]

    def _fixes_for(self, faults: list[SyncFault]) -> list[tuple[SourceFix, dict[SyncFault, None]]]:
        """Return the edits that pass, best first, each with the faults that it leaves."""
        call_trace, cause = faults[0]
        if isinstance(cause, UnmatchedFlag):
            others = [other for its, other in self._faults if its is call_trace]
            passed = self._passing(partners(call_trace, cause, others), faults)
            return sorted(passed, key=lambda tried: len(tried[1]))[:1]
        ways = (way(list(self._hazards), call_trace, cause) for way in (redirections, insertions))
        return [tried for way in ways if (tried := next(self._passing(way, faults), None))]

    def _passing(
        self, tries: Iterable[SourceFix], faults: list[SyncFault]
    ) -> Iterator[tuple[SourceFix, dict[SyncFault, None]]]:
        """Yield the edits that fix all these faults, and bring no new one."""
        for fix in islice(tries, self._tries_left):
            self._tries_left -= 1
            after = _faults_of(self._ordered(fix))
            if after.keys() <= self._faults.keys() and after.keys().isdisjoint(faults):
                yield fix, after

    def _flag_groups(self) -> list[list[tuple[InstructionTrace, int]]]:
        """List the groups of steps that can only be deleted together: every execution of a line and of its partners.

        CUDA's block barriers are included. Pipe barriers are not, because the device may need them for other reasons.
        """
        groups: dict[Hashable, list[tuple[InstructionTrace, int]]] = {}
        for call_trace, ordering in self._orderings.items():
            barriers = [
                [at] for at, step in enumerate(call_trace.steps) if (step.kind, step.pipe) == ("barrier", BLOCK)
            ]
            for positions in (*map(sorted, ordering.set_of.items()), *barriers):
                kept, *others = (groups.setdefault(_line_of(call_trace, at), []) for at in positions)
                kept += [(call_trace, at) for at in positions]
                for merged in (other for other in others if other is not kept):
                    kept += merged
                    groups.update({_line_of(*member): kept for member in (*merged, (call_trace, positions[-1]))})
        distinct = {id(group): group for group in groups.values()}.values()
        with_dcci = {each for each in self._orderings if any(step.name == "dcci" for step in each.steps)}

        def may_go(call_trace: InstructionTrace, position: int) -> bool:
            """A flag of the scalar pipe may be there for a dcci, whose hazards are not followed."""
            step = call_trace.steps[position]
            is_for_the_cache = call_trace in with_dcci and ISSUER in (step.channel or ())
            return bool(step.source) and not step.implied and not is_for_the_cache

        return [group for group in distinct if all(may_go(*member) for member in group)]

    def _redundant(self, groups: list[list[tuple[InstructionTrace, int]]]) -> Iterator[Problem]:
        """Yield the groups that can be deleted. If either of two groups can go but not both, yield only the first."""
        before = {
            call_trace: self._orderings[call_trace].unordered()
            for call_trace in {p for group in groups for p, _ in group}
        }
        deleted = {call_trace: set[int]() for call_trace in before}
        for group in groups:
            own: dict[InstructionTrace, set[int]] = {}
            for call_trace, position in group:
                own.setdefault(call_trace, set()).add(position)
            if all(self._orderings[p].unordered(deleted[p] | positions) == before[p] for p, positions in own.items()):
                deleted |= {call_trace: deleted[call_trace] | positions for call_trace, positions in own.items()}
                yield Problem(
                    {call_trace: RedundantFlags(tuple(sorted(positions))) for call_trace, positions in own.items()}
                )


def _faults_of(orderings: Mapping[InstructionTrace, Ordering]) -> dict[SyncFault, None]:
    """List the unmatched flags, and then the unordered hazards."""
    unmatched = ((call_trace, flag) for call_trace, ordering in orderings.items() for flag in ordering.unmatched)
    exposed = ((call_trace, hazard) for call_trace, ordering in orderings.items() for hazard in ordering.exposed())
    return dict.fromkeys([*unmatched, *exposed])


def _is_within_a_pipe(fault: SyncFault) -> bool:
    return isinstance(fault[1], Hazard) and common_pipe(fault[0], fault[1]) is not None


def _line_of(call_trace: InstructionTrace, position: int) -> Hashable:
    step = call_trace.steps[position]
    return step.source, step.kind, step.implied, step.channel and step.channel[:2]
