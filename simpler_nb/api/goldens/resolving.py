"""Ties what a user gives as golden values, or as reference functions, to a Program."""

from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any

import numpy as np

from simpler_nb.analysis.values.expectations import Golden, Goldens
from simpler_nb.analysis.values.tolerance import BY_TYPE, ToleranceRule
from simpler_nb.api.goldens.binding import place_by_size
from simpler_nb.api.task import Catalog, TaskName
from simpler_nb.api.tensor import Tensor
from simpler_nb.formats.golden import as_array, read_golden
from simpler_nb.model.dtypes import Array
from simpler_nb.model.dump import Unknown
from simpler_nb.model.geometry.view import Buffer, Shape, View, row_major
from simpler_nb.model.kernel import Kernel
from simpler_nb.model.program import Program
from simpler_nb.simulator.execution import Execution
from simpler_nb.support.text import listing

Bindings = Mapping[str, tuple[TaskName, int]]
References = Mapping[Any, Callable[..., Any]]


class HasTolerance:
    """Something that came from a test, and brings the test's tolerances to every comparison that it is part of."""

    _tolerance = BY_TYPE


class SceneGolden(dict[str, Array], HasTolerance):
    """A test's golden values, by name."""


class SceneKernels(dict[str, Kernel], HasTolerance):
    """A test's kernels, by name."""


def tolerance_rule(rtol: float | None, atol: float | None, *parts: object) -> ToleranceRule:
    """Choose the tolerances of a comparison: the caller's, or else those of the first part that came from a test."""
    of_tests = (part._tolerance for part in parts if isinstance(part, HasTolerance) and part._tolerance != BY_TYPE)
    return next(of_tests, BY_TYPE).given(rtol, atol, "caller")


def resolve_golden(catalog: Catalog, execution: Execution, golden: object, bind: Bindings) -> Goldens:
    """Work out which view or argument each of the user's golden arrays is for."""
    if isinstance(golden, str | PathLike):
        golden = read_golden(golden)
    if not isinstance(golden, Mapping):
        kinds = "a mapping from names or tensors to arrays, a file of them, or another run"
        raise TypeError(f'golden must be {kinds}; got {type(golden).__name__}. For one array, write {{"name": array}}.')
    inputs = {
        key.removeprefix("in__"): as_array(value, repr(key))
        for key, value in golden.items()
        if str(key).startswith("in__")
    }
    arrays = {
        key.removeprefix("out__") if isinstance(key, str) else key: as_array(value, repr(key))
        for key, value in golden.items()
        if not str(key).startswith("in__")
    }
    if unknown := set(bind) - arrays.keys():
        raise ValueError(f"The golden values have no {listing([repr(name) for name in sorted(unknown)])} to bind.")
    program = catalog.program
    nameless = not program.known.kernels and all(buffer.name is None for buffer in program.buffers)
    loose = {
        key: array
        for key, array in arrays.items()
        if nameless and isinstance(key, str) and key not in bind and key not in catalog.buffers_by_name
    }
    resolved = {
        key: _resolve(catalog, execution, key, array, bind) for key, array in arrays.items() if key not in loose
    }
    _refuse_shared_places([resolved[name] for name in bind])
    if loose:
        taken = {view.buffer for golden in resolved.values() if golden.name and (view := _view_of(program, golden))}
        for name, buffer in place_by_size(execution, loose, inputs, taken, bind).items():
            unplaced = Golden(Unknown("no task writes a buffer of that size"), loose[name], name)
            resolved[name] = _whole(buffer, loose[name], name) if buffer else unplaced
    return Goldens([resolved[key] for key in arrays], list(inputs.values()))


