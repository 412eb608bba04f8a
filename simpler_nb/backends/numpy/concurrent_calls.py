"""Runs the blocks or lanes of a numpy task at the same time, for kernels that wait for each other.

Each call gets a thread, and the next one starts only while all before it are still running.
"""

import sys
import threading
import time
from collections.abc import Sequence
from itertools import count
from types import FrameType
from typing import Any

from simpler_nb.backends.numpy.calls import call_kernel, endless, lanes_of
from simpler_nb.backends.watchdog import Overdue
from simpler_nb.model.dtypes import Array
from simpler_nb.model.errors import KernelFailure
from simpler_nb.model.kernel import Kernel
from simpler_nb.model.program import TaskRecord

BRIEF_SECONDS = 1.0
_MOST_THREADS = 256
_HEAD_START_SECONDS = 0.005
_LINES_PER_TURN = 500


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
