"""Stops a numpy kernel that does not return, as upstream's scheduler does with error code 100.

A thread checks the deadline a few times a second, so the call runs at full speed. Where threads are unavailable, as in
Pyodide, Python's trace function checks before each line. Neither can interrupt a single long numpy operation.
"""

import bdb
import ctypes
import os
import sys
import threading
import traceback
from collections.abc import Callable
from math import inf
from time import monotonic
from types import FrameType
from typing import Any

LIMIT_VARIABLE = "SIMPLER_SCHEDULER_TIMEOUT_MS"
_POLL_SECONDS = 0.1


class Overdue(BaseException):
    """Raised inside a kernel whose time is up. It is not an `Exception`, so that the kernel does not catch it."""


def time_limit(default: int) -> int:
    """Return the time limit of one kernel call in milliseconds. The default and the variable are upstream's."""
    setting = os.environ.get(LIMIT_VARIABLE, "")
    return int(setting) if setting.isdecimal() and int(setting) else default


class Watchdog:
    """Enforces a time limit on calls. It works for the thread that created it, until it is closed."""

    def __init__(self) -> None:
        self._deadline, self._owner, self._closed = inf, threading.get_ident(), threading.Event()
        self._thread = threading.Thread(target=self._poll, daemon=True)
        try:
            self._thread.start()
            self.has_threads = True
        except RuntimeError:
            self.has_threads = False

    def call(self, seconds: float, function: Callable[..., object], *args: object) -> None:
        """Call the function, and raise Overdue inside it when the time is up."""
        self._deadline, tracer = monotonic() + seconds, sys.gettrace()
        try:
            if not self.has_threads:
                sys.settrace(self._trace)
            function(*args)
        finally:
            self._deadline = inf
            if not self.has_threads:
                sys.settrace(tracer)

    def close(self) -> None:
        """Stop the thread that checks the deadline."""
        if self.has_threads:
            self._closed.set()
            self._thread.join()

    def _poll(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            frames = traceback.walk_stack(sys._current_frames()[self._owner])
            if any(frame.f_globals is vars(bdb) for frame, _ in frames):  # the user is stepping through this call
                self._deadline = inf
            if monotonic() > self._deadline:
                self._deadline = inf
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self._owner), ctypes.py_object(Overdue))

    def _trace(self, frame: FrameType, event: str, value: object) -> Any:
        if monotonic() > self._deadline:
            raise Overdue
        return self._trace
