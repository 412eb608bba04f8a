"""Builds a Trace from the times that the cores recorded. Only the times at which tasks became ready are derived."""

import numpy as np

from simpler_nb.formats.upstream.swimlane import Swimlane
from simpler_nb.model import events
from simpler_nb.model.dtypes import Array
from simpler_nb.model.program import Program
from simpler_nb.model.trace import EVENT, NONE, Trace
from simpler_nb.simulator.cores import core_names

_SUBMIT, _READY, _CALL, _COMPLETE = range(4)  # the order of one task's events within one instant


def recorded_trace(program: Program, timing: Swimlane, tasks: Array, skipped: set[int]) -> Trace:
    """Return the Trace of a captured run. `tasks` holds the task index of each call in `timing`."""
    calls, total = timing.calls, len(program.tasks)
    call_counts = np.bincount(tasks, minlength=total)
    first, last = np.full(total, np.inf), np.full(total, -np.inf)
    np.minimum.at(first, tasks, calls["start"].copy())  # unaligned columns take a slow path
    np.maximum.at(last, tasks, calls["end"].copy())
    submitted = np.array([timing.submitted.get(task.id, np.nan) for task in program.tasks])

    done = last.tolist()
    ready = np.nan_to_num(submitted).tolist()
    freed_by = [NONE] * total  # the producer that finished last
    for task in program.tasks:
        index = task.index
        for producer in task.producers:
            if done[producer] >= ready[index]:
                ready[index], freed_by[index] = done[producer], producer
        if done[index] < 0:
            done[index] = ready[index]

    parts = []

    def add(
        chosen: Array,
        code: Array | int,
        time: Array,
        phase: Array | int,
        lane: Array | int = NONE,
        detail: Array | int = 0,
    ) -> None:
        part = np.zeros(len(chosen), EVENT)
        part["code"], part["task"], part["time"], part["lane"], part["detail"] = code, chosen, time, lane, detail
        parts.append((part, np.broadcast_to(phase, len(chosen))))

    ready_at, producers = np.minimum(ready, first), np.array(freed_by, int)
    chosen = np.flatnonzero(~np.isnan(submitted))
    add(chosen, events.SUBMIT, np.minimum(submitted, ready_at)[chosen], _SUBMIT)
    chosen = np.flatnonzero((producers != NONE) & (np.array(ready) <= first))
    add(chosen, events.READY, ready_at[chosen], _READY, detail=producers[chosen])

    several = call_counts[tasks] > 1
    add(tasks, events.START, calls["start"], _CALL, calls["core"])
    add(tasks, np.where(several, events.FINISH_CALL, events.COMPLETE_ON_LANE), calls["end"], _CALL, calls["core"])
    chosen = np.flatnonzero(call_counts > 1)
    add(chosen, events.COMPLETE_BLOCKS, last[chosen], _COMPLETE, detail=call_counts[chosen])
    chosen = np.flatnonzero(call_counts == 0)
    untimed = {"alloc": events.COMPLETE_ALLOC, "dummy": events.COMPLETE_DUMMY}
    codes = [
        events.SKIP
        if t in skipped
        else events.COMPLETE_GRAPH
        if program.tasks[t].nodes
        else untimed.get(program.tasks[t].kind, events.COMPLETE_UNTIMED)
        for t in chosen.tolist()
    ]
    add(chosen, np.array(codes, int), np.array(done)[chosen], _COMPLETE)

    rows, phases = (np.concatenate(column) for column in zip(*parts, strict=True))
    ordered = rows.take(np.lexsort((phases, rows["task"], rows["time"])))
    return Trace(ordered, total, core_names(timing.core_types), measured=timing.measured)
