"""Calls numpy kernels within a time limit, and detects kernels whose blocks or sub-blocks wait for each other.

A kernel does not declare that it waits. So when a task has several calls and one does not return soon, its kernel is
marked and the run starts again. From then on, the calls of that kernel's tasks run concurrently.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import inf
from time import monotonic
from typing import Any, Literal, TypeVar

from simpler_nb.backends.numpy.calls import call_kernel, invoke, sub_blocks_of, timeout_error
from simpler_nb.backends.numpy.concurrent_calls import BRIEF_SECONDS, call_together
from simpler_nb.backends.watchdog import Overdue, Watchdog, time_limit
from simpler_nb.model.dtypes import Array
from simpler_nb.model.errors import KernelFailure
from simpler_nb.model.kernel import Kernel, SelfLimited
from simpler_nb.model.program import TaskRecord
from simpler_nb.targets.target import Target

AttemptResult = TypeVar("AttemptResult")
# The time limit of a call: none, upstream's limit, or a short limit for a kernel that is known to be able to finish.
Limit = Literal["none", "upstream", "brief"]
_SLOWDOWN = 10  # a kernel may always take this many times its longest call so far
_NO_THREADS = "this Python cannot start threads, so calls that wait for each other cannot run"


@dataclass
class CallHistory:
    """What earlier runs of a graph have shown about its kernels: how long they take, and which of them wait."""

    longest: dict[Kernel, float] = field(default_factory=dict)  # seconds for one call
    waiting: set[Kernel] = field(default_factory=set)  # their calls wait for other calls of the same task


class Caller:
    """Makes the numpy kernel calls of one run. Calls are made only inside `run`."""

    def __init__(self, history: CallHistory, limit: Limit, target: Target) -> None:
        self.history, self.limit = history, limit
        upstream = time_limit(target.limits.timeout_ms) / 1000
        self._seconds = {"none": inf, "upstream": upstream, "brief": min(BRIEF_SECONDS, upstream)}
        self._watchdog: Watchdog | None = None
        self._must_restart = False

    def run(self, attempt: Callable[[], AttemptResult]) -> AttemptResult:
        """Call `attempt` and return its result. Call it again if it stopped at a kernel that may have been waiting."""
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

    def call(self, task: TaskRecord, kernel: Kernel, arrays: Sequence[Array], block: int, sub_block: int) -> None:
        """Make one of the task's calls. Raises KernelFailure."""
        limit, may_wait = self.limit, task.calls > 1
        if may_wait:
            if self._watching().has_threads:
                limit = "brief"
            elif limit == "none":
                limit = "upstream"
        began = monotonic()
        try:
            self._limited(limit, kernel, call_kernel, task, kernel, arrays, block, sub_block)
        except Overdue as overdue:
            if may_wait and self._watching().has_threads:
                self.history.waiting.update(kernel for kernel, _ in sub_blocks_of(task))
                self._must_restart = True
            raise timeout_error(task, kernel, block, overdue.__traceback__, _NO_THREADS if may_wait else "") from None
        if (took := monotonic() - began) > self.history.longest.get(kernel, 0.0):
            self.history.longest[kernel] = took

    def repeat(self, task: TaskRecord, kernel: Kernel, arrays: Sequence[Any], block: int, sub_block: int) -> None:
        """Repeat a call on other data. Raise the kernel's own exception, or Overdue if it takes too long."""
        self._limited("brief", kernel, invoke, task, kernel, arrays, block, sub_block)

    def waits(self, task: TaskRecord) -> bool:
        """Return whether the task's calls wait for each other, and so must run concurrently."""
        return bool(self.history.waiting) and task.calls > 1 and not self.history.waiting.isdisjoint(task.kernels)

    def call_together(self, task: TaskRecord, arrays: Sequence[Array]) -> int:
        """Run all of the task's calls concurrently, and return how many blocks had to run at once."""
        kernels, began = [kernel for kernel, _ in sub_blocks_of(task)], monotonic()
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
