"""The tensormap_and_ringbuffer runtime, in which tasks are submitted into four rings while earlier tasks run.

A task is held by its own execution, by its scope, and by each task that retains it. When nothing holds it any more, it
is consumed. A ring frees consumed tasks strictly in the order of their ids.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from simpler_nb.building.tensormap import entries_added, entries_removed
from simpler_nb.model import events
from simpler_nb.model.errors import RuntimeFault
from simpler_nb.model.program import (
    ROOT_SCOPE,
    Dispatch,
    HostAccess,
    Scope,
    ScopeEnd,
    SourceLine,
    TaskRecord,
    runtime_of,
)
from simpler_nb.model.trace import NONE, RingSizes, ScopeStat
from simpler_nb.simulator import deadlocks
from simpler_nb.simulator.orchestrator import Orchestrator
from simpler_nb.simulator.rings import Ring
from simpler_nb.simulator.scheduler import Blocked, Orchestration, Scheduler
from simpler_nb.support.text import byte_size

SUBMIT_TICKS = 0.125


class RingOrchestrator(Orchestrator):
    """Submits tasks while the scheduler runs them, and waits whenever a ring is full."""

    presubmitted = False

    def __init__(self, scheduler: Scheduler, keep_scope_stats: bool = False, dispatch: Dispatch | None = None) -> None:
        super().__init__(scheduler, keep_scope_stats, dispatch)
        machine = scheduler.machine
        sizes = zip(machine.task_window, machine.heap_bytes, machine.dep_pool, strict=True)
        self.ring_sizes = tuple(RingSizes(window - 1, heap, pool) for window, heap, pool in sizes)
        self._rings = [Ring(sizes) for sizes in self.ring_sizes]
        self._open_scopes: dict[int, list[int]] = {}  # each with the tasks submitted directly in it
        self._holds = self._zeros()  # 0 once consumed, and for the tasks of other dispatches
        self._retaining: dict[int, list[int]] = {}
        self._entries = self._zeros()  # in the TensorMap
        self._tensormap_used = 0
        self._last_block = (NONE, "")
        self._wait_window = runtime_of(self.program).implied_wait_window
        self._ancestors: dict[int, int] = {}  # bit n is set if the task waits for the task n places before it
        scheduler.on_complete = lambda task: self._release([*self._retaining.pop(task.index, ()), task.index])
        scheduler.executor.size_heaps(machine.heap_bytes)

    def orchestrate(self) -> Orchestration:
        """Carry out the Program's operations. Yield the ticks that each takes, or what it is blocked on."""
        chooser = self.scheduler.chooser
        self._begin(ROOT_SCOPE)
        for position in self.own_ops:
            op = self.program.ops[position]
            if type(op) is TaskRecord:
                yield from self._submit(op)
                chooser.ops_done = position + 1
                yield SUBMIT_TICKS
                continue
            if isinstance(op, Scope):
                self.log_scope(events.SCOPE_BEGIN, op, op.source)
                self._begin(op)
            elif isinstance(op, ScopeEnd):
                self._end(self.program.scopes[op.scope], op.source)
            elif isinstance(op, HostAccess):
                yield from self._access(op)
            chooser.ops_done = position + 1
        for scope in reversed(list(self._open_scopes)):
            self._end(self.program.scopes[scope], None)

    def _zeros(self) -> list[int] | dict[int, int]:
        """Make a number for each task. One of many dispatches needs only those of its own tasks."""
        return defaultdict(int) if self.program.dispatches else [0] * len(self.program.tasks)

    def _submit(self, task: TaskRecord) -> Iterator[Blocked]:
        """Take a slot, heap, TensorMap entries and pool entries for a task, waiting for each in turn."""
        ring, siblings, holds = self._rings[task.ring], self._open_scopes[task.scope], self._holds
        limits, rules = self.program.target.limits, self.program.target.dependencies
        self.check_submit(task)
        if len(siblings) >= ring.sizes.slots:
            raise deadlocks.scope_full(self._situation(task))

        nbytes = self.heap_bytes_of(task)
        while (address := ring.allocate(task.index, nbytes)) is None:
            if ring.has_slot:
                reason = f"the heap of ring {task.ring} has no room for {byte_size(nbytes)}"
                yield self._blocked(task, reason, partial(deadlocks.heap_full, nbytes=nbytes))
            else:
                yield self._blocked(task, f"the window of ring {task.ring} is full", deadlocks.window_full)
        self.addresses[task.index] = address
        holds[task.index] = 2
        siblings.append(task.index)

        live = [producer for producer in task.producers if holds[producer]]  # a consumed producer gives no edge
        self._retaining[task.index] = [each for each in task.retained if holds[each]]
        for producer in self._retaining[task.index]:
            holds[producer] += 1
        spilled = max(len(live) - limits.inline_edges, 0)
        while spilled and not ring.spill.has_room(spilled, ring.watermark):
            reason = f"the fan-in spill pool of ring {task.ring} is full"
            yield self._blocked(task, reason, partial(deadlocks.spill_pool_full, edges=len(live), spilled=spilled))
        ring.spill.take(spilled)

        if entries := entries_added(task, rules):
            for producer in entries_removed(task, rules):
                if self._entries[producer]:
                    self._entries[producer] -= 1
                    self._tensormap_used -= 1
            while self._tensormap_used + entries > limits.tensormap_entries:
                yield self._blocked(task, "the TensorMap is full", deadlocks.tensormap_full)
            self._entries[task.index] = entries
            self._tensormap_used += entries

        self.scheduler.executor.allocate(task, address)
        waits = self._without_implied(task.index, live) if self._wait_window else live
        if unfinished := self.scheduler.unfinished(waits):
            while not ring.links.has_room(len(waits), ring.watermark):
                reason = f"the dep pool of ring {task.ring} is full"
                yield self._blocked(task, reason, partial(deadlocks.dep_pool_full, edges=len(waits)))
                unfinished = self.scheduler.unfinished(unfinished)
        self.links[task.index] = ring.links.take(len(unfinished))
        self.scheduler.announce(task, unfinished)
        self.scheduler.admit(task, unfinished)

    def _without_implied(self, task: int, producers: list[int]) -> list[int]:
        """Drop each recent producer that another of the task's producers waits for. It then needs no pool entry."""
        direct = indirect = 0
        for producer in producers:
            if (distance := task - producer) <= self._wait_window:
                direct |= 1 << distance
                indirect |= self._ancestors[producer] << distance
        in_window = (2 << self._wait_window) - 1
        self._ancestors[task] = (direct | indirect) & in_window
        return [producer for producer in producers if not (indirect & in_window) >> (task - producer) & 1]

    def _access(self, access: HostAccess) -> Iterator[Blocked]:
        for task in access.waits:
            if not self.scheduler.done[task]:
                self.log.say(events.HOST_WAIT, task, access.label, access.source)
            while not self.scheduler.done[task]:
                yield Blocked(partial(RuntimeFault, 8, f"{access.label} waits for a task that cannot complete.", task))
        self.access_element(access)

    def _blocked(self, task: TaskRecord, reason: str, fault: Callable[[deadlocks.Situation], RuntimeFault]) -> Blocked:
        """Log why a submit has to wait. `fault` makes the error to raise if the wait can never end."""
        if self._last_block != (task.index, reason):
            self._last_block = (task.index, reason)
            tail = self._situation(task).tail()
            self.log.say(events.BLOCKED, task.index, f"{reason}. {tail}", task.source)
        return Blocked(lambda: fault(self._situation(task)))

    def _situation(self, task: TaskRecord) -> deadlocks.Situation:
        done = self.scheduler.done
        return deadlocks.Situation(self.program, task, self._rings, self._open_scopes, done, self._retaining)

    def _begin(self, scope: Scope) -> None:
        self._open_scopes[scope.index] = []
        self._note_scope(scope, "begin")

    def _end(self, scope: Scope, source: SourceLine | None) -> None:
        if scope.depth:
            self.log_scope(events.SCOPE_END, scope, source or scope.source)
        else:
            self.log_return()
        self._note_scope(scope, "end")
        self._release(self._open_scopes.pop(scope.index))

    def _release(self, tasks: list[int]) -> None:
        """Drop one hold on each of these tasks."""
        holds = self._holds
        for task in tasks:
            holds[task] -= 1
            if not holds[task]:
                self._consume(task)

    def _consume(self, task: int) -> None:
        """Mark a task as consumed, and free the oldest tasks of its ring as far as possible."""
        self.log.add(events.CONSUMED, task)
        number = self.program.tasks[task].ring
        ring = self._rings[number]
        while (oldest := ring.oldest) is not None and not self._holds[oldest]:
            ring.reclaim_oldest()
            self._tensormap_used -= self._entries[oldest]
            self._entries[oldest] = 0
            self.log.add(events.RECLAIM, oldest, NONE, number)

    def _note_scope(self, scope: Scope, phase: str) -> None:
        if self.scope_stats is not None:
            number = min(scope.depth, len(self._rings) - 1)
            ring = self._rings[number]
            site = f"{scope.source.place}:{scope.source.line}" if scope.source else "(unknown):0"
            window, heap = (ring.watermark, len(ring.tasks)), (ring.bytes_freed, ring.bytes_taken)
            pool = (ring.links.freed + 1, ring.links.taken + 1)
            stat = ScopeStat(site, phase, scope.depth, number, *window, *heap, *pool, self._tensormap_used)
            self.scope_stats.append(stat)
