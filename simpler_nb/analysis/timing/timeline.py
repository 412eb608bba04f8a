"""A table of when each kernel call ran, and when each task could have started. All timing analysis reads this table."""

from collections.abc import Container, Sequence
from functools import cached_property
from math import inf

import numpy as np
from msgspec import Struct

from simpler_nb.analysis.timing.waits import TimedWait, waits_of
from simpler_nb.model import events
from simpler_nb.model.dtypes import Array
from simpler_nb.model.kernel import Kernel
from simpler_nb.model.program import Program, runtime_of
from simpler_nb.model.trace import NEVER, NONE
from simpler_nb.simulator.execution import Execution

CALL = np.dtype([("task", "i4"), ("lane", "i4"), ("start", "f8"), ("end", "f8")])
_SKEW = 0.041  # microseconds: the two ticks of a 50 MHz clock that upstream's own tool allows


class Timeline(Struct, frozen=True, eq=False, dict=True):
    """The kernel calls of one run, sorted by their start.

    `submitted` has each task's submit time, or is None if none was recorded. If `real` is true, times are microseconds
    that were measured, or predicted from measurements. Otherwise they are ticks.
    """

    program: Program
    calls: Array
    lanes: tuple[str, ...]
    submitted: Array | None
    real: bool
    dropped: Container[tuple[int, int]] = ()  # the (pred, succ) edges that it ran without
    blocked: Sequence[int] = ()  # the tasks whose submit waited for a full ring
    waits: Sequence[TimedWait] = ()  # for signals

    @property
    def skew(self) -> float:
        return _SKEW if self.real else 1e-9

    @property
    def began(self) -> float:
        return float(self.calls["start"][0])

    @cached_property
    def makespan(self) -> float:
        """The time from the start of the first kernel to the end of the last."""
        return max(self.intervals[1]) - self.began

    @cached_property
    def intervals(self) -> tuple[list[float], list[float]]:
        """Two lists: each task's first start and its last end. They are inf and -inf for a task that made no call."""
        first, last = np.full(len(self.program.tasks), inf), np.full(len(self.program.tasks), -inf)
        np.minimum.at(first, self.calls["task"], self.calls["start"])
        np.maximum.at(last, self.calls["task"], self.calls["end"])
        for wait in self.waits:  # a task that defers its completion lasts longer than its calls
            if wait.lane == NONE and not wait.is_endless:
                last[wait.task] = max(last[wait.task], wait.until)
        return first.tolist(), last.tolist()

    @cached_property
    def gates(self) -> list[int]:
        """The producer that each task waited for longest, or NONE. Producers without times are looked through."""
        (first, last), gates = self.intervals, list[int]()
        for task in self.program.tasks:
            gate, start = NONE, first[task.index]
            for producer in task.producers:
                timed = producer if first[producer] < inf else gates[producer]
                fits = timed != NONE and last[timed] <= start + self.skew and first[timed] < start
                if fits and (gate == NONE or last[timed] > last[gate]) and (producer, task.index) not in self.dropped:
                    gate = timed
            gates.append(gate)
        return gates

    @cached_property
    def freed(self) -> Array:
        """The time at which each task's producers had all finished."""
        return np.array([*self.intervals[1], -inf])[self.gates]

    @property
    def arrived(self) -> Array:
        """The time at which each task was submitted. If that is not known, it is the start of the run."""
        return np.full(len(self.program.tasks), self.began) if self.submitted is None else self.submitted

    @cached_property
    def able(self) -> Array:
        """The earliest time at which each task could have started."""
        return np.maximum(self.freed, self.arrived)

    @cached_property
    def kinds(self) -> dict[str, list[int]]:
        """The lanes of each kind of core, such as "AIV"."""
        kinds: dict[str, list[int]] = {}
        for lane, name in enumerate(self.lanes):
            kinds.setdefault(name if self.program.lanes else name.split()[0], []).append(lane)
        return kinds

    @cached_property
    def kernels(self) -> list[Kernel | None]:
        """The kernel of each call. For a MIX task, the core that ran the call tells which kernel it was."""
        tasks, slots = self.program.tasks, [0] * len(self.lanes)
        for number, lane in enumerate(self.kinds.get("AIV", ())):
            slots[lane] = 1 + number % 2
        return [
            (own := tasks[task].kernels)[slots[lane]] or own[1] or own[0] or own[2]
            for task, lane in zip(self.calls["task"].tolist(), self.calls["lane"].tolist(), strict=True)
        ]

    @cached_property
    def kernel_names(self) -> list[str]:
        return [kernel.name if kernel else "unknown" for kernel in self.kernels]


def timeline_of(execution: Execution) -> Timeline:
    """Build the timeline of a run from its trace."""
    program, trace = execution.program, execution.trace
    spans, times = trace.spans[trace.spans["end"] != NEVER], trace.events["time"]
    if not len(spans) and execution.logged and not trace.measured:
        raise ValueError("A log does not say when kernels ran. To record that, run with --enable-chip-swimlane.")
    if not len(spans):
        raise ValueError("No kernel call ended in this run, so there is nothing to time.")
    spans = spans[np.argsort(spans["start"])]
    calls = np.zeros(len(spans), CALL)
    calls["task"], calls["lane"] = spans["task"], spans["lane"]
    calls["start"], calls["end"] = times[spans["start"] - 1], times[spans["end"] - 1]

    submits = trace.events[np.isin(trace.events["code"], events.of_kind("submit"))]
    submitted = np.full(len(program.tasks), calls["start"][0])
    submitted[submits["task"]] = submits["time"]
    knows_submits = len(submits) or trace.presubmitted or runtime_of(program).builds_first
    blocked = trace.events["task"][trace.events["code"] == events.BLOCKED].tolist()
    arrivals = submitted if knows_submits else None
    return Timeline(program, calls, trace.lanes, arrivals, trace.measured, (), blocked, waits_of(trace))
