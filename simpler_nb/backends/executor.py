"""Applies the scheduler's decisions to memory. A kernel call takes effect at the moment when it finishes."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence

from simpler_nb.backends.memory import Heap, Memory
from simpler_nb.backends.native.interface import (
    CallRecord,
    LaneCall,
    NativeCode,
    Passed,
    RunMode,
    blocks_from,
    native_code,
)
from simpler_nb.backends.numpy.caller import Caller
from simpler_nb.backends.numpy.calls import sub_blocks_of
from simpler_nb.backends.real_calls import RealCalls, pausing_tasks
from simpler_nb.backends.snapshots import AFTER_COMPLETION, STAGED, Page, Snapshots
from simpler_nb.model.dtypes import Array, bits
from simpler_nb.model.geometry.view import Buffer
from simpler_nb.model.kernel import Kernel
from simpler_nb.model.program import COMPARISONS, HostAccess, Op, Predicate, Tag, TaskRecord
from simpler_nb.model.signals import Address
from simpler_nb.simulator.scheduler import DryExecutor
from simpler_nb.support.notices import notify


class Executor(DryExecutor):
    """Runs kernels on real memory when the scheduler asks, and records their arguments in `snapshots`."""

    pausing: RealCalls | None

    def __init__(
        self, tasks: Sequence[TaskRecord], buffers: Sequence[Buffer], caller: Caller, snapshots: Snapshots | None = None
    ) -> None:
        self.memory, self.caller = Memory(buffers), caller
        self.memory.shared = any(native_code(kernel) for slots in {task.kernels for task in tasks} for kernel in slots)
        self.changed_reads: list[tuple[HostAccess, object]] = []
        self.at_once: dict[int, int] = {}  # for a task whose calls wait for each other, the blocks that ran together
        self.with_leftovers: Container[int] = ()  # the C++ tasks whose tile memory does not start as zeros
        self.backwards = False  # whether a reference run with pausing tasks starts the latest task first
        self._tasks, self._buffers = tasks, buffers
        self.snapshots = snapshots or Snapshots(0, 0, Page(range(0), range(0)))  # the default records nothing
        self._heaps: dict[tuple[int, int], Heap] = {}  # by chip and ring
        self._is_sized = False
        self._made: dict[int, set[int]] = {}  # for each running task, the blocks that C++ kernels have run
        self._evicted: set[int] = set()  # buffers whose memory has been reused for another buffer
        pausing = pausing_tasks(tasks, buffers) if self.memory.shared else ()
        self.pausing = RealCalls(tasks, pausing, self.memory, self.prepare) if pausing else None
        self.snapshots.shares_copies = not pausing

    def size_heaps(self, sizes: Sequence[int]) -> None:
        """Create each ring's heap, no larger than the Program's outputs need."""
        if self._is_sized:  # by an earlier dispatch
            return
        needed, self._is_sized = Counter[tuple[int, int]](), True
        for task in self._tasks:
            for output in task.outputs:
                needed[task.chip, task.ring] += self._buffers[output].nbytes
        self._heaps = {key: Heap(min(sizes[key[1]], total), self.memory.shared) for key, total in needed.items()}

    def allocate(self, task: TaskRecord, address: int | None = None) -> None:
        """Place the task's outputs at `address` in its ring's heap. Without an address, each gets its own memory."""
        for output in task.outputs:
            buffer = self._buffers[output]
            if address is None or not buffer.nbytes:
                self.memory.place(buffer)
                continue
            heap = self._heaps[task.chip, task.ring]
            for old in heap.claim(address, address + buffer.nbytes, output):
                self._evicted.add(old)
                self._keep_final(old)
            self.memory.place(buffer, heap, address)
            address += buffer.nbytes

    def stage(self, task: TaskRecord) -> None:
        """Record the inputs of a task that is dispatched before its producers end, as upstream's dump does."""
        self.snapshots.take(task, STAGED, self.memory.array, self._evicted)

    def call(self, task: TaskRecord, kernel: Kernel, block: int, sub_block: int) -> None:
        """Make one kernel call of the task."""
        if isinstance(kernel.function, NativeCode):
            self.call_native(task, LaneCall(kernel, block, sub_block), record=False)
            return
        arrays = self.memory.arrays(task.args)
        if task.index in self.at_once or self.caller.waits(task):
            self._call_together(task, arrays)
            return
        self.snapshots.before(task, block, self.memory.array, self._evicted)
        self.caller.call(task, kernel, arrays, block, sub_block)

    def _call_together(self, task: TaskRecord, arrays: list[Array]) -> None:
        if task.index not in self.at_once:
            for block in range(task.blocks):
                self.snapshots.before(task, block, self.memory.array, self._evicted)
            self.at_once[task.index] = self.caller.call_together(task, arrays)

    def call_native(self, task: TaskRecord, first: LaneCall, record: bool) -> list[CallRecord]:
        """Call a C++ kernel, and return the records of what it accessed if `record` is true.

        The kernel may wait for other blocks or sub-blocks of its task. Those calls are then made now, and skipped
        later.
        """
        made = self._made.setdefault(task.index, set())
        if first.block in made:
            return []
        tensors = self.passed(task)

        def blocks() -> Iterator[list[LaneCall]]:
            for sub_blocks in blocks_from(task, first, made):
                self.snapshots.before(task, sub_blocks[0].block, self.memory.array, self._evicted)
                yield sub_blocks

        code = native_code(first.kernel)
        assert code is not None
        earlier = len(made)
        records = code.run(task, tensors, blocks(), "accesses" if record else self._mode_of(task))
        if earlier == first.block and len(made) > earlier + 1:  # so it waited for a block that is dispatched later
            self.at_once[task.index] = max(self.at_once.get(task.index, 0), len(made) - earlier)
        return records

    def prepare(self, task: TaskRecord, block: int) -> tuple[list[Passed], RunMode]:
        """Record the arguments of a pausing task before one of its calls starts. Return them, and how to run it."""
        self.snapshots.before(task, block, self.memory.array, self._evicted)
        return self.passed(task), self._mode_of(task)

    def _mode_of(self, task: TaskRecord) -> RunMode:
        return "leftovers" if task.index in self.with_leftovers else "plain"

    def passed(self, task: TaskRecord) -> list[Passed]:
        """Describe the task's tensor arguments in the form that a C++ kernel receives them."""
        address, buffers = self.memory.address, self._buffers
        return [
            Passed(view, arg.new_handle, address(view.buffer), buffers[view.buffer], arg.tag is not Tag.INPUT)
            for arg in task.args
            if (view := arg.view) is not None
        ]

    def complete(self, task: TaskRecord) -> None:
        """Record the task's outputs, after all of its kernel calls have returned."""
        self._made.pop(task.index, None)
        if self.pausing and task.index in self.pausing.tasks:
            self.pausing.finish(task)
        self.snapshots.take(task, AFTER_COMPLETION, self.memory.array, self._evicted)
        for arg in task.args:
            if arg.tag is not Tag.INPUT and arg.view and arg.view.buffer in self._evicted:
                self._keep_final(arg.view.buffer)

    def access(self, access: HostAccess) -> object:
        """Read or write one element for the orchestration, and return the element's value."""
        element = self.memory.array(access.view, access.writes)
        if access.writes:
            element[0] = access.value
            self.snapshots.forget(access.view.buffer, self._evicted)
            if access.view.buffer in self._evicted:
                self._keep_final(access.view.buffer)
        elif bits(element).tobytes() != access.value.tobytes():
            self.changed_reads.append((access, element[0]))
        return element[0]

    def holds(self, predicate: Predicate) -> bool:
        """Return whether a task's predicate is true for the current contents of memory."""
        element = self.memory.array(predicate.view)
        signed_bits = int(element.view(f"i{element.itemsize}")[0])  # as upstream, whatever the dtype
        compare, target = COMPARISONS[predicate.operator], predicate.target
        holds = bool(compare(signed_bits, target))
        if not element.dtype.names and holds != compare(value := element.item(), target):
            notify(
                f"The predicate {value} {predicate.operator} {target} counts as {holds}, because the runtime reads "
                f"the bits of this {element.dtype} element as a signed integer. "
                "Use a signed integer tensor in the predicate."
            )
        return holds

    def retire(self, buffer: int) -> None:
        """Record the final values of a buffer that nothing uses any more, and free its memory."""
        self._keep_final(buffer)
        self.memory.free(buffer)

    def _keep_final(self, index: int) -> None:
        buffer = self._buffers[index]
        self.snapshots.final(buffer, self.memory.array(buffer.whole))


def perform(op: Op, executor: Executor) -> None:
    """Execute one operation of a Program: a whole task, or a read or write by the orchestration."""
    if isinstance(op, HostAccess):
        executor.access(op)
    elif isinstance(op, TaskRecord):
        executor.allocate(op)
        if op.runs_kernel and (op.predicate is None or executor.holds(op.predicate)):
            for block in range(op.blocks):
                for kernel, sub_block in sub_blocks_of(op):
                    executor.call(op, kernel, block, sub_block)
            executor.complete(op)


def buffers_of(op: Op, written_only: bool = False) -> Iterable[int]:
    """Yield the buffers that an operation uses, or only those that it may write."""
    if isinstance(op, HostAccess) and (op.writes or not written_only):
        yield op.view.buffer
    elif isinstance(op, TaskRecord):
        for arg in op.args:
            if arg.view is not None and not (written_only and arg.tag is Tag.INPUT):
                yield arg.view.buffer
        if op.predicate and not written_only:
            yield op.predicate.view.buffer
        yield from (scalar.buffer for scalar in op.scalars if type(scalar) is Address)
