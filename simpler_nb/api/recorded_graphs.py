"""`Graph.submit_graph`: calls a body of tasks between the builder's beginning and end of a recorded graph."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from simpler_nb.api import arguments
from simpler_nb.api.task import Task
from simpler_nb.api.tensor import Tagged
from simpler_nb.building.recorded_graphs import OpenGraph
from simpler_nb.frontends.notebook.history import CellHistory
from simpler_nb.model.program import Arg, Launch, SourceLine


class _Forwarded(int):
    """Python shares small integers, and a forwarded scalar is known by its identity."""


def submit_graph(
    cell_history: CellHistory[Task], body: Callable[..., object], args: Sequence[object], source: SourceLine
) -> Task:
    """Call the body, and gather the tasks that it submits into one recorded graph."""
    if not callable(body):
        raise TypeError(f"submit_graph() takes a function that submits tasks first, not {type(body).__name__}.")
    cell, builder = cell_history.change(), cell_history.builder
    tensors, given = arguments.split_arguments(cell_history, args)
    boundary = [tensor for tensor in tensors if isinstance(tensor, Arg)]
    if len(boundary) < len(tensors):
        raise ValueError("A recorded graph takes no New. Allocate the tensor first, and pass it as Output.")
    name, mark, handles = getattr(body, "__name__", "graph"), builder.mark, len(cell_history.handles)
    if not builder.begin_graph(name, getattr(body, "__code__", body), boundary, given, source):
        raise ValueError(
            f"`{name}` cannot be replayed on these arguments, so upstream would run it as ordinary tasks: call it "
            "yourself. A recording takes 1 to 128 tensors, with the tags, layouts and sharing of its first call, "
            "and a run holds 16 recordings."
        )
    assert builder.graph is not None
    builder.graph.handed_out = scalars = tuple(_Forwarded(s) if isinstance(s, int) else s.copy() for s in given)
    try:
        body(*(each._tensor for each in args if isinstance(each, Tagged)), *scalars)
        task = Task(builder.end_graph(), builder.buffers, cell_history, cell)
        cell_history.handles.append(task)
    except BaseException:
        cell_history.restore(builder.program, mark, cell_history.handles[:handles])
        raise
    task._adopt(cell_history.handles, builder.node_count)
    return task


def forwarding(graph: OpenGraph, scalars: tuple[Any, ...], launch: Launch) -> tuple[tuple[Any, ...], Launch]:
    """Note in the launch which of a task's scalars are the graph's own, passed on unchanged."""
    positions = tuple(at for at, scalar in enumerate(scalars) if any(scalar is own for own in graph.handed_out))
    plain = tuple(int(scalar) if isinstance(scalar, _Forwarded) else scalar for scalar in scalars)
    return plain, replace(launch, forwarded=positions)
