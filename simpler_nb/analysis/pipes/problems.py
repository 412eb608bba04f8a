"""What is wrong on the pipes of one kernel, over all its patterns. The faults that one edit mends are one problem."""

from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache

from msgspec import Struct

from simpler_nb.analysis.pipes import remedies
from simpler_nb.analysis.pipes.hazards import Hazard, atoms_of, hazards_of
from simpler_nb.analysis.pipes.ordering import END, Fault, Loose, Ordering, step_at
from simpler_nb.analysis.pipes.placement import Misplacement, overflows, overlaps
from simpler_nb.analysis.pipes.remedies import Remedy
from simpler_nb.machine.chips import BLOCK
from simpler_nb.machine.patterns import CallPatterns, Pattern, TileUse
from simpler_nb.program.collector import collector_paused

_REMEDY_EFFORT = 2_000_000  # steps that are checked again, to try edits
_REDUNDANCY_EFFORT = 400_000  # and to try deletions


class Spare(Struct, frozen=True):
    """The sets and waits that can only be deleted together, and can be."""

    positions: tuple[int, ...]


Cause = Hazard | Loose | Misplacement | Spare


class Problem(Struct, frozen=True):
    """`causes` has the first one in each pattern. `exposes` is a hazard that a loose flag leaves unordered.

    `times` counts its occurrences in the first pattern, one for each iteration of a loop.
    """

    causes: dict[Pattern, Cause]
    remedies: tuple[Remedy, ...] = ()
    exposes: Hazard | None = None
    times: int = 1

    def hazard_in(self, pattern: Pattern) -> Hazard | None:
        """Return the two instructions that this problem leaves unordered in a pattern, if there are any."""
        if isinstance(cause := self.causes[pattern], Hazard):
            return cause
        return self.exposes if pattern is next(iter(self.causes)) else None


class Diagnosis(Struct, frozen=True):
    problems: list[Problem]
    tried_deletions: bool  # False if there were too many to try


def positions_of(cause: Cause) -> tuple[int, ...]:
    """Return the positions of the steps that a cause involves."""
    if isinstance(cause, Hazard):
        return cause.producer, cause.consumer
    if isinstance(cause, Misplacement):
        return tuple(dict.fromkeys(position for position, _ in cause.uses))
    return (cause.position,) if isinstance(cause, Loose) else cause.positions


def diagnoses(patterns: CallPatterns) -> dict[str, Diagnosis]:
    """Check the recorded calls of each kernel of a graph."""
    by_kernel: dict[str, list[Pattern]] = {}
    for pattern in patterns.calls:
        by_kernel.setdefault(pattern.kernel, []).append(pattern)
    return {kernel: diagnose(tuple(own)) for kernel, own in by_kernel.items()}


@lru_cache(maxsize=256)
def diagnose(patterns: tuple[Pattern, ...]) -> Diagnosis:
    """Check the recorded calls of one kernel, whose hazards follow from the addresses of their tiles."""
    with collector_paused():
        atoms = [atoms_of(pattern) for pattern in patterns]
        hazards = [list(hazards_of(*each)) for each in zip(patterns, atoms, strict=True)]
        return _Examination(patterns, hazards).diagnosis(_misplaced(patterns, atoms))


def diagnose_hazards(pattern: Pattern, hazards: list[Hazard]) -> Diagnosis:
    """Check a trace whose tiles have no addresses, and whose hazards are therefore given."""
    with collector_paused():
        return _Examination((pattern,), [hazards]).diagnosis()


def _misplaced(patterns: tuple[Pattern, ...], atoms: list[dict[TileUse, list[Hashable]]]) -> Iterator[Problem]:
    alike: dict[Hashable, dict[Pattern, Cause]] = {}
    for pattern, own in zip(patterns, atoms, strict=True):
        for found in (*overflows(pattern), *overlaps(pattern, own)):
            names = frozenset(tile.name for _, tile in found.uses)
            alike.setdefault((found.kind, names, found.is_certain), {}).setdefault(pattern, found)
    return map(Problem, alike.values())


