"""Finds the fewest waits that order steps on concurrent lanes, such as the pipes of a core, or a host and its streams.

Each lane keeps a vector clock. For every lane, the clock holds the latest step that is sure to be done before this
lane's next step. A step goes through its producers from the latest to the earliest, and waits only for those that its
clock does not cover.
"""

from collections.abc import Container, Iterable, Mapping, Sequence

from msgspec import Struct

from simpler_nb.model.reachability import Link


class Waits(Struct, frozen=True):
    """The waits to add between lanes, and the orderings that a lane's own order already gives."""

    waits: list[Link]  # to be added between lanes; none of them can be dropped
    in_lane: list[Link]  # needs that only the order of their own lane meets


def order_lanes(
    lanes: Sequence[int],
    needs: Mapping[int, Iterable[int]],
    given: Mapping[int, Iterable[int]],
    signals_after: Mapping[int, int] | None = None,
    posted: Container[int] = (),
) -> Waits:
    """Add the waits that make each step follow the steps that it `needs`. Some waits are already `given`.

    Lane 0 hands out the work, so every step also follows all earlier steps of lane 0. If `signals_after` maps a step to
    a later step on its lane, a wait for the first waits for the second instead. A step of lane 0 that is in `posted`
    passes on what it has waited for, but may itself finish later.
    """
    width = max(lanes, default=0) + 1
    known = [[-1] * width for _ in range(width)]
    issued = [-1] * width
    seen_issue = [issued] * width
    after: list[list[int]] = []
    result = Waits([], [])
    for step, lane in enumerate(lanes):
        clock = known[lane]
        if seen_issue[lane] is not issued:
            clock, seen_issue[lane] = list(map(max, clock, issued)), issued
        for producer in given.get(step, ()):
            clock = list(map(max, clock, after[producer]))
        own = []
        for producer in sorted(needs.get(step, ()), reverse=True):
            if lanes[producer] == lane:
                own.append(producer)
            elif clock[lanes[producer]] < producer:
                signal = signals_after.get(producer, producer) if signals_after else producer
                result.waits.append((signal, step))
                clock = list(map(max, clock, after[signal]))
        result.in_lane.extend([(producer, step) for producer in own if clock[lane] < producer])
        known[lane] = clock
        after.append(clock.copy())
        after[step][lane] = step
        if lane == 0:
            issued = clock if step in posted else after[step]
    return result
