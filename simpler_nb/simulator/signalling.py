"""Runs the calls of pausing tasks on the scheduler's clock, and logs their signals and waits."""

from collections import deque
from collections.abc import Callable

from simpler_nb.model import events
from simpler_nb.model.program import Program, TaskRecord
from simpler_nb.model.signals import SENDS, WAITS, CallKey, Cell, Signal, format_signal
from simpler_nb.model.trace import NONE, EventLog
from simpler_nb.simulator.pauses import PausingCalls

SIGNAL_TICKS = 0.125  # from one signal of a call to its next
_STUCK_TICKS = 1.0  # for which a stuck run goes on, so that its waits have a length
Resume = Callable[[TaskRecord, int, int, int, float], None]  # a task, a block, a slot, a lane, and after how long


class Signalling:
    """Decides when each paused call goes on. A call keeps its core while it waits, unless it defers its completion.

    A `slow` call goes on only when nothing else can run. `release` frees a lane.
    """

    def __init__(
        self,
        program: Program,
        calls: PausingCalls,
        log: EventLog,
        slow: frozenset[CallKey],
        resume: Resume,
        release: Callable[[int], None],
    ) -> None:
        self.tasks = calls.tasks
        self._program, self._calls, self._log, self._slow = program, calls, log, slow
        self._resume, self._release = resume, release
        self._lanes: dict[CallKey, int] = {}
        self._passing: dict[CallKey, Signal] = {}  # the wait that each call passes when it goes on
        self._sent_at: dict[Cell, int] = {}  # the step of each signal's latest notification
        self._held: deque[CallKey] = deque()
        self._let_go: CallKey | None = None

    def advance(self, task: TaskRecord, block: int, slot: int, lane: int, sub_block: int) -> bool:
        """Run a call up to its next pause. Return whether it has ended."""
        call = task.index, block, slot
        self._lanes[call] = lane
        if call in self._slow and call != self._let_go:
            self._held.append(call)
            return False
        self._let_go = None
        if wait := self._passing.pop(call, None):
            if not self._calls.is_met(wait) and wait.kind != "test":  # the signal has changed again since
                self._passing[call] = wait
                self._calls.park(call, wait)
                return False
            sent_at = max(self._sent_at.get(cell, 0) for cell in wait.cells) if self._calls.is_met(wait) else 0
            self._log.add(events.RECEIVE if sent_at else events.GO_ON, task.index, lane, sent_at)
        signal, woken = self._calls.step(call, sub_block)
        if signal:
            self._log_pause(call, signal)
            if call not in self._calls.parked:
                self._go_on(call, SIGNAL_TICKS if signal.kind in SENDS + WAITS else 0.0)
        else:
            del self._lanes[call]
        for other in woken:
            self._go_on(other, SIGNAL_TICKS if other in self._passing else 0.0)
        return signal is None

    def last_resort(self) -> bool:
        """Let one call go on, because nothing else can run. Return False if none can."""
        call = self._held.popleft() if self._held else self._calls.last_resort()
        if call:
            self._let_go = call
            self._go_on(call, 0.0)
        return call is not None

    def raise_if_stuck(self) -> None:
        """Raise Deadlock if any call is still waiting."""
        if self._calls.parked:
            self._log.now += _STUCK_TICKS
            raise self._calls.deadlock(self._program)

    def _go_on(self, call: CallKey, ticks: float) -> None:
        self._resume(self._program.tasks[call[0]], call[1], call[2], self._lanes[call], ticks)

    def _log_pause(self, call: CallKey, signal: Signal) -> None:
        log, lane = self._log, self._lanes[call]
        if signal.kind == "defer" and lane != NONE:
            log.add(events.FINISH_CALL, call[0], lane)
            self._release(lane)
            lane = self._lanes[call] = NONE
        if signal.kind in SENDS:
            log.say(events.SEND, call[0], format_signal(self._program, signal), signal.source, lane)
            self._sent_at[signal.cells[0]] = log.steps
        elif signal.kind in WAITS:
            self._passing[call] = signal
            if call in self._calls.parked:
                log.say(events.WAIT, call[0], format_signal(self._program, signal), signal.source, lane)
