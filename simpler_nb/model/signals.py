"""What kernel calls did to signals, and what they touched in between.

A *signal* is a 32-bit counter in global memory. One call changes it with TNOTIFY, and another waits for it with TWAIT
or TTEST. A task *pauses* if its kernels use signals or reach a window: its calls then run in turns with other calls.
"""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from simpler_nb.model.geometry.spans import Spans
from simpler_nb.model.instructions import InstructionTrace
from simpler_nb.model.program import COMPARISONS, Program, SourceLine

CallKey = tuple[int, int, int]  # a task, a block, and the kernel's slot in the task
Cell = tuple[int, ...]  # a signal's buffer and its first byte. An analysis may add more numbers to tell cells apart
CELL_BYTES = 4
SignalKind = Literal["add", "set", "wait", "test", "defer", "push", "pop", "free", "spin", "block"]
"""Why a call paused.

add, set         It has sent a signal with TNOTIFY.
wait, test       It is about to look at a signal, with TWAIT or TTEST.
defer            It has returned, and its task completes only when a signal has reached a value.
push, pop, free  It has used the FIFO whose number is `value`.
spin, block      It keeps reading one address, or its FIFO is full or empty. These two are never recorded.
"""
SENDS, WAITS, FIFO_USES = ("add", "set"), ("wait", "test", "defer"), ("push", "pop", "free")
TouchUse = Literal["read", "write", "add"]
_WANTED = {"==": "exactly", "!=": "anything but", ">": "more than", "<": "less than", ">=": "at least", "<=": "at most"}


class Address(int):
    """A scalar argument that points into a buffer. Its own value is the offset, in bytes."""

    buffer: int

    @classmethod
    def of(cls, buffer: int, offset: int) -> "Address":
        """Return the address of a byte in a buffer."""
        address = cls(offset)
        address.buffer = buffer
        return address


class Signal(Struct, frozen=True, gc=False):
    """One use of a signal or a FIFO by a kernel call.

    `seen` has each cell's value just before. `position` is the instruction's place in the call's trace, or -1. `tick`
    numbers all that happened in the recorded run.
    """

    kind: SignalKind
    cells: tuple[Cell, ...] = ()
    value: int = 0
    comparison: str = ""
    source: SourceLine | None = None
    seen: tuple[int, ...] = ()
    position: int = -1
    tick: int = 0

    def accepts(self, value: int) -> bool:
        """Whether a cell with this value lets the wait end."""
        return bool(COMPARISONS[self.comparison](value, self.value))

    def applied_to(self, value: int) -> int:
        """Return the value of a cell after this notification."""
        return self.value if self.kind == "set" else value + self.value

    @property
    def wanted(self) -> str:
        """What a wait asks for, such as "at least 3"."""
        return f"{_WANTED[self.comparison]} {self.value}"


class Touch(Struct, frozen=True, gc=False):
    """The bytes of one buffer that one instruction touched. `position` and `tick` are as in a Signal."""

    buffer: int
    spans: Spans
    use: TouchUse
    by_pointer: bool
    source: SourceLine | None
    position: int
    tick: int


class CallLog(Struct, frozen=True, eq=False):
    """What one call of a pausing task did, in its own order."""

    key: CallKey
    signals: tuple[Signal, ...]
    touches: tuple[Touch, ...] = ()
    call_trace: InstructionTrace | None = None


class Standstill(Struct, frozen=True):
    """The moment at which every unfinished call was waiting. `waits` has each wait, with the values that it saw.

    The waits were then passed by force, to learn which notifications they held up. Those come after `tick` in the logs.
    `is_complete` says whether that reached the end of the program.
    """

    tick: int
    waits: Mapping[CallKey, Signal]
    is_complete: bool


class Signals(Struct, frozen=True, eq=False):
    """The logs of a run's pausing tasks.

    `alone` has the logs of other tasks, whose calls wait only for each other. In the `spinning` tasks a call waits in
    a way that is not recorded. The `unwritten` tasks read memory that nothing had written.
    """

    calls: tuple[CallLog, ...] = ()
    alone: tuple[CallLog, ...] = ()
    standstill: Standstill | None = None
    spinning: frozenset[int] = frozenset()
    unwritten: frozenset[int] = frozenset()


def format_cell(program: Program, cell: Cell) -> str:
    """Name a signal by the element of its buffer where it starts, such as `bell[2]`."""
    buffer, name = program.buffers[cell[0]], program.buffer_name(cell[0])
    if buffer.dtype.itemsize != CELL_BYTES:
        return f"byte {cell[1]} of `{name}`"
    return f"`{name}`" if buffer.size == 1 else f"`{name}[{cell[1] // CELL_BYTES}]`"


def format_signal(program: Program, signal: Signal, cell: Cell | None = None) -> str:
    """Say what a call does to a signal, such as "adds 1 to `bell[2]`". A wait is described by one of its cells."""
    name = format_cell(program, cell or signal.cells[0])
    if signal.kind in SENDS:
        return f"adds {signal.value} to {name}" if signal.kind == "add" else f"sets {name} to {signal.value}"
    return f"{'completes only when' if signal.kind == 'defer' else 'waits until'} {name} is {signal.wanted}"


def format_caller(program: Program, call: CallKey) -> str:
    """Name a kernel call by its task, and by its block and its core if the task has several."""
    task = program.tasks[call[0]]
    block = f"block {call[1]} of " if task.blocks > 1 else ""
    core = f"{('the cube core', 'vector core 0', 'vector core 1')[call[2]]} of " if task.kind == "mix" else ""
    return f"{core}{block}{task.label}"
