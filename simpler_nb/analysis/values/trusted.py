"""Compares tasks with reference functions.

Each function runs on the task's dumped inputs, so it tests that task alone.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache, partial
from typing import Any, NoReturn

import numpy as np
from msgspec.structs import replace

from simpler_nb.analysis.values.dataflow import Dataflow, Value
from simpler_nb.analysis.values.ignored import is_result
from simpler_nb.analysis.values.verdict import ComparedValue
from simpler_nb.backends.native.interface import KernelStop, call_on_copies, native_code
from simpler_nb.backends.numpy.calls import invoke, sub_blocks_of
from simpler_nb.backends.recorder import blank_output, dumped_scalars
from simpler_nb.model.dtypes import Array, Mask, bits, is_poison
from simpler_nb.model.dump import AFTER, BEFORE, Unknown
from simpler_nb.model.kernel import Kernel
from simpler_nb.model.program import Tag, TaskRecord, Use
from simpler_nb.support.text import count

Trusted = Mapping[Kernel, Kernel]
NOT_IN_REFERENCE = "the reference function does not write them"


class _NotDumped:
    """A placeholder for an argument that is missing from the dump. A reference function fails if it uses one."""

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("This argument is not in the dump.")


def reference_items(flow: Dataflow, trusted: Trusted) -> Iterator[ComparedValue]:
    """Yield each output of each task that has a reference function, paired with what that function gives."""
    program, execution = flow.program, flow.execution

    @lru_cache(maxsize=1)  # items are compared task by task
    def expected(index: int) -> dict[int, Value] | Unknown:
        return _expected(flow, program.tasks[index], trusted)

    def want(index: int, position: int) -> Array | Unknown:
        values = expected(index)
        if isinstance(values, Unknown):
            return values
        return values[position].array if position in values else Unknown("its shape is not known")

    def got(index: int, position: int) -> Value | Unknown:
        array, values = execution.dump.array(index, position, AFTER), expected(index)
        if isinstance(array, Unknown):
            return array
        written = None if isinstance(values, Unknown) or position not in values else values[position].known
        if written is not None and not written.any():
            return Unknown(NOT_IN_REFERENCE.replace("them", "it"))
        return Value(array, written, NOT_IN_REFERENCE)

    for task in program.tasks:
        if trusted.keys() & task.kernels and task.index not in execution.trace.skipped:
            for position, arg in enumerate(task.args):
                if arg.tag.writes or (task.index, position) in flow.dumped_writes:
                    loaders = partial(got, task.index, position), partial(want, task.index, position)
                    yield ComparedValue(task.index, position, AFTER, arg.view, "reference function", *loaders)


def may_write_beyond(flow: Dataflow, use: Use, in_reference: Mask) -> bool:
    """Return whether the task may write elements that the reference function does not write.

    It may if the dump shows that it changed them, or if it is the only writer of a result.
    """
    view = flow.program.tasks[use[0]].args[use[1]].view
    if view is None or view.shape != in_reference.shape:
        return True
    if (effect := flow.effect(use)) is not None:
        return bool((effect & ~in_reference).any())
    return is_result(flow.program, view.buffer) and flow.writers(view) == [use]


def _expected(flow: Dataflow, task: TaskRecord, trusted: Trusted) -> dict[int, Value] | Unknown:
    """Return the reference function's outputs for a task.

    If an output still holds poison, call the function again on zeros, to learn whether it wrote those elements.
    """
    first = _call(flow, task, trusted, zeroed=False)
    if isinstance(first, Unknown):
        return first
    left = {at: is_poison(array) for at, array in first.items() if task.args[at].tag in (Tag.NEW, Tag.OUTPUT)}
    second = _call(flow, task, trusted, zeroed=True) if any(mask.any() for mask in left.values()) else first
    if isinstance(second, Unknown):
        return second
    unwritten = {at: mask for at, poison in left.items() if (mask := poison & (bits(second[at]) == 0)).any()}
    return {at: Value(array, ~unwritten[at] if at in unwritten else None) for at, array in first.items()}


def _call(flow: Dataflow, task: TaskRecord, trusted: Trusted, zeroed: bool) -> dict[int, Array] | Unknown:
    """Call a task's reference functions. A function either writes its outputs as a kernel does, or returns them in
    order.
    """
    lanes = [(trusted.get(kernel, kernel), lane) for kernel, lane in sub_blocks_of(task)]
    if any(kernel.function is None for kernel, _ in lanes):
        return Unknown("one of its kernels has no reference function")
    found = [_argument(flow, task, position, zeroed) for position in range(len(task.args))]
    dumped = 1 + max((r.arg for r in flow.execution.dump.of_task(task.index) if r.shape), default=-1)
    are_real = all(native_code(kernel) for kernel, _ in lanes)  # and so take every argument
    for position, value in enumerate(found):
        if isinstance(value, Unknown) and (position < dumped or not dumped or are_real):
            return Unknown(f"argument {position} is not known: {value.reason}")
    arrays = {at: value for at, value in enumerate(found) if not isinstance(value, Unknown)}
    outputs = [a for at, a in arrays.items() if task.args[at].tag.writes or (task.index, at) in flow.dumped_writes]
    inputs = [at for at, arg in enumerate(task.args) if arg.tag not in (Tag.NEW, Tag.OUTPUT)]
    spellings = [list(range(len(found))), inputs, list(range(dumped)), [at for at in inputs if at < dumped]]
    task = replace(task, scalars=dumped_scalars(flow.execution.dump, task))
    if are_real:  # all the lanes of a block run together
        aic, aiv0, aiv1 = (trusted.get(kernel, kernel) if kernel else None for kernel in task.kernels)
        try:
            call_on_copies(replace(task, kernels=(aic, aiv0, aiv1)), list(arrays.values()), range(task.blocks))
        except KernelStop as stop:
            return Unknown(f"on the CPU, the kernel {stop.does}{f' ({stop.source})' if stop.source else ''}")
        return arrays
    for block in range(task.blocks if any(kernel.takes_block for kernel, _ in lanes) else 1):
        for kernel, lane in lanes:
            fitting = [taken for taken in spellings if kernel.fits(len(taken) + len(task.scalars))]
            if not fitting:
                raise TypeError(
                    f"The reference for {task.label} must take its {count(len(inputs), 'Input and InOut tensor')} and "
                    f"{count(len(task.scalars), 'scalar')}, and return the outputs; or take all {len(found)} tensors "
                    "and the scalars, and write the outputs."
                )
            failures = (_invoke(task, kernel, (block, lane), arrays, taken, outputs) for taken in fitting)
            if all(failures):
                return Unknown(
                    f"the reference needs argument {min(set(fitting[0]) - arrays.keys())}, which is not in the dump"
                )
    return arrays


def _invoke(
    task: TaskRecord,
    kernel: Kernel,
    call: tuple[int, int],
    arrays: dict[int, Array],
    taken: list[int],
    outputs: list[Array],
) -> bool:
    """Call a reference function with the arguments at the positions `taken`. Return True if it needed a missing one."""
    given: list[Any] = [arrays.get(position, _NotDumped()) for position in taken]
    try:
        result = invoke(task, kernel, given, *call)
    except (TypeError, AttributeError):
        if all(position in arrays for position in taken):
            raise
        return True
    is_given_outputs = any(task.args[position].tag in (Tag.NEW, Tag.OUTPUT) for position in taken)
    if len(taken) < len(task.args) and is_given_outputs and result is not None and not _is_own(result, outputs):
        return True  # it returns its outputs, so it took one of them for the argument that is missing
    _store(task, result, outputs)
    return False


def _argument(flow: Dataflow, task: TaskRecord, position: int, zeroed: bool) -> Array | Unknown:
    """Return a copy of an argument for the reference function. If this task's dump lacks it, try another task's."""
    arg, dump = task.args[position], flow.execution.dump
    if arg.tag in (Tag.NEW, Tag.OUTPUT):
        blank = blank_output(flow.program, dump, task, position)
        if zeroed and not isinstance(blank, Unknown):
            bits(blank)[is_poison(blank)] = 0
        return blank
    value = flow.record(task.index, position, BEFORE)
    if isinstance(value, Unknown) and arg.view and not flow.writers(arg.view):
        value = flow.first_read(arg.view) or value
    return value if isinstance(value, Unknown) else value.array.copy()


def _is_own(result: Any, outputs: list[Array]) -> bool:
    return all(
        any(part is output for output in outputs) for part in (result if isinstance(result, tuple) else (result,))
    )


def _store(task: TaskRecord, result: Any, outputs: list[Array]) -> None:
    if result is None or _is_own(result, outputs):
        return
    results = result if isinstance(result, tuple) else (result,)
    if len(results) != len(outputs):
        returned = count(len(results), "value")
        raise ValueError(f"The reference for {task.label} returned {returned}, for {count(len(outputs), 'output')}.")
    for output, values in zip(outputs, map(np.asarray, results), strict=True):
        if values.shape and values.shape != output.shape and values.squeeze().shape != output.squeeze().shape:
            raise ValueError(f"The reference for {task.label} returned shape {values.shape}, not {output.shape}.")
        output[...] = values.reshape(output.shape) if values.shape else values
