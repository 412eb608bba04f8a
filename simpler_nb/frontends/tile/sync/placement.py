"""Inserts the flags and barriers that a target needs. The kernel's own flags are kept, and only the gaps are filled."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import numpy as np
from msgspec import Struct

from simpler_nb.analysis.sync.clocks import Waits, order_lanes
from simpler_nb.analysis.sync.overtaking import needs_barrier
from simpler_nb.frontends.tile.language.ir import Iteration, Routine, TileError, TileOp
from simpler_nb.frontends.tile.language.targets import pipe_of
from simpler_nb.frontends.tile.sync.hazards import Instance, Unrolled, trace_of, unroll_for
from simpler_nb.model.reachability import Link
from simpler_nb.targets.chips import EVENT_IDS, ISSUER, PIPES

_PRUNING_STEPS = 1_000_000

FlagId = tuple[tuple[str, ...], int]  # a pair of pipes, and an id


class _Flag(Struct):
    """A set after `producer` and a wait before `consumer`."""

    producer: int
    consumer: int
    pipes: tuple[str, ...]
    event: int = 0


class _Insertion(Struct, frozen=True):
    """A flag or barrier to insert at the op with id `anchor`. A set goes after that op, and anything else before it."""

    anchor: int
    kind: str
    pipes: tuple[str, ...] = ()
    event: int = 0


def synchronise(routine: Routine, target: str) -> Routine:
    """Return the routine with the flags and barriers added that it still needs on this target."""
    unrolled = unroll_for(routine, target)
    instances = unrolled.instances
    insertions: dict[_Insertion, set[Iteration] | None] = {}
    if target == "cuda":
        links = [(hazard.producer, hazard.consumer) for hazard in unrolled.hazards]
        existing = {op.id for op in routine.ops if op.kind == "barrier"}
        insertions.update({_Insertion(at, "barrier"): None for at in _barrier_places(instances, links, existing)})
        return _inserted(routine, insertions)
    pipes = _Pipes(unrolled)
    flags = pipes.place_flags()
    for flag in flags:
        for kind, position in (("set_flag", flag.producer), ("wait_flag", flag.consumer)):
            instance = instances[position]
            where = _Insertion(instance.op.id, kind, flag.pipes, flag.event)
            iterations = insertions.get(where) or set()
            iterations.add(instance.iteration)
            insertions[where] = iterations
    trace = trace_of(routine, instances, target)
    within_a_pipe = (each for each in unrolled.hazards if pipes.lanes[each.producer] == pipes.lanes[each.consumer])
    if harmful := {(each.producer, each.consumer) for each in within_a_pipe if needs_barrier(trace, each)}:
        still_open = [link for link in pipes.ordering(flags).in_lane if link in harmful]
        for lane, pipe in enumerate(PIPES):
            places = _barrier_places(instances, [link for link in still_open if pipes.lanes[link[1]] == lane], set())
            insertions.update({_Insertion(at, "pipe_barrier", (pipe,)): None for at in places})
    return _inserted(routine, insertions)


class _Pipes:
    """A kernel's executed ops on their pipes, with the order that its own flags give and the flag ids that they use."""

    def __init__(self, unrolled: Unrolled) -> None:
        self.instances = unrolled.instances
        self.lanes: list[int] = []
        self.posted: set[int] = set()  # the scalar pipe hands out work before its own stores have landed
        self.given: dict[int, list[int]] = {}
        self.needs: dict[int, set[int]] = defaultdict(set)
        self.held: dict[FlagId, list[Link]] = defaultdict(list)
        for hazard in unrolled.hazards:
            self.needs[hazard.consumer].add(hazard.producer)
        latest: dict[str, int] = {}
        raised: dict[FlagId, int] = {}
        for position, instance in enumerate(self.instances):
            op, channel = instance.op, (instance.op.pipes, instance.op.event)
            if op.kind == "set_flag":
                pipe = op.pipes[0]
                raised.setdefault(channel, position)
            elif op.kind == "wait_flag":
                pipe = op.pipes[1]
                start = raised.pop(channel, -1)
                self.held[channel].append((start, position))
                self.given[position] = [start] if start >= 0 else []
            elif op.kind == "pipe_barrier":
                pipe = ISSUER if op.pipes == ("ALL",) else op.pipes[0]
                self.given[position] = [step for name, step in latest.items() if op.pipes[0] in (name, "ALL")]
            else:
                pipe = pipe_of(op, unrolled.routine)
            latest[pipe] = position
            if pipe == ISSUER and op.kind != "pipe_barrier":
                self.posted.add(position)
            self.lanes.append(PIPES.index(pipe))
        for channel, start in raised.items():
            self.held[channel].append((start, len(self.instances)))

    def ordering(self, flags: Sequence[_Flag] = ()) -> Waits:
        given = dict(self.given)
        for flag in flags:
            given[flag.consumer] = [*given.get(flag.consumer, ()), flag.producer]
        return order_lanes(self.lanes, self.needs, given, posted=self.posted)

    def place_flags(self) -> list[_Flag]:
        waits = self.ordering().waits
        by_pair: dict[tuple[str, ...], list[_Flag]] = defaultdict(list)
        for producer, consumer in waits:
            pair = (PIPES[self.lanes[producer]], PIPES[self.lanes[consumer]])
            self._add_with_id(_Flag(producer, consumer, pair), by_pair[pair])
        flags = [flag for placed in by_pair.values() for flag in placed]
        if len(flags) < len(waits) and len(flags) * len(self.lanes) <= _PRUNING_STEPS:
            for flag in flags.copy():  # a wait that moved up can do the work of a flag between other pipes
                others = [other for other in flags if other is not flag]
                if not self.ordering(others).waits:
                    flags = others
        return flags

    def _add_with_id(self, flag: _Flag, placed: list[_Flag]) -> None:
        """Give a flag the lowest id that is free again, and add it to `placed`.

        If every id is in use, merge the two oldest flags into one, which frees an id.
        """
        while True:
            open_flags = [other for other in placed[-EVENT_IDS:] if other.consumer > flag.producer]
            for event in range(EVENT_IDS):
                if all(other.event != event for other in open_flags) and not self._is_held(flag, event):
                    flag.event = event
                    placed.append(flag)
                    return
            if not open_flags:
                raise TileError(
                    f"This line needs a flag from {' to '.join(flag.pipes)}, and the kernel's own flags hold all "
                    f"{EVENT_IDS} ids of that pair here. Wait for one of them earlier.",
                    self.instances[flag.consumer].op.source,
                )
            if len(open_flags) == 1:
                open_flags[0].producer = flag.producer
                return
            open_flags[0].producer = placed.pop(1 - len(open_flags)).producer

    def _is_held(self, flag: _Flag, event: int) -> bool:
        spans = self.held.get((flag.pipes, event), [])
        first = bisect_right(spans, flag.producer, key=lambda span: span[1])
        return any(start < flag.consumer for start, _ in spans[first : first + 1])


