"""Cuts a Trace back to the state in which a real run was stuck."""

from collections.abc import Collection, Mapping

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.model import events
from simpler_nb.model.program import Program
from simpler_nb.model.trace import EVENT, NEVER, NONE, Row, State, Text, Trace


class Stuck(Struct, frozen=True):
    """The unfinished tasks of a stuck run, grouped by how far they got.

    `running` maps each running task to its lane, or to NONE if that is unknown.
    """

    running: Mapping[int, int] = {}
    ready: Collection[int] = ()
    waiting: Collection[int] = ()
    unsubmitted: Collection[int] = ()


def waiting_for(program: Program, tasks: Collection[int]) -> set[int]:
    """Return every task that waits, directly or indirectly, for one of `tasks`."""
    held, found = set(tasks), set()
    for task in program.tasks[min(held, default=len(program.tasks)) :]:
        if not held.isdisjoint(task.producers):
            held.add(task.index)
            found.add(task.index)
    return found


def stopped(program: Program, trace: Trace, stuck: Stuck, culprit: int, words: str) -> Trace:
    """Return the trace without the events that the stuck run never reached, and with a final event that says `words`.

    If a running task has kernel calls that were measured to finish, their events are kept.
    """
    rows, unsubmitted = trace.events.copy(), set(stuck.unsubmitted)
    held = {*stuck.running, *stuck.ready, *stuck.waiting, *unsubmitted}
    waiting = (waiting_for(program, held) | set(stuck.waiting)) - unsubmitted - {*stuck.running, *stuck.ready}

    def of(tasks: Collection[int], *kinds: str) -> np.ndarray:
        codes = [code for kind in kinds for code in events.of_kind(kind)]
        return np.isin(rows["task"], list(tasks)) & np.isin(rows["code"], codes, invert=not kinds)

    timed = of(stuck.running) & (rows["lane"] != NONE) & trace.measured
    rows["code"][timed & (rows["code"] == events.COMPLETE_ON_LANE)] = events.FINISH_CALL
    kept = ~of(held | waiting) | of((held | waiting) - unsubmitted, "submit") | timed
    rows = rows[kept | of([*stuck.running, *stuck.ready], "ready")]
    now = float(rows["time"][-1]) if len(rows) else 0.0
    cut = replace(trace, events=rows, presubmitted=trace.presubmitted and not unsubmitted)
    unseen = np.flatnonzero(cut.milestones[State.WAITING - 1] == NEVER).tolist()
    submits = range(len(program.tasks)) if trace.presubmitted and unsubmitted else unseen
    opening: list[Row] = [(events.SUBMIT, task, NONE, 0, 0.0) for task in submits if task not in unsubmitted]
    ending: list[Row] = [
        (events.READY_AT_ONCE, task, NONE, 0, now) for task in stuck.ready if cut.step_of(task, State.READY) == NEVER
    ]
    ending += [
        (events.START_UNTIMED if lane == NONE else events.START, task, lane, 0, now)
        for task, lane in stuck.running.items()
    ]
    ending.append((events.STOP if culprit < 0 else events.FAULT, culprit, NONE, len(trace.texts), now))
    source = program.tasks[culprit].source if culprit >= 0 else None
    joined = np.concatenate([np.array(opening, EVENT), rows, np.array(ending, EVENT)])
    return replace(cut, events=joined, texts=(*trace.texts, Text(words, source)))
