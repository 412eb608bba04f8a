"""What each ring holds at every step, and what keeps its tail where it is, worked out here for the browser to paint."""

import numpy as np

from simpler_nb.model import events
from simpler_nb.model.dtypes import Array
from simpler_nb.model.program import Dispatch, ScopeEnd
from simpler_nb.model.trace import NEVER, State
from simpler_nb.render.messages import RingGauge, Rings, RingTimeline
from simpler_nb.simulator.execution import Execution

_SLIVER = 1 / 8  # when a run uses less of a resource than this, its bar shows only the start
_REASONS = (
    "is never reclaimed in this runtime.",
    "has not completed.",
    "is retained by",
    "is about to be consumed.",
    "is about to be reclaimed.",
)


def rings_of(execution: Execution) -> Rings:
    """Answer the request of the Rings pane."""
    rings = _RingRules(execution)
    numbers = range(len(execution.trace.rings))
    timelines = [
        rings.timeline(number, dispatch) for dispatch in execution.program.dispatches or [None] for number in numbers
    ]
    return Rings([timeline for timeline in timelines if timeline], list(rings.reasons))


class _RingRules:
    def __init__(self, execution: Execution) -> None:
        program, self._trace = execution.program, execution.trace
        self._steps = dict(zip(list(State)[1:], self._trace.milestones, strict=True))
        self._ring = np.array([task.ring for task in program.tasks], int)
        self._nbytes = np.array(
            [sum(program.buffers[at].nbytes for at in task.outputs) for task in program.tasks], float
        )
        self.reasons = {reason: number for number, reason in enumerate(_REASONS)}
        pinned = [f"is pinned by {scope.label}, which is still open." for scope in program.scopes]
        scopes = np.array([task.scope for task in program.tasks], int)
        self._pinned = np.array([self.reasons.setdefault(words, len(self.reasons)) for words in pinned])[scopes]
        self._scope_end = np.full(len(program.tasks), NEVER, np.int32)
        for dispatch in program.dispatches or [None]:
            own = slice(dispatch.tasks.start, dispatch.tasks.stop) if dispatch else slice(None)
            self._scope_end[own] = _scope_ends(execution, dispatch)[scopes[own]]
        self._has_one_each = len(program.dispatches) == len(program.chips)
        self._holder = np.full(len(program.tasks), -1, np.int32)  # of those that retain it, the last to complete
        for index in np.argsort(self._steps[State.COMPLETED], kind="stable").tolist():
            if program.tasks[index].retained and self._steps[State.WAITING][index] != NEVER:
                self._holder[list(program.tasks[index].retained)] = index

    def timeline(self, number: int, dispatch: Dispatch | None) -> RingTimeline | None:
        sizes, addresses, links = self._trace.rings[number], self._trace.addresses, self._trace.links
        tasks = np.flatnonzero((self._ring == number) & (self._steps[State.WAITING] != NEVER)).astype(np.int32)
        where = ""
        if dispatch:
            tasks = tasks[(tasks >= dispatch.tasks.start) & (tasks < dispatch.tasks.stop)]
            where = f" of chip {dispatch.chip}{'' if self._has_one_each else f', in {dispatch.name}'}"
        if not len(tasks) or addresses is None or links is None:
            return None
        submitted, completed, consumed, reclaimed = (
            self._steps[state][tasks] for state in (State.WAITING, State.COMPLETED, State.CONSUMED, State.RECLAIMED)
        )
        holder, scope_end = self._holder[tasks], self._scope_end[tasks]
        released = np.minimum(np.where(holder >= 0, self._steps[State.COMPLETED][holder], 0), consumed)
        steps = np.unique(np.concatenate([[0], submitted, completed, consumed, reclaimed, scope_end, released]))
        steps = steps[steps != NEVER]
        head, tail = (np.searchsorted(column, steps, "right") for column in (submitted, reclaimed))
        oldest = np.minimum(tail, len(tasks) - 1)
        # As in a fault's explanation, an open scope comes first: no amount of waiting ends it.
        holds = [until[oldest] > steps for until in (scope_end, completed, released, consumed)]
        why = np.select(holds, [self._pinned[tasks[oldest]], 1, 2, 3], 4) if sizes.dep_pool else np.zeros_like(steps)
        changes = np.append(True, np.diff([head, tail, why]).any(axis=0))
        steps, head, tail, why, oldest = (column[changes] for column in (steps, head, tail, why, oldest))

        start, nbytes = addresses[tasks].astype(float), self._nbytes[tasks]
        taken = _bytes_taken(start, nbytes, np.searchsorted(reclaimed, submitted), sizes.heap_bytes)
        window = sizes.slots + bool(sizes.dep_pool)  # a ring that reclaims keeps one slot free
        used_links = np.where(head > tail, links[tasks[head - 1]], 0)
        return RingTimeline(
            number,
            where,
            sizes.slots,
            sizes.heap_bytes,
            sizes.dep_pool,
            tasks,
            slot_gauge=_gauge(np.arange(len(tasks)) % float(window), np.ones(len(tasks)), window, 6),
            heap_gauge=_gauge(start, nbytes, sizes.heap_bytes, 6144),
            steps=steps.astype(np.int32),
            tail=tail.astype(np.int32),
            head=head.astype(np.int32),
            bytes=taken[head] - taken[tail],
            links=np.where(used_links > _SLIVER * sizes.dep_pool, used_links, -1).astype(np.int32),
            why=why.astype(np.int32),
            holder=np.where(why == 2, holder[oldest], -1).astype(np.int32),
        )


def _bytes_taken(start: Array, nbytes: Array, tail_at_submit: Array, heap_bytes: int) -> Array:
    """The running total before each task and after the last, with the gap that a block skips when it wraps."""
    tops = np.append(0, start + nbytes)
    wraps = (start < tops[:-1]) & (tops[tail_at_submit] > nbytes)
    return np.append(0, np.cumsum(nbytes + np.where(wraps, heap_bytes - tops[:-1], 0)))


def _gauge(start: Array, size: Array, capacity: int, shortest: int) -> RingGauge:
    used = float((start + size).max())
    length = min(max(used * 1.25, shortest), capacity) if used < _SLIVER * capacity else capacity
    return RingGauge(length, length < capacity, start, size)


def _scope_ends(execution: Execution, dispatch: Dispatch | None) -> Array:
    """The step at which each scope ends: the recorded ends in order, then those left open, innermost first."""
    program, codes = execution.program, execution.trace.events["code"]
    ops = program.ops[dispatch.ops.start : dispatch.ops.stop] if dispatch else program.ops
    order = [op.scope for op in ops if isinstance(op, ScopeEnd)]
    order += [0] if dispatch else sorted(set(range(len(program.scopes))) - set(order), reverse=True)
    is_own = execution.trace.events["task"] == dispatch.tasks.start if dispatch else True
    steps = (np.flatnonzero(np.isin(codes, events.of_kind("scope_end")) & is_own) + 1)[: len(order)]
    ends = np.full(len(program.scopes), NEVER, np.int32)
    ends[order[: len(steps)]] = steps
    return ends
