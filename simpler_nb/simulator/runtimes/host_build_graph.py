"""The host_build_graph runtime, in which the host builds the whole graph before any task runs.

Nothing is freed during a run, so a graph that does not fit fails at once.
"""

from collections import Counter

from simpler_nb.building.tensormap import entries_added, entries_removed
from simpler_nb.model import events
from simpler_nb.model.errors import RuntimeFault
from simpler_nb.model.ids import LOCAL_MASK
from simpler_nb.model.labels import located
from simpler_nb.model.program import Dispatch, HostAccess, Scope, TaskRecord, runtime_of
from simpler_nb.model.trace import RingSizes
from simpler_nb.simulator.orchestrator import Orchestrator
from simpler_nb.simulator.scheduler import Orchestration, Scheduler
from simpler_nb.support.text import byte_size

_NO_RECLAIM = "host_build_graph frees nothing during a run, so scopes do not help."


class HostOrchestrator(Orchestrator):
    """Submits every task, checks that the graph fits, and only then lets the scheduler start."""

    presubmitted = False

    def __init__(self, scheduler: Scheduler, keep_scope_stats: bool = False, dispatch: Dispatch | None = None) -> None:
        super().__init__(scheduler, keep_scope_stats, dispatch)
        machine = scheduler.machine
        slots, heap_bytes = min(machine.task_window[0], self.program.target.limits.host_tasks), machine.heap_bytes[0]
        if runtime_of(self.program).heap_grows:
            heap_bytes = max(sum(map(self.heap_bytes_of, self.program.tasks)), 1024)
        self.ring_sizes = (RingSizes(slots, heap_bytes, 0),)
        self._heap_used = self._tensormap_used = 0
        self._in_scope = Counter[int]()  # the number of tasks in each scope
        scheduler.on_enqueue = self._check_queue
        scheduler.executor.size_heaps([heap_bytes])

    def orchestrate(self) -> Orchestration:
        """Carry out all of the Program's operations, and then release the tasks to the scheduler."""
        for op in self.program.ops[self.own_ops.start : self.own_ops.stop]:
            if isinstance(op, TaskRecord):
                self._submit(op)
            elif isinstance(op, HostAccess):
                self.access_element(op)
            elif isinstance(op, Scope):
                self.log_scope(events.SCOPE_BEGIN, op, op.source)
            else:
                self.log_scope(events.SCOPE_END, self.program.scopes[op.scope], op.source)
        self.scheduler.chooser.ops_done = self.own_ops.stop
        self.log_return()
        self.admit_all()
        yield 0.0

    def _submit(self, task: TaskRecord) -> None:
        sizes, nbytes = self.ring_sizes[0], self.heap_bytes_of(task)
        limits, rules = self.program.target.limits, self.program.target.dependencies
        self.check_submit(task)
        if not task.is_node:
            self._tensormap_used += entries_added(task, rules) - len(entries_removed(task, rules))
        if runtime_of(self.program).limits_scopes:
            self._in_scope[task.scope] += 1
            if self._in_scope[task.scope] >= sizes.slots:
                problem = f"does not fit in its scope, which can hold {sizes.slots - 1:,} tasks. Raise task_window."
                raise RuntimeFault(1, f"{located(task)} {problem}", task.index)
        if task.id & LOCAL_MASK >= sizes.slots and not task.is_node:
            advice = "Raise task_window." if sizes.slots < limits.host_tasks else "Use fewer tasks."
            problem = f"finds all {sizes.slots:,} task slots taken. {_NO_RECLAIM} {advice}"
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
        self.scheduler.announce(
            task, [p for p in self.scheduler.unfinished(task.producers) if self.program.tasks[p].kind != "alloc"]
        )

    def _check_queue(self, task: TaskRecord, length: int) -> None:
        if length > (most := self.program.target.limits.host_ready_queue):
            problem = f"becomes ready while its queue holds {most:,} tasks. Use fewer tasks, with more blocks."
            raise RuntimeFault(104, f"{located(task)} {problem}", task.index)
