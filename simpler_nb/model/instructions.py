"""The instruction trace, which is the one input of the pipe checker.

It lists what one call of a kernel did on its core's pipes. A recorded C++ kernel, a tile kernel and an offload plan
each give one. Recorded calls that differ only in their data share one trace.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol

from msgspec import Struct

from simpler_nb.model.program import SourceLine

MOST_STEPS = 200_000  # of one trace; shims/instruction_trace.hpp stops there
MOST_STEPS_KEPT = 1_000_000  # of all the different patterns of a run

Role = Literal["read", "write", "update", "scratch"]
StepKind = Literal["work", "set", "wait", "barrier"]
Channel = tuple[str, str, int]  # the pipe that sets, the pipe that waits, and the event id
UnitFlag = Literal["", "Partial", "Final"]
LIBRARY_SCRATCH = -1  # the `tile` of the memory that an instruction uses without being given it
OWN_FLAG = -2  # the id of a flag that an instruction raises itself, which is event 0 on the device


class TileLayout(Struct, frozen=True, gc=False, array_like=True):
    """The shape of a C++ tile, and how its elements lie in memory: in boxes of `inner_rows` by `inner_columns`.

    A plain tile is one box. The order of the fields is that of shims/instruction_trace.hpp, and of the saved format.
    """

    rows: int
    columns: int
    valid_rows: int
    valid_columns: int
    itemsize: int
    number: int  # the code of the letter f, h or b for a float type, or of i for an integer
    inner_rows: int
    inner_columns: int
    row_major: int  # whether the boxes lie row by row,
    inner_row_major: int  # and the elements within a box
    pads: int  # whether a load also fills the rest of the last 32 bytes of each run
    is_fixed: int  # whether its type says that all of it is valid

    @property
    def valid(self) -> tuple[int, int]:
        return min(max(self.valid_rows, 0), self.rows), min(max(self.valid_columns, 0), self.columns)

    @property
    def is_whole(self) -> bool:
        return self.valid == (self.rows, self.columns)

    @property
    def holds_integers(self) -> bool:
        return self.number == ord("i")


class ByteRange(Protocol):
    """The bytes from `start` up to `end`, in one of a core's memories."""

    @property
    def memory(self) -> str: ...
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...


def ranges_overlap(one: ByteRange, other: ByteRange) -> bool:
    """Return whether the two ranges have a byte in common."""
    return one.memory == other.memory and one.start < other.end and other.start < one.end


class TileUse(Struct, frozen=True, gc=False, array_like=True):
    """The part of a tile that one instruction touches: `rows` runs of `width` bytes, which are `pitch` apart.

    `tile` numbers the C++ tile objects, and is 0 for a raw pointer. The order of the fields is part of the saved
    format.
    """

    role: Role
    name: str
    memory: str
    tile: int
    start: int
    nbytes: int
    rows: int
    width: int
    pitch: int
    layout: TileLayout | None = None

    @property
    def end(self) -> int:
        return self.start + (self.rows - 1) * self.pitch + self.width


class Step(Struct, frozen=True, gc=False):
    """An instruction, a flag or a barrier. It is `implied` if the user did not write it.

    `follows` lists the earlier steps that use the same global memory. Each entry has that step's position, whether that
    step writes, and whether this one does. An `implied` instruction is the first part of the next instruction.

    `numbers` are the rows and columns of a product; the offsets of a TEXTRACT or a TINSERT; the position of a missing
    argument and the number of arguments; or, at the first push that is never popped, the numbers of pushes and pops.
    """

    kind: StepKind
    name: str
    pipe: str  # a barrier's may be "ALL"
    source: SourceLine | None
    channel: Channel | None = None
    tiles: tuple[TileUse, ...] = ()
    follows: tuple[tuple[int, bool, bool], ...] = ()
    tensor: str = ""  # what its line calls the global memory that it touches, or a tile op's result
    stores: bool = False
    implied: bool = False
    numbers: tuple[int, ...] = ()
    adds: bool = False  # whether it stores by adding atomically
    unit_flag: UnitFlag = ""
    shares_line: int | None = None  # an earlier step that uses the same cache line by the other path


class Excerpt(Struct, frozen=True, array_like=True):
    """Some consecutive lines of a source file, around the lines of a kernel's instructions."""

    place: str
    first: int
    lines: tuple[str, ...]


