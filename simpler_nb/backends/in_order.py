"""The reference run of a Program with pausing tasks: submission order, except where a call has to wait."""

from collections import Counter, deque
from heapq import heapify, heappop, heappush

from simpler_nb.backends.executor import Executor, buffers_of, perform
from simpler_nb.backends.real_calls import RealCalls
from simpler_nb.model.geometry.view import EXTERNAL
from simpler_nb.model.program import Program, TaskRecord
from simpler_nb.model.reachability import predecessors
from simpler_nb.model.signals import CallKey


class InOrder:
    """Always starts the earliest operation that can start, and only when no call that has started can go on.

    There is no limit on cores. With `backwards`, the latest operation and the last block start first instead.
    """

    def __init__(self, program: Program, executor: Executor, calls: RealCalls, backwards: bool = False) -> None:
        self._program, self._executor, self.calls = program, executor, calls
        self._sign = -1 if backwards else 1
        follows = predecessors(program)
        self._missing = [len(earlier) for earlier in follows]
        self._followers: list[list[int]] = [[] for _ in follows]
        for position, earlier in enumerate(follows):
            for each in earlier:
                self._followers[each].append(position)
        self._ready = [(self._sign * position, 0) for position, missing in enumerate(self._missing) if not missing]
        heapify(self._ready)
        self._uses_left = Counter(buffer for op in program.ops for buffer in set(buffers_of(op)))
        self._runnable: deque[CallKey] = deque()
        self._running: dict[int, tuple[int, int]] = {}  # for each task, its position and how many calls are left

    def run(self) -> None:
        """Go on to the end. Raise Deadlock if calls are left that wait for ever."""
        while True:
            if self._runnable:
                self._step(self._runnable.popleft())
            elif self._ready:
                order, started = heappop(self._ready)
                self._start(abs(order), started)
            elif call := self.calls.last_resort():
                self._runnable.append(call)
            elif self.calls.parked:
                raise self.calls.deadlock(self._program)
            else:
                return

    def force(self, call: CallKey) -> None:
        """Let a call pass the wait that it is stuck in, when the run goes on."""
        self.calls.force(call)
        self._runnable.append(call)

    def _start(self, position: int, started: int) -> None:
        """Carry out an operation, or start one more block of a pausing task."""
        task = self._program.ops[position]
        if not isinstance(task, TaskRecord) or task.index not in self.calls.tasks:
            perform(task, self._executor)
            return self._finish(position)
        if not started:
            self._executor.allocate(task)
            if task.predicate and not self._executor.holds(task.predicate):
                return self._finish(position)
            self._running[task.index] = position, task.calls
        block = started if self._sign > 0 else task.blocks - 1 - started
        self._runnable += [(task.index, block, slot) for slot, kernel in enumerate(task.kernels) if kernel]
        if started + 1 < task.blocks:
            heappush(self._ready, (self._sign * position, started + 1))
        return None

    def _step(self, call: CallKey) -> None:
        parked = [each for each in self.calls.parked if each[0] == call[0]] if call[1] else []
        spinners = [each for each in parked if not self.calls.spins_on_a_change(each)]
        signal, woken = self.calls.step(call, int(call[2] == 2))
        freed = [*woken, *(each for each in spinners if each not in woken and self.calls.spins_on_a_change(each))]
        if earlier := {block for task, block, _ in freed if task == call[0] and block < call[1]}:
            self._executor.at_once[call[0]] = max(self._executor.at_once.get(call[0], 0), len(earlier) + 1)
        self._runnable += woken
        if signal and call not in self.calls.parked:
            self._runnable.appendleft(call)
        elif not signal:
            position, left = self._running[call[0]]
            self._running[call[0]] = position, left - 1
            if left == 1:
                self._executor.complete(self._program.tasks[call[0]])
                self._finish(position)

    def _finish(self, position: int) -> None:
        for buffer in set(buffers_of(self._program.ops[position])):
            self._uses_left[buffer] -= 1
            if not self._uses_left[buffer] and self._program.buffers[buffer].owner != EXTERNAL:
                self._executor.retire(buffer)
        for follower in self._followers[position]:
            self._missing[follower] -= 1
            if not self._missing[follower]:
                heappush(self._ready, (self._sign * follower, 0))


def run_alone(task: TaskRecord, calls: RealCalls) -> None:
    """Run one block after another of a task whose calls wait only at their FIFOs. Stop if one waits in another way."""
    for block in range(task.blocks):
        runnable = deque((task.index, block, slot) for slot, kernel in enumerate(task.kernels) if kernel)
        while runnable:
            signal, woken = calls.step(call := runnable.popleft(), int(call[2] == 2))
            runnable += [call, *woken] if signal and call not in calls.parked else woken
        if calls.parked:
            return
    calls.finish(task)
