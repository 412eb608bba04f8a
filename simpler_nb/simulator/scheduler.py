"""The event loop: one virtual clock, no threads.

Each turn, the kernel calls that are due finish, the orchestrator takes one step unless it is blocked, and ready tasks
go to idle lanes. When nothing runs and the orchestrator is still blocked, no progress is possible, and the run ends
with the fault that it was blocked on. The Chooser makes every choice, so the same Policy gives the same Trace.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from heapq import heappop, heappush
from math import inf

from msgspec import Struct

from simpler_nb.model import events
from simpler_nb.model.errors import RuntimeFault
from simpler_nb.model.kernel import Kernel
from simpler_nb.model.program import HostAccess, Predicate, Program, TaskRecord
from simpler_nb.model.trace import NONE, EventLog
from simpler_nb.simulator.cores import Chips, Cores, PinnedLanes
from simpler_nb.simulator.machine import Machine
from simpler_nb.simulator.pauses import PausingCalls
from simpler_nb.simulator.policy import Chooser, Policy
from simpler_nb.simulator.signalling import Signalling

BlockCores = list[tuple[int, int]]  # one block's (kernel slot, core) pairs


class Staging:
    """Tracks the tasks that may be dispatched early, that is, placed on cores before their producers have ended.

    A task qualifies when each of its producers allows early dispatch and has started all its calls, or is an alloc
    task.
    """

    def __init__(self, program: Program, done: Sequence[bool]) -> None:
        self._tasks, self._done = program.tasks, done
        self._started: dict[int, int] = {}  # the number of started calls, for tasks that allow early dispatch
        self.candidates: dict[int, None] = {}
        self.places: dict[int, list[BlockCores]] = {}  # the cores reserved for each staged task

    def note_start(self, task: TaskRecord, waiters: Iterable[int]) -> None:
        """Count a started call. When it is the task's last call, consider the tasks that wait for it."""
        self._started[task.index] = self._started.get(task.index, 0) + 1
        if self._started[task.index] == task.calls:
            for waiter in waiters:
                self.consider(self._tasks[waiter])

    def consider(self, task: TaskRecord) -> None:
        """Add the task to the candidates if it qualifies for early dispatch."""
        if task.runs_kernel and task.predicate is None and all(map(self._allows, task.producers)):
            self.candidates[task.index] = None

    def _allows(self, index: int) -> bool:
        producer = self._tasks[index]
        launched = self._done[index] or self._started.get(index) == producer.calls
        return producer.kind == "alloc" or (producer.early and launched)


class Blocked(Struct, frozen=True):
    """The value that an orchestrator yields while it waits. `give_up` builds the fault if the wait can never end."""

    give_up: Callable[[], RuntimeFault] | None


Orchestration = Iterator[float | Blocked]  # a number is the time that a step took


class DryExecutor:
    """An executor that runs no kernel, for schedules that need no values. `backends.executor` has the real one."""

    pausing: PausingCalls | None = None  # makes the calls of the tasks that pause, in place of `call`

    def size_heaps(self, sizes: Sequence[int]) -> None:
        """Create a heap of the given size for each ring."""

    def allocate(self, task: TaskRecord, address: int | None = None) -> None:
        """Give memory to the task's outputs."""

    def stage(self, task: TaskRecord) -> None:
        """Note that the task is dispatched early, before its producers have ended."""

    def call(self, task: TaskRecord, kernel: Kernel, block: int, sub_block: int) -> None:
        """Make one kernel call of the task."""

    def complete(self, task: TaskRecord) -> None:
        """Note that all of the task's kernel calls have returned."""

    def access(self, access: HostAccess) -> object:
        """Return the value that the element had when the graph was built."""
        return access.value

    def holds(self, predicate: Predicate) -> bool:
        """Treat every predicate as true."""
        return True


