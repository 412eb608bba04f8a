"""Reads deps.json, which has a run's tasks, tensors and edges. Older formats are converted to the current one."""

from math import prod
from operator import mul
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from simpler_nb.formats.files import BadFile, File
from simpler_nb.model.geometry.view import MAX_RANK, row_major

MAX_TASKS = 2_000_000
Id = Annotated[int, Meta(ge=0)]
Count = Annotated[int, Meta(ge=0, le=1 << 48)]
Lengths = Annotated[tuple[Count, ...], Meta(max_length=MAX_RANK)]


class ArgRow(Struct, frozen=True, gc=False):
    """One tensor argument of a task. A new tensor has no `tensor_id`."""

    idx: Annotated[int, Meta(ge=0, lt=1024)]
    type: str
    tensor_id: Id | None = None
    dtype: str | None = None
    shape: Lengths = ()
    start_offset: Count = 0
    strides: Lengths = ()
    offset: Lengths | None = None  # version 2, in place of start_offset and strides


class TaskRow(Struct, gc=False):
    """One task. `kernel_ids` has the AIC kernel and the two AIV kernels, with -1 for none."""

    task_id: Id
    scope: str = "auto"
    kernel_ids: tuple[int, ...] | None = None
    block_num: Annotated[int, Meta(ge=1, le=32767)] = 1
    args: tuple[ArgRow, ...] = ()
    early_dispatch: bool = False


class TensorRow(Struct, gc=False):
    """One tensor, which upstream identifies by its address and its version."""

    tensor_id: Id
    buffer_addr: Id = 0
    dtype: str = "UNKNOWN"
    buffer_numel: Count = 0
    raw_shapes: Lengths = ()  # version 2, in place of buffer_numel


class EdgeRow(Struct, gc=False):
    """One edge. For a TensorMap edge, the `producer_` fields describe the entry that was found."""

    pred: Id
    succ: Id
    arg: int = -1
    source: str = "explicit"
    flags: tuple[str, ...] | None = None
    overlap: str | None = None
    producer_shape: Lengths = ()
    producer_start_offset: Count = 0
    producer_strides: Lengths = ()
    producer_offset: Lengths | None = None  # version 2


class Deps(Struct):
    """The contents of deps.json."""

    edges: list[EdgeRow]
    tasks: list[TaskRow] = []
    tensors: list[TensorRow] = []
    runtime: str | None = None


class _DepsFile(Deps):
    edges: list[EdgeRow | tuple[Id, Id]]  # type: ignore[assignment]  # pairs in version 1


def read_deps(file: File, notes: list[str]) -> Deps:
    """Read deps.json in any of its formats."""
    raw = file.json_noting_keys(_DepsFile, ["version"], notes)
    if len(raw.tasks) > MAX_TASKS:
        raise BadFile(f"{file.name}: `tasks` has {len(raw.tasks):,} entries, past the limit of {MAX_TASKS:,}.")
    edges = [edge if isinstance(edge, EdgeRow) else EdgeRow(*edge) for edge in raw.edges]
    tasks = raw.tasks or [TaskRow(task) for task in sorted({task for edge in edges for task in (edge.pred, edge.succ)})]
    deps = Deps(edges, tasks, raw.tensors, raw.runtime)
    if any(tensor.raw_shapes for tensor in deps.tensors):
        _upgrade_views(deps)
    return deps


def _upgrade_views(deps: Deps) -> None:
    """Convert views from format 2, which gives a corner, to a start offset and strides."""
    raw_shapes = {tensor.tensor_id: tensor.raw_shapes for tensor in deps.tensors}
    for tensor in deps.tensors:
        tensor.buffer_numel = tensor.buffer_numel or prod(tensor.raw_shapes)

    def layout(
        tensor_id: int | None, shape: tuple[int, ...], offsets: tuple[int, ...] | None
    ) -> tuple[int, tuple[int, ...]]:
        """Return the start offset and the strides of a view that is given by its corner."""
        raw = raw_shapes.get(tensor_id, ()) if tensor_id is not None else ()
        strides = row_major(raw if len(raw) == len(shape) else shape)
        return sum(map(mul, strides, offsets or ())), strides

    def upgraded(arg: ArgRow) -> ArgRow:
        start, strides = layout(arg.tensor_id, arg.shape, arg.offset)
        return arg if arg.strides else replace(arg, start_offset=start, strides=strides)

    args = {}
    for task in deps.tasks:
        task.args = tuple(map(upgraded, task.args))
        args.update({(task.task_id, arg.idx): arg for arg in task.args})
    for edge in deps.edges:
        if edge.producer_shape and not edge.producer_strides and (arg := args.get((edge.succ, edge.arg))):
            edge.producer_start_offset, edge.producer_strides = layout(
                arg.tensor_id, edge.producer_shape, edge.producer_offset
            )


def graph_of(deps: Deps) -> object:
    """Return what is the same in every run of one program: the tasks, their views and the edges, but no addresses."""
    args = [(t.task_id, t.scope, [(a.type, a.shape, a.start_offset, a.strides) for a in t.args]) for t in deps.tasks]
    return args, sorted((edge.pred, edge.succ, edge.arg) for edge in deps.edges)
