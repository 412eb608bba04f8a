"""Calls numpy kernels within a time limit, and finds those whose blocks or lanes wait for each other.

Nothing declares such waiting. So when one of a task's several calls does not return soon, its kernel is marked and the
run starts again. From then on, the calls of that kernel's tasks are made together.
"""

import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from math import inf
from time import monotonic
from types import FrameType
from typing import Any, Literal, TypeVar

from simpler_nb.backends.numpy.calls import call_kernel, endless, invoke, lanes_of
from simpler_nb.backends.watchdog import Overdue, Watchdog, time_limit
from simpler_nb.model.dtypes import Array
from simpler_nb.model.errors import KernelFailure
from simpler_nb.model.kernel import Kernel, SelfLimited
from simpler_nb.model.program import TaskRecord

Result = TypeVar("Result")
# How long a call may take: without end, as long as upstream allows, or briefly since it is known to end in some order.
Limit = Literal["none", "upstream", "brief"]
_SLOWDOWN = 10  # a kernel may always take this many times its longest call so far
_NO_THREADS = "no thread can start here, so calls that wait for each other cannot run"
BRIEF_SECONDS = 1.0
_MOST_THREADS = 256
_HEAD_START_SECONDS = 0.005
_LINES_PER_TURN = 500


@dataclass
class CallHistory:
    """What earlier runs of a graph have shown of its kernels."""

    longest: dict[Kernel, float] = field(default_factory=dict)  # seconds for one call
    waiting: set[Kernel] = field(default_factory=set)  # their calls wait for other calls of the same task


class Caller:
    """Makes the numpy kernel calls of one run. Calls are made only inside `run`."""

    def __init__(self, history: CallHistory, limit: Limit) -> None:
        self.history, self.limit = history, limit
        upstream = time_limit() / 1000
        self._seconds = {"none": inf, "upstream": upstream, "brief": min(BRIEF_SECONDS, upstream)}
        self._watchdog: Watchdog | None = None
        self._must_restart = False

    def run(self, attempt: Callable[[], Result]) -> Result:
        """Make the attempt, and make it again whenever it stopped at a kernel that may have been waiting."""
        try:
            while True:
                self._must_restart = False
                result = attempt()
                if not self._must_restart:
                    return result
        finally:
            if self._watchdog:
                self._watchdog.close()
                self._watchdog = None

    def call(self, task: TaskRecord, kernel: Kernel, arrays: Sequence[Array], block: int, lane: int) -> None:
        """Make one of the task's calls. Raises KernelFailure."""
        limit, may_wait = self.limit, task.calls > 1
        if may_wait:
            limit = "brief" if self._watching().has_threads else "upstream" if limit == "none" else limit
        began = monotonic()
        try:
            self._limited(limit, kernel, call_kernel, task, kernel, arrays, block, lane)
        except Overdue as overdue:
            if may_wait and self._watching().has_threads:
                self.history.waiting.update(kernel for kernel, _ in lanes_of(task))
                self._must_restart = True
            raise endless(task, kernel, block, overdue.__traceback__, _NO_THREADS if may_wait else "") from None
        if (took := monotonic() - began) > self.history.longest.get(kernel, 0.0):
            self.history.longest[kernel] = took

    def repeat(self, task: TaskRecord, kernel: Kernel, arrays: Sequence[Any], block: int, lane: int) -> None:
        """Make a call again on other data. Raises whatever the kernel raises, or Overdue."""
        self._limited("brief", kernel, invoke, task, kernel, arrays, block, lane)

    def waits(self, task: TaskRecord) -> bool:
        """Whether the task's calls have to be made together."""
        return bool(self.history.waiting) and task.calls > 1 and not self.history.waiting.isdisjoint(task.kernels)

    def call_together(self, task: TaskRecord, arrays: Sequence[Array]) -> int:
        """Make all of the task's calls, and return how many blocks had to run at once. Raises KernelFailure."""
        kernels, began = [kernel for kernel, _ in lanes_of(task)], monotonic()
        try:
            at_once = call_together(task, arrays, max(self._seconds_for(kernel, self.limit) for kernel in kernels))
        except KernelFailure:
            self.history.waiting.difference_update(kernels)
            raise
        if not at_once:
            self.history.waiting.difference_update(kernels)
            self.history.longest |= dict.fromkeys(kernels, monotonic() - began)
        return at_once or 1

    def _limited(self, limit: Limit, kernel: Kernel, function: Callable[..., object], *args: object) -> None:
        if limit == "none" or isinstance(kernel.function, SelfLimited):
            function(*args)
        else:
            self._watching().call(self._seconds_for(kernel, limit), function, *args)

    def _seconds_for(self, kernel: Kernel, limit: Limit) -> float:
        return max(self._seconds[limit], _SLOWDOWN * self.history.longest.get(kernel, 0.0))

    def _watching(self) -> Watchdog:
        self._watchdog = self._watchdog or Watchdog()
        return self._watchdog


def call_together(task: TaskRecord, arrays: Sequence[Array], seconds: float) -> int:
    """Make all of the task's calls, and return how many blocks had to run at once: 0 if they were only slow.

    Raises KernelFailure if a call fails, or if none starts or ends for `seconds`.
    """
    lanes, failures, alive = lanes_of(task), list[BaseException](), dict[threading.Thread, int]()
    lines, stopped = count(1), threading.Event()

    def take_turns(frame: FrameType, event: str, value: object) -> Any:
        if stopped.is_set():
            raise Overdue
        if next(lines) % _LINES_PER_TURN == 0:
            time.sleep(1e-4)  # or each spinning thread would keep the interpreter for milliseconds
        return take_turns

    def call(kernel: Kernel, block: int, lane: int) -> None:
        sys.settrace(take_turns)
        try:
            call_kernel(task, kernel, arrays, block, lane)
        except KernelFailure as failure:
            failures.append(failure)
        except Overdue as overdue:
            failures.append(endless(task, kernel, block, overdue.__traceback__))

    pending = [(kernel, block, lane) for block in reversed(range(task.blocks)) for kernel, lane in reversed(lanes)]
    needed, last_change, last_start = 1, time.monotonic(), time.monotonic()
    try:
        while (pending or alive) and not failures and time.monotonic() - last_change < seconds:
            if pending and len(alive) < _MOST_THREADS:
                thread = threading.Thread(target=call, args=pending[-1], daemon=True)
                thread.start()
                alive[thread] = pending.pop()[1]
                needed = max(needed, len(set(alive.values())))
                last_change = last_start = time.monotonic()
            next(reversed(alive)).join(_HEAD_START_SECONDS)
            for thread in [thread for thread in alive if not thread.is_alive()]:
                del alive[thread]
                last_change = time.monotonic()
    finally:
        stopped.set()
        for thread in alive:
            thread.join(BRIEF_SECONDS)
    if failures or alive:
        raise failures[0] if failures else endless(task, lanes[0][0], 0, None)
    return needed if time.monotonic() - last_start <= BRIEF_SECONDS else 0
