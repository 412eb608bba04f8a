"""Predicts how a measured run would change, by sending its kernel calls through a queue for each kind of core.

Each call keeps its measured duration and its overhead, which is the time between when it could have started and when it
did. If a core was free, the overhead delays only that call. If the call was queued, the overhead also delays the calls
behind it. So adding cores gains nothing if cores were already idle, and with no change every call starts when it really
did.
"""

from collections.abc import Container, Mapping
from heapq import heappop, heappush

import numpy as np

from simpler_nb.analysis.timing.timeline import Timeline
from simpler_nb.simulator.cores import core_names

_UNITS = 1_000_000  # times are whole numbers of these in a microsecond, so that ties stay ties
_PER_CLUSTER = {"AIC": 1, "AIV": 2}


def rerun_queues(
    timeline: Timeline, speedup: Mapping[str, float], clusters: int | None, dropped: Container[tuple[int, int]]
) -> Timeline:
    """Return the timeline that results from faster kernels, another number of clusters, or dropped edges."""
    calls, tasks = timeline.calls, timeline.program.tasks
    delay, service = _overheads(timeline)
    faster = np.array([speedup.get(name, 1.0) for name in timeline.kernel_names]) if speedup else 1.0
    duration = _whole(np.subtract(_whole(calls["end"]), _whole(calls["start"])) / faster / _UNITS)
    names = timeline.lanes
    if clusters is not None:
        names = core_names([kind for kind in timeline.kinds for _ in range(clusters * _PER_CLUSTER.get(kind, 3))])
    changed = Timeline(timeline.program, calls.copy(), names, timeline.submitted, timeline.real, dropped)
    queue_of = _queues(timeline, changed)

    of_task, own_lane = calls["task"].tolist(), calls["lane"].tolist()
    calls_of: list[list[int]] = [[] for _ in tasks]
    for call, task in enumerate(of_task):
        calls_of[task].append(call)
    consumers, awaited = _edges(timeline, dropped)
    able, calls_left = _whole(timeline.arrived), [len(own) for own in calls_of]
    done, freed = [0] * len(tasks), [task for task, producers in enumerate(awaited) if not producers]
    queues = list(dict.fromkeys(queue_of.values()))
    starts, lanes = [0] * len(calls), own_lane.copy()

    def complete(task: int) -> None:
        for consumer in consumers[task]:
            able[consumer] = max(able[consumer], done[task])
            awaited[consumer] -= 1
            if not awaited[consumer]:
                freed.append(consumer)

    while freed or (waiting := [queue for queue in queues if queue.entering or queue.entered]):
        if freed:
            for call in calls_of[task := freed.pop()]:
                heappush(queue_of[own_lane[call]].entering, (able[task] + delay[call], call))
            if not calls_of[task]:
                done[task] = able[task]
                complete(task)
            continue
        turn, call = (queue := min(waiting, key=_Queue.next_turn)).take()
        task, starts[call] = of_task[call], turn + service[call]
        lanes[call] = queue.run(starts[call], starts[call] + duration[call], own_lane[call])
        done[task] = max(done[task], starts[call] + duration[call])
        calls_left[task] -= 1
        if not calls_left[task]:
            complete(task)

    changed.calls["lane"], changed.calls["start"] = lanes, np.divide(starts, _UNITS)
    changed.calls["end"] = np.add(starts, duration) / _UNITS
    changed.calls[:] = changed.calls[np.argsort(starts, kind="stable")]
    return changed


class _Queue:
    """The queue for one kind of core. Of the waiting calls, it takes the one that started first in the measured run."""

    def __init__(self, lanes: list[int]) -> None:
        self.free_at, self._last_start = dict.fromkeys(lanes, 0), 0
        self.entering: list[tuple[int, int]] = []  # times and calls
        self.entered: list[int] = []

    def open_from(self) -> int:
        return max(self._last_start, min(self.free_at.values()))

    def next_turn(self) -> int:
        return max(self.open_from(), 0 if self.entered else self.entering[0][0])

    def take(self) -> tuple[int, int]:
        turn = self.next_turn()
        while self.entering and self.entering[0][0] <= turn:
            heappush(self.entered, heappop(self.entering)[1])
        return turn, heappop(self.entered)

    def run(self, start: int, end: int, lane: int) -> int:
        """Put a call on its own lane if that is free, or else on the lane that is free first. Return the lane."""
        if self.free_at.get(lane, start + 1) > start:
            lane = min(self.free_at, key=self.free_at.__getitem__)
        self.free_at[lane], self._last_start = end, start
        return lane


def _overheads(timeline: Timeline) -> tuple[list[int], list[int]]:
    """Return each call's delay before it enters the queue, and the time that the scheduler then spends on it."""
    calls, queue_of = timeline.calls, _queues(timeline, timeline)
    able_at, passed_over_until = _able(timeline), dict.fromkeys(queue_of.values(), 0)
    delays, services = [], []
    columns = calls["task"].tolist(), calls["lane"].tolist(), _whole(calls["start"]), _whole(calls["end"])
    for task, lane, start, end in zip(*columns, strict=True):
        queue, able = queue_of[lane], min(able_at[task], start)
        had_to_queue, open_from = min(queue.free_at.values()) > able, queue.open_from()
        entered = max(able, passed_over_until[queue]) if had_to_queue else start
        if entered > open_from:  # so whatever was queued then could have started, and did not
            passed_over_until[queue] = entered
        delays.append(entered - able)
        services.append(max(start - max(entered, open_from), 0))
        queue.run(start, end, lane)
    return delays, services


def _able(timeline: Timeline) -> list[int]:
    """Return when each task could start.

    A task with no measured time is taken to complete as soon as it could start.
    """
    able, (_, last) = _whole(timeline.arrived), timeline.intervals
    consumers = _edges(timeline, timeline.dropped)[0]
    for task, end in enumerate(last):
        for consumer in consumers[task]:
            able[consumer] = max(able[consumer], round(end * _UNITS) if end >= 0 else able[task])
    return able


def _edges(timeline: Timeline, dropped: Container[tuple[int, int]]) -> tuple[list[list[int]], list[int]]:
    """Return each task's consumers and its number of producers, leaving out edges that the measured times
    contradict.
    """
    (first, last), tasks, skew = timeline.intervals, timeline.program.tasks, timeline.skew
    consumers, awaited = [list[int]() for _ in tasks], [0] * len(tasks)
    for task in tasks:
        for producer in task.producers:
            if last[producer] <= first[task.index] + skew and (producer, task.index) not in dropped:
                consumers[producer].append(task.index)
                awaited[task.index] += 1
    return consumers, awaited


def _queues(recorded: Timeline, changed: Timeline) -> dict[int, _Queue]:
    """Make the queues for a changed timeline, and return the queue that serves each recorded lane."""
    queues = {kind: _Queue(lanes) for kind, lanes in changed.kinds.items()}
    return {lane: queues[kind] for kind, lanes in recorded.kinds.items() for lane in lanes}


def _whole(times: np.ndarray) -> list[int]:
    return list(np.rint(times * _UNITS).astype(np.int64).tolist())
