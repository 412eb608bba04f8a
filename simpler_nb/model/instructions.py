"""Pattern: an instruction trace, the one input of the pipe checker.

It lists what one call of a kernel did on its core's pipes. A recorded C++ kernel, a tile kernel and an offload plan
each give one. Recorded calls that differ only in their data share a Pattern.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from simpler_nb.model.program import SourceLine

MOST_STEPS = 200_000  # of one pattern; shims/instruction_trace.hpp stops there
MOST_STEPS_KEPT = 1_000_000  # of all the different patterns of a run

Role = Literal["read", "write", "update", "scratch"]
StepKind = Literal["work", "set", "wait", "barrier"]
Channel = tuple[str, str, int]  # the pipe that sets, the pipe that waits, and the event id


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

    @property
    def end(self) -> int:
        return self.start + (self.rows - 1) * self.pitch + self.width


class Step(Struct, frozen=True, gc=False):
    """An instruction, a flag or a barrier. It is `implied` if the user did not write it.

    `follows` lists the earlier steps that use the same global memory. Each entry has that step's position, whether that
    step writes, and whether this one does.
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


class Excerpt(Struct, frozen=True, array_like=True):
    """Some consecutive lines of a source file, around the lines of a kernel's instructions."""

    place: str
    first: int
    lines: tuple[str, ...]


class InstructionTrace(Struct, frozen=True, eq=False):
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

    @property
    def is_generated(self) -> bool:
        """Whether a compiler made this kernel from the user's Python."""
        return any(step.source and step.source.generated for step in self.steps)


@dataclass
class InstructionTraces:
    """The instruction traces of all the calls in a run.

    `calls` counts the calls that have each trace. `dropped` names the kernels that had more traces than could be kept.
    """

    of_task: dict[int, tuple[InstructionTrace, ...]] = field(default_factory=dict)
    calls: Counter[InstructionTrace] = field(default_factory=Counter)
    dropped: dict[str, None] = field(default_factory=dict)
    _shared: dict[tuple[InstructionTrace, ...], tuple[InstructionTrace, ...]] = field(default_factory=dict)
    _steps: int = 0

    def add(self, task: int, call_traces: Iterable[InstructionTrace]) -> None:
        """Record the traces of one task's calls, as far as there is room."""
        kept: dict[InstructionTrace, None] = {}
        for call_trace in call_traces:
            if call_trace not in self.calls and self._steps + len(call_trace.steps) > MOST_STEPS_KEPT:
                self.dropped[call_trace.kernel] = None
            elif call_trace.steps:
                self._steps += 0 if call_trace in self.calls else len(call_trace.steps)
                self.calls[call_trace] += 1
                kept[call_trace] = None
        if kept:
            self.of_task[task] = self._shared.setdefault(tuple(kept), tuple(kept))

    def first_tasks(self) -> Mapping[InstructionTrace, int]:
        """Return the first task that has each trace."""
        return {call_trace: task for task, call_traces in reversed(self.of_task.items()) for call_trace in call_traces}
