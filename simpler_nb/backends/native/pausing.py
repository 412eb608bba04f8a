"""Controls a runner in which calls of several tasks are under way at once. Each goes on only when it is told to."""

import signal
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from simpler_nb.backends.native.child import words
from simpler_nb.backends.native.instruction_traces import Positions, translated
from simpler_nb.backends.native.interface import Passed, RunMode
from simpler_nb.backends.native.lines import LineTable
from simpler_nb.backends.native.messages import ChildMessage
from simpler_nb.backends.native.runner import (
    Crashed,
    Returned,
    Stop,
    StopAtLine,
    Unloaded,
    Vanished,
    format_task,
    start_runner,
)
from simpler_nb.model.instructions import InstructionTrace
from simpler_nb.model.signals import SignalKind

_LOAD, _OPEN_TASK, _OPEN_CALL, _RESUME, _CLOSE_TASK = 0, 5, 6, 7, 8
COMPARISONS = ("==", "!=", ">", ">=", "<", "<=")  # as pto-isa numbers them
Range = tuple[int, int]  # an address on the shared heap, and a length


class Paused(ChildMessage, frozen=True):
    """A call has paused. `cells` are addresses on the shared heap, and `before` has their values before a TNOTIFY.

    For a FIFO, `comparison` is its depth, or 0 if the vector cores take turns at it.
    """

    kind: SignalKind
    value: int
    comparison: int
    step: int
    stack: list[int]
    cells: tuple[int, ...] = ()
    before: tuple[int, ...] = ()


class CallContext(Struct, frozen=True):
    """What the runner's reports about one call have to be read with."""

    chip: str
    lines: LineTable


_Reply = Paused | Returned | StopAtLine | Unloaded
_DECODER: msgspec.json.Decoder[_Reply] = msgspec.json.Decoder(_Reply)
_idle: dict[str, "PausingRunner"] = {}


class PausingRunner:
    """The connection to one runner. A call has a *seat*, which is its thread there, from its start to its end."""

    def __init__(self, program: str) -> None:
        self._program, self._child = program, start_runner(program)
        self._pending = b""
        self._loaded: dict[str, int] = {}
        self._free_seats: list[int] = []
        self._seats = self._open_tasks = 0
        self._traces: dict[int, tuple[InstructionTrace, Positions]] = {}

    @classmethod
    def take(cls, program: str) -> "PausingRunner":
        """Return a runner that has nothing under way. `leave` gives it back."""
        idle = _idle.pop(program, None)
        return idle if idle and idle._child.usable else cls(program)

    def leave(self) -> None:
        """Keep the runner for the next run, or end it if some of its calls will never return."""
        if self._open_tasks or self._program in _idle:
            self._child.end()
        else:
            _idle[self._program] = self

    def open_task(
        self,
        number: int,
        tensors: Sequence[Passed],
        scalars: Sequence[Any],
        blocks: int,
        mode: RunMode,
        limit_ms: int,
        reach: Sequence[Range],
        contexts: Sequence[Range],
    ) -> None:
        """Give the runner a task's arguments, and the other memory that it may touch or only read."""
        self._open_tasks += 1
        self._pending += words(_OPEN_TASK, number) + format_task(tensors, scalars, blocks, mode, limit_ms)
        for ranges in (reach, contexts):
            self._pending += words(len(ranges), *(number for pair in ranges for number in pair))

    def open_call(self, task: int, library: str, block: int, lane: int, core: int) -> int:
        """Prepare a call of an open task, and return its seat."""
        if library not in self._loaded:
            self._loaded[library] = len(self._loaded)
            self._pending += words(_LOAD, library)
        if not self._free_seats:
            self._free_seats.append(self._seats)
            self._seats += 1
        seat = self._free_seats.pop()
        self._pending += words(_OPEN_CALL, seat, task, self._loaded[library], block, lane, core)
        return seat

    def resume(self, seat: int, patience: int = 0, is_forced: bool = False) -> Paused | Returned | Stop:
        """Give a call a turn. It looks `patience` times in vain before it pauses. A forced wait ends at once."""
        reply = self._exchange(words(_RESUME, seat, patience, is_forced))
        if isinstance(reply, Returned):
            self._free_seats.append(seat)
        return reply

    def close_task(self, number: int, codes: Sequence[CallContext]) -> tuple[Returned, list[Positions]]:
        """End a task whose calls have all returned. Return their records, and where their steps are in their traces."""
        reply = self._exchange(words(_CLOSE_TASK, number))
        assert isinstance(reply, Returned)
        self._open_tasks -= 1
        for call, code in zip(reply.calls, codes, strict=False):
            if call.recording:
                self._traces[call.key] = translated(call.recording, code.chip, code.lines)
            call.call_trace = self._traces[call.key][0]
        return reply, [self._traces[call.key][1] for call in reply.calls]

    def new_output(self) -> str:
        """Return what the kernels have printed since the last call."""
        return self._child.new_output()

    def _exchange(self, request: bytes) -> Paused | Returned | Stop:
        self._child.send(self._pending + request)
        self._pending = b""
        line = self._child.receive()
        return _DECODER.decode(line) if line else Vanished(self._child.describe_end(), 0)


def never_woken(paused: Paused) -> Stop:
    """Return the report for a call that waits at a FIFO for ever."""
    return Crashed(0, paused.stack, signal.SIGALRM)
