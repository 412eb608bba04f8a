"""What kernels really write, found by watching the reference run.

An element that changed was written. One that did not may have been written with the value it had, so the call is
repeated on a copy in which those elements are disturbed: the ones that come back as they were left were not written.
If the repeat also gives the same results, the kernel did not read them either. In the same way, a call that is given
poison is repeated with zeros in its place, to see whether the poison matters.
"""

import contextlib
import io
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from msgspec import Struct

from simpler_nb.machine.calls import call_kernel, invoke, wrote_input
from simpler_nb.machine.executor import Executor
from simpler_nb.program.dtypes import Array, Mask, bits, is_poison, poison_bits
from simpler_nb.program.elements import Canvas, project
from simpler_nb.program.errors import KernelError
from simpler_nb.program.kernel import Kernel
from simpler_nb.program.records import Program, Tag, Task
from simpler_nb.program.view import View


class PackedMask(Struct, frozen=True, gc=False):
    packed: bytes

    @classmethod
    def of(cls, mask: Mask) -> "PackedMask":
        return cls(np.packbits(mask).tobytes())

    def over(self, view: View) -> Mask:
        return np.unpackbits(np.frombuffer(self.packed, np.uint8), count=view.size).view(bool).reshape(view.shape)


class BlockOverlap(Struct, frozen=True):
    """Two blocks of one task wrote the same elements of an argument."""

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
    failure: KernelError | None = None

    def written(self, task: Task, position: int) -> Mask | None:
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
        self._writer: dict[int, Array] = {}  # for the current task's arguments: 1 + the block that wrote each element
        self._independent = True

    def call(self, task: Task, kernel: Kernel, block: int, lane: int) -> None:
        views = [arg.view for arg in task.args if arg.view is not None]
        arrays = self.arrays(task)
        before = {at: array.copy() for at, array in enumerate(arrays) if array.flags.writeable}
        try:
            call_kernel(task, kernel, arrays, block, lane)
        except KernelError as error:
            if not wrote_input(error.__cause__):
                raise
            for position, old in before.items():
                arrays[position][...] = old
            arrays = [self.memory.array(view, writable=True) for view in views]
            before = {position: array.copy() for position, array in enumerate(arrays)}
            call_kernel(task, kernel, arrays, block, lane)
        call = _Call(task, kernel, block, lane, views, arrays, before)
        written = {position: bits(arrays[position]) != bits(old) for position, old in before.items()}
        if not all(mask.all() for mask in written.values()):
            self._independent &= call.find_silent_writes(written)
        for position, arg in enumerate(task.args):
            if arg.tag.reads and call.depends_on_poison(position, written):
                self.observations.poison_matters.add((task.index, position))
        self._credit(task, block, views, written)

    def complete(self, task: Task) -> None:
        seen = self.observations
        seen.ran.add(task.index)
        for position, writer in self._writer.items():
            key, tag = (task.index, position), task.args[position].tag
            if tag is Tag.INPUT:
                if not writer.any():
                    continue
                seen.input_writes.add(key)
            if not writer.all():
                seen.partial_writes[key] = PackedMask.of(writer > 0)
                if self._independent and writer.any():
                    seen.reads_only_what_it_writes.add(key)
        self._writer, self._independent = {}, True

    def _credit(self, task: Task, block: int, views: list[View], written: dict[int, Mask]) -> None:
        for position, mask in written.items():
            if task.args[position].tag is Tag.INPUT:  # not what the task wrote through a writable alias of it
                for other, view in enumerate(views):
                    if view.buffer == views[position].buffer and task.args[other].tag is not Tag.INPUT:
                        mask = mask & ~project(view, None, views[position])
            writer = self._writer.setdefault(position, np.zeros(mask.shape, np.int16))
            if block and (again := mask & (writer > 0) & (writer != block + 1)).any():
                overlaps = self.observations.block_overlaps
                if not any((known.task, known.arg) == (task.index, position) for known in overlaps[-len(views) :]):
                    blocks = (int(writer[again][0]) - 1, block)
                    overlaps.append(BlockOverlap(task.index, position, blocks, PackedMask.of(again)))
            writer[mask] = block + 1


class _Call(Struct):
    """A kernel call that has happened, and can be repeated on copies. `before` holds the writable arguments."""

    task: Task
    kernel: Kernel
    block: int
    lane: int
    views: list[View]
    results: list[Array]
    before: dict[int, Array]

    def find_silent_writes(self, written: dict[int, Mask]) -> bool:
        """Add to `written` what was written with the value it had. Returns whether the rest went unread."""
        copies = self._copies(self.before)
        for position, old in self.before.items():
            untouched = ~written[position]
            bits(copies[position])[untouched] = _disturbed(old[untouched])
        planted = {position: copies[position].copy() for position in self.before}
        if not self._repeat(copies):
            return False
        for position, mask in written.items():
            mask |= bits(copies[position]) != bits(planted[position])
        return self._agrees(copies, written)

    def depends_on_poison(self, position: int, written: dict[int, Mask]) -> bool:
        poison = is_poison(self.before.get(position, self.results[position]))
        if not poison.any():
            return False
        copies = self._copies([*self.before, position])
        bits(copies[position])[poison] = 0
        return not (self._repeat(copies) and self._agrees(copies, written))

    def _copies(self, positions: Iterable[int]) -> list[Array]:
        """The arguments as they were. Those on the buffers at `positions` are private, and alias as the originals."""
        copies = list(self.results)
        for buffer in {self.views[position].buffer for position in positions}:
            views = {position: view for position, view in enumerate(self.views) if view.buffer == buffer}
            canvas = Canvas(views.values(), next(iter(views.values())).dtype)
            for position in sorted(views, key=lambda position: position in self.before):
                copies[position] = canvas[views[position]]
                copies[position][...] = self.before.get(position, self.results[position])
        return copies

    def _repeat(self, copies: list[Array]) -> bool:
        try:
            with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
                invoke(self.task, self.kernel, copies, self.block, self.lane)
        except Exception:  # so it does depend on what was changed
            return False
        return True

    def _agrees(self, copies: list[Array], written: dict[int, Mask]) -> bool:
        return all((bits(copies[at]) == bits(self.results[at]))[mask].all() for at, mask in written.items())


def _disturbed(values: Array) -> Array:
    """The bits of values that differ from these: poison, or something else where they are poison already."""
    if values.dtype == bool:
        return np.asarray(bits(values) == 0, np.uint8)
    unusual = poison_bits(values.dtype) >> 1 | 1  # a finite number in every float type
    return np.array([poison_bits(values.dtype), unusual], bits(values).dtype)[is_poison(values).view(np.uint8)]
