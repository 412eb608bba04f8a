"""The host builds the whole graph before anything runs: one ring, nothing reclaimed, and a full one fails at once."""

from collections.abc import Sequence

from simpler_nb.machine import events
from simpler_nb.machine.config import TENSORMAP_POOL
from simpler_nb.machine.orchestrator import Orchestrator, located
from simpler_nb.machine.scheduler import Orchestration, Scheduler, refuse
from simpler_nb.machine.trace import NONE, RingSizes
from simpler_nb.program.errors import Refusal
from simpler_nb.program.geometry.view import EXTERNAL, Buffer
from simpler_nb.program.inference import entries_added, entries_removed
from simpler_nb.program.kernel import Slots
from simpler_nb.program.records import Allocation, Arg, HostAccess, Launch, Scope, TaskRecord
from simpler_nb.program.text import byte_size

MAX_PRODUCERS = 128
MAX_KERNEL_CALLS = 32767
READY_QUEUE = 8192
_NO_RECLAIM = "host_build_graph reclaims nothing during a run, so scopes do not help."


class HostOrchestrator(Orchestrator):
    name = "host_build_graph"
    builds_first = True
    records_graphs = True
    presubmitted = False

    @classmethod
    def check_submit(cls, kernels: Slots | None, tensors: Sequence[Arg | Allocation], launch: Launch) -> None:
        if kernels is not None and not 1 <= launch.blocks * (3 - kernels.count(None)) <= MAX_KERNEL_CALLS:
            raise Refusal(5, f"a task needs a kernel and a block, and at most {MAX_KERNEL_CALLS} blocks times lanes.")
        if any(isinstance(tensor, Allocation) and tensor.fill is not None for tensor in tensors):
            raise ValueError("host_build_graph has no initial values (fill=). Fill the tensor in a kernel.")
        if not all(retain for _, retain in launch.after):
            raise ValueError("host_build_graph has no wait-only dependencies (after_wait=). Use after=.")

    @classmethod
    def check_host_access(cls, buffer: Buffer, waits: Sequence[TaskRecord]) -> None:
        if unfinished := [task for task in waits if task.kind != "alloc"]:
            raise Refusal(
                8,
                f"this access waits for {located(unfinished[0])}, but host_build_graph runs no task until the whole "
                "graph is built. Read or write only external tensors that no task has written.",
            )
        if buffer.owner != EXTERNAL:
            raise Refusal(5, "host_build_graph can read and write only external tensors.")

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
        self.check_fatal(task)
        if task.sync_start:
            self.check_sync_start(task)
        if not task.is_node:
            self._tensormap_used += entries_added(task) - len(entries_removed(task))
        if task.id >= sizes.slots and not task.is_node:
            problem = f"finds all {sizes.slots:,} slots of ring 0 taken. {_NO_RECLAIM} Raise task_window."
            raise refuse(task, 3, f"{located(task)} {problem}")
        if self._heap_used + nbytes > sizes.heap_bytes:
            left = byte_size(sizes.heap_bytes - self._heap_used)
            problem = f"needs {byte_size(nbytes)}, and the heap of ring 0 has {left} left. {_NO_RECLAIM}"
            raise refuse(task, 2, f"{located(task)} {problem} Raise heap_bytes.")
        if len(task.producers) > MAX_PRODUCERS and not task.replayed:
            problem = f"has {len(task.producers)} producers, and host_build_graph allows {MAX_PRODUCERS}."
            raise refuse(task, 4, f"{located(task)} {problem} Narrow its views, or gather them in dummy tasks.")
        if self._tensormap_used > TENSORMAP_POOL:
            problem = (
                f"finds the TensorMap's {TENSORMAP_POOL:,} entries taken. {_NO_RECLAIM} Write fewer, larger views."
            )
            raise refuse(task, 11, f"{located(task)} {problem}")
        self.addresses[task.index] = self._heap_used
        self.scheduler.executor.allocate(task, self._heap_used)
        self._heap_used += nbytes
        self.scheduler.announce(task, [p for p in task.producers if self.program.tasks[p].kind != "alloc"])

    def _check_queue(self, task: TaskRecord, length: int) -> None:
        if length > READY_QUEUE:
            problem = f"becomes ready while its queue holds {READY_QUEUE:,} tasks. Use fewer tasks, with more blocks."
            raise refuse(task, 104, f"{located(task)} {problem}")


RUNTIME = HostOrchestrator
