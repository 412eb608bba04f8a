"""Builds a Program from the rows of deps.json, with the dump's help for the shapes of outputs."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache, partial
from itertools import pairwise
from math import prod
from operator import attrgetter
from typing import get_args

from msgspec.structs import replace

from simpler_nb.building.builder import HEAP_ALIGNMENT
from simpler_nb.formats.files import BadFile
from simpler_nb.formats.recover.buffers import Allocation, Allocations
from simpler_nb.formats.recover.scopes import Arrangement
from simpler_nb.formats.upstream.args_dump import ArgsDump, DumpRow
from simpler_nb.formats.upstream.deps import ArgRow, Deps, EdgeRow, TaskRow, TensorRow
from simpler_nb.formats.upstream.swimlane import Swimlane
from simpler_nb.model.dtypes import BY_UPSTREAM_NAME, DType
from simpler_nb.model.geometry.overlap import Overlap
from simpler_nb.model.geometry.view import EXTERNAL, Buffer, Shape, View, row_major
from simpler_nb.model.ids import LOCAL_MASK, MAX_NODES, RING_SHIFT, id_label
from simpler_nb.model.kernel import NO_KERNELS, Kernel, Slots
from simpler_nb.model.known import NOTHING_KNOWN
from simpler_nb.model.logged import Logged
from simpler_nb.model.program import (
    Arg,
    EdgeRecord,
    EdgeSource,
    GraphPart,
    Op,
    Program,
    Tag,
    TaskKind,
    TaskRecord,
    kernel_name_of,
    kind_of,
    renumbered,
)

TAGS = {tag.upstream: tag for tag in Tag} | {"UNKNOWN": Tag.NO_DEP}
UNKNOWN_KERNEL, SUB_GRAPH = -2, -3  # in place of a kernel id
_ALLOC: tuple[str, TaskKind, Slots] = ("alloc", "alloc", NO_KERNELS)
_CAUSE = attrgetter("arg")
_SOURCES: dict[str, EdgeSource] = {source: source for source in get_args(EdgeSource)}
_OVERLAPS: dict[str | None, Overlap] = {overlap: overlap for overlap in get_args(Overlap)}
Launcher = Callable[[tuple[int, ...] | None], tuple[str, TaskKind, Slots]]
_TYPE_OF_ROLE = {"input": "INPUT", "output": "OUTPUT_EXISTING", "inout": "INOUT"}


class Assembler:
    def __init__(
        self, where: str, layout: Arrangement, deps: Deps, dumped: Mapping[int, list[DumpRow]], names: Mapping[int, str]
    ) -> None:
        self._where, self._layout, self._deps, self._dumped = where, layout, deps, dumped
        self._index = {row.task_id: index for index, row in enumerate(layout.rows)}
        # Cached methods would make a cycle, which keeps all of `deps` until the collector runs.
        self.launch = cache(partial(_launch, cache(partial(_kernel, names))))
        self._geometry = cache(partial(_geometry, where))
        self._tag = cache(partial(_tag, where))
        self._viewless = cache(lambda spelling: Arg(_tag(where, spelling), None))

    def program(self, runtime: str, retains: bool, heap_reused: bool) -> Program:
        layout = self._layout
        incoming: list[list[EdgeRow]] = [[] for _ in layout.rows]
        for edge in self._deps.edges:
            incoming[self._index[edge.succ]].append(edge)
        output_slots = [[arg.idx for arg in row.args if arg.tensor_id is None] for row in layout.rows]
        free = [
            math.inf if row.task_id in layout.allocs else len(s)
            for row, s in zip(layout.rows, output_slots, strict=True)
        ]
        allocations = Allocations(layout, self._deps.tensors, free, heap_reused, self._fits_a_slot)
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
        self, index: int, edges: list[EdgeRow], allocations: Allocations, known: dict[tuple[ArgRow, int], Arg]
    ) -> list[Arg]:
        """`known` shares the equal arguments of long-lived buffers."""
        row, position = self._layout.rows[index], self._index
        producers, causes, creators = [], [], {}
        for edge in sorted(edges, key=_CAUSE):
            producers.append(position[edge.pred])
            causes.append(edge.arg)
            if edge.source == "creator":
                creators[edge.arg] = producers[-1]
        manual = row.scope == "manual"
        args: list[Arg] = []
        fresh: dict[Allocation, list[int]] = {}
        for at, arg in enumerate(row.args):
            if arg.idx != at:
                raise BadFile(f"{self._where}: the `idx` values of task {id_label(row.task_id)} do not count from 0.")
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
                made = Arg(self._tag(arg.type), view)
                if allocation.view is not None:
                    known[arg, allocation.index] = made
                if allocation.view is None or arg.start_offset + extent > allocation.end:
                    allocation.reach(view, arg.start_offset + extent)
            args.append(made)
        if fresh:
            allocations.attribute(fresh, producers, manual)
        return args

    def _outputs(
        self, index: int, args: list[Arg], slots: list[int], owned: list[Allocation], buffers: list[Buffer]
    ) -> tuple[int, ...]:
        """Fill in the views of the task's OUTPUT arguments. A task's outputs lie in argument order."""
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
            pred, source = self._index[edge.pred], _SOURCES.get(edge.source)
            if source is None:
                raise BadFile(
                    f"{self._where}: an edge's `source` is {edge.source!r}, not one of {', '.join(_SOURCES)}."
                )
            retain = retains and source != "tensormap" if edge.flags is None else "retain" in edge.flags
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

    def _fits_a_slot(self, task: int, allocation: Allocation) -> bool:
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
    return Kernel("aic" if on_aic else "aiv", None, names.get(func_id, default), max(func_id, -1))


def _geometry(where: str, dtype: str | None, shape: Shape, strides: Shape) -> tuple[DType, Shape, int]:
    shape = shape or (1,)
    strides = strides or row_major(shape)
    if len(strides) != len(shape) or (0 in strides and 0 not in shape):
        raise BadFile(f"{where}: `strides` {list(strides)} do not fit `shape` {list(shape)}.")
    view = View(0, 0, shape, tuple(max(stride, 1) for stride in strides), BY_UPSTREAM_NAME["UINT8"])
    if max(view.extent, view.size) > 1 << 48:
        raise BadFile(f"{where}: `shape` {list(shape)} with `strides` {list(strides)} spans over 2^48 elements.")
    return BY_UPSTREAM_NAME.get((dtype or "").upper(), view.dtype), view.strides, view.extent


def _tag(where: str, spelling: str) -> Tag:
    if spelling.upper() not in TAGS:
        raise BadFile(f"{where}: an argument's `type` is {spelling!r}, not one of {', '.join(TAGS)}.")
    return TAGS[spelling.upper()]


def _fits(row: DumpRow, allocation: Allocation) -> bool:
    return (
        allocation.view is not None
        and allocation.view.dtype == row.element_type
        and allocation.end <= math.prod(row.shape)
    )


def _buffer(allocation: Allocation) -> Buffer:
    """The files give no shape. Take the one that the furthest-reaching view's strides imply, or else a flat one."""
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


