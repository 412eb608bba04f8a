"""Finds the critical chain, which is the sequence of tasks that decided when a run ended, and where its time went.

The search starts at the task that ended last. Each step goes back to whatever ended last before that task started: one
of its producers, or the previous task on its core. Upstream's critical_path tool works in the same way. From a task
that waited for a signal, the search goes to the task that sent it, which may be on another chip.
"""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.analysis.timing.timeline import Timeline
from simpler_nb.analysis.timing.waits import TimedWait
from simpler_nb.model.trace import NONE

TimeUse = Literal["kernels", "cores", "scheduler", "orchestrator"]
PARTS: tuple[TimeUse, ...] = ("kernels", "cores", "scheduler", "orchestrator")


class ChainLink(Struct, frozen=True, gc=False):
    """One task of the chain. If it waited for the previous task's core, `lane` is that core. Otherwise it is NONE.

    If the chain leaves the task by a signal, `until` is when that was sent. If it enters by one, that is `since`.
    """

    task: int
    lane: int
    since: float | None = None
    until: float | None = None


class Stretch(Struct, frozen=True, gc=False):
    """A period in which a task of the chain ran its kernel, or waited.

    A `bystander` is on the chain only because it occupied a core that the next task needed.
    """

    task: int
    part: TimeUse
    start: float
    end: float
    bystander: bool = False


def chain_of(timeline: Timeline) -> list[ChainLink]:
    """Return the critical chain, from its first task to its last."""
    (first, last), calls = timeline.intervals, timeline.calls
    starts, ends, before = calls["start"], calls["end"], _before_on_lane(timeline)
    links, task = list[ChainLink](), len(last) - 1 - int(np.argmax(last[::-1]))
    waits, until = _waits_that_delayed(timeline), None
    while task != NONE:
        own = waits.get(task, [])
        while own and until is not None and own[-1].until > until:
            own.pop()
        if own:
            wait = own.pop()
            links.append(ChainLink(task, NONE, wait.sent, until))
            task, until = wait.sender, wait.sent
            continue
        earlier, lane = timeline.gates[task], NONE
        latest = last[earlier] if earlier != NONE else -np.inf
        for call in range(np.searchsorted(starts, first[task]), np.searchsorted(starts, first[task], "right")):
            if calls["task"][call] == task and (previous := before[call]) != NONE:
                other = int(calls["task"][previous])
                if latest < ends[previous] <= first[task] + timeline.skew and first[other] < first[task]:
                    earlier, lane, latest = other, int(calls["lane"][call]), ends[previous]
        links.append(ChainLink(task, lane, None, until))
        task, until = earlier, None
    return links[::-1]


def stretches_of(timeline: Timeline, chain: list[ChainLink]) -> list[Stretch]:
    """Divide the whole run into periods, each spent in a kernel of the chain or in one kind of wait.

    In modelled time, a bystander's kernel counts as the next task's wait for a core. In measured time it counts as
    kernel time, as it does in upstream's tool.
    """
    (first, last), calls = timeline.intervals, timeline.calls
    on_lane = [calls[calls["lane"] == lane] for lane in range(len(timeline.lanes))]
    columns = [(own["start"].copy(), own["end"].copy()) for own in on_lane]

    def were_mostly_busy(lane: int, moment: float) -> bool:
        """Return whether over half the cores of this kind were busy. Real cores idle briefly between calls."""
        peers = [columns[peer] for lanes in timeline.kinds.values() if lane in lanes for peer in lanes]
        return 2 * sum(starts.searchsorted(moment) > ends.searchsorted(moment) for starts, ends in peers) > len(peers)

    stretches, frontier = list[Stretch](), timeline.began
    for link, following in zip(chain, [*chain[1:], ChainLink(NONE, NONE)], strict=True):
        start = max(first[link.task] if link.since is None else link.since, frontier)
        end = max(last[link.task] if link.until is None else link.until, frontier)
        for_a_core = link.lane != NONE and (not timeline.real or were_mostly_busy(link.lane, frontier))
        stretches += _waiting(timeline, link.task, frontier, start, "cores" if for_a_core else "scheduler")
        is_bystander = following.lane != NONE
        own_until = end if timeline.real or not is_bystander else min(max(timeline.freed[following.task], start), end)
        stretches.append(Stretch(link.task, "kernels", start, float(own_until), is_bystander))
        stretches += _waiting(timeline, following.task, float(own_until), end, "cores")
        frontier = end
    return [stretch for stretch in stretches if stretch.end > stretch.start]


def charged_to_rings(stretches: list[Stretch], lost: float) -> list[Stretch]:
    """Count at least `lost`, the time that full rings cost, as time spent waiting for the orchestrator.

    When a ring is full, the chain passes through earlier tasks only because they occupied the ring. With a larger ring
    their kernels would have overlapped later ones, so the earliest periods are the ones that count as waiting.
    """
    owed = lost - sum(stretch.end - stretch.start for stretch in stretches if stretch.part == "orchestrator")
    charged = []
    for stretch in stretches:
        until = stretch.start if stretch.part == "orchestrator" else min(stretch.start + max(owed, 0), stretch.end)
        charged += [replace(stretch, part="orchestrator", end=until), replace(stretch, start=until)]
        owed -= until - stretch.start
    return [stretch for stretch in charged if stretch.end > stretch.start]


def between_blocks(timeline: Timeline, stretches: list[Stretch]) -> float:
    """Return the time on the chain in which a task had started and not ended, but none of its blocks was running."""
    own = {stretch.task: stretch for stretch in stretches if stretch.part == "kernels"}
    covered, total = {task: stretch.start for task, stretch in own.items()}, 0.0
    for task, _, start, end in timeline.calls[np.isin(timeline.calls["task"], list(own))].tolist():
        total += max(min(start, own[task].end) - covered[task], 0)
        covered[task] = max(covered[task], end)
    return total


def _waits_that_delayed(timeline: Timeline) -> dict[int, list[TimedWait]]:
    """Return the waits of each task that began before their signal was sent, in the order in which they ended."""
    waits: dict[int, list[TimedWait]] = {}
    for wait in timeline.waits:
        if wait.sender != NONE and wait.sent > wait.since and timeline.intervals[0][wait.sender] <= wait.sent:
            waits.setdefault(wait.task, []).append(wait)
    return waits


def _waiting(timeline: Timeline, task: int, start: float, end: float, once_submitted: TimeUse) -> Iterator[Stretch]:
    submitted = start if timeline.submitted is None else min(max(float(timeline.submitted[task]), start), end)
    yield Stretch(task, "orchestrator", start, submitted)
    yield Stretch(task, once_submitted, submitted, end)


def _before_on_lane(timeline: Timeline) -> np.ndarray:
    lanes = timeline.calls["lane"]
    order, before = np.argsort(lanes, kind="stable"), np.full(len(lanes), NONE)
    same = lanes[order[1:]] == lanes[order[:-1]]
    before[order[1:][same]] = order[:-1][same]
    return before
