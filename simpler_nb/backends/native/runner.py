"""Controls the runner, which is the child process that calls C++ kernels. A new one is started after a crash."""

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from simpler_nb.backends.native.child import Child, words
from simpler_nb.backends.native.instruction_traces import Recording
from simpler_nb.backends.native.interface import Passed, RunMode, Touched
from simpler_nb.backends.native.messages import DTYPE_NUMBERS, ChildMessage
from simpler_nb.backends.native.results import HashedInstruction
from simpler_nb.backends.shared_heap import shared_heap
from simpler_nb.model.errors import SceneError
from simpler_nb.model.instructions import MOST_STEPS_KEPT, InstructionTrace

_LOAD, _TASK, _START, _GO, _GO_ALONE = range(5)
Start = tuple[str, int, int, int]  # a library, a block, a lane, and a core of the cluster
_MOST_AT_ONCE = 3 * 36  # every core of the largest chip


class WatchedCall(Struct, array_like=True, gc=False):
    """What the runner saw of one call. Calls with the same instructions share a `key`, and only the first has a
    `recording`.
    """

    arguments: tuple[Touched, ...]
    signals: bool
    key: int
    recording: Recording | None = None
    call_trace: Any = None


class ReportedTouch(Struct, frozen=True, array_like=True, gc=False):
    """What one instruction of a pausing call touched in one turn. `edges` are addresses on the shared heap."""

    turn: int
    step: int
    use: int
    by_pointer: bool
    site: int
    edges: list[int]


class Returned(ChildMessage, frozen=True):
    """All the calls that were started have returned."""

    calls: list[WatchedCall] = []  # noqa: RUF012 (msgspec copies it)
    results: list[list[HashedInstruction]] = []  # noqa: RUF012
    touches: list[list[ReportedTouch]] = []  # noqa: RUF012


class Waiting(ChildMessage, frozen=True):
    """All the calls that were started are waiting for another call."""


class Crashed(ChildMessage, frozen=True):
    """A call crashed, or ran out of time."""

    call: int
    stack: list[int]
    signal: int


class OutOfBounds(ChildMessage, frozen=True):
    """A call was stopped before a forbidden access. `address` is on the shared heap."""

    call: int
    stack: list[int]
    writes: bool
    address: int
    itemsize: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Overflow(ChildMessage, frozen=True):
    """An instruction was stopped, because its tile goes past the end of the core's memory."""

    call: int
    stack: list[int]
    memory: int
    start: int
    nbytes: int


class NegativeExtentStop(ChildMessage, frozen=True, tag="negativeextent"):
    """An instruction was stopped, because the tile at `position` among its operands has a negative valid shape."""

    call: int
    stack: list[int]
    instruction: str
    position: int
    rows: int
    columns: int


class MissingArgumentStop(ChildMessage, frozen=True, tag="missingargument"):
    """A call failed after it had read `args[position]`, although its task has only `given` arguments."""

    call: int
    stack: list[int]
    position: int
    given: int


class Unloaded(ChildMessage, frozen=True, tag="unloadable"):
    """A kernel's library could not be loaded."""

    reason: str
    call: int = _MOST_AT_ONCE  # past every real number, so that the latest call is taken


class Vanished(Struct, frozen=True):
    """The runner ended without a message. `how` describes its exit status."""

    how: str
    call: int


StopAtLine = Crashed | OutOfBounds | Overflow | NegativeExtentStop | MissingArgumentStop
Stop = StopAtLine | Unloaded | Vanished
Ending = Returned | Stop
_Reply = Returned | Waiting | StopAtLine | Unloaded
_DECODER: msgspec.json.Decoder[_Reply] = msgspec.json.Decoder(_Reply)


