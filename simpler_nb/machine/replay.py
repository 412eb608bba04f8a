"""A task's dumped arguments, made ready for calling its kernel again or a trusted function in its place."""

from typing import Any

from simpler_nb.machine.dump import BEFORE, Dump, Unknown
from simpler_nb.machine.recording import RecordedDump
from simpler_nb.program.dtypes import Array, poisoned
from simpler_nb.program.records import Program, Tag, TaskRecord


def dumped_arguments(
    program: Program, dump: Dump, task: TaskRecord, block: int | None = None
) -> tuple[list[Array], list[Any]] | Unknown:
    """Fresh copies of the tensors as the task (or one block of it) found them, and its scalars."""
    records = [record for record in dump.of_task(task.index) if record.node is None]
    arrays = []
    for position, arg in enumerate(task.args):
        layout = next((record for record in records if record.arg == position), arg.view)
        if layout is None:
            return Unknown(f"the shape of argument {position} is not known")
        if arg.tag is Tag.NEW or arg.tag is Tag.OUTPUT:
            arrays.append(poisoned(layout.shape, layout.dtype))
            fill = program.buffers[arg.view.buffer].initial if arg.tag is Tag.NEW and arg.view else None
            if fill is not None:
                arrays[-1][...] = fill
            continue
        if block is not None and isinstance(dump, RecordedDump) and records:
            value = dump.before_block(task.index, position, block)
        else:
            value = dump.array(task.index, position, BEFORE)
        if isinstance(value, Unknown):
            return Unknown(f"argument {position} is not known: {value.reason}")
        arrays.append(value.copy())
        arrays[-1].flags.writeable = arg.tag is not Tag.INPUT
    dumped_scalars = {record.arg: record.load() for record in records if not record.shape}
    return arrays, list(task.scalars) or list(dumped_scalars.values())
