"""The Trace and the tasks as the columns that the browser steps through by itself."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from simpler_nb.analysis.signals.program_order import SignalOrder
from simpler_nb.analysis.timing.waits import waits_of
from simpler_nb.model import events
from simpler_nb.model.dtypes import Array
from simpler_nb.model.ids import id_on_a_ring
from simpler_nb.model.kernel import Kernel
from simpler_nb.model.program import Program
from simpler_nb.model.trace import NONE
from simpler_nb.render.debugger.panes.source import LineNumbers
from simpler_nb.render.messages import EventChunk, RunColumns, SpanColumns, WaitBar
from simpler_nb.simulator.execution import Execution

EVENTS_PER_CHUNK = 16384
KINDS = ("aic", "aiv", "mix", "dummy", "alloc")
_MOST_ARROWS, _MOST_WAITS = 600, 20_000
_WORKING, _BLOCKED, _FINISHED, _STOPPED = range(4)  # the orchestrator's states


def tasks_by_kernel(program: Program) -> dict[Kernel, list[int]]:
    """A kernel's number is its position here."""
    found: dict[Kernel, list[int]] = {}
    for task in program.tasks:
        for kernel in dict.fromkeys(filter(None, task.kernels)):
            found.setdefault(kernel, []).append(task.index)
    return found


def run_columns(
    execution: Execution, lines: LineNumbers, kernels: dict[Kernel, list[int]], order: SignalOrder
) -> RunColumns:
    """Return the tasks and their times on the lanes, as arrays."""
    program, trace = execution.program, execution.trace
    names = {name: number for number, name in enumerate(dict.fromkeys(task.name for task in program.tasks))}
    ids = np.array([id_on_a_ring(task.id) & (1 << 64) - 1 for task in program.tasks], np.uint64)
    spans, times = trace.spans, trace.events["time"]
    pinned = program.tasks if program.lanes else ()
    arrows = [(p, task.index) for task in pinned for p in task.producers if program.tasks[p].place != task.place]
    since, until = times[spans["start"] - 1], times[np.minimum(spans["end"], len(trace)) - 1]
    return RunColumns(
        names=list(names),
        name=np.array([names[task.name] for task in program.tasks], np.int32),
        kind=np.array([KINDS.index(task.kind) for task in program.tasks], np.uint8),
        ring=(ids >> np.uint64(32)).astype(np.uint32),
        local=ids.astype(np.uint32),
        line=lines.of_task,
        milestones=list(trace.milestones),
        kernels=[(kernel.name, np.array(tasks, np.int32)) for kernel, tasks in kernels.items()],
        spans=SpanColumns(spans["lane"], spans["task"], spans["start"], spans["end"], since, until),
        arrows=arrows[:_MOST_ARROWS],
        waits=list(islice(_wait_bars(execution, order), _MOST_WAITS)),
    )


def _wait_bars(execution: Execution, order: SignalOrder) -> Iterator[WaitBar]:
    """Yield the waits for signals. An endless wait points back to the waiting call that holds its signal up."""
    trace = execution.trace
    waits = waits_of(trace)
    lanes = dict(zip(trace.spans["task"].tolist(), trace.spans["lane"].tolist(), strict=True)) if waits else {}
    blockers = {call[0]: each.blocker[0] for call, each in order.stuck_waits.items() if each.blocker}
    for wait in sorted(waits, key=lambda wait: not wait.is_endless):
        lane = lanes[wait.task] if wait.lane == NONE else wait.lane
        if wait.is_endless:
            yield WaitBar(
                lane, wait.since, wait.until, lanes.get(blockers.get(wait.task, NONE), NONE), wait.until, True
            )
        else:
            yield WaitBar(lane, wait.since, wait.until, wait.sender_lane, wait.sent, False)


class EventColumns:
    """Adds to each event what the orchestrator is doing, and at which line it stands."""

    def __init__(self, execution: Execution, lines: LineNumbers) -> None:
        self._trace, self._lines = execution.trace, lines
        codes = self._trace.events["code"]
        orchestrating = np.isin(codes, events.of_kind("submit")) | (
            lines.worded & ~np.isin(codes, (events.SEND, events.WAIT))
        )
        states = [
            np.isin(codes, events.of_kind("blocked")),
            np.isin(codes, (events.ORCHESTRATED, events.CHIP_ORCHESTRATED)),
            codes == events.FAULT,
        ]
        state = np.select(states, [_BLOCKED, _FINISHED, _STOPPED], _WORKING).astype(np.uint8)
        self._standing = lines.of_event[_latest(orchestrating)]
        self._state = state[_latest(orchestrating | states[1])]
        self.chunks = -(-len(codes) // EVENTS_PER_CHUNK)

    def chunk(self, number: int) -> EventChunk:
        """Return one chunk of the run's events, as arrays."""
        rows = slice(number * EVENTS_PER_CHUNK, (number + 1) * EVENTS_PER_CHUNK)
        chunk = self._trace.events[rows]
        texts = np.unique(chunk["detail"][self._lines.worded[rows]]).tolist()
        return EventChunk(
            **{field: chunk[field] for field in ("code", "task", "lane", "detail", "time")},
            line=self._lines.of_event[rows],
            standing=self._standing[rows],
            orchestrator=self._state[rows],
            texts={str(text): self._trace.texts[text].words for text in texts},
        )


def _latest(marked: Array) -> Array:
    """Return, for each position, the last marked position at or before it."""
    return np.maximum.accumulate(np.where(marked, np.arange(len(marked)), 0))