class _Examination:
    def __init__(self, patterns: tuple[Pattern, ...], hazards: list[list[Hazard]]) -> None:
        self._patterns, self._hazards = patterns, hazards
        self._ordering = Ordering(patterns, self._hazards)
        self._faults = self._ordering.faults()
        self._tries_left = _REMEDY_EFFORT // len(self._ordering.origins)

    def diagnosis(self, misplaced: Iterable[Problem] = ()) -> Diagnosis:
        problems = [*misplaced, *self._unordered()]
        seen_whole = all(pattern.whole and not pattern.unknown for pattern in self._patterns)
        groups = self._flag_groups() if seen_whole and all(map(self._is_within_a_pipe, self._faults)) else []
        if len(groups) * len(self._ordering.origins) > _REDUNDANCY_EFFORT:
            return Diagnosis(problems, tried_deletions=False)
        spare = self._ordering.checker.redundant(groups, self._ordering.needs, self._ordering.overlapping)
        return Diagnosis([*problems, *map(self._spare, spare)], tried_deletions=True)

    def _unordered(self) -> Iterator[Problem]:
        alike: dict[Hashable, list[Fault]] = {}
        for fault in sorted(self._faults, key=self._doubt):
            alike.setdefault(self._lines_of(fault), []).append(fault)
        left = dict(self._faults)
        for faults in alike.values():
            if not (faults := [fault for fault in faults if fault in left]):
                continue
            passed = self._remedies_for(faults)
            mended = [fault for fault in left if fault not in passed[0][1]] if passed else faults
            causes: dict[Pattern, Cause] = {}
            for number, cause in faults:
                causes.setdefault(self._patterns[number], cause)
            exposed = (cause for number, cause in mended if number == faults[0][0] and isinstance(cause, Hazard))
            exposes = next(exposed, None) if isinstance(faults[0][1], Loose) else None
            times = len({positions_of(cause)[-1] for number, cause in faults if number == faults[0][0]})
            yield Problem(causes, tuple(remedy for remedy, _ in passed), exposes, times)
            for fault in mended:
                del left[fault]

    def _remedies_for(self, faults: list[Fault]) -> list[tuple[Remedy, dict[Fault, None]]]:
        """Best first, each with the faults that it leaves."""
        number, cause = faults[0]
        pattern = self._patterns[number]
        if isinstance(cause, Loose):
            others = [other for at, other in self._faults if at == number]
            passed = self._passing(remedies.partners(pattern, cause, others), faults)
            return sorted(passed, key=lambda tried: len(tried[1]))[:1]
        ways = (way(self._patterns, pattern, cause) for way in (remedies.redirections, remedies.insertions))
        return [tried for way in ways if (tried := next(self._passing(way, faults), None))]

    def _passing(self, tries: Iterable[Remedy], faults: list[Fault]) -> Iterator[tuple[Remedy, dict[Fault, None]]]:
        """Those that mend all these faults, and bring no new one."""
        for remedy in tries:
            if self._tries_left <= 0:
                return
            self._tries_left -= 1
            after = Ordering(self._patterns, self._hazards, remedy).faults()
            if after.keys() <= self._faults.keys() and after.keys().isdisjoint(faults):
                yield remedy, after

    def _doubt(self, fault: Fault) -> tuple[bool, bool]:
        return self._is_within_a_pipe(fault), isinstance(fault[1], Hazard) and not fault[1].is_certain

    def _is_within_a_pipe(self, fault: Fault) -> bool:
        pattern, cause = self._patterns[fault[0]], fault[1]
        return isinstance(cause, Hazard) and pattern.steps[cause.producer].pipe == step_at(pattern, cause.consumer).pipe

    def _lines_of(self, fault: Fault) -> Hashable:
        pattern, cause = self._patterns[fault[0]], fault[1]
        if isinstance(cause, Loose):
            return pattern.steps[cause.position].source, pattern.steps[cause.position].kind
        ends = (step_at(pattern, position) for position in (cause.producer, cause.consumer))
        return tuple((step.source, step.pipe) for step in ends)

    def _flag_groups(self) -> list[list[int]]:
        """All the times that a line sets or waits, with all those of its partners' lines.

        A block barrier of CUDA is tried too. A pipe barrier is not, since the device may need it for other reasons.
        """
        set_of = self._ordering.checker.set_of
        matched = {*set_of, *set_of.values()}
        steps = {}
        for op, (number, position) in enumerate(self._ordering.origins):
            step = step_at(self._patterns[number], position) if position >= 0 else END
            if op in matched or (step.kind, step.pipe) == ("barrier", BLOCK):
                steps[op] = step
        line_of = {
            op: (step.source, step.kind, step.implied, step.channel and step.channel[:2]) for op, step in steps.items()
        }
        groups: dict[Hashable, list[int]] = {}
        for op, line in line_of.items():
            groups.setdefault(line, []).append(op)
        for wait, raised in set_of.items():
            if (kept := groups[line_of[raised]]) is not (merged := groups[line_of[wait]]):
                kept += merged
                groups.update({line_of[op]: kept for op in merged})
        distinct = sorted({id(group): sorted(group) for group in groups.values()}.values())
        return [group for group in distinct if all(steps[op].source and not steps[op].implied for op in group)]

    def _spare(self, group: list[int]) -> Problem:
        positions: dict[int, list[int]] = {}
        for number, position in map(self._ordering.origins.__getitem__, group):
            positions.setdefault(number, []).append(position)
        return Problem({self._patterns[number]: Spare(tuple(own)) for number, own in positions.items()})
