"""What kernels really write, found by watching the reference run."""

from dataclasses import dataclass, field

import numpy as np
from msgspec import Struct

from simpler_nb.machine.calls import call_kernel, wrote_input
from simpler_nb.machine.executor import Executor
from simpler_nb.machine.probes import Call
from simpler_nb.program.dtypes import Array, Mask, bits
from simpler_nb.program.errors import KernelFailure
from simpler_nb.program.geometry.view import View
from simpler_nb.program.kernel import Kernel
from simpler_nb.program.records import Program, Tag, TaskRecord


class PackedMask(Struct, frozen=True, gc=False):
    packed: bytes

    @classmethod
    def of(cls, mask: Mask) -> "PackedMask":
        return cls(np.packbits(mask).tobytes())

    def over(self, view: View) -> Mask:
        return np.unpackbits(np.frombuffer(self.packed, np.uint8), count=view.size).view(bool).reshape(view.shape)


class BlockOverlap(Struct, frozen=True):
    """Two blocks of one task, or two lanes of one block, wrote the same elements of an argument."""

    task: int
    arg: int
    blocks: tuple[int, int]
    elements: PackedMask


@dataclass
class Observations:
    """Arguments are named by (task, position)."""

    ran: set[int] = field(default_factory=set)
    partial_writes: dict[tuple[int, int], PackedMask] = field(default_factory=dict)
    input_writes: set[tuple[int, int]] = field(default_factory=set)
    reads_only_what_it_writes: set[tuple[int, int]] = field(default_factory=set)
    poison_matters: set[tuple[int, int]] = field(default_factory=set)
    block_overlaps: list[BlockOverlap] = field(default_factory=list)
    failure: KernelFailure | None = None

    def written(self, task: TaskRecord, position: int) -> Mask | None:
        """The elements that the task wrote through an argument; None for all. For a task not seen, as declared."""
        arg, key = task.args[position], (task.index, position)
        assert arg.view is not None
        if key in self.partial_writes:
            return self.partial_writes[key].over(arg.view)
        wrote = arg.tag.writes or (task.index in self.ran and (arg.tag is Tag.NO_DEP or key in self.input_writes))
        return None if wrote else np.zeros(arg.view.shape, bool)


class Observer(Executor):
    def __init__(self, program: Program) -> None:
        super().__init__(program.tasks, program.buffers)
        self.observations = Observations()
        self._writer: dict[int, Array] = {}  # for the current task's arguments: which call wrote each element
        self._calls: list[int] = []  # the block of each call so far; calls count from 1
        self._independent = True

    def call(self, task: TaskRecord, kernel: Kernel, block: int, lane: int) -> None:
        views = [arg.view for arg in task.args if arg.view is not None]
        arrays = self.arrays(task)
        before = {position: array.copy() for position, array in enumerate(arrays) if array.flags.writeable}
        call = Call(task, kernel, block, lane, views, arrays, before)
        try:
            call_kernel(task, kernel, arrays, block, lane)
        except KernelFailure as error:
            if not wrote_input(error.__cause__):
                raise
            for position, old in before.items():
                arrays[position][...] = old
            for position in call.written_inputs():
                arrays[position] = self.memory.array(views[position], writable=True)
                before[position] = arrays[position].copy()
                self.observations.input_writes.add((task.index, position))
            call_kernel(task, kernel, arrays, block, lane)
        written = {position: bits(arrays[position]) != bits(old) for position, old in before.items()}
        if not all(mask.all() for mask in written.values()):
            self._independent &= call.find_silent_writes(written)
        self.observations.poison_matters.update((task.index, position) for position in call.poison_used(written))
        self._credit(task, block, written)

    def complete(self, task: TaskRecord) -> None:
        seen = self.observations
        seen.ran.add(task.index)
        for position, writer in self._writer.items():
            key = (task.index, position)
            if not writer.all():
                seen.partial_writes[key] = PackedMask.of(writer > 0)
                if self._independent and writer.any():
                    seen.reads_only_what_it_writes.add(key)
        self._writer, self._calls, self._independent = {}, [], True

    def _credit(self, task: TaskRecord, block: int, written: dict[int, Mask]) -> None:
        self._calls.append(block)
        overlaps = self.observations.block_overlaps
        for position, mask in written.items():
            writer = self._writer.setdefault(position, np.zeros(mask.shape, np.int32))
            known = any((each.task, each.arg) == (task.index, position) for each in overlaps[-len(task.args) :])
            if not known and (again := mask & (writer > 0)).any():
                blocks = (self._calls[writer[again][0] - 1], block)
                overlaps.append(BlockOverlap(task.index, position, blocks, PackedMask.of(again)))
            writer[mask] = len(self._calls)
