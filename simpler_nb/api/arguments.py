"""Turns the handles and numbers that a user passes to a graph into the Program's records, for the builder."""

import ctypes
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import numpy as np

from simpler_nb.analysis.inner import Nesting
from simpler_nb.api.run import Fault
from simpler_nb.api.task import Task
from simpler_nb.api.tensor import New, Tagged, Tensor
from simpler_nb.frontends.notebook.history import CellHistory
from simpler_nb.model.dtypes import UPSTREAM_NAME
from simpler_nb.model.geometry.elements import stand_ins
from simpler_nb.model.geometry.view import View, as_index, row_major
from simpler_nb.model.kernel import Kernel, Mix, Slots, slots_of
from simpler_nb.model.program import COMPARISONS, Alias, Allocation, Arg, Launch, Predicate

Tensors = list[Arg | Allocation]
After = Task | Iterable[Task]


def split_arguments(cell_history: CellHistory[Task], arguments: Sequence[object]) -> tuple[Tensors, tuple[Any, ...]]:
    """Split the arguments of a submit into its tensors and its scalars."""
    tensors: Tensors = []
    scalars = []
    for position, argument in enumerate(arguments):
        if isinstance(argument, Tagged):
            view_of(cell_history, argument._tensor)
            tensors.append(argument._arg)
        elif isinstance(argument, New):
            tensors.append(argument._allocation)
        else:
            scalars.append(_as_scalar(argument, position))
            continue
        if scalars:
            raise Fault(5, f"argument {position} is a tensor after a scalar. All tensors come first.")
    return tensors, tuple(scalars)