class Runner:
    """The connection to one runner program. It serves every scene that is built against the same headers."""

    def __init__(self, program: str) -> None:
        self._program, self._lock = program, threading.Lock()
        self._child: Child | None = None
        self._loaded: dict[str, int] = {}
        self._call_traces: dict[int, InstructionTrace] = {}  # all that the child has sent
        self._steps = 0

    def run(
        self,
        tensors: Sequence[Passed],
        scalars: Sequence[Any],
        blocks: int,
        limit_ms: int,
        calls: Iterator[list[Start]],
        mode: RunMode,
        translate: Callable[[int, Recording], InstructionTrace],
    ) -> tuple[Ending, str]:
        """Run the blocks of one task, and return how they ended and what they printed.

        `calls` yields the calls of one block at a time. The next block starts whenever all started calls are waiting.
        If the calls' accesses are recorded, `translate` converts each new recording.
        """
        request = format_task(tensors, scalars, blocks, mode, limit_ms)
        with self._lock:
            child, is_usable = self._living_child(), False
            try:
                ending = self._exchange(child, request, calls)
                if isinstance(ending, Returned):
                    for number, call in enumerate(ending.calls):
                        if call.recording:
                            self._call_traces[call.key] = translate(number, call.recording)
                            self._steps += len(call.recording.steps)
                        call.call_trace = self._call_traces[call.key]
                is_usable = isinstance(ending, Returned)
                return ending, child.new_output()
            finally:
                if not is_usable or self._steps > 2 * MOST_STEPS_KEPT:
                    child.end()

    def _exchange(self, child: Child, request: bytes, calls: Iterator[list[Start]]) -> Ending:
        """Start blocks until all have returned, or until one call fails."""
        started = 0
        while True:
            if started < _MOST_AT_ONCE and (lanes := next(calls, None)):
                for library, *place in lanes:
                    if library not in self._loaded:
                        self._loaded[library] = len(self._loaded)
                        request += words(_LOAD, library)
                    request += b"%d %d %d %d %d " % (_START, self._loaded[library], *place)
                request += b"%d " % _GO
                started += len(lanes)
            else:
                request += words(_GO_ALONE)
            child.send(request)
            request = b""
            if not (line := child.receive()):
                return Vanished(child.describe_end(), started - 1)
            if not isinstance(reply := _DECODER.decode(line), Waiting):
                return reply

    def _living_child(self) -> Child:
        if self._child is None or not self._child.usable:
            self._child, self._loaded = start_runner(self._program), {}
            self._call_traces, self._steps = {}, 0
        return self._child


runner_for = cache(Runner)


def start_runner(program: str) -> Child:
    """Start a runner that shares this process's heap."""
    try:
        return Child([program], [shared_heap().descriptor])
    except FileNotFoundError:
        raise SceneError("This scene's compiled files were deleted from the cache. Open it again.") from None


def format_task(tensors: Sequence[Passed], scalars: Sequence[Any], blocks: int, mode: RunMode, limit_ms: int) -> bytes:
    """Encode a task's arguments for the runner."""
    numbers = [_TASK, blocks, mode == "accesses", mode == "results", mode == "leftovers", limit_ms, len(tensors)]
    for tensor in tensors:
        view, new_handle = tensor.view, tensor.new_handle
        start, nbytes = (new_handle.start, new_handle.nbytes) if new_handle else (0, tensor.buffer.nbytes)
        numbers += (tensor.address, tensor.buffer.nbytes, start, nbytes, tensor.writable)
        numbers += (view.offset - start // view.dtype.itemsize, DTYPE_NUMBERS[view.dtype], len(view.shape))
        numbers += view.shape + view.strides
    numbers += (len(scalars), *map(_bits_of, scalars))
    return b"%d " * len(numbers) % tuple(numbers)


def _bits_of(scalar: Any) -> int:
    """Return the 64 bits in which upstream passes a scalar to a kernel."""
    if isinstance(scalar, int):
        return scalar & (1 << 64) - 1
    return int.from_bytes((scalar if isinstance(scalar, np.generic) else np.float32(scalar)).tobytes(), "little")
