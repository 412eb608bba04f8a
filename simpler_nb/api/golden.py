"""Ties what a user gives as golden values, or as reference functions, to a Program."""

from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any

import numpy as np

from simpler_nb.analysis.values.expectations import Golden
from simpler_nb.api.task import Catalog, TaskName
from simpler_nb.api.tensor import Tensor
from simpler_nb.formats.golden import as_array, read_golden
from simpler_nb.machine.dump import Record, Unknown
from simpler_nb.machine.execution import Execution
from simpler_nb.program.dtypes import Array
from simpler_nb.program.geometry.view import EXTERNAL, Buffer, Shape, View, row_major
from simpler_nb.program.ids import id_label, parse_id
from simpler_nb.program.kernel import Kernel
from simpler_nb.program.records import Program
from simpler_nb.program.text import listing

Bindings = Mapping[str, tuple[TaskName, int]]
References = Mapping[Any, Callable[..., Any]]


def resolve_golden(catalog: Catalog, execution: Execution, golden: object, bind: Bindings) -> list[Golden]:
    if isinstance(golden, str | PathLike):
        golden = read_golden(golden)
    if not isinstance(golden, Mapping):
        kinds = "a mapping from names or tensors to arrays, a file of them, or another run"
        raise TypeError(f'golden is {kinds}; got {type(golden).__name__}. For one array, write {{"name": array}}.')
    entries = [
        (key.removeprefix("out__") if isinstance(key, str) else key, value)
        for key, value in golden.items()
        if not (isinstance(key, str) and key.startswith("in__"))
    ]
    if unknown := set(bind) - {key for key, _ in entries}:
        raise ValueError(f"The golden values have no {listing([repr(name) for name in sorted(unknown)])} to bind.")
    resolved = [_resolve(catalog, execution, key, as_array(value, repr(key)), bind) for key, value in entries]
    _refuse_shared_buffers(
        catalog, [g for g in resolved if g.name and g.name not in bind and g.name not in catalog.buffers_by_name]
    )
    return resolved


def resolve_references(program: Program, reference: References) -> dict[Kernel, Kernel]:
    trusted = {}
    for key, function in reference.items():
        name = getattr(key, "name", key)
        kernels = (
            [key]
            if key in program.func_ids
            else [k for k, func_id in program.func_ids.items() if name in (k.name, func_id)]
        )
        if not kernels:
            known = listing([f"{kernel.name} ({func_id})" for kernel, func_id in program.func_ids.items()], most=8)
            raise ValueError(f"reference= names kernel {name!r}, which no task runs. The kernels are: {known}.")
        if not callable(function):
            raise TypeError(f"The reference for {name!r} must be a function, not {type(function).__name__}.")
        for kernel in kernels:
            trusted[kernel] = function if isinstance(function, Kernel) else Kernel(kernel.core, function, kernel.name)
    return trusted


def _resolve(catalog: Catalog, execution: Execution, key: object, array: Array, bind: Bindings) -> Golden:
    program = catalog.program
    name = key if isinstance(key, str) else None
    argument = bind.get(key) if isinstance(key, str) else key
    if isinstance(argument, tuple | list) and len(argument) == 2:
        if record := _node_record(program, execution, *argument):
            return Golden((record.task, record.arg), _fitted(program, array, record.shape, repr(key)), name, record)
        return _for_argument(program, execution, catalog.index(argument[0]), argument[1], array, name)
    if not isinstance(key, str | Tensor):
        raise TypeError(f"A golden key is a name, a tensor or (task, arg); got {key!r}.")
    if (
        name is not None
        and not program.known.kernels
        and name not in catalog.buffers_by_name
        and not _has_names(program)
    ):
        return _by_size(program, name, array)
    view = catalog.view(key)
    return Golden(view, _fitted(program, array, view.shape, repr(key)), name)


