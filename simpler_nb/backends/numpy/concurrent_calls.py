"""Runs a task's numpy kernel calls on threads, for kernels whose blocks or sub-blocks wait for each other."""

import sys
import threading
import time
from collections.abc import Sequence
from itertools import count
from types import FrameType
from typing import Any

from simpler_nb.backends.numpy.calls import call_kernel, sub_blocks_of, timeout_error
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
    """Run each of the task's calls on its own thread, and return how many blocks had to run at once.

    Return 0 if the calls did not wait for each other, but were only slow. Raise KernelFailure if a call fails, or if no
    call starts or ends for `seconds`.
    """
    sub_blocks = sub_blocks_of(task)
    failures: list[BaseException] = []
    alive: dict[threading.Thread, int] = {}  # the block that each thread runs
    lines = count(1)
    stopped = threading.Event()

    def take_turns(frame: FrameType, event: str, value: object) -> Any:
        if stopped.is_set():
            raise Overdue
        if next(lines) % _LINES_PER_TURN == 0:
            time.sleep(1e-4)  # or each spinning thread would keep the interpreter for milliseconds
        return take_turns

    def call(kernel: Kernel, block: int, sub_block: int) -> None:
        sys.settrace(take_turns)
        try:
            call_kernel(task, kernel, arrays, block, sub_block)
        except KernelFailure as failure:
            failures.append(failure)
        except Overdue as overdue:
            failures.append(timeout_error(task, kernel, block, overdue.__traceback__))

    pending = [
        (kernel, block, sub_block)
        for block in reversed(range(task.blocks))
        for kernel, sub_block in reversed(sub_blocks)
    ]
    needed = 1
    last_change = last_start = time.monotonic()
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
        raise failures[0] if failures else timeout_error(task, sub_blocks[0][0], 0, None)
    return needed if time.monotonic() - last_start <= BRIEF_SECONDS else 0
