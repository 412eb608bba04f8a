"""The interface between the model and a C++ kernel, which runs in another process on shared memory."""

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
    """A tensor argument for a C++ kernel. `address` is where its buffer starts on the shared heap."""

    view: View
    new_handle: Alias | None
    address: int
    buffer: Buffer
    writable: bool


class LaneCall(Struct, frozen=True, gc=False):
    """One call of one kernel: which block it is for, and which vector core of the cluster it runs on."""

    kernel: Kernel
    block: int
    lane: int


Edges = tuple[int, ...] | None  # of a Spans in the argument's buffer; None for the whole view


class Touched(Struct, frozen=True, array_like=True, gc=False):
    """The bytes of one argument that one call accessed.

    Each site is the address of the kernel's first instruction that made such an access, or 0 if there was none.
    """

    read: Edges  # before the call itself wrote it
    written: Edges
    added: Edges  # atomically
    scalar: Edges  # those of the writes that went through a raw pointer
    queued: Edges  # those that filled the slots of a FIFO
    beyond: tuple[int, ...]  # read in this buffer, outside every view of the task
    read_site: int
    write_site: int
    beyond_site: int
    cached: tuple[int, ...]  # written through a raw pointer, and not written back with dcci
    cached_site: int


class CallRecord(Struct, frozen=True, gc=False):
    """The record of one kernel call: what it did to each argument, and its instructions."""

    call: LaneCall
    arguments: tuple[Touched, ...]
    signals: bool  # whether it waited for another call, or used a FIFO
    call_trace: InstructionTrace


class TileBytes(Struct, frozen=True, gc=False):
    """The bytes that a tile takes in one of the core's memories."""

    memory: str
    start: int
    end: int

    def covers(self, other: "TileBytes") -> bool:
        return self.memory == other.memory and self.start <= other.start and other.end <= self.end


class InstructionResult(Struct, frozen=True, gc=False):
    """One instruction that has run. `digests` are hashes of what it wrote. A store sends its result out of the core.

    For a conversion, `halfway` has the values that it was given which may lie halfway between two of its results.
    """

    name: str
    source: SourceLine | None
    reads: tuple[TileBytes, ...]
    writes: tuple[TileBytes, ...]
    digests: tuple[int, ...]
    is_store: bool
    has_nan: bool = False
    has_infinity: bool = False
    halfway: tuple[float, ...] = ()
    rounding: int | None = None  # the number of a TCVT's RoundMode


StopKind = Literal[
    "kernel_error", "outside_view", "input_write", "unfinished", "tile_overflow", "negative_extent", "missing_argument"
]
# What a run of a task does besides computing: record its accesses, or its instructions' results; or start tile memory
# with leftovers instead of zeros.
RunMode = Literal["plain", "accesses", "results", "leftovers"]


class KernelStop(KernelFailure):
    """A C++ kernel crashed, did not end, or was stopped before an access that would do harm.

    `kind` is the kind of finding to report. `access` is what the kernel was about to touch, as a view of the buffer of
    argument `arg`.
    """

    kind: StopKind = "kernel_error"
    source: SourceLine | None = None
    does = printed = ""
    arg = -1
    access: View | None = None


class NativeCode(SelfLimited, ABC):
    """The compiled code of a C++ kernel. `sources` lists the files that it was compiled from."""

    sources: Sources
    uses_signals = False  # whether it has a TNOTIFY, a TWAIT or a TTEST, or may defer its completion

    @property
    @abstractmethod
    def source_file(self) -> str:
        """The path of the kernel's own C++ file."""

    @property
    @abstractmethod
    def source_lines(self) -> list[str]:
        """The lines of that file, as they were when it was compiled."""

    @abstractmethod
    def __call__(self, *args: Any, block: Block) -> None:
        """Call the kernel on numpy arrays, as a Python kernel is called."""

    @abstractmethod
    def run(
        self, task: TaskRecord, tensors: Sequence[Passed], blocks: Iterator[list[LaneCall]], mode: RunMode
    ) -> list[CallRecord]:
        """Run the first block, and start another whenever all started blocks are waiting. Raises KernelStop."""

    @abstractmethod
    def run_on_copies(self, task: TaskRecord, arrays: Sequence[Array], blocks: Iterator[list[LaneCall]]) -> None:
        """Like `run`, but on arrays outside the model's memory. They are copied in, and back afterwards."""

    @abstractmethod
    def results_on_copies(
        self, task: TaskRecord, arrays: Sequence[Array], blocks: Iterator[list[LaneCall]]
    ) -> list[list[InstructionResult]]:
        """Run on copies of these arrays, which stay as they are. Return the instructions' results for each call."""

    @abstractmethod
    def line_at(self, site: int) -> SourceLine | None:
        """Return the source line of an address in the kernel's code."""


def native_code(kernel: Kernel | None) -> NativeCode | None:
    """Return a kernel's compiled code, or None if it is not a C++ kernel."""
    return kernel.function if kernel and isinstance(kernel.function, NativeCode) else None


def call_on_copies(task: TaskRecord, arrays: Sequence[Array], wanted: Iterable[int]) -> None:
    """Run the `wanted` blocks of a C++ task on these arrays. Other blocks run only if they are waited for."""
    slot, kernel = next((slot, kernel) for slot, kernel in enumerate(task.kernels) if kernel)
    code, made = native_code(kernel), set[int]()
    assert code is not None
    for block in wanted:
        if block not in made:
            code.run_on_copies(task, arrays, blocks_from(task, LaneCall(kernel, block, int(slot == 2)), made))


def results_on_copies(task: TaskRecord, arrays: Sequence[Array], block: int) -> list[list[InstructionResult]]:
    """Run one block of a C++ task on copies of these arrays, and return the instructions' results for each call."""
    slot, kernel = next((slot, kernel) for slot, kernel in enumerate(task.kernels) if kernel)
    code = native_code(kernel)
    assert code is not None
    return code.results_on_copies(task, arrays, blocks_from(task, LaneCall(kernel, block, int(slot == 2)), set()))


def blocks_from(task: TaskRecord, first: LaneCall, made: set[int]) -> Iterator[list[LaneCall]]:
    """Yield the calls of each block, starting with the block of `first`, and add each block's number to `made`.

    The calls of one block start together, because they may share a FIFO.
    """
    slots = list(zip(task.kernels, (0, 0, 1), strict=True)) if task.kind == "mix" else [(first.kernel, first.lane)]
    slots.sort(key=lambda slot: slot != (first.kernel, first.lane))
    for block in chain([first.block], range(task.blocks)):
        if block not in made:
            made.add(block)
            yield [LaneCall(kernel, block, lane) for kernel, lane in slots if kernel and native_code(kernel)]


def is_native(task: TaskRecord) -> bool:
    """Whether the task has kernels, and all of them are C++."""
    return task.runs_kernel and all(native_code(kernel) for kernel in task.kernels if kernel)


def format_call(task: TaskRecord, kernel: Kernel, block: int) -> str:
    """Name one kernel call, for the start of a message."""
    where = f" (submitted at {task.source})" if task.source else ""
    return f"Kernel {kernel.name} of task {task.label}{f', block {block}' if task.blocks > 1 else ''}{where}"