def nodes_by_graph(deps: Deps, others: Iterable[TaskRow]) -> dict[int, list[TaskRow]]:
    """Of the tasks that only the other files name. Each outer task is marked in `deps` as one that does work."""
    rows, found = {row.task_id: row for row in deps.tasks}, dict[int, list[TaskRow]]()
    for node in (node for node in others if node.task_id not in rows):
        if node.task_id >> 62 == 1:
            outer = rows.get(node.task_id >> RING_SHIFT & 0xFFFFF)
        else:
            outer = rows.get((node.task_id & LOCAL_MASK) // MAX_NODES) if node.task_id >> RING_SHIFT == 1 else None
        if outer and max(outer.kernel_ids or [0]) < 0:
            outer.kernel_ids = (-1, SUB_GRAPH, -1)
            found.setdefault(outer.task_id, []).append(node)
    return found


def with_nodes(program: Program, nodes: Mapping[int, list[TaskRow]], launch: Launcher) -> Program:
    """Their buffers, and the edges among them, are not known. Each waits for all that its graph does."""
    moved, total = [], 0
    for task in program.tasks:
        total += len(nodes.get(task.id, ()))
        moved.append(task.index + total)
    ops: list[Op] = []
    for op in program.ops:
        if isinstance(op, TaskRecord):
            op = renumbered(op, moved.__getitem__)
            if rows := nodes.get(op.id):
                held = [_node(op, index, row, launch) for index, row in enumerate(rows, op.index - len(rows))]
                endings = tuple(EdgeRecord(node.index, op.index, -1, "explicit", False) for node in held)
                waits = (*op.producers, *(node.index for node in held))
                ops += held
                op = replace(op, edges=op.edges + endings, producers=waits, replayed=GraphPart(False, len(held)))
        ops.append(op)
    buffers = tuple(replace(b, owner=moved[b.owner]) if b.owner >= 0 else b for b in program.buffers)
    tasks = tuple(op for op in ops if isinstance(op, TaskRecord))
    return replace(program, ops=tuple(ops), tasks=tasks, buffers=buffers)


def _node(graph: TaskRecord, index: int, row: TaskRow, launch: Launcher) -> TaskRecord:
    args = tuple(Arg(TAGS[arg.type], None) for arg in row.args)
    edges = tuple(EdgeRecord(task, index, -1, "explicit", False) for task in graph.producers)
    name, kind, kernels = launch(row.kernel_ids)
    node = TaskRecord(
        index, row.task_id, name, kind, kernels, args, (), edges, graph.producers, (), (), graph.scope, graph.manual
    )
    return replace(node, inferred=True, replayed=GraphPart(True))


def with_aliases_joined(program: Program, heap_reused: bool) -> Program:
    """Each run of overlapping buffers becomes its first one, grown to hold the others. Those stay, unused."""
    buffers, homes = list(program.buffers), dict[int, int]()
    home: Buffer | None = None
    for buffer in sorted(_candidates(program, heap_reused), key=lambda b: (b.address, b.owner == EXTERNAL, -b.nbytes)):
        shift = buffer.address - home.address if home else 0
        if home is None or shift >= home.nbytes:
            home = buffer
        elif buffer.owner == EXTERNAL and not shift % buffer.dtype.itemsize:
            if shift + buffer.nbytes > home.nbytes:
                size = -(-(shift + buffer.nbytes) // home.dtype.itemsize)
                home = buffers[home.index] = replace(home, shape=(size,), nbytes=size * home.dtype.itemsize)
            homes[buffer.index] = home.index
    if not homes:
        return program

    def moved(view: View) -> View:
        shift = buffers[view.buffer].address - buffers[homes[view.buffer]].address
        return replace(view, buffer=homes[view.buffer], offset=view.offset + shift // view.dtype.itemsize)

    def joined(task: TaskRecord) -> TaskRecord:
        args = [
            replace(arg, view=moved(arg.view), alias=1 + arg.view.buffer)
            if arg.view and arg.view.buffer in homes
            else arg
            for arg in task.args
        ]
        edges = [
            replace(edge, producer_view=moved(view)) if (view := edge.producer_view) and view.buffer in homes else edge
            for edge in task.edges
        ]
        return replace(task, args=tuple(args), edges=tuple(edges))

    tasks = tuple(map(joined, program.tasks))
    ops: tuple[Op, ...] = tuple(tasks[op.index] if isinstance(op, TaskRecord) else op for op in program.ops)
    return replace(program, ops=ops, tasks=tasks, buffers=tuple(buffers))


def _candidates(program: Program, heap_reused: bool) -> list[Buffer]:
    """Where a heap may have wrapped, buffers on it share bytes one after another, so only the others count."""
    placed = [buffer for buffer in program.buffers if buffer.address and buffer.nbytes]
    on_heap = [buffer for buffer in placed if buffer.owner != EXTERNAL]
    if not heap_reused and len({buffer.address for buffer in on_heap}) == len(on_heap):
        return placed
    low = min((buffer.address for buffer in on_heap), default=0)
    high = max((buffer.address + buffer.nbytes for buffer in on_heap), default=0)
    return [buffer for buffer in placed if not low <= buffer.address < high]


def deps_without_graph(dumped: ArgsDump | None, timing: Swimlane | None, logged: Logged | None) -> Deps:
    core_types: dict[int, set[str]] = {}
    for core, task_id in timing.calls[["core", "task"]].tolist() if timing else ():
        core_types.setdefault(task_id, set()).add(timing.core_types[core] if timing else "")
    records = dumped.rows if dumped else {}
    deps = Deps([EdgeRow(*edge) for edge in timing.edges or ()] if timing else [])
    for task_id in sorted(core_types.keys() | records.keys()):
        rows = records.get(task_id, [])
        listed = [*(rows[0].func_ids if rows else ()), timing.func_ids.get(task_id, -1) if timing else -1]
        func_ids = [func_id for func_id in listed if func_id >= 0] or [UNKNOWN_KERNEL]
        types = core_types.get(task_id, set())
        on_aic = "aic" in types or len(func_ids) == 3
        slots = [*([] if on_aic else [-1]), *func_ids, *func_ids[:1] * (len(types) > len(func_ids))]
        deps.tasks.append(TaskRow(task_id, kernel_ids=tuple(slots[:3]), args=_args(rows, deps.tensors)))
    if logged:
        ring, known = logged.ring, {row.task_id for row in deps.tasks}
        named = dict.fromkeys([ring.id_of(ring.tail), ring.id_of(ring.refused), logged.awaited], None)
        kernels = named | {task.id: task.kernel_ids for task in logged.tasks}
        deps.tasks += [TaskRow(at, kernel_ids=ids) for at, ids in kernels.items() if at is not None and at not in known]
    deps.tasks.sort(key=lambda row: row.task_id)
    return deps


def _args(rows: list[DumpRow], tensors: list[TensorRow]) -> tuple[ArgRow, ...]:
    by_position = {row.arg_index: row for row in rows if row.is_tensor}
    args = []
    for position in range(max(by_position, default=-1) + 1):
        if row := by_position.get(position):
            tensors.append(TensorRow(len(tensors), 0, row.dtype, prod(row.shape)))
            args.append(
                ArgRow(position, _TYPE_OF_ROLE.get(row.role.lower(), "UNKNOWN"), len(tensors) - 1, row.dtype, row.shape)
            )
        else:
            args.append(ArgRow(position, "UNKNOWN"))
    return tuple(args)
