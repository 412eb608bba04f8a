"""The chain of tasks that really ended last, and what each stretch of the makespan along it was spent on.

From the last task to end, each step back goes to whatever ended last before it started: a producer, or the task before
it on its core. Upstream's critical_path tool takes the same steps.
"""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.analysis.timing.timeline import Timeline
from simpler_nb.model.trace import NONE

Part = Literal["kernels", "cores", "scheduler", "orchestrator"]
PARTS: tuple[Part, ...] = ("kernels", "cores", "scheduler", "orchestrator")


class ChainLink(Struct, frozen=True, gc=False):
    """`lane` is the core that the task took over from the one before it in the chain; NONE after a producer."""

    task: int
    lane: int


class Stretch(Struct, frozen=True, gc=False):
    """The time of `task` in its kernel, or waiting. A `bystander` is there only because of the core that it used."""

    task: int
    part: Part
    start: float
    end: float
    bystander: bool = False


def chain_of(timeline: Timeline) -> list[ChainLink]:
    (first, last), calls = timeline.intervals, timeline.calls
    starts, ends, before = calls["start"], calls["end"], _before_on_lane(timeline)
    links, task = list[ChainLink](), len(last) - 1 - int(np.argmax(last[::-1]))
    while task != NONE:
        earlier, lane = timeline.gates[task], NONE
        latest = last[earlier] if earlier != NONE else -np.inf
        for call in range(np.searchsorted(starts, first[task]), np.searchsorted(starts, first[task], "right")):
            if calls["task"][call] == task and (previous := before[call]) != NONE:
                other = int(calls["task"][previous])
                if latest < ends[previous] <= first[task] + timeline.skew and first[other] < first[task]:
                    earlier, lane, latest = other, int(calls["lane"][call]), ends[previous]
        links.append(ChainLink(task, lane))
        task = earlier
    return links[::-1]


def stretches_of(timeline: Timeline, chain: list[ChainLink]) -> list[Stretch]:
    """They cover the makespan.

    A bystander's kernel counts as the next task's wait. In measured time it counts as a kernel, as in upstream's tool.
    """
    (first, last), calls = timeline.intervals, timeline.calls
    on_lane = [calls[calls["lane"] == lane] for lane in range(len(timeline.lanes))]
    columns = [(own["start"].copy(), own["end"].copy()) for own in on_lane]

    def were_mostly_busy(lane: int, moment: float) -> bool:
        """The cores of this lane's kind. Real ones are never all busy, since each idles briefly between two calls."""
        peers = [columns[peer] for lanes in timeline.kinds.values() if lane in lanes for peer in lanes]
        return 2 * sum(starts.searchsorted(moment) > ends.searchsorted(moment) for starts, ends in peers) > len(peers)

    stretches, frontier = list[Stretch](), timeline.began
    for link, following in zip(chain, [*chain[1:], ChainLink(NONE, NONE)], strict=True):
        start, end = max(first[link.task], frontier), max(last[link.task], frontier)
        for_a_core = link.lane != NONE and (not timeline.real or were_mostly_busy(link.lane, frontier))
        stretches += _waiting(timeline, link.task, frontier, start, "cores" if for_a_core else "scheduler")
        is_bystander = following.lane != NONE
        own_until = end if timeline.real or not is_bystander else min(max(timeline.freed[following.task], start), end)
        stretches.append(Stretch(link.task, "kernels", start, float(own_until), is_bystander))
        stretches += _waiting(timeline, following.task, float(own_until), end, "cores")
        frontier = end
    return [stretch for stretch in stretches if stretch.end > stretch.start]


def charged_to_rings(stretches: list[Stretch], lost: float) -> list[Stretch]:
    """Return the stretches with at least `lost`, the time that full rings cost, counted as the orchestrator's.

    Behind a full ring, the chain passes through earlier tasks only because they held the ring. Their kernels would
    have overlapped the later ones, so the earliest stretches are the ones that count as waiting.
    """
    owed = lost - sum(stretch.end - stretch.start for stretch in stretches if stretch.part == "orchestrator")
    charged = []
    for stretch in stretches:
        until = stretch.start if stretch.part == "orchestrator" else min(stretch.start + max(owed, 0), stretch.end)
        charged += [replace(stretch, part="orchestrator", end=until), replace(stretch, start=until)]
        owed -= until - stretch.start
    return [stretch for stretch in charged if stretch.end > stretch.start]


def between_blocks(timeline: Timeline, stretches: list[Stretch]) -> float:
    """A task is in its kernel from its first call's start to its last one's end. In this much of that, none ran."""
    own = {stretch.task: stretch for stretch in stretches if stretch.part == "kernels"}
    covered, total = {task: stretch.start for task, stretch in own.items()}, 0.0
    for task, _, start, end in timeline.calls[np.isin(timeline.calls["task"], list(own))].tolist():
        total += max(min(start, own[task].end) - covered[task], 0)
        covered[task] = max(covered[task], end)
    return total


def _waiting(timeline: Timeline, task: int, start: float, end: float, once_submitted: Part) -> Iterator[Stretch]:
    submitted = start if timeline.submitted is None else min(max(float(timeline.submitted[task]), start), end)
    yield Stretch(task, "orchestrator", start, submitted)
    yield Stretch(task, once_submitted, submitted, end)


def _before_on_lane(timeline: Timeline) -> np.ndarray:
    lanes = timeline.calls["lane"]
    order, before = np.argsort(lanes, kind="stable"), np.full(len(lanes), NONE)
    same = lanes[order[1:]] == lanes[order[:-1]]
    before[order[1:][same]] = order[:-1][same]
    return before
