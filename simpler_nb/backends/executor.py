"""Does to memory what the scheduler decides. A kernel call takes effect at the moment that it finishes."""

from collections.abc import Iterator, Sequence

from simpler_nb.backends.memory import Heap, Memory
from simpler_nb.backends.native.interface import CallRecord, LaneCall, NativeCode, Passed, blocks_from, native_code
from simpler_nb.backends.numpy.caller import Caller
from simpler_nb.backends.snapshots import AFTER_COMPLETION, STAGED, Page, Snapshots
from simpler_nb.model.dtypes import Array, bits
from simpler_nb.model.geometry.view import Buffer
from simpler_nb.model.kernel import Kernel
from simpler_nb.model.program import COMPARISONS, HostAccess, Predicate, Tag, TaskRecord
from simpler_nb.simulator.scheduler import DryExecutor
from simpler_nb.support.notices import notify


class Executor(DryExecutor):
    def __init__(
        self, tasks: Sequence[TaskRecord], buffers: Sequence[Buffer], caller: Caller, snapshots: Snapshots | None = None
    ) -> None:
        self.memory, self.caller = Memory(buffers), caller
        self.memory.shared = any(native_code(kernel) for slots in {task.kernels for task in tasks} for kernel in slots)
        self.changed_reads: list[tuple[HostAccess, object]] = []
        self.at_once: dict[int, int] = {}  # for a task whose calls wait for each other, the blocks that ran together
        self._tasks, self._buffers = tasks, buffers
        self.snapshots = snapshots or Snapshots(0, 0, Page(range(0), range(0)))  # which keep nothing
        self._heaps: list[Heap] = []
        self._made: dict[int, set[int]] = {}  # the blocks that real kernels have run, of each task under way
        self._evicted: set[int] = set()  # buffers whose bytes now belong to another

    def size_heaps(self, sizes: Sequence[int]) -> None:
        needed = [0] * len(sizes)
        for task in self._tasks:
            for output in task.outputs:
                needed[task.ring] += self._buffers[output].nbytes
        self._heaps = [Heap(min(size, total), self.memory.shared) for size, total in zip(sizes, needed, strict=True)]

    def allocate(self, task: TaskRecord, address: int | None = None) -> None:
        """Place the task's outputs at an address of its ring's heap, or each in memory of its own."""
        for output in task.outputs:
            buffer = self._buffers[output]
            if address is None or not buffer.nbytes:
                self.memory.place(buffer)
                continue
            heap = self._heaps[task.ring]
            for old in heap.claim(address, address + buffer.nbytes, output):
                self._evicted.add(old)
                self._keep_final(old)
            self.memory.place(buffer, heap, address)
            address += buffer.nbytes

    def stage(self, task: TaskRecord) -> None:
        """It is dispatched before its producers have ended, and upstream dumps its inputs now."""
        self.snapshots.take(task, STAGED, self.memory.array, self._evicted)

    def call(self, task: TaskRecord, kernel: Kernel, block: int, lane: int) -> None:
        if isinstance(kernel.function, NativeCode):
            self.call_native(task, LaneCall(kernel, block, lane), record=False)
            return
        arrays = self.memory.arrays(task.args)
        if task.index in self.at_once or self.caller.waits(task):
            self._call_together(task, arrays)
            return
        self.snapshots.before(task, block, self.memory.array, self._evicted)
        self.caller.call(task, kernel, arrays, block, lane)

    def _call_together(self, task: TaskRecord, arrays: list[Array]) -> None:
        if task.index not in self.at_once:
            for block in range(task.blocks):
                self.snapshots.before(task, block, self.memory.array, self._evicted)
            self.at_once[task.index] = self.caller.call_together(task, arrays)

    def call_native(self, task: TaskRecord, first: LaneCall, record: bool) -> list[CallRecord]:
        """A real kernel may wait for other lanes or blocks of its task. Those are then made now, and skipped later."""
        made = self._made.setdefault(task.index, set())
        if first.block in made:
            return []
        tensors = self.passed(task)

        def blocks() -> Iterator[list[LaneCall]]:
            for lanes in blocks_from(task, first, made):
                self.snapshots.before(task, lanes[0].block, self.memory.array, self._evicted)
                yield lanes

        code = native_code(first.kernel)
        assert code is not None
        earlier = len(made)
        records = code.run(task, tensors, blocks(), record)
        if earlier == first.block and len(made) > earlier + 1:  # so it waited for a block that is dispatched later
            self.at_once[task.index] = max(self.at_once.get(task.index, 0), len(made) - earlier)
        return records

    def passed(self, task: TaskRecord) -> list[Passed]:
        address, buffers = self.memory.address, self._buffers
        return [
            Passed(view, arg.new_handle, address(view.buffer), buffers[view.buffer], arg.tag is not Tag.INPUT)
            for arg in task.args
            if (view := arg.view) is not None
        ]

    def complete(self, task: TaskRecord) -> None:
        """Every kernel call of the task has returned."""
        self._made.pop(task.index, None)
        self.snapshots.take(task, AFTER_COMPLETION, self.memory.array, self._evicted)
        for arg in task.args:
            if arg.tag is not Tag.INPUT and arg.view and arg.view.buffer in self._evicted:
                self._keep_final(arg.view.buffer)

    def access(self, access: HostAccess) -> object:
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
        element = self.memory.array(predicate.view)
        signed_bits = int(element.view(f"i{element.itemsize}")[0])  # as upstream, whatever the dtype
        compare, target = COMPARISONS[predicate.operator], predicate.target
        holds = bool(compare(signed_bits, target))
        if not element.dtype.names and holds != compare(value := element.item(), target):
            notify(
                f"The predicate {value} {predicate.operator} {target} counts as {holds}, because the runtime reads "
                f"the bits of this {element.dtype} element as a signed integer. Test a signed integer tensor."
            )
        return holds

    def retire(self, buffer: int) -> None:
        """Free a private buffer that nothing uses any more."""
        self._keep_final(buffer)
        self.memory.free(buffer)

    def _keep_final(self, index: int) -> None:
        buffer = self._buffers[index]
        self.snapshots.final(buffer, self.memory.array(buffer.whole))
