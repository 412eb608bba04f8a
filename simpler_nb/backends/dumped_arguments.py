"""A task's dumped arguments, made ready for calling its kernel again or a trusted function in its place."""

from typing import Any

from simpler_nb.backends.recorder import RecordedDump
from simpler_nb.model.dtypes import Array, poisoned
from simpler_nb.model.dump import BEFORE, Dump, Unknown
from simpler_nb.model.program import Program, Tag, TaskRecord


def dumped_arguments(
    program: Program, dump: Dump, task: TaskRecord, block: int | None = None
) -> tuple[list[Array], list[Any]] | Unknown:
    """Fresh copies of the tensors as the task (or one block of it) found them, and its scalars."""
    arrays = []
    for position, arg in enumerate(task.args):
        if arg.tag is Tag.NEW or arg.tag is Tag.OUTPUT:
            value = blank_output(program, dump, task, position)
        elif block is not None and isinstance(dump, RecordedDump) and dump.of_task(task.index):
            value = dump.before_block(task.index, position, block)
        else:
            value = dump.array(task.index, position, BEFORE)
        if isinstance(value, Unknown):
            return Unknown(f"argument {position} is not known: {value.reason}")
        arrays.append(value.copy())
        arrays[-1].flags.writeable = arg.tag is not Tag.INPUT
    return arrays, list(dumped_scalars(dump, task))


def blank_output(program: Program, dump: Dump, task: TaskRecord, position: int) -> Array | Unknown:
    """A New or Output argument before the call: poison, unless it was allocated with a fill."""
    arg = task.args[position]
    layout = next((r for r in dump.of_task(task.index) if r.arg == position), arg.view)
    if layout is None:
        return Unknown("its shape is not known")
    array = poisoned(layout.shape, layout.dtype)
    if arg.tag is Tag.NEW and arg.view and (fill := program.buffers[arg.view.buffer].initial) is not None:
        array[...] = fill
    return array


def dumped_scalars(dump: Dump, task: TaskRecord) -> tuple[Any, ...]:
    """A capture has them only in its dump, once for each block."""
    if task.scalars:
        return task.scalars
    return tuple({r.arg: r.load() for r in dump.of_task(task.index) if not r.shape}.values())
