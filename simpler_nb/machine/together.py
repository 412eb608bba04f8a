"""Numpy kernels whose blocks or lanes wait for each other, and so cannot be called one after another.

Nothing declares that. When such a call does not return, its kernel is marked and the run starts afresh. From then on
its task's calls get a thread each, and the next starts only while all before it are still waiting.
"""

import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar
from weakref import WeakSet

from simpler_nb.machine.calls import call_kernel, endless, lanes_of
from simpler_nb.machine.native import KernelStop
from simpler_nb.machine.watchdog import BRIEFLY, Overdue, interrupt, longest_call, seconds_for
from simpler_nb.program.dtypes import Array
from simpler_nb.program.errors import KernelFailure
from simpler_nb.program.kernel import Kernel
from simpler_nb.program.records import TaskRecord

Result = TypeVar("Result")
MOST_THREADS = 256
_HEAD_START, _SWITCH_INTERVAL = 0.005, 1e-4  # seconds

waiting_kernels: WeakSet[Kernel] = WeakSet()


class _StartAfresh(BaseException):
    pass


def patiently(attempt: Callable[[], Result]) -> Result:
    """Makes the attempt again whenever it finds a kernel that may have been waiting."""
    while True:
        with suppress(_StartAfresh):
            return attempt()


def reconsider(task: TaskRecord, stop: KernelFailure) -> None:
    """Returns if the stop stands."""
    if isinstance(stop, KernelStop) and stop.kind == "unfinished" and task.calls > 1:
        waiting_kernels.update(kernel for kernel, _ in lanes_of(task))
        raise _StartAfresh


def call_together(task: TaskRecord, arrays: Sequence[Array]) -> int:
    """Returns how many blocks had to run at once."""
    lanes, failures, alive = lanes_of(task), list[BaseException](), dict[threading.Thread, int]()

    def call(kernel: Kernel, block: int, lane: int) -> None:
        try:
            call_kernel(task, kernel, arrays, block, lane)
        except (KernelFailure, Overdue) as failure:
            failures.append(failure)

    pending = [(kernel, block, lane) for block in reversed(range(task.blocks)) for kernel, lane in reversed(lanes)]
    interval, began, needed = sys.getswitchinterval(), time.monotonic(), 1
    latest, last_start, limit = began, began, max(seconds_for(kernel) for kernel, _ in lanes)
    sys.setswitchinterval(_SWITCH_INTERVAL)
    try:
        while (pending or alive) and not failures and time.monotonic() - latest < limit:
            if pending and len(alive) < MOST_THREADS:
                thread = threading.Thread(target=call, args=pending[-1], daemon=True)
                alive[thread] = pending.pop()[1]
                needed = max(needed, len(set(alive.values())))
                thread.start()
                latest = last_start = time.monotonic()
            next(reversed(alive)).join(_HEAD_START)
            for thread in [thread for thread in alive if not thread.is_alive()]:
                del alive[thread]
                latest = time.monotonic()
    finally:
        for thread in alive:
            interrupt(thread.ident or 0)
            thread.join(BRIEFLY)
        sys.setswitchinterval(interval)
    took = time.monotonic() - began
    if failures or alive or time.monotonic() - last_start > BRIEFLY:  # so waiting was not what held it up
        waiting_kernels.difference_update(kernel for kernel, _ in lanes)
        if failures or alive:
            raise failures[0] if failures else endless(task, lanes[0][0], 0, None)
        longest_call.update({kernel: took for kernel, _ in lanes})
        return 1
    return needed
