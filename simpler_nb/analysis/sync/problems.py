"""What is wrong on the pipes of one kernel, and the edits that mend it.

The faults that one edit mends are one problem.
No edit is offered before the kernel has been checked again with it.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice

from msgspec import Struct

from simpler_nb.analysis.sync.hazards import Hazard, atoms_of, hazards_of
from simpler_nb.analysis.sync.ordering import END, Edit, Loose, Ordering, common_pipe, flag, step_at
from simpler_nb.analysis.sync.placement import Misplacement, overflows, overlaps
from simpler_nb.model.instructions import CallPatterns, Channel, Pattern, Step, TileUse
from simpler_nb.targets.chips import BLOCK, EVENT_IDS

_REMEDY_EFFORT = 2_000_000  # steps that are checked again, to try edits
_REDUNDANCY_EFFORT = 400_000  # and to try deletions
Remedy = tuple[Edit, ...]
_MOST_SUSPECTS = 4


class Spare(Struct, frozen=True):
    """The sets and waits that can only be deleted together, and can be."""

    positions: tuple[int, ...]


Cause = Hazard | Loose | Misplacement | Spare
Fault = tuple[Pattern, Hazard | Loose]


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
    atoms = {pattern: atoms_of(pattern) for pattern in patterns}
    hazards = {pattern: list(hazards_of(pattern, own)) for pattern, own in atoms.items()}
    return Examination(hazards).diagnosis(_misplaced(atoms))


def _misplaced(atoms: Mapping[Pattern, dict[TileUse, list[Hashable]]]) -> Iterator[Problem]:
    alike: dict[Hashable, dict[Pattern, Cause]] = {}
    for pattern, own in atoms.items():
        for found in (*overflows(pattern), *overlaps(pattern, own)):
            names = frozenset(tile.name for _, tile in found.uses)
            alike.setdefault((found.kind, names, found.is_certain), {}).setdefault(pattern, found)
    return map(Problem, alike.values())


class Examination:
    """Finds the problems with the sync of one kernel, given the hazards of each of its patterns."""

    def __init__(self, hazards: Mapping[Pattern, Sequence[Hazard]]) -> None:
        self._hazards, self._size = hazards, sum(len(pattern.steps) + 1 for pattern in hazards)
        self._orderings = self._ordered()
        self._faults = _faults_of(self._orderings)
        self._tries_left = _REMEDY_EFFORT // self._size

    def diagnosis(self, misplaced: Iterable[Problem] = ()) -> Diagnosis:
        problems = [*misplaced, *self._unordered()]
        seen_whole = all(pattern.whole and not pattern.unknown for pattern in self._hazards)
        groups = self._flag_groups() if seen_whole and all(map(_is_within_a_pipe, self._faults)) else []
        if len(groups) * self._size > _REDUNDANCY_EFFORT:
            return Diagnosis(problems, tried_deletions=False)
        return Diagnosis([*problems, *self._spare(groups)], tried_deletions=True)

    def _ordered(self, edits: Remedy = ()) -> dict[Pattern, Ordering]:
        return {pattern: Ordering(pattern, own, edits) for pattern, own in self._hazards.items()}

    def _unordered(self) -> Iterator[Problem]:
        alike: dict[Hashable, list[Fault]] = {}
        doubt = {f: (_is_within_a_pipe(f), isinstance(f[1], Hazard) and not f[1].is_certain) for f in self._faults}
        for fault in sorted(doubt, key=doubt.__getitem__):
            steps = (step_at(fault[0], position) for position in positions_of(fault[1]))
            alike.setdefault(tuple((step.source, step.kind, step.pipe) for step in steps), []).append(fault)
        left = dict(self._faults)
        for faults in alike.values():
            if not (faults := [fault for fault in faults if fault in left]):
                continue
            passed, (first, cause) = self._remedies_for(faults), faults[0]
            mended = [fault for fault in left if fault not in passed[0][1]] if passed else faults
            causes: dict[Pattern, Cause] = {}
            for pattern, each in faults:
                causes.setdefault(pattern, each)
            exposed = (each for pattern, each in mended if pattern is first and isinstance(each, Hazard))
            exposes = next(exposed, None) if isinstance(cause, Loose) else None
            times = len({positions_of(each)[-1] for pattern, each in faults if pattern is first})
            yield Problem(causes, tuple(remedy for remedy, _ in passed), exposes, times)
            for fault in mended:
                del left[fault]

    def _remedies_for(self, faults: list[Fault]) -> list[tuple[Remedy, dict[Fault, None]]]:
        """Return the edits that pass, best first, each with the faults that it leaves."""
        pattern, cause = faults[0]
        if isinstance(cause, Loose):
            others = [other for its, other in self._faults if its is pattern]
            passed = self._passing(partners(pattern, cause, others), faults)
            return sorted(passed, key=lambda tried: len(tried[1]))[:1]
        ways = (way(list(self._hazards), pattern, cause) for way in (redirections, insertions))
        return [tried for way in ways if (tried := next(self._passing(way, faults), None))]

    def _passing(self, tries: Iterable[Remedy], faults: list[Fault]) -> Iterator[tuple[Remedy, dict[Fault, None]]]:
        """Yield the edits that fix all these faults, and bring no new one."""
        for remedy in islice(tries, self._tries_left):
            self._tries_left -= 1
            after = _faults_of(self._ordered(remedy))
            if after.keys() <= self._faults.keys() and after.keys().isdisjoint(faults):
                yield remedy, after

    def _flag_groups(self) -> list[list[tuple[Pattern, int]]]:
        """Return the steps that can only be deleted together: every run of a line, and of its partners' lines.

        A block barrier of CUDA is tried too. A pipe barrier is not, since the device may need it for other reasons.
        """
        groups: dict[Hashable, list[tuple[Pattern, int]]] = {}
        for pattern, ordering in self._orderings.items():
            barriers = [[at] for at, step in enumerate(pattern.steps) if (step.kind, step.pipe) == ("barrier", BLOCK)]
            for positions in (*map(sorted, ordering.set_of.items()), *barriers):
                kept, *others = (groups.setdefault(_line_of(pattern, at), []) for at in positions)
                kept += [(pattern, at) for at in positions]
                for merged in (other for other in others if other is not kept):
                    kept += merged
                    groups.update({_line_of(*member): kept for member in (*merged, (pattern, positions[-1]))})
        distinct = {id(group): group for group in groups.values()}.values()
        return [group for group in distinct if all(p.steps[at].source and not p.steps[at].implied for p, at in group)]

    def _spare(self, groups: list[list[tuple[Pattern, int]]]) -> Iterator[Problem]:
        """Delete the groups one after another, so that of two that cover for each other only the first is reported."""
        before = {
            pattern: self._orderings[pattern].unordered() for pattern in {p for group in groups for p, _ in group}
        }
        deleted = {pattern: set[int]() for pattern in before}
        for group in groups:
            own: dict[Pattern, set[int]] = {}
            for pattern, position in group:
                own.setdefault(pattern, set()).add(position)
            if all(self._orderings[p].unordered(deleted[p] | positions) == before[p] for p, positions in own.items()):
                deleted |= {pattern: deleted[pattern] | positions for pattern, positions in own.items()}
                yield Problem({pattern: Spare(tuple(sorted(positions))) for pattern, positions in own.items()})


def _faults_of(orderings: Mapping[Pattern, Ordering]) -> dict[Fault, None]:
    """Flags with no partner come first, and then hazards."""
    loose = ((pattern, flag) for pattern, ordering in orderings.items() for flag in ordering.loose)
    exposed = ((pattern, hazard) for pattern, ordering in orderings.items() for hazard in ordering.exposed())
    return dict.fromkeys([*loose, *exposed])


def _is_within_a_pipe(fault: Fault) -> bool:
    return isinstance(fault[1], Hazard) and common_pipe(fault[0], fault[1]) is not None


def _line_of(pattern: Pattern, position: int) -> Hashable:
    step = pattern.steps[position]
    return step.source, step.kind, step.implied, step.channel and step.channel[:2]


def insertions(patterns: Sequence[Pattern], pattern: Pattern, hazard: Hazard) -> Iterator[Remedy]:
    """A set with its wait right behind it stays matched in any loop or branch."""
    first, second = pattern.steps[hazard.producer], step_at(pattern, hazard.consumer)
    if first.pipe == second.pipe:
        choices: list[tuple[Step, ...]] = [(Step("barrier", "pipe_barrier", first.pipe, None),)]
    else:
        choices = [(flag("set", each), flag("wait", each)) for each in _channels(patterns, first.pipe, second.pipe)]
    for new in choices:
        if second.source and second is not END:
            yield (Edit("before", second.source, new),)
        if first.source:
            yield (Edit("after", first.source, new),)


def redirections(patterns: Sequence[Pattern], pattern: Pattern, hazard: Hazard) -> Iterator[Remedy]:
    """For each flag between the two that has one of their pipes right."""
    wanted = pattern.steps[hazard.producer].pipe, step_at(pattern, hazard.consumer).pipe
    raised: dict[Channel, Step] = {}
    pairs: dict[tuple[Step, Step], None] = {}
    for step in pattern.steps[hazard.producer : hazard.consumer] if wanted[0] != wanted[1] else ():
        if (channel := step.channel) and _is_spelled_out(step):
            half_right = (channel[0] == wanted[0]) != (channel[1] == wanted[1]) or channel[1::-1] == wanted
            if step.kind == "set" and half_right:
                raised[channel] = step
            elif step.kind == "wait" and channel in raised:
                pairs[raised.pop(channel), step] = None
    for pair in list(pairs)[-_MOST_SUSPECTS:]:
        channel = _channels(patterns, *wanted)[0]
        yield tuple(_swap(step, channel) for step in pair)


def partners(pattern: Pattern, loose: Loose, others: Sequence[Hazard | Loose]) -> Iterator[Remedy]:
    """`others` are the pattern's other faults."""
    step = pattern.steps[loose.position]
    if not (step.source and step.channel):
        return
    strangers = dict.fromkeys(pattern.steps[each.position] for each in others if isinstance(each, Loose))
    for other in [each for each in strangers if each.kind != step.kind and each.source][:_MOST_SUSPECTS]:
        if other.channel and sum(a != b for a, b in zip(step.channel, other.channel, strict=True)) == 1:
            yield from ((_swap(step, other.channel),), (_swap(other, step.channel),))
    if step.kind == "wait":
        yield (Edit("before", step.source, (flag("set", step.channel),)),)
    else:
        later = (step_at(pattern, h.consumer) for h in others if isinstance(h, Hazard) and h.consumer > loose.position)
        if (line := next((each.source for each in later if each.pipe == step.channel[1]), None)) is not None:
            yield (Edit("before", line, (flag("wait", step.channel),)),)
        yield (Edit("after", step.source, (flag("wait", step.channel),)),)
    yield (Edit("instead", step.source, (), step),)


def _is_spelled_out(step: Step) -> bool:
    """Not inside one of upstream's helpers, such as pipe_sync(), which the user cannot edit."""
    return not step.implied and step.source is not None and step.name in step.source.text


def _swap(step: Step, channel: Channel) -> Edit:
    assert step.source is not None
    return Edit("instead", step.source, (flag(step.kind, channel),), step)


def _channels(patterns: Sequence[Pattern], source: str, destination: str) -> list[Channel]:
    """One that the kernel never uses; or else all, since some may be free at that place."""
    used = {step.channel for pattern in patterns for step in pattern.steps}
    channels = [(source, destination, event) for event in range(EVENT_IDS)]
    return [channel for channel in channels if channel not in used][:1] or channels
