"""Stops a numpy kernel that does not return, as upstream's scheduler gives up on one with code 100.

A thread looks at the running call a few times a second, so calls cost nothing extra. It cannot interrupt one long
operation of numpy's, and it leaves alone a call that is held in a debugger.
"""

import ctypes
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from types import FrameType
from typing import Literal
from weakref import WeakKeyDictionary

from simpler_nb.program.kernel import Kernel

LIMIT_VARIABLE = "SIMPLER_SCHEDULER_TIMEOUT_MS"
BRIEFLY = 1.0  # seconds
_GLANCE, _SLOWDOWN = 0.1, 10  # seconds; how many times its longest call so far a kernel may take

# "run": as long as it likes. "first": as long as upstream allows. "again": it is known to end, in another order.
Patience = Literal["run", "first", "again"]

longest_call: WeakKeyDictionary[Kernel, float] = WeakKeyDictionary()
_watching = threading.local()


class Overdue(BaseException):
    """Raised inside the kernel. It is no Exception, so that the kernel does not catch it."""


def time_limit() -> int:
    """In milliseconds. It is upstream's own, and is raised in the same way."""
    setting = os.environ.get(LIMIT_VARIABLE, "")
    return int(setting) if setting.isdecimal() and int(setting) else 10_000


def interrupt(thread: int) -> None:
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(Overdue))


def seconds_for(kernel: Kernel, patience: Patience | None = None) -> float:
    """By default, with the patience that is in force."""
    dog: _Watchdog | None = getattr(_watching, "dog", None)
    patience = patience or (dog.patience if dog else "run")
    least = {"run": inf, "first": time_limit() / 1000, "again": min(BRIEFLY, time_limit() / 1000)}[patience]
    return max(least, _SLOWDOWN * longest_call.get(kernel, 0.0))


@contextmanager
def watched(patience: Patience) -> Iterator[None]:
    """These nest, and the innermost decides."""
    outer: _Watchdog | None = getattr(_watching, "dog", None)
    dog = _watching.dog = outer or _Watchdog()
    before, dog.patience = dog.patience, patience
    if outer is None:
        dog.start()
    try:
        yield
    finally:
        dog.patience = before
        if outer is None:
            _watching.dog = None
            dog.over.set()
            dog.join()


class _Watchdog(threading.Thread):
    """It knows a call by the frame of `calls.invoke`."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.patience: Patience = "run"
        self.over = threading.Event()
        self._owner = threading.get_ident()

    def run(self) -> None:
        call: FrameType | None = None
        kernel, since, has_partners = None, 0.0, False
        while True:
            is_over = self.over.wait(_GLANCE)
            now, current = time.monotonic(), None if is_over else self._running_call()
            if current is not call:
                if kernel:
                    longest_call[kernel] = max(longest_call.get(kernel, 0.0), now - since)
                call, kernel, since = current, current.f_locals["kernel"] if current else None, now - _GLANCE
                has_partners = current is not None and current.f_locals["task"].calls > 1
                if kernel and type(kernel.function).__module__.startswith("simpler_nb."):
                    kernel = None  # real kernels have a limit of their own, and tile kernels end
            elif kernel and now - since > seconds_for(kernel, self._patience_with(call, has_partners)):
                call = kernel = None
                interrupt(self._owner)
            if is_over:
                return

    def _patience_with(self, call: FrameType | None, has_partners: bool) -> Patience:
        """A call that may be waiting for another of its task is soon stopped, to be tried together with it."""
        in_a_run = call is not None and call.f_back is not None and call.f_back.f_code.co_name == "call_kernel"
        return "again" if has_partners and in_a_run else self.patience

    def _running_call(self) -> FrameType | None:
        frame: FrameType | None = sys._current_frames().get(self._owner)
        while frame and (frame.f_code.co_name, frame.f_globals.get("__name__")) != (
            "invoke",
            "simpler_nb.machine.calls",
        ):
            if frame.f_globals.get("__name__") == "bdb":
                return None
            frame = frame.f_back
        return frame
