"""Builds a Program from the rows of deps.json, with the dump's help for the shapes of outputs."""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping
from functools import cache, lru_cache, partial
from itertools import pairwise
from operator import attrgetter
from typing import get_args

from msgspec.structs import replace

from simpler_nb.building.builder import HEAP_ALIGNMENT
from simpler_nb.formats.files import BadFile
from simpler_nb.formats.recover.aliases import with_aliases_joined
from simpler_nb.formats.recover.buffers import BufferInference, InferredBuffer
from simpler_nb.formats.recover.scopes import Arrangement
from simpler_nb.formats.upstream.args_dump import DumpRow
from simpler_nb.formats.upstream.deps import ArgRow, Deps, EdgeRow, TaskRow
from simpler_nb.model.dtypes import BY_UPSTREAM_NAME, DType
from simpler_nb.model.geometry.overlap import Overlap
from simpler_nb.model.geometry.view import EXTERNAL, Buffer, Shape, View, row_major
from simpler_nb.model.ids import id_label
from simpler_nb.model.kernel import NO_KERNELS, Kernel, Slots
from simpler_nb.model.known import NOTHING_KNOWN
from simpler_nb.model.program import (
    Arg,
    EdgeRecord,
    EdgeSource,
    Program,
    Tag,
    TaskKind,
    TaskRecord,
    kernel_name_of,
    kind_of,
)

TAGS = {tag.upstream: tag for tag in Tag} | {"UNKNOWN": Tag.NO_DEP}
UNKNOWN_KERNEL, SUB_GRAPH = -2, -3  # in place of a kernel id
_ALLOC: tuple[str, TaskKind, Slots] = ("alloc", "alloc", NO_KERNELS)
_CAUSE = attrgetter("arg")
SOURCES: dict[str, EdgeSource] = {source: source for source in get_args(EdgeSource)}
_OVERLAPS: dict[str | None, Overlap] = {overlap: overlap for overlap in get_args(Overlap)}


