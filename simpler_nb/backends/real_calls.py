"""Makes the calls of the C++ tasks that pause, one turn at a time, and can log what each of them does."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np
from msgspec.structs import replace

from simpler_nb.backends.memory import Memory
from simpler_nb.backends.native.instruction_traces import Positions
from simpler_nb.backends.native.interface import CallRecord, LaneCall, Passed, RunMode, is_native, native_code
from simpler_nb.backends.native.kernels import RealKernel, core_of, stop_for
from simpler_nb.backends.native.pausing import COMPARISONS, CallContext, Paused, PausingRunner, never_woken
from simpler_nb.backends.native.runner import ReportedTouch, Returned, Stop
from simpler_nb.backends.shared_heap import GLOBAL_BASE
from simpler_nb.backends.watchdog import time_limit
from simpler_nb.model.errors import Deadlock
from simpler_nb.model.geometry.spans import Spans
from simpler_nb.model.geometry.view import Buffer, View
from simpler_nb.model.program import Program, TaskRecord
from simpler_nb.model.signals import (
    CELL_BYTES,
    FIFO_USES,
    SENDS,
    WAITS,
    Address,
    CallKey,
    CallLog,
    Cell,
    Signal,
    Touch,
    TouchUse,
)
from simpler_nb.simulator.pauses import PausingCalls

_PATIENCE = {"test": 100_000, "spin": 1000}  # a spin is itself 1,024 reads
_FOR_EVER = 1 << 62
_USES: tuple[TouchUse, ...] = ("read", "write", "add")
_INT32 = np.dtype("int32")


def pausing_tasks(tasks: Sequence[TaskRecord], buffers: Sequence[Buffer]) -> frozenset[int]:
    """Find the C++ tasks that use signals, or that may touch memory which is not among their arguments."""
    codes = {kernels: [native_code(kernel) for kernel in kernels] for kernels in {task.kernels for task in tasks}}
    signalling = {kernels for kernels, own in codes.items() if any(code and code.uses_signals for code in own)}
    windows = {buffer.index for buffer in buffers if buffer.window}

    def pauses(task: TaskRecord) -> bool:
        in_a_window = bool(windows) and any(arg.view and arg.view.buffer in windows for arg in task.args)
        return task.kernels in signalling or in_a_window or Address in map(type, task.scalars)

    return frozenset(task.index for task in tasks if pauses(task) and is_native(task))


@dataclass
class _Call:
    """One call that has started. `turns` has the tick at which each of its turns began."""

    key: CallKey
    lane_call: LaneCall
    code: RealKernel
    seat: int
    paused: Paused | None = None
    pause: Signal | None = None
    polled: int = 0  # the value that it was spinning on
    gave_up_at: int = -1  # how much the run had done when this call last polled in vain
    signals: list[Signal] = field(default_factory=list)
    turns: list[int] = field(default_factory=list)


@dataclass
class _Task:
    """A task that has started. `buffers` are all that it may touch, and `starts` their addresses, in rising order."""

    tensors: list[Passed]
    starts: list[int]
    buffers: list[Buffer]
    calls: list[_Call] = field(default_factory=list)


class RealCalls(PausingCalls):
    """Runs real kernels on the run's memory.

    `prepare` is called before each call starts, and returns the task's arguments and how to run it. If that is to
    record accesses, `logs` gets each call's log, and `spinning` the tasks that wait without a signal.
    """

    def __init__(
        self,
        tasks: Sequence[TaskRecord],
        pausing: Collection[int],
        memory: Memory,
        prepare: Callable[[TaskRecord, int], tuple[list[Passed], RunMode]],
    ) -> None:
        super().__init__(pausing)
        self.logs: list[CallLog] = []
        self.spinning: set[int] = set()
        self.ticks = count(1)
        self._records, self._memory, self._prepare = tasks, memory, prepare
        self._runner: PausingRunner | None = None
        self._open: dict[int, _Task] = {}
        self._calls: dict[CallKey, _Call] = {}
        self._orders: dict[CallKey, tuple[int, bool]] = {}  # for a call's next turn: its patience, and whether to force
        self._progress, self._prints = 0, False

    def advance(self, call: CallKey, sub_block: int) -> Signal | None:
        own = self._calls.get(call) or self._start(call, sub_block)
        assert self._runner is not None
        (patience, is_forced), last = self._orders.pop(call, (0, False)), own.pause
        if last and last.kind in WAITS and (is_forced or self.is_met(last)):
            own.signals.append(replace(last, seen=tuple(map(self.value_of, last.cells)), tick=next(self.ticks)))
        elif last and last.kind == "spin" and self.value_of(last.cells[0]) != own.polled:
            self.spinning.add(call[0])
        own.turns.append(next(self.ticks))
        reply = self._runner.resume(own.seat, patience, is_forced)
        if not isinstance(reply, Paused | Returned):
            raise self._stop(own, reply)
        own.paused = reply if isinstance(reply, Paused) else None
        own.pause = self._signal(own, own.paused) if own.paused else None
        if own.pause and own.pause.kind in ("spin", "test") and patience and own.pause.kind == (last and last.kind):
            own.gave_up_at = self._progress
        elif own.pause is None or own.pause.kind != "block":
            self._progress += 1
        if own.pause and own.pause.kind in SENDS + FIFO_USES:
            own.signals.append(replace(own.pause, tick=next(self.ticks)))
        elif own.pause and own.pause.kind == "spin":
            own.polled = self.value_of(own.pause.cells[0])
        return own.pause

    def value_of(self, cell: Cell) -> int:
        return int(self._memory.array(View(cell[0], cell[1] // CELL_BYTES, (1,), (1,), _INT32))[0])

    def spins_on_a_change(self, call: CallKey) -> bool:
        """Whether a parked call reads a value in a loop, and that value has changed since it last looked."""
        signal = self.parked[call]
        return signal.kind == "spin" and self.value_of(signal.cells[0]) != self._calls[call].polled

    def poller_to_retry(self) -> CallKey | None:
        """Choose a call that polls, unless it has just done so in vain. The last hope is to spin to the time limit."""
        for call, signal in self.parked.items():
            own = self._calls[call]
            if signal.kind in _PATIENCE and (self.spins_on_a_change(call) or own.gave_up_at != self._progress):
                self._orders[call] = _PATIENCE[signal.kind], False
                return call
        spinner = next((call for call, each in self.parked.items() if each.kind == "spin"), None)
        if spinner is None or self.stuck_waits():
            return None
        self._orders[spinner] = _FOR_EVER, False
        return spinner

    def deadlock(self, program: Program) -> Deadlock:
        """If the calls wait only at FIFOs, raise the usual error of a kernel that never ends instead."""
        if not self.stuck_waits():
            own = self._calls[next(iter(self.parked))]
            assert own.paused is not None
            raise self._stop(own, never_woken(own.paused))
        return super().deadlock(program)

    def force(self, call: CallKey) -> None:
        """Make a parked call's wait end at its next turn, although the signal has not come."""
        self.unpark(call)
        self._orders[call] = 0, True

    def finish(self, task: TaskRecord) -> list[CallRecord]:
        """End a task whose calls have all returned. If they were recorded, log them and return their records."""
        own = self._open.pop(task.index)
        assert self._runner is not None
        codes = [CallContext(call.code.target.chip, call.code.lines) for call in own.calls]
        returned, positions = self._runner.close_task(task.index, codes)
        if (output := self._runner.new_output()) and self._prints:
            print(output, end="")
        for call in own.calls:
            del self._calls[call.key]
        for call, seen, rows, places in zip(own.calls, returned.calls, returned.touches, positions, strict=False):
            signals = tuple(replace(each, position=places.get((each.position, False), -1)) for each in call.signals)
            self.logs.append(CallLog(call.key, signals, tuple(_touches(own, call, rows, places)), seen.call_trace))
        return [
            CallRecord(call.lane_call, seen.arguments, seen.signals, seen.call_trace)
            for call, seen in zip(own.calls, returned.calls, strict=False)
        ]

    def unfinished_logs(self) -> Iterator[CallLog]:
        """Yield the signals of each call whose task has not ended."""
        for call in self._calls.values():
            yield CallLog(call.key, tuple(replace(each, position=-1) for each in call.signals))

    def close(self) -> None:
        if self._runner:
            self._runner.leave()
        self._runner = None

    def _start(self, key: CallKey, sub_block: int) -> _Call:
        task = self._records[key[0]]
        kernel = task.kernels[key[2]]
        code = native_code(kernel)
        assert kernel is not None and isinstance(code, RealKernel)
        runner = self._runner = self._runner or PausingRunner.take(code.runner)
        tensors, mode = self._prepare(task, key[1])
        self._prints = mode == "plain"
        if task.index not in self._open:
            self._open_task(runner, task, tensors, mode, time_limit(code.target.limits.timeout_ms))
        lane_call = LaneCall(kernel, key[1], sub_block)
        seat = runner.open_call(task.index, code.library, key[1], sub_block, core_of(lane_call))
        self._open[task.index].calls.append(call := _Call(key, lane_call, code, seat))
        self._calls[key] = call
        return call

    def _open_task(
        self, runner: PausingRunner, task: TaskRecord, tensors: list[Passed], mode: RunMode, limit_ms: int
    ) -> None:
        memory = self._memory
        pointed = [memory.buffers[each.buffer] for each in task.scalars if isinstance(each, Address)]
        further = {memory.address(buffer.index): buffer for buffer in (*memory.windows, *pointed) if buffer.nbytes}
        ranges = {start: (start, buffer.nbytes) for start, buffer in further.items()}
        contexts = [
            ranges.pop(start) for start, buffer in further.items() if buffer.window and buffer.window.is_context
        ]
        scalars = [
            GLOBAL_BASE + memory.address(each.buffer) + each if isinstance(each, Address) else each
            for each in task.scalars
        ]
        runner.open_task(task.index, tensors, scalars, task.blocks, mode, limit_ms, list(ranges.values()), contexts)
        placed = further | {tensor.address: tensor.buffer for tensor in tensors}
        self._open[task.index] = _Task(tensors, sorted(placed), [placed[start] for start in sorted(placed)])

    def _signal(self, call: _Call, paused: Paused) -> Signal:
        own = self._open[call.key[0]]
        places = [bisect_right(own.starts, address) - 1 for address in paused.cells]
        cells = tuple(
            (own.buffers[at].index, cell - own.starts[at]) for at, cell in zip(places, paused.cells, strict=True)
        )
        source = call.code.lines.of(paused.stack) if paused.kind in SENDS + WAITS else None
        if paused.kind in FIFO_USES:
            return Signal(paused.kind, (), paused.value, seen=(paused.comparison,), position=paused.step)
        comparison = COMPARISONS[paused.comparison] if paused.kind in WAITS else ""
        source = source or self._records[call.key[0]].source
        return Signal(paused.kind, cells, paused.value, comparison, source, paused.before, paused.step)

    def _stop(self, call: _Call, stop: Stop) -> Exception:
        assert self._runner is not None
        task, limit_ms = self._records[call.key[0]], time_limit(call.code.target.limits.timeout_ms)
        tensors, output = self._open[task.index].tensors, self._runner.new_output()
        return stop_for(stop, task, call.lane_call, tensors, call.code.lines, output, limit_ms)


def _touches(task: _Task, call: _Call, rows: Sequence[ReportedTouch], positions: Positions) -> Iterator[Touch]:
    """Turn the runner's rows, which have addresses, into Touches of buffers."""
    call.code.lines.learn(row.site for row in rows)
    for row in rows:
        tick, source = call.turns[row.turn], call.code.lines.of([row.site])
        position, spans = positions.get((row.step, row.use != 0), -1), Spans(row.edges)
        first, end = bisect_right(task.starts, row.edges[0]) - 1, bisect_right(task.starts, row.edges[-1] - 1)
        for start, buffer in zip(task.starts[first:end], task.buffers[first:end], strict=True):
            if part := spans & Spans([start, start + buffer.nbytes]) if end - first > 1 else spans:
                inside = Spans(part.edges - start)
                yield Touch(buffer.index, inside, _USES[row.use], row.by_pointer, source, position, tick)
