"""Computes the critical path and each task's slack, and finds the edges that measured times contradict."""

from collections.abc import Container, Sequence

import numpy as np
from msgspec import Struct

from simpler_nb.model.program import HostAccess, Program, TaskRecord
from simpler_nb.model.trace import NEVER, Trace


class LongestPath(Struct, frozen=True):
    """The longest path through a graph, if there were unlimited cores. Times are measured microseconds or modelled
    ticks.
    """

    length: float
    path: tuple[int, ...]
    start: list[float]
    slack: list[float]
    measured: bool


def timing_of(program: Program, trace: Trace | None = None) -> LongestPath:
    """Compute the longest path, and each task's earliest start and slack. Use measured times if the trace has them."""
    measured = trace is not None and trace.measured
    if trace is not None and measured:
        first, last = task_intervals(trace)
        durations = np.nan_to_num(last - first).tolist()
    else:
        durations = [task.cost for task in program.tasks]
    start, bound_by = _earliest_starts(program, durations, ())
    finish = [begin + duration for begin, duration in zip(start, durations, strict=True)]
    length = max(finish, default=0.0)

    deadline, next_start = [length] * len(start), length
    for op in reversed(program.ops):
        if isinstance(op, TaskRecord):
            latest = deadline[op.index] - durations[op.index]
            next_start = min(next_start, latest)
            for producer in op.producers:
                deadline[producer] = min(deadline[producer], latest)
        elif isinstance(op, HostAccess):
            for task in op.waits:
                deadline[task] = min(deadline[task], next_start)

    path, task = [], finish.index(length) if finish else -1
    while task >= 0:
        path.append(task)
        task = bound_by[task]
    slack = [max(round(due - done, 9), 0.0) for due, done in zip(deadline, finish, strict=True)]
    return LongestPath(length, tuple(reversed(path)), start, slack, measured)


def length_without(program: Program, edges: Container[tuple[int, int]]) -> float:
    """Return the modelled length of the critical path without these (pred, succ) edges."""
    durations = [task.cost for task in program.tasks]
    return max(map(float.__add__, _earliest_starts(program, durations, edges)[0], durations), default=0.0)


def task_intervals(trace: Trace) -> tuple[np.ndarray, np.ndarray]:
    """Return when each task first started and last finished. Both are NaN for a task that never ran."""
    spans = trace.spans[trace.spans["end"] != NEVER]
    first, last = np.full((2, trace.task_count), np.nan)
    np.fmin.at(first, spans["task"], trace.events["time"][spans["start"] - 1])
    np.fmax.at(last, spans["task"], trace.events["time"][spans["end"] - 1])
    return first, last


def contradicted_edges(program: Program, trace: Trace) -> list[tuple[int, int, float]]:
    """List the edges whose consumer started before its producer finished, as (pred, succ, overlap in microseconds)."""
    if not trace.measured:
        return []
    first, last = (times.tolist() for times in task_intervals(trace))
    return [
        (producer, task.index, last[producer] - first[task.index])
        for task in program.tasks
        for producer in task.producers
        if first[task.index] < last[producer]
    ]


def _earliest_starts(
    program: Program, durations: Sequence[float], ignored: Container[tuple[int, int]]
) -> tuple[list[float], list[int]]:
    start: list[float] = []
    bound_by: list[int] = []
    awaited = (0.0, -1)
    for op in program.ops:
        if isinstance(op, TaskRecord):
            live = [(start[p] + durations[p], p) for p in op.producers if (p, op.index) not in ignored]
            begin, cause = max([awaited, *live])
            start.append(begin)
            bound_by.append(cause)
        elif isinstance(op, HostAccess):
            awaited = max([awaited, *((start[task] + durations[task], task) for task in op.waits)])
    return start, bound_by
