"""The process in which real kernels run. One serves all scenes of a kind, and a new one follows a crash."""

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from simpler_nb.backends.native.child import Child, words
from simpler_nb.backends.native.instruction_traces import Recording
from simpler_nb.backends.native.interface import Passed, Touched
from simpler_nb.backends.native.messages import DTYPE_NUMBERS, Message
from simpler_nb.backends.shared_heap import shared_heap
from simpler_nb.backends.watchdog import time_limit
from simpler_nb.model.errors import SceneError
from simpler_nb.model.instructions import MOST_STEPS_KEPT, InstructionTrace

_LOAD, _TASK, _START, _GO, _GO_ALONE = range(5)
Start = tuple[str, int, int, int]  # a library, a block, a lane, and a core of the cluster
_MOST_AT_ONCE = 3 * 36  # every core of the largest chip


class WatchedCall(Struct, array_like=True, gc=False):
    """One call. Its `recording` comes only with the first call that has this `key`."""

    arguments: tuple[Touched, ...]
    signals: bool
    key: int
    recording: Recording | None = None
    call_trace: Any = None


class Returned(Message, frozen=True):
    calls: list[WatchedCall] = []  # noqa: RUF012 (msgspec copies it)


class Waiting(Message, frozen=True):
    pass


class Crashed(Message, frozen=True):
    call: int
    stack: list[int]
    signal: int


class OutOfBounds(Message, frozen=True):
    """An access that was stopped. `address` is on the shared heap."""

    call: int
    stack: list[int]
    writes: bool
    address: int
    itemsize: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Overflow(Message, frozen=True):
    """An instruction was stopped, because its tile passes the end of the simulator's memory."""

    call: int
    stack: list[int]
    memory: int
    start: int
    nbytes: int


class Unloaded(Message, frozen=True, tag="unloadable"):
    reason: str
    call: int = _MOST_AT_ONCE  # the latest


class Vanished(Struct, frozen=True):
    fate: str
    call: int


Stop = Crashed | OutOfBounds | Overflow | Unloaded | Vanished
Ending = Returned | Stop
_Reply = Returned | Waiting | Crashed | OutOfBounds | Overflow | Unloaded
_DECODER: msgspec.json.Decoder[_Reply] = msgspec.json.Decoder(_Reply)


class Runner:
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
        calls: Iterator[list[Start]],
        translate: Callable[[int, Recording], InstructionTrace] | None,
    ) -> tuple[Ending, str]:
        """Takes the lanes of one block from `calls`, and those of another whenever all that it has are waiting.

        Returns how they ended, and what they printed. With `translate`, which is given a call's number, they are
        recorded.
        """
        request = _format_task(tensors, scalars, blocks, translate is not None)
        with self._lock:
            child, in_step = self._living_child(), False
            try:
                ending = self._converse(child, request, calls)
                if isinstance(ending, Returned) and translate:
                    for number, call in enumerate(ending.calls):
                        if call.recording:
                            self._call_traces[call.key] = translate(number, call.recording)
                            self._steps += len(call.recording.steps)
                        call.call_trace = self._call_traces[call.key]
                in_step = isinstance(ending, Returned)
                return ending, child.new_output()
            finally:
                if not in_step or self._steps > 2 * MOST_STEPS_KEPT:
                    child.end()

    def _converse(self, child: Child, request: bytes, calls: Iterator[list[Start]]) -> Ending:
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
                return Vanished(child.fate(), started - 1)
            if not isinstance(reply := _DECODER.decode(line), Waiting):
                return reply

    def _living_child(self) -> Child:
        if self._child is None or not self._child.usable:
            try:
                self._child, self._loaded = Child([self._program], [shared_heap().descriptor]), {}
                self._call_traces, self._steps = {}, 0
            except FileNotFoundError:
                raise SceneError("This scene's build has left the cache: open the scene again.") from None
        return self._child


runner_for = cache(Runner)


def _format_task(tensors: Sequence[Passed], scalars: Sequence[Any], blocks: int, record: bool) -> bytes:
    numbers = [_TASK, blocks, record, time_limit(), len(tensors)]
    for tensor in tensors:
        view, new_handle = tensor.view, tensor.new_handle
        start, nbytes = (new_handle.start, new_handle.nbytes) if new_handle else (0, tensor.buffer.nbytes)
        numbers += (tensor.address, tensor.buffer.nbytes, start, nbytes, tensor.writable)
        numbers += (view.offset - start // view.dtype.itemsize, DTYPE_NUMBERS[view.dtype], len(view.shape))
        numbers += view.shape + view.strides
    numbers += (len(scalars), *map(_bits_of, scalars))
    return b"%d " * len(numbers) % tuple(numbers)


def _bits_of(scalar: Any) -> int:
    """A slot of 64 bits, as upstream fills it."""
    if isinstance(scalar, int):
        return scalar & (1 << 64) - 1
    return int.from_bytes((scalar if isinstance(scalar, np.generic) else np.float32(scalar)).tobytes(), "little")
