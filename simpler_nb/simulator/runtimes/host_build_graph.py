"""The host builds the whole graph before anything runs: one ring, nothing reclaimed, and a full one fails at once."""

from simpler_nb.building.tensormap import entries_added, entries_removed
from simpler_nb.model import events
from simpler_nb.model.errors import RuntimeFault
from simpler_nb.model.labels import located
from simpler_nb.model.program import HostAccess, Scope, TaskRecord
from simpler_nb.model.trace import NONE, RingSizes
from simpler_nb.simulator.orchestrator import Orchestrator
from simpler_nb.simulator.scheduler import Orchestration, Scheduler
from simpler_nb.support.text import byte_size

_NO_RECLAIM = "host_build_graph reclaims nothing during a run, so scopes do not help."


class HostOrchestrator(Orchestrator):
    presubmitted = False

    def __init__(self, scheduler: Scheduler, keep_scope_stats: bool = False) -> None:
        super().__init__(scheduler, keep_scope_stats)
        machine = scheduler.machine
        self.ring_sizes = (RingSizes(machine.task_window[0], machine.heap_bytes[0], 0),)
        self._heap_used = self._tensormap_used = 0
        scheduler.on_enqueue = self._check_queue
        scheduler.executor.size_heaps(machine.heap_bytes[:1])

    def orchestrate(self) -> Orchestration:
        for op in self.program.ops:
            if isinstance(op, TaskRecord):
                self._submit(op)
            elif isinstance(op, HostAccess):
                self.access_element(op)
            elif isinstance(op, Scope):
                self.log.say(events.SCOPE_BEGIN, NONE, op.label, op.source)
            else:
                self.log.say(events.SCOPE_END, NONE, self.program.scopes[op.scope].label, op.source)
        self.scheduler.chooser.ops_done = len(self.program.ops)
        self.log.add(events.ORCHESTRATED)
        self.admit_all()
        yield 0.0

    def _submit(self, task: TaskRecord) -> None:
        sizes, nbytes = self.ring_sizes[0], self.heap_bytes_of(task)
        limits, rules = self.program.target.limits, self.program.target.dependencies
        self.check_submit(task)
        if not task.is_node:
            self._tensormap_used += entries_added(task, rules) - len(entries_removed(task, rules))
        if task.id >= sizes.slots and not task.is_node:
            problem = f"finds all {sizes.slots:,} slots of ring 0 taken. {_NO_RECLAIM} Raise task_window."
            raise RuntimeFault(3, f"{located(task)} {problem}", task.index)
        if self._heap_used + nbytes > sizes.heap_bytes:
            left = byte_size(sizes.heap_bytes - self._heap_used)
            problem = f"needs {byte_size(nbytes)}, and the heap of ring 0 has {left} left. {_NO_RECLAIM}"
            raise RuntimeFault(2, f"{located(task)} {problem} Raise heap_bytes.", task.index)
        if len(task.producers) > limits.host_producers and not task.replayed:
            problem = f"has {len(task.producers)} producers, and host_build_graph allows {limits.host_producers}."
            raise RuntimeFault(
                4, f"{located(task)} {problem} Narrow its views, or gather them in dummy tasks.", task.index
            )
        if self._tensormap_used > limits.tensormap_entries:
            problem = f"finds the TensorMap's {limits.tensormap_entries:,} entries taken. {_NO_RECLAIM}"
            raise RuntimeFault(11, f"{located(task)} {problem} Write fewer, larger views.", task.index)
        self.addresses[task.index] = self._heap_used
        self.scheduler.executor.allocate(task, self._heap_used)
        self._heap_used += nbytes
        self.scheduler.announce(task, [p for p in task.producers if self.program.tasks[p].kind != "alloc"])

    def _check_queue(self, task: TaskRecord, length: int) -> None:
        if length > (most := self.program.target.limits.host_ready_queue):
            problem = f"becomes ready while its queue holds {most:,} tasks. Use fewer tasks, with more blocks."
            raise RuntimeFault(104, f"{located(task)} {problem}", task.index)
