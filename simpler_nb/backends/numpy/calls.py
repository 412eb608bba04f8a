"""Makes one call of a numpy kernel, and words the error if the call goes wrong."""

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


def call_kernel(task: TaskRecord, kernel: Kernel, arrays: Sequence[Array], block: int, sub_block: int) -> None:
    """Call a numpy kernel once. If it fails, raise KernelFailure with the kernel's exception as the cause."""
    try:
        result = invoke(task, kernel, arrays, block, sub_block)
    except Exception as error:
        if wrote_input(error):
            inputs = ", ".join(str(at) for at, arg in enumerate(task.args) if arg.tag is Tag.INPUT)
            problem = (
                f"writes an argument tagged Input (the Inputs are at positions {inputs}). Inputs are read-only here, "
                "because on the device no reader would wait for that write. Tag the argument InOut or Output."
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


def invoke(task: TaskRecord, kernel: Kernel, arrays: Sequence[Array], block: int, sub_block: int) -> Any:
    """Call the kernel's function with the task's arrays and scalars, and return whatever it returns."""
    function = kernel.function or kernel
    if kernel.takes_block:
        return function(*arrays, *task.scalars, block=Block(block, task.blocks, sub_block))
    return function(*arrays, *task.scalars)


def timeout_error(
    task: TaskRecord, kernel: Kernel, block: int, stack: TracebackType | None, hint: str = ""
) -> KernelStop:
    """Build the error for a call that was stopped because it did not return, with the line that it had reached."""
    walked = [(frame.f_code, line) for frame, line in traceback.walk_tb(stack)]
    frames = list(dropwhile(lambda frame: frame[0] is not invoke.__code__, walked))[1:]
    source = None
    for code, line in frames:
        if code.co_filename == frames[0][0].co_filename:
            path = code.co_filename
            place = task.source.place if task.source and task.source.path == path else Path(path).name
            source = SourceLine(place, line, linecache.getline(path, line).strip(), path)
    advice = f"if it is only slow, increase the environment variable {LIMIT_VARIABLE}"
    does = f"does not return ({hint}; {advice})" if hint else f"does not return ({advice})"
    stop = KernelStop(
        f"{format_call(task, kernel, block)} {does}. It was stopped, as the real runtime would stop it with code 100.",
        task.index,
    )
    stop.kind, stop.does, stop.source = "unfinished", does, source
    return stop


def sub_blocks_of(task: TaskRecord) -> list[tuple[Kernel, int]]:
    """Return the task's kernels, each with its sub-block number (0 or 1), which it sees as `block.sub_block`."""
    return [(kernel, int(slot == 2)) for slot, kernel in enumerate(task.kernels) if kernel]


def wrote_input(error: BaseException | None) -> bool:
    """Return whether this is numpy's error for a write to a read-only array."""
    return isinstance(error, ValueError) and "read-only" in str(error)


def _is_own_argument(result: object, arrays: Sequence[Array]) -> bool:
    """Return whether a kernel's return value is one of its writable arguments, as in `np.add(a, b, out=out)`."""
    if isinstance(result, tuple):
        return all(part is None or _is_own_argument(part, arrays) for part in result)
    writable = [array for array in arrays if array.flags.writeable]
    return isinstance(result, np.ndarray) and any(result is a or np.may_share_memory(result, a) for a in writable)