def _barrier_places(instances: Sequence[Instance], links: Sequence[Link], existing: set[int]) -> list[int]:
    """Choose the ops to put a barrier before, so that a barrier separates the two ends of every link.

    `existing` holds the ids of the kernel's own barriers. A barrier runs in every iteration of its loop.
    """
    if not links:
        return []
    op_ids = np.array([instance.op.id for instance in instances])
    producers, consumers = np.array(links).T
    has_barrier = np.zeros(op_ids.max() + 1, bool)
    has_barrier[[at for at in existing if at < len(has_barrier)]] = True

    def uncovered() -> np.ndarray:
        passed = np.cumsum(has_barrier[op_ids])
        return np.asarray(consumers[passed[consumers] == passed[producers]])

    places = []
    while len(waiting := uncovered()):
        places.append(int(op_ids[waiting.min()]))
        has_barrier[places[-1]] = True
    for place in places:
        has_barrier[place] = False
        has_barrier[place] = len(uncovered()) > 0
    return [place for place in places if has_barrier[place]]


def _inserted(routine: Routine, insertions: dict[_Insertion, set[Iteration] | None]) -> Routine:
    by_anchor: dict[int, list[_Insertion]] = defaultdict(list)
    for insertion in insertions:
        by_anchor[insertion.anchor].append(insertion)
    ids = count(max(op.id for op in routine.ops) + 1)

    def with_sync(op: TileOp) -> list[TileOp]:
        before, after = list[TileOp](), list[TileOp]()
        for new in by_anchor.get(op.id, ()):
            iterations = insertions[new]
            only = None if iterations is None else frozenset(iterations)
            sync = TileOp(next(ids), new.kind, op.source, pipes=new.pipes, event=new.event, inserted=True, only=only)
            (after if new.kind == "set_flag" else before).append(sync)
        return [*before, op, *after]

    return routine.rewritten(with_sync) if insertions else routine
