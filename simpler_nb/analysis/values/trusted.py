"""What to compare with trusted functions, each run on a task's dumped inputs so that it judges that task alone."""

from collections.abc import Iterator, Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from simpler_nb.analysis.values.dataflow import Dataflow, Value
from simpler_nb.analysis.values.verdict import Item
from simpler_nb.machine.calls import invoke, lanes_of
from simpler_nb.machine.dump import AFTER, Unknown
from simpler_nb.machine.execution import Execution
from simpler_nb.machine.replay import dumped_arguments
from simpler_nb.program.dtypes import Array, bits, is_poison
from simpler_nb.program.kernel import Kernel
from simpler_nb.program.records import Tag, TaskRecord
from simpler_nb.program.text import count

Trusted = Mapping[Kernel, Kernel]
_NOT_WRITTEN = "the reference function does not write"


def reference_items(flow: Dataflow, trusted: Trusted) -> Iterator[Item]:
    program, execution = flow.program, flow.execution

    @lru_cache(maxsize=1)  # items are compared task by task
    def expected(index: int) -> list[Value] | Unknown:
        return _expected(execution, program.tasks[index], trusted)

    def want(index: int, position: int) -> Array | Unknown:
        values = expected(index)
        return values if isinstance(values, Unknown) else values[position].array

    def got(index: int, position: int) -> Value | Unknown:
        array, values = execution.dump.array(index, position, AFTER), expected(index)
        if isinstance(array, Unknown):
            return array
        written = None if isinstance(values, Unknown) else values[position].known
        if written is not None and not written.any():
            return Unknown(f"{_NOT_WRITTEN} it")
        return Value(array, written, f"{_NOT_WRITTEN} them")

    for task in program.tasks if trusted else ():
        if trusted.keys() & task.kernels and task.index not in execution.trace.skipped:
            for position, arg in enumerate(task.args):
                if arg.tag.writes:
                    loaders = partial(got, task.index, position), partial(want, task.index, position)
                    yield Item(task.index, position, AFTER, arg.view, "reference function", *loaders)


def _expected(execution: Execution, task: TaskRecord, trusted: Trusted) -> list[Value] | Unknown:
    """Where poison is left in an output, a second call on zeros tells whether that was a result."""
    first = _call(execution, task, trusted, zeroed=False)
    if isinstance(first, Unknown):
        return first
    left = {at: is_poison(first[at]) for at, arg in enumerate(task.args) if arg.tag in (Tag.NEW, Tag.OUTPUT)}
    second = _call(execution, task, trusted, zeroed=True) if any(mask.any() for mask in left.values()) else first
    assert not isinstance(second, Unknown)
    unwritten = {at: mask & (bits(second[at]) == 0) for at, mask in left.items()}
    return [
        Value(array, ~unwritten[at] if at in left and unwritten[at].any() else None) for at, array in enumerate(first)
    ]


def _call(execution: Execution, task: TaskRecord, trusted: Trusted, zeroed: bool) -> list[Array] | Unknown:
    """A trusted function writes its outputs as a kernel does, or leaves them out and returns them in order."""
    arguments = dumped_arguments(execution.program, execution.dump, task)
    if isinstance(arguments, Unknown):
        return arguments
    arrays, scalars = arguments
    lanes = [(trusted.get(kernel, kernel), lane) for kernel, lane in lanes_of(task)]
    if any(kernel.function is None for kernel, _ in lanes):
        return Unknown("one of its kernels has no reference function")
    outputs = [array for array, arg in zip(arrays, task.args, strict=True) if arg.tag.writes]
    inputs = [array for array, arg in zip(arrays, task.args, strict=True) if arg.tag not in (Tag.NEW, Tag.OUTPUT)]
    for array in outputs if zeroed else ():
        if not any(array is given for given in inputs):
            bits(array)[is_poison(array)] = 0
    for block in range(task.blocks if any(kernel.takes_block for kernel, _ in lanes) else 1):
        for kernel, lane in lanes:
            given = next((given for given in (arrays, inputs) if kernel.fits(len(given) + len(scalars))), None)
            if given is None:
                raise TypeError(
                    f"The reference for {task.label} must take its {count(len(inputs), 'Input and InOut tensor')} and "
                    f"{count(len(scalars), 'scalar')}, and return the outputs; or take all {len(arrays)} tensors and "
                    "the scalars, and write the outputs."
                )
            _store(task, invoke(replace(task, scalars=tuple(scalars)), kernel, given, block, lane), outputs)
    return arrays


def _store(task: TaskRecord, result: Any, outputs: list[Array]) -> None:
    results = () if result is None else result if isinstance(result, tuple) else (result,)
    if all(any(returned is output for output in outputs) for returned in results):
        return
    if len(results) != len(outputs):
        returned = count(len(results), "value")
        raise ValueError(f"The reference for {task.label} returned {returned}, for {count(len(outputs), 'output')}.")
    for output, values in zip(outputs, map(np.asarray, results), strict=True):
        if values.shape and values.shape != output.shape and values.squeeze().shape != output.squeeze().shape:
            raise ValueError(f"The reference for {task.label} returned shape {values.shape}, not {output.shape}.")
        output[...] = values.reshape(output.shape) if values.shape else values