class LineRange(Struct, frozen=True, array_like=True):
    """The lines from `first` to `last` of a source file."""

    place: str
    first: int
    last: int

    def __str__(self) -> str:
        return f"{self.place}:{self.first}" + (f" to {self.last}" if self.last > self.first else "")

    def holds(self, source: SourceLine) -> bool:
        """Whether a location, or the code that was generated from it, is among these lines."""
        return any(frame.place == self.place and self.first <= frame.line <= self.last for frame in source.frames)


class Branches(Struct, frozen=True):
    """The lines of a C++ kernel that only one side compiles, and the side that we compiled it for."""

    simulator_only: tuple[LineRange, ...] = ()
    device_only: tuple[LineRange, ...] = ()
    is_for_device: bool = False
    device_may_order: bool = False  # whether the device's lines have flags, barriers or instructions
    needs_device: bool = False  # whether the simulator's compiler would refuse the kernel
    hides_dcci: bool = False  # whether the source calls dcci, and the compiled kernel does not

    def may_cure(self, sources: Iterable[SourceLine | None]) -> bool:
        """Whether the device's branch, which did not run, may be free of a problem that involves these lines."""
        in_a_branch = any(lines.holds(source) for source in filter(None, sources) for lines in self.simulator_only)
        return not self.is_for_device and (self.device_may_order or in_a_branch)


class GarbageEffect(Struct, frozen=True):
    """What changes when a kernel finds leftovers in tile memory: these outputs, or a kernel fails."""

    outputs: tuple[str, ...] = ()
    stops_the_run: bool = False


class InstructionTrace(Struct, frozen=True, eq=False, weakref=True):
    """The steps of one call. `kernel` is the name of its source file or function, and `chip` a key of OVERLAPPING.

    Each `unknown` instruction stands in `steps` as a barrier on all pipes, so that no hazard is made up.
    """

    kernel: str
    chip: str
    steps: tuple[Step, ...]
    whole: bool = True  # whether it reaches the kernel's end
    unknown: tuple[str, ...] = ()
    excerpts: tuple[Excerpt, ...] = ()
    language: Literal["C++", "tile"] = "C++"
    placed_at: Mapping[int, SourceLine] = {}  # the line that gave each tile its address, by the tile's number
    branches: Branches = Branches()
    is_detailed: bool = True  # false if it was saved by a release that recorded no layouts, atomic adds or dcci

    @property
    def is_generated(self) -> bool:
        """Whether a compiler made this kernel from the user's Python."""
        return any(step.source and step.source.generated for step in self.steps)


@dataclass
class InstructionTraces:
    """The instruction traces of all the calls in a run.

    `calls` counts the calls that have each trace. `dropped` names the kernels that had more traces than could be kept.
    `garbage` has the effect of each kernel that may store garbage, where that could be tried.
    """

    of_task: dict[int, tuple[InstructionTrace, ...]] = field(default_factory=dict)
    calls: Counter[InstructionTrace] = field(default_factory=Counter)
    dropped: dict[str, None] = field(default_factory=dict)
    garbage: dict[str, GarbageEffect] = field(default_factory=dict)
    _shared: dict[tuple[InstructionTrace, ...], tuple[InstructionTrace, ...]] = field(default_factory=dict)
    _steps: int = 0

    def add(self, task: int, call_traces: Iterable[InstructionTrace]) -> None:
        """Record the traces of one task's calls, as far as there is room."""
        kept: dict[InstructionTrace, None] = {}
        for call_trace in call_traces:
            if call_trace not in self.calls and self._steps + len(call_trace.steps) > MOST_STEPS_KEPT:
                self.dropped[call_trace.kernel] = None
            elif call_trace.steps or call_trace.branches.device_only:
                self._steps += 0 if call_trace in self.calls else len(call_trace.steps)
                self.calls[call_trace] += 1
                kept[call_trace] = None
        if kept:
            self.of_task[task] = self._shared.setdefault(tuple(kept), tuple(kept))

    def first_tasks(self) -> Mapping[InstructionTrace, int]:
        """Return the first task that has each trace."""
        return {call_trace: task for task, call_traces in reversed(self.of_task.items()) for call_trace in call_traces}