class Assembler:
    """Turns the rows of deps.json into a Program. `where` is the file name to use in error messages."""

    def __init__(
        self, where: str, layout: Arrangement, deps: Deps, dumped: Mapping[int, list[DumpRow]], names: Mapping[int, str]
    ) -> None:
        self._where, self._layout, self._deps, self._dumped = where, layout, deps, dumped
        self._index = {row.task_id: index for index, row in enumerate(layout.rows)}
        # Cached methods would make a cycle, which keeps all of `deps` until the collector runs.
        self.launch = cache(partial(_launch, cache(partial(_kernel, names))))
        self._geometry = cache(partial(_geometry, where))
        self._viewless = cache(lambda type_name: Arg(_tag(type_name), None))

    def program(self, runtime: str, retains: bool, heap_reused: bool) -> Program:
        """Build the Program, with its buffers, tasks and edges."""
        layout = self._layout
        incoming: list[list[EdgeRow]] = [[] for _ in layout.rows]
        for edge in self._deps.edges:
            incoming[self._index[edge.succ]].append(edge)
        output_slots = [[arg.idx for arg in row.args if arg.tensor_id is None] for row in layout.rows]
        free = [
            math.inf if row.task_id in layout.allocs else len(s)
            for row, s in zip(layout.rows, output_slots, strict=True)
        ]
        allocations = BufferInference(layout, self._deps.tensors, free, heap_reused, self._fits_a_slot)
        known_args: dict[tuple[ArgRow, int], Arg] = {}
        args = [self._args(index, edges, allocations, known_args) for index, edges in enumerate(incoming)]
        allocations.settle()

        buffers = [_buffer(allocation) for allocation in allocations.all]
        tasks = []
        for index, (row, given, slots) in enumerate(zip(layout.rows, args, output_slots, strict=True)):
            outputs = self._outputs(index, given, slots, allocations.owned.get(index, []), buffers)
            tasks.append(self._task(index, row, tuple(given), outputs, incoming[index], buffers, retains))
        known = replace(NOTHING_KNOWN, edges=True, scopes=not any(scope.inferred for scope in layout.scopes))
        ops = tuple([tasks[op] if isinstance(op, int) else op for op in layout.sequence])
        program = Program(runtime, ops, tuple(tasks), tuple(buffers), tuple(layout.scopes), known=known)
        return with_aliases_joined(program, heap_reused)

    def _args(
        self, index: int, edges: list[EdgeRow], allocations: BufferInference, known: dict[tuple[ArgRow, int], Arg]
    ) -> list[Arg]:
        """Return a task's arguments, each linked to its buffer. `known` caches equal arguments, to save memory."""
        row, position = self._layout.rows[index], self._index
        producers, causes, creators = [], [], {}
        for edge in sorted(edges, key=_CAUSE):
            producers.append(position[edge.pred])
            causes.append(edge.arg)
            if edge.source == "creator":
                creators[edge.arg] = producers[-1]
        manual = row.scope == "manual"
        args: list[Arg] = []
        fresh: dict[InferredBuffer, list[int]] = {}
        for at, arg in enumerate(row.args):
            if arg.idx != at:
                raise BadFile(
                    f"{self._where}: the `idx` values of task {id_label(row.task_id)} are not 0, 1, 2 and so on."
                )
            if arg.tensor_id is None:
                args.append(self._viewless(arg.type))
                continue
            if at in creators:
                allocation = allocations.created_by(index, arg.tensor_id, creators[at])
            else:
                so_far = producers if manual else producers[: bisect_left(causes, at)]
                allocation = allocations.used_by(index, arg.tensor_id, arg.type == "INPUT", so_far, manual)
                if allocation.view is None:
                    fresh[allocation] = so_far
            if allocation.view is None or (made := known.get((arg, allocation.index))) is None:
                dtype, strides, extent = self._geometry(arg.dtype or allocation.tensor.dtype, arg.shape, arg.strides)
                view = View(allocation.index, arg.start_offset, arg.shape or (1,), strides, dtype)
                made = Arg(_tag(arg.type), view)
                if allocation.view is not None:
                    known[arg, allocation.index] = made
                if allocation.view is None or arg.start_offset + extent > allocation.end:
                    allocation.reach(view, arg.start_offset + extent)
            args.append(made)
        if fresh:
            allocations.attribute(fresh, producers, manual)
        return args

    def _outputs(
        self, index: int, args: list[Arg], slots: list[int], owned: list[InferredBuffer], buffers: list[Buffer]
    ) -> tuple[int, ...]:
        """Fill in the views of the task's OUTPUT arguments, and return their buffers in argument order."""
        task_id = self._layout.rows[index].task_id
        owned = sorted(owned, key=lambda allocation: allocation.address)
        if task_id in self._layout.allocs:
            args += [Arg(Tag.NEW, buffers[allocation.index].whole) for allocation in owned]
            return tuple([allocation.index for allocation in owned])
        outputs, waiting = [], list(owned)
        dumped = {row.arg_index: row for row in self._dumped.get(task_id, ()) if row.is_tensor} if slots else {}
        for nth, slot in enumerate(slots):
            row, spare = dumped.get(slot), len(slots) - nth > len(waiting)
            allocation = waiting.pop(0) if waiting and not (spare and row and not _fits(row, waiting[0])) else None
            if row and (allocation is None or _fits(row, allocation)):
                shape, number = row.shape or (1,), allocation.index if allocation else len(buffers)
                nbytes = -(-math.prod(shape) * row.element_type.itemsize // HEAP_ALIGNMENT) * HEAP_ALIGNMENT
                made = Buffer(number, None, shape, row.element_type, nbytes, index, inferred=True)
                buffers[number : number + 1] = [replace(made, address=allocation.address) if allocation else made]
            elif allocation:
                number = allocation.index
            else:
                continue
            args[slot] = Arg(args[slot].tag, buffers[number].whole)
            outputs.append(number)
        for allocation in waiting:  # more creator edges than OUTPUT arguments
            args.append(Arg(Tag.NEW, buffers[allocation.index].whole))
            outputs.append(allocation.index)
        return tuple(outputs)

    def _task(
        self,
        index: int,
        row: TaskRow,
        args: tuple[Arg, ...],
        outputs: tuple[int, ...],
        rows: list[EdgeRow],
        buffers: list[Buffer],
        retains: bool,
    ) -> TaskRecord:
        edges, manual = [], row.scope == "manual"
        producers: dict[int, bool] = {}
        for edge in rows:
            pred, source = self._index[edge.pred], SOURCES.get(edge.source, "explicit")
            retain = retains if edge.flags is None else "retain" in edge.flags  # before flags, every edge retained
            producers[pred] = retain or producers.get(pred, False)
            written, view = None, args[edge.arg].view if edge.producer_shape and 0 <= edge.arg < len(args) else None
            if view is not None:
                strides = self._geometry(None, edge.producer_shape, edge.producer_strides)[1]
                written = View(view.buffer, edge.producer_start_offset, edge.producer_shape, strides, view.dtype)
            edges.append(EdgeRecord(pred, index, edge.arg, source, retain, _OVERLAPS.get(edge.overlap), written))
        waits = retained = tuple(producers)
        if not all(producers.values()):  # a creator edge retains even where it has no row of its own
            owners = () if manual or not retains else {buffers[arg.view.buffer].owner for arg in args if arg.view}
            retained = tuple([producer for producer in waits if producers[producer] or producer in owners])
        is_alloc = row.task_id in self._layout.allocs
        name, kind, kernels = _ALLOC if is_alloc else self.launch(row.kernel_ids)
        return TaskRecord(
            index,
            row.task_id,
            name,
            kind,
            kernels,
            args,
            (),
            tuple(edges),
            waits,
            retained,
            outputs,
            self._layout.scope_of[index],
            manual,
            blocks=row.block_num,
            inferred=is_alloc,
            early=row.early_dispatch,
        )

    def _fits_a_slot(self, task: int, allocation: InferredBuffer) -> bool:
        """Return whether the dump allows the allocation to be one of this task's OUTPUT arguments."""
        row = self._layout.rows[task]
        if row.task_id not in self._dumped:
            return True
        dumped = {record.arg_index: record for record in self._dumped[row.task_id] if record.is_tensor}
        return any(
            arg.idx not in dumped or _fits(dumped[arg.idx], allocation) for arg in row.args if arg.tensor_id is None
        )


def _launch(kernel: Callable[[int, bool], Kernel], kernel_ids: tuple[int, ...] | None) -> tuple[str, TaskKind, Slots]:
    ids = (*((-1, UNKNOWN_KERNEL) if kernel_ids is None else kernel_ids), -1, -1, -1)
    aic, aiv0, aiv1 = (None if ids[slot] == -1 else kernel(ids[slot], slot == 0) for slot in range(3))
    slots = (aic, aiv0, aiv1) if aic or aiv0 else (None, aiv1, None)
    return kernel_name_of(slots) or "dummy", kind_of(slots), slots


def _kernel(names: Mapping[int, str], func_id: int, on_aic: bool) -> Kernel:
    default = {UNKNOWN_KERNEL: "task", SUB_GRAPH: "graph"}.get(func_id, f"func{func_id}")
    return Kernel("aic" if on_aic else "aiv", None, names.get(func_id) or default, max(func_id, -1))


def _geometry(where: str, dtype: str | None, shape: Shape, strides: Shape) -> tuple[DType, Shape, int]:
    shape = shape or (1,)
    strides = strides or row_major(shape)
    if len(strides) != len(shape) or (0 in strides and 0 not in shape):
        raise BadFile(f"{where}: `strides` {list(strides)} do not fit `shape` {list(shape)}.")
    view = View(0, 0, shape, tuple(max(stride, 1) for stride in strides), BY_UPSTREAM_NAME["UINT8"])
    if max(view.extent, view.size) > 1 << 48:
        raise BadFile(f"{where}: `shape` {list(shape)} with `strides` {list(strides)} spans over 2^48 elements.")
    return BY_UPSTREAM_NAME.get((dtype or "").upper(), view.dtype), view.strides, view.extent


def _tag(type_name: str) -> Tag:
    """Return the tag of this name. An unknown tag is taken to declare no access, as NoDep does."""
    return TAGS.get(type_name.upper(), Tag.NO_DEP)


def _fits(row: DumpRow, allocation: InferredBuffer) -> bool:
    return (
        allocation.view is not None
        and allocation.view.dtype == row.element_type
        and allocation.end <= math.prod(row.shape)
    )


def _buffer(allocation: InferredBuffer) -> Buffer:
    """Make the Buffer for an allocation. The files give no shape, so it is derived from a view's strides, or is
    flat.
    """
    view, nbytes = allocation.view, allocation.nbytes
    assert view is not None
    size = nbytes // view.dtype.itemsize if allocation.owner == EXTERNAL else allocation.end
    shape = _shape(view.strides, size, allocation.owner != EXTERNAL)
    return Buffer(
        allocation.index, None, shape, view.dtype, nbytes, allocation.owner, inferred=True, address=allocation.address
    )


@lru_cache(maxsize=4096)
def _shape(strides: Shape, size: int, may_grow: bool) -> Shape:
    pitches = sorted(strides, reverse=True)
    if (
        pitches[-1] != 1
        or any(outer % inner for outer, inner in pairwise(pitches))
        or (size % pitches[0] and not may_grow)
    ):
        return (size,)
    return (-(-size // pitches[0]), *(outer // inner for outer, inner in pairwise(pitches)))
