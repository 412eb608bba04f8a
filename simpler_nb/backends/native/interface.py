"""What the machine needs of a real kernel, which runs in another process on memory that it shares with this one."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, Literal

from msgspec import Struct

from simpler_nb.backends.sources import Sources
from simpler_nb.model.dtypes import Array
from simpler_nb.model.errors import KernelFailure
from simpler_nb.model.geometry.view import Buffer, View
from simpler_nb.model.instructions import InstructionTrace
from simpler_nb.model.kernel import Block, Kernel, SelfLimited
from simpler_nb.model.program import Alias, SourceLine, TaskRecord


class Passed(Struct, frozen=True, gc=False):
    """A tensor argument. `address` is its buffer's, on the shared heap."""

    view: View
    new_handle: Alias | None
    address: int
    buffer: Buffer
    writable: bool


class LaneCall(Struct, frozen=True, gc=False):
    kernel: Kernel
    block: int
    lane: int


Edges = tuple[int, ...] | None  # of a Spans in the argument's buffer; None for the whole view


class Touched(Struct, frozen=True, array_like=True, gc=False):
    """What one call did to one argument. A site is the place in the kernel's code that did it first, or 0."""

    read: Edges  # before the call itself wrote it
    written: Edges
    added: Edges  # atomically
    scalar: Edges  # those of the writes that went through a raw pointer
    queued: Edges  # those that filled the slots of a FIFO
    beyond: tuple[int, ...]  # read in this buffer, outside every view of the task
    read_site: int
    write_site: int
    beyond_site: int


class CallRecord(Struct, frozen=True, gc=False):
    """What one call did to each argument."""

    call: LaneCall
    arguments: tuple[Touched, ...]
    signals: bool  # whether it waited for another call, or used a FIFO
    call_trace: InstructionTrace


StopKind = Literal["kernel_error", "outside_view", "input_write", "unfinished", "tile_overflow"]


class KernelStop(KernelFailure):
    """A real kernel crashed, never ended, or was stopped before an access that would do harm.

    `kind` is the finding's. `access` is what it was about to touch, as a view of argument `arg`'s buffer.
    """

    kind: StopKind = "kernel_error"
    source: SourceLine | None = None
    does = printed = ""
    arg = -1
    access: View | None = None


class NativeCode(SelfLimited, ABC):
    """The function of a real Kernel. `sources` is what it was compiled from."""

    sources: Sources

    @abstractmethod
    def __call__(self, *args: Any, block: Block) -> None:
        """On numpy arrays, like any kernel."""

    @abstractmethod
    def run(
        self, task: TaskRecord, tensors: Sequence[Passed], blocks: Iterator[list[LaneCall]], record: bool
    ) -> list[CallRecord]:
        """Starts the first block, and takes another whenever all so far are waiting. Raises KernelStop."""

    @abstractmethod
    def run_on_copies(self, task: TaskRecord, arrays: Sequence[Array], blocks: Iterator[list[LaneCall]]) -> None:
        """The same on loose arrays, which are laid out as the task's views for the time of the call."""

    @abstractmethod
    def line_at(self, site: int) -> SourceLine | None:
        """For a site that a Touched gives."""


def native_code(kernel: Kernel | None) -> NativeCode | None:
    return kernel.function if kernel and isinstance(kernel.function, NativeCode) else None


def call_on_copies(task: TaskRecord, arrays: Sequence[Array], wanted: Iterable[int]) -> None:
    """These blocks of a task whose kernels are all real, on loose arrays. Others run only if they are waited for."""
    slot, kernel = next((slot, kernel) for slot, kernel in enumerate(task.kernels) if kernel)
    code, made = native_code(kernel), set[int]()
    assert code is not None
    for block in wanted:
        if block not in made:
            code.run_on_copies(task, arrays, blocks_from(task, LaneCall(kernel, block, int(slot == 2)), made))


def blocks_from(task: TaskRecord, first: LaneCall, made: set[int]) -> Iterator[list[LaneCall]]:
    """Give the real kernels of the first call's block, then those of each other block, and add each to `made`.

    The lanes of one block start together, since they may share a FIFO.
    """
    slots = list(zip(task.kernels, (0, 0, 1), strict=True)) if task.kind == "mix" else [(first.kernel, first.lane)]
    slots.sort(key=lambda slot: slot != (first.kernel, first.lane))
    for block in chain([first.block], range(task.blocks)):
        if block not in made:
            made.add(block)
            yield [LaneCall(kernel, block, lane) for kernel, lane in slots if kernel and native_code(kernel)]


def is_native(task: TaskRecord) -> bool:
    return task.runs_kernel and all(native_code(kernel) for kernel in task.kernels if kernel)


def format_call(task: TaskRecord, kernel: Kernel, block: int) -> str:
    where = f" (submitted at {task.source})" if task.source else ""
    return f"Kernel {kernel.name} of task {task.label}{f', block {block}' if task.blocks > 1 else ''}{where}"