def _node_record(program: Program, execution: Execution, node: object, arg: int) -> Record | None:
    """The last record of an argument of a sub-graph's node, which has an id but is not a task."""
    node_id = parse_id(node)
    if node_id is None or node_id in program.index_of_id:
        return None
    records = (record for task in program.tasks for record in execution.dump.of_task(task.index))
    return next(reversed([record for record in records if (record.node, record.arg) == (node_id, arg)]), None)


def _for_argument(
    program: Program, execution: Execution, task: int, arg: int, array: Array, name: str | None
) -> Golden:
    record = program.tasks[task]
    if arg not in range(len(record.args)):
        raise ValueError(f"{record.label} has {len(record.args)} tensor arguments, so there is no argument {arg!r}.")
    view = record.args[arg].view
    if name and view is not None and view.size != array.size == program.buffers[view.buffer].size:
        return _whole(program.buffers[view.buffer], array, name)
    layout = next((dumped for dumped in execution.dump.of_task(task) if dumped.arg == arg and not dumped.node), view)
    fitted = _fitted(program, array, layout.shape if layout else array.shape, f"argument {arg} of {record.label}")
    return Golden((task, arg), fitted, name)


def _by_size(program: Program, name: str, array: Array) -> Golden:
    """A capture has no tensor names. Results are external, so other buffers count only when no such one fits."""
    written = [program.buffers[buffer] for buffer in program.uses if _writes_to(program, buffer)]
    fitting = [buffer for buffer in written if buffer.size == array.size]
    candidates = [buffer for buffer in fitting if buffer.owner == EXTERNAL] or fitting
    if not candidates:
        return Golden(Unknown("no task writes a buffer of that size"), array, name)
    if len(candidates) > 1:
        raise _ambiguous(program, [name], candidates)
    return _whole(candidates[0], array, name)


def _whole(buffer: Buffer, array: Array, name: str) -> Golden:
    shape = array.shape or (1,)
    return Golden(View(buffer.index, 0, shape, row_major(shape), buffer.dtype), array.reshape(shape), name)


def _refuse_shared_buffers(catalog: Catalog, by_size: list[Golden]) -> None:
    claims: dict[int, list[str]] = {}
    for golden in by_size:
        if isinstance(golden.target, View):
            claims.setdefault(golden.target.buffer, []).append(str(golden.name))
    for buffer, names in claims.items():
        if len(names) > 1:
            raise _ambiguous(catalog.program, names, [catalog.program.buffers[buffer]])


def _ambiguous(program: Program, names: list[str], candidates: list[Buffer]) -> ValueError:
    places = [_writes_to(program, buffer.index)[-1] for buffer in candidates]
    spelled = [f"{id_label(program.tasks[task].id)}:{arg} ({program.tasks[task].name})" for task, arg in places]
    task, arg = id_label(program.tasks[places[0][0]].id), places[0][1]
    return ValueError(
        f"A capture has no tensor names, and the size of {listing([repr(name) for name in names])} does not settle "
        f"which buffer is meant. The candidates, by their last writer: {listing(spelled, most=12)}. "
        f"Choose with bind={{{names[0]!r}: ({task!r}, {arg})}}, or --bind {names[0]}={task}:{arg} on the command line."
    )


def _writes_to(program: Program, buffer: int) -> list[tuple[int, int]]:
    return [(task, arg) for task, arg in program.uses[buffer] if program.tasks[task].args[arg].tag.writes]


def _has_names(program: Program) -> bool:
    return any(buffer.name is not None for buffer in program.buffers)


def _fitted(program: Program, array: Array, shape: Shape, what: str) -> Array:
    """Never broadcast. Orchestrations flatten freely, so for a capture the same number of elements will do."""
    if array.shape == shape or (array.size == np.prod(shape) and (not program.known.kernels or not array.shape)):
        return array.reshape(shape)
    raise ValueError(f"The golden value for {what} has shape {array.shape}, but the tensor has shape {shape}.")