def resolve_references(program: Program, reference: References) -> dict[Kernel, Kernel]:
    """Work out which of the Program's kernels each of the user's reference functions is for."""
    trusted: dict[Kernel, Kernel] = {}
    for key, function in reference.items():
        if isinstance(function, Kernel) and isinstance(reference, SceneKernels):
            trusted |= dict.fromkeys(_same_kernels(program, function) if function.function else (), function)
            continue
        name = getattr(key, "name", key)
        kernels = (
            [key]
            if key in program.func_ids
            else [k for k, func_id in program.func_ids.items() if name in (k.name, func_id)]
        )
        if not kernels:
            known = listing([f"{kernel.name} ({func_id})" for kernel, func_id in program.func_ids.items()], most=8)
            raise ValueError(f"`reference` names kernel {name!r}, which no task runs. The kernels are: {known}.")
        if not callable(function):
            raise TypeError(f"The reference for {name!r} must be a function, not {type(function).__name__}.")
        for kernel in kernels:
            trusted[kernel] = function if isinstance(function, Kernel) else Kernel(kernel.core, function, kernel.name)
    return trusted


def _same_kernels(program: Program, real: Kernel) -> list[Kernel]:
    """A capture may have no names, and a scene may have kernels that this case does not use."""
    by_id = [kernel for kernel, func_id in program.func_ids.items() if func_id == real.func_id]
    by_name = [kernel for kernel in program.func_ids if kernel.name == real.name]
    return [kernel for kernel in by_id if kernel in by_name] or by_name or [k for k in by_id if k.function is None]


def _resolve(catalog: Catalog, execution: Execution, key: object, array: Array, bind: Bindings) -> Golden:
    program = catalog.program
    name = key if isinstance(key, str) else None
    argument = bind.get(key) if isinstance(key, str) else key
    if isinstance(argument, tuple | list) and len(argument) == 2:
        return _for_argument(program, execution, catalog.index(argument[0]), argument[1], array, name)
    if not isinstance(key, str | Tensor):
        raise TypeError(f"A golden key is a name, a tensor or (task, arg); got {key!r}.")
    view = catalog.view(key)
    return Golden(view, _fitted(program, array, view.shape, repr(key)), name)


def _for_argument(
    program: Program, execution: Execution, task: int, arg: int, array: Array, name: str | None
) -> Golden:
    record = program.tasks[task]
    if arg not in range(len(record.args)):
        raise ValueError(f"{record.label} has {len(record.args)} tensor arguments, so there is no argument {arg!r}.")
    view = record.args[arg].view
    if (
        name
        and view is not None
        and array.size == program.buffers[view.buffer].size
        and (view.size != array.size or _is_last(program, task, view))
    ):
        return _whole(program.buffers[view.buffer], array, name)
    layout = next((dumped for dumped in execution.dump.of_task(task) if dumped.arg == arg), view)
    fitted = _fitted(program, array, layout.shape if layout else array.shape, f"argument {arg} of {record.label}")
    return Golden((task, arg), fitted, name)


def _is_last(program: Program, task: int, view: View) -> bool:
    """A name that is bound to a buffer's last writer means the buffer's final value, whoever really wrote last."""
    writes = [use for use in program.uses.get(view.buffer, ()) if program.tasks[use[0]].args[use[1]].tag.writes]
    return bool(writes) and writes[-1][0] == task and view.is_contiguous and program.known.edges


def _whole(buffer: Buffer, array: Array, name: str) -> Golden:
    shape = array.shape or (1,)
    return Golden(View(buffer.index, 0, shape, row_major(shape), buffer.dtype), array.reshape(shape), name)


def _view_of(program: Program, golden: Golden) -> View | None:
    if isinstance(golden.target, tuple):
        return program.tasks[golden.target[0]].args[golden.target[1]].view
    return golden.target if isinstance(golden.target, View) else None


def _refuse_shared_places(bound: list[Golden]) -> None:
    claims: dict[object, list[str]] = {}
    for golden in bound:
        place = golden.target.buffer if isinstance(golden.target, View) else golden.target
        claims.setdefault(place, []).append(repr(golden.name))
    if shared := next((names for names in claims.values() if len(names) > 1), None):
        raise ValueError(f"{listing(shared)} are bound to the same tensor, but each name needs one of its own.")


def _fitted(program: Program, array: Array, shape: Shape, what: str) -> Array:
    """Never broadcast. Orchestrations flatten freely, so for a capture the same number of elements will do."""
    if array.shape == shape or (array.size == np.prod(shape) and (not program.known.kernels or not array.shape)):
        return array.reshape(shape)
    raise ValueError(f"The golden value for {what} has shape {array.shape}, but the tensor has shape {shape}.")
