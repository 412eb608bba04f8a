"""One call of one kernel, and what to tell the user when it goes wrong."""

import linecache
import traceback
from collections.abc import Sequence
from itertools import dropwhile
from pathlib import Path
from types import TracebackType
from typing import Any

import numpy as np

from simpler_nb.backends.native.interface import KernelStop, format_call
from simpler_nb.backends.watchdog import LIMIT_VARIABLE
from simpler_nb.model.dtypes import Array
from simpler_nb.model.errors import KernelFailure
from simpler_nb.model.kernel import Block, Kernel
from simpler_nb.model.program import SourceLine, Tag, TaskRecord


def call_kernel(task: TaskRecord, kernel: Kernel, arrays: Sequence[Array], block: int, lane: int) -> None:
    """Raises KernelFailure, whose cause is the kernel's own exception."""
    try:
        result = invoke(task, kernel, arrays, block, lane)
    except Exception as error:
        if wrote_input(error):
            inputs = ", ".join(str(at) for at, arg in enumerate(task.args) if arg.tag is Tag.INPUT)
            problem = (
                f"writes an argument tagged Input (its Inputs: {inputs}). Inputs are read-only here, because on the "
                "device no reader would wait for that write. Tag the argument InOut or Output."
            )
        else:
            problem = f"raised {type(error).__name__}: {error}"
        while error.__traceback__ and error.__traceback__.tb_frame.f_globals is globals():
            error.__traceback__ = error.__traceback__.tb_next  # so that the traceback starts in the kernel
        raise KernelFailure(f"{format_call(task, kernel, block)} {problem}", task.index) from error
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(f"{format_call(task, kernel, block)} was running. The graph is unchanged.")
        raise
    if result is not None and not _is_own_argument(result, arrays):
        raise KernelFailure(
            f"{format_call(task, kernel, block)} returned its result, which the runtime would throw away. "
            "Write it into the output argument: out[...] = result",
            task.index,
        )


def invoke(task: TaskRecord, kernel: Kernel, arrays: Sequence[Array], block: int, lane: int) -> Any:
    function = kernel.function or kernel
    if kernel.takes_block:
        return function(*arrays, *task.scalars, block=Block(block, task.blocks, lane))
    return function(*arrays, *task.scalars)


def endless(task: TaskRecord, kernel: Kernel, block: int, stack: TracebackType | None, hint: str = "") -> KernelStop:
    """Describe a call that was stopped because it did not return, with the line that its own code had reached."""
    walked = [(frame.f_code, line) for frame, line in traceback.walk_tb(stack)]
    frames = list(dropwhile(lambda frame: frame[0] is not invoke.__code__, walked))[1:]
    source = None
    for code, line in frames:
        if code.co_filename == frames[0][0].co_filename:
            path = code.co_filename
            place = task.source.place if task.source and task.source.path == path else Path(path).name
            source = SourceLine(place, line, linecache.getline(path, line).strip(), path)
    does = f"does not return ({f'{hint}; ' if hint else ''}if it is only slow, raise {LIMIT_VARIABLE})"
    stop = KernelStop(
        f"{format_call(task, kernel, block)} {does}, and is stopped as upstream's code 100 would.", task.index
    )
    stop.kind, stop.does, stop.source = "unfinished", does, source
    return stop


def lanes_of(task: TaskRecord) -> list[tuple[Kernel, int]]:
    """The task's kernels, each with the lane number that it sees."""
    return [(kernel, int(slot == 2)) for slot, kernel in enumerate(task.kernels) if kernel]


def wrote_input(error: BaseException | None) -> bool:
    return isinstance(error, ValueError) and "read-only" in str(error)


def _is_own_argument(result: object, arrays: Sequence[Array]) -> bool:
    """`return np.add(a, b, out=out)` does write its result."""
    if isinstance(result, tuple):
        return all(part is None or _is_own_argument(part, arrays) for part in result)
    writable = [array for array in arrays if array.flags.writeable]
    return isinstance(result, np.ndarray) and any(result is a or np.may_share_memory(result, a) for a in writable)