def view_of(cell_history: CellHistory[Task], tensor: Tensor) -> View:
    """Return a tensor's view, after checking that the tensor still belongs to this graph."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"Expected a tensor of the graph, not {type(tensor).__name__}.")
    buffers, index = cell_history.builder.buffers, tensor._buffer.index
    if index >= len(buffers) or buffers[index] is not tensor._buffer:
        _refuse_foreign(cell_history, tensor)
    return tensor._view


def new_handle_over(cell_history: CellHistory[Task], tensor: Tensor, version: int) -> Alias:
    """Describe a new tensor that is made over the memory of this one."""
    view = view_of(cell_history, tensor)
    if not view.is_contiguous:
        raise ValueError(f"A new tensor can only be made over contiguous memory, and {tensor!r} has gaps.")
    if not isinstance(version, int | np.integer) or not 0 <= version < 1 << 31:
        raise ValueError(f"version must be a whole number that is not negative; got {version!r}.")
    return Alias(view.offset * view.dtype.itemsize, view.size * view.dtype.itemsize, int(version), owned=False)


def kernels_of(work: object, tensors: Tensors, scalars: tuple[Any, ...]) -> Slots:
    """Return the kernels of whatever was submitted. A tile kernel is traced here, for these arguments."""
    if isinstance(work, Nesting):
        work = work.kernel_for(_stand_ins(tensors), scalars)
    if not isinstance(work, Kernel | Mix):
        hint = ' Decorate the function with @snb.kernel("aiv") or @snb.kernel("aic").' if callable(work) else ""
        raise TypeError(f"submit() takes a kernel or a Mix first, not {type(work).__name__}.{hint}")
    return slots_of(work)


def launch_of(
    cell_history: CellHistory[Task],
    argument_count: int,
    after: After = (),
    after_wait: After = (),
    blocks: int = 1,
    sync_start: bool = False,
    when: tuple[Tensor, Any, str, int] | None = None,
    dump: bool | int | Iterable[int] = False,
    early: bool = False,
) -> Launch:
    """Check the options of a submit, and turn them into a Launch."""
    if not isinstance(blocks, int | np.integer):
        raise TypeError(f"blocks must be a whole number; got {blocks!r}.")
    dependencies = [(task, True) for task in _indices(cell_history, after)]
    dependencies += [(task, False) for task in _indices(cell_history, after_wait)]
    every = range(argument_count if dump is True else 0)
    marks = every if dump is None or isinstance(dump, bool) else list(dump) if isinstance(dump, Iterable) else [dump]
    if not all(isinstance(mark, int | np.integer) for mark in marks):
        raise Fault(5, f"dump={dump!r} must list positions of this task's {argument_count} arguments.")
    predicate = None if when is None else _predicate(cell_history, when)
    return Launch(tuple(dependencies), int(blocks), bool(sync_start), predicate, tuple(map(int, marks)), bool(early))


def _indices(cell_history: CellHistory[Task], tasks: After | None) -> list[int]:
    indices = []
    tasks = () if tasks is None else tasks
    for task in tasks if isinstance(tasks, Iterable) and not isinstance(tasks, str) else [tasks]:
        if not isinstance(task, Task):
            raise TypeError(f"A dependency is a task that submit() returned, not {type(task).__name__}.")
        if (index := task._record.index) >= len(cell_history.handles) or cell_history.handles[index] is not task:
            _refuse_foreign(cell_history, task)
        indices.append(index)
    return indices


def _predicate(cell_history: CellHistory[Task], when: tuple[Tensor, Any, str, int]) -> Predicate:
    if not isinstance(when, tuple | list) or len(when) != 4 or when[2] not in COMPARISONS:
        raise ValueError(
            f"`when` is (tensor, index, operator, number), with one of the operators {' '.join(COMPARISONS)}"
        )
    tensor, index, operator, target = when
    if not isinstance(target, int | np.integer) or not -(1 << 63) <= target < 1 << 63:
        raise TypeError(f"A predicate compares the element's bits with a 64-bit integer; got {target!r}.")
    view = view_of(cell_history, tensor)
    if view.dtype.kind not in "iub" and target:
        raise TypeError(
            f"The runtime would compare the bits of this {view.dtype} element with {target}, and not its value. "
            "Have a kernel write the condition into an integer tensor, and test that."
        )
    return Predicate(view.element(as_index(view, index)), operator, int(target))


def _as_scalar(value: object, position: int) -> Any:
    if isinstance(value, float):
        with np.errstate(over="ignore"):
            return np.float32(value)
    if isinstance(value, int):
        if not -(1 << 63) <= value < 1 << 64:
            raise ValueError(f"Argument {position}, {value}, does not fit a scalar's 64 bits.")
        return value
    if isinstance(value, np.generic) and value.dtype in UPSTREAM_NAME:
        return value
    if isinstance(value, ctypes.c_double):
        return np.float64(value.value)
    if isinstance(value, Tensor):
        raise TypeError(
            f"Argument {position}, {value!r}, has no tag. Say how the kernel uses it: Input(t), Output(t) or InOut(t)."
        )
    hint = " Bring an array in with g.tensor(array), and tag that." if isinstance(value, np.ndarray) else ""
    raise TypeError(f"Argument {position} must be a tagged tensor or a number, not {type(value).__name__}.{hint}")


def _refuse_foreign(cell_history: CellHistory[Task], handle: Tensor | Task) -> NoReturn:
    if handle._graph is cell_history and handle._cell:
        problem = "was dropped when a cell was run again or failed"
    elif handle._graph is cell_history:
        raise ValueError(f"{handle!r} was dropped when an earlier cell was run again. Make it again.")
    else:
        problem = "belongs to another graph"
    raise ValueError(f"{handle!r} {problem}." + (f" Run {handle._cell} again to recreate it." if handle._cell else ""))


def _stand_ins(tensors: Tensors) -> list[Any]:
    """Arrays over no real memory, with the arguments' layouts."""
    views = (
        View(-1 - position, 0, tensor.shape, row_major(tensor.shape), tensor.dtype)
        if isinstance(tensor, Allocation)
        else tensor.view
        for position, tensor in enumerate(tensors)
    )
    return stand_ins(filter(None, views))