class Scheduler:
    """Runs submitted tasks on the lanes in virtual time, and logs each event."""

    def __init__(self, program: Program, machine: Machine, policy: Policy, executor: DryExecutor) -> None:
        self.program, self.machine, self.executor = program, machine, executor
        self.log = EventLog()
        self.done = [False] * len(program.tasks)
        self.chooser = Chooser(policy, program, self.log, self.done)
        self.lanes = _lanes_for(program, machine, self.chooser)
        self._signalling = executor.pausing and Signalling(
            program, executor.pausing, self.log, policy.slow_calls, self._resume, self.lanes.release
        )
        self._turns = 0  # decides between calls that are due at the same time
        self.on_complete: Callable[[TaskRecord], None] = lambda task: None
        self.on_enqueue: Callable[[TaskRecord, int], None] = lambda task, length: None
        self.staging: Staging | None = None
        self._unfinished_producers: dict[int, int] = {}
        self._waiters: dict[int, list[int]] = {}
        self._calls_left: dict[int, int] = {}  # for the tasks that make several calls
        self._running: list[tuple[float, int, TaskRecord, int, int, int]] = []
        self._kernelless: deque[tuple[TaskRecord, int]] = deque()

    def run(self, orchestration: Orchestration) -> None:
        """Run the event loop until every task has completed. Raise RuntimeFault or KernelFailure if the run stops."""
        log, running, lanes = self.log, self._running, self.lanes
        resume_at, blocked = 0.0, None
        while True:
            while running and running[0][0] <= log.now:
                _, _, task, block, slot, lane = heappop(running)
                self._finish(task, block, slot, lane)
            if blocked or resume_at <= log.now:
                step = next(orchestration, inf)
                if isinstance(step, (float, int)):
                    resume_at, blocked = log.now + self.chooser.duration(step), None
                else:
                    resume_at, blocked = inf, step
            if lanes.queued:
                lanes.dispatch(self._start)
            if self.staging and self.staging.candidates and not lanes.queued:
                self._stage(self.staging)
            if running and running[0][0] <= resume_at:
                log.now = running[0][0]
            elif resume_at < inf:
                log.now = resume_at
            elif self._signalling and self._signalling.last_resort():
                continue
            elif lanes.queued and self._may_release():
                self.chooser.release_one(lanes.ready())
            else:
                if self._signalling:
                    self._signalling.raise_if_stuck()
                if blocked and blocked.give_up:
                    raise blocked.give_up()
                return

    def _may_release(self) -> bool:
        """Whether the Policy holds back a ready task. Otherwise waiting calls hold the cores that it needs."""
        return not self._signalling or not all(map(self.chooser.allows, self.lanes.ready()))

    def unfinished(self, tasks: Iterable[int]) -> list[int]:
        """Return the tasks in `tasks` that have not completed."""
        return [task for task in tasks if not self.done[task]]

    def announce(self, task: TaskRecord, unfinished: list[int]) -> None:
        """Log that a task was submitted, and which unfinished producers it waits for."""
        if len(unfinished) > 1:
            self.log.add(events.SUBMIT_BEHIND_MANY, task.index, NONE, len(unfinished))
        elif unfinished:
            self.log.add(events.SUBMIT_BEHIND_ONE, task.index, NONE, unfinished[0])
        else:
            self.log.add(events.SUBMIT, task.index)

    def admit(self, task: TaskRecord, unfinished: list[int]) -> None:
        """Accept a submitted task. It becomes ready when the `unfinished` producers have completed."""
        if task.kind == "alloc":
            self._kernelless.append((task, events.COMPLETE_ALLOC))
        elif not unfinished:
            self.log.add(events.READY_AT_ONCE, task.index)
            self._make_ready(task)
        else:
            self._unfinished_producers[task.index] = len(unfinished)
            for producer in unfinished:
                self._waiters.setdefault(producer, []).append(task.index)
            if self.staging:
                self.staging.consider(task)
        self._complete_kernelless()

    def _make_ready(self, task: TaskRecord) -> None:
        if task.kind == "dummy":
            self._kernelless.append((task, events.COMPLETE_GRAPH if task.nodes else events.COMPLETE_DUMMY))
        elif task.predicate and not self.executor.holds(task.predicate):
            self._kernelless.append((task, events.SKIP))
        else:
            if task.blocks > 1 or task.kind == "mix":
                self._calls_left[task.index] = task.calls
            if self.staging:
                self.staging.candidates.pop(task.index, None)
                if places := self.staging.places.pop(task.index, None):
                    for block, place in enumerate(places):
                        for slot, core in place:
                            self._start(task, block, slot, core)
                    return
            self.on_enqueue(task, self.lanes.enqueue(task))

    def _stage(self, staging: Staging) -> None:
        assert not isinstance(self.lanes, PinnedLanes)
        for task in [self.program.tasks[index] for index in staging.candidates]:
            if self.chooser.allows(task.index) and (places := self.lanes.reserve(task)):
                del staging.candidates[task.index]
                staging.places[task.index] = places
                self.log.add(events.STAGE, task.index, places[0][0][1])
                self.executor.stage(task)

    def _start(self, task: TaskRecord, block: int, slot: int, lane: int) -> None:
        log, kernel = self.log, task.kernels[slot]
        assert kernel is not None
        log.add(events.START_BLOCK if task.blocks > 1 else events.START, task.index, lane, block)
        self._resume(task, block, slot, lane, kernel.cost)
        if task.early and self.staging:
            self.staging.note_start(task, self._waiters.get(task.index, ()))

    def _resume(self, task: TaskRecord, block: int, slot: int, lane: int, ticks: float) -> None:
        """Let a call finish, or go on from a pause, after some time."""
        self._turns += 1
        heappush(self._running, (self.log.now + self.chooser.duration(ticks), self._turns, task, block, slot, lane))

    def _finish(self, task: TaskRecord, block: int, slot: int, lane: int) -> None:
        kernel = task.kernels[slot]
        assert kernel is not None
        sub_block = self.lanes.sub_block(lane) if kernel.takes_block else 0
        if not (self._signalling and task.index in self._signalling.tasks):
            self.executor.call(task, kernel, block, sub_block)
        elif not self._signalling.advance(task, block, slot, lane, sub_block):
            return
        if lane != NONE:  # a call that defers its completion has left its lane already
            self.lanes.release(lane)
        if task.index in self._calls_left:
            if lane != NONE:
                self.log.add(events.FINISH_BLOCK, task.index, lane, block)
            self._calls_left[task.index] -= 1
            if self._calls_left[task.index]:
                return
            self.log.add(events.COMPLETE_BLOCKS, task.index, NONE, task.calls)
        else:
            self.log.add(events.COMPLETE_DEFERRED if lane == NONE else events.COMPLETE_ON_LANE, task.index, lane)
        self.executor.complete(task)
        self._complete(task)
        self._complete_kernelless()

    def _complete_kernelless(self) -> None:
        while self._kernelless:
            task, event = self._kernelless.popleft()
            self.log.add(event, task.index)
            self._complete(task)

    def _complete(self, task: TaskRecord) -> None:
        self.done[task.index] = True
        for waiter in reversed(self._waiters.pop(task.index, ())):  # upstream visits the newest consumer first
            self._unfinished_producers[waiter] -= 1
            if not self._unfinished_producers[waiter]:
                del self._unfinished_producers[waiter]
                self.log.add(events.READY, waiter, NONE, task.index)
                self._make_ready(self.program.tasks[waiter])
        self.on_complete(task)


def _lanes_for(program: Program, machine: Machine, chooser: Chooser) -> Cores | Chips | PinnedLanes:
    if program.lanes:
        return PinnedLanes(program.lanes, program.tasks, chooser)
    if program.chips:
        return Chips(program.chips, machine.clusters, program.tasks, chooser)
    return Cores(machine.clusters, program.tasks, chooser)
