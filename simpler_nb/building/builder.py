"""Builds a Program one operation at a time, from Python cells or from a traced C++ orchestration.

Each operation is validated before anything changes, so a rejected call leaves the Program as it was.
"""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from math import prod
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.building.recorded_graphs import OpenGraph, fits
from simpler_nb.building.tensormap import TensorMap, infer_edges
from simpler_nb.model.dtypes import Array, DType
from simpler_nb.model.errors import RuntimeFault
from simpler_nb.model.geometry.view import EXTERNAL, Buffer, Shape, View, WindowPart, extent_of, row_major
from simpler_nb.model.ids import RING_SHIFT, node_id
from simpler_nb.model.kernel import NO_KERNELS, Slots
from simpler_nb.model.known import Known
from simpler_nb.model.labels import located
from simpler_nb.model.program import (
    COMPARISONS,
    PLAIN_LAUNCH,
    ROOT_SCOPE,
    Alias,
    Allocation,
    Arg,
    EdgeRecord,
    Fatal,
    HostAccess,
    Launch,
    Op,
    Program,
    Scope,
    ScopeEnd,
    SourceLine,
    Tag,
    TaskKind,
    TaskRecord,
)
from simpler_nb.targets.target import DEFAULT_TARGET, Limits, RuntimeTraits, Target

HEAP_ALIGNMENT = DEFAULT_TARGET.limits.heap_alignment


class Mark(Struct, frozen=True, gc=False):
    """A point in the building of a Program: how many operations and buffers it had."""

    ops: int
    buffers: int


class Builder:
    """Builds a Program for one of the target's runtimes, which `runtime` names."""

    def __init__(self, runtime: str, target: Target = DEFAULT_TARGET) -> None:
        self.target, self._name, self._runtime = target, runtime, target.runtimes[runtime]
        self.rings, self._retains = self._runtime.rings, self._runtime.retains
        self.is_generated = False  # whether PyPTO made the C++ that submits the tasks
        self._snapshot: Program | None = None
        self.restore(Program(runtime, (), (), ()), Mark(0, 0))

    @property
    def program(self) -> Program:
        """The Program so far. Later operations do not change it. Scopes may still be open in it."""
        snapshot = self._snapshot
        if snapshot is None or Mark(len(snapshot.ops), len(snapshot.buffers)) != self.mark:
            parts = tuple(self.ops), tuple(self.tasks), tuple(self.buffers), tuple(self.scopes)
            snapshot = self._snapshot = Program(
                self._name,
                *parts,
                known=Known(kernels=self.has_kernels, generated=self.is_generated),
                target=self.target,
            )
        return snapshot

    @property
    def mark(self) -> Mark:
        """The current point in the building, which `restore` can return to."""
        return Mark(len(self.ops), len(self.buffers))

    def restore(self, program: Program, mark: Mark) -> None:
        """Go back to `program` as it was at `mark`, and continue from there."""
        self.ops: list[Op] = list(program.ops[: mark.ops])
        self.buffers = list(program.buffers[: mark.buffers])
        self.tasks: list[TaskRecord] = []
        self.has_kernels = True  # whether every kernel so far has code to run
        self.scopes = [ROOT_SCOPE]
        self.open_scopes = [ROOT_SCOPE]
        self._snapshot = None
        self._next_local = [0] * self.rings
        self._tensormap = TensorMap(self.target.dependencies)
        self._retainers: dict[int, list[int]] = {}
        self._retainers_known = 0
        self.graph: OpenGraph | None = None
        self.node_count = 0  # in the graphs that have ended
        self._recordings: dict[Hashable, TaskRecord] = {}
        if program.dispatches:  # nothing can be added to it
            self._snapshot, self.tasks, self.has_kernels = program, list(program.tasks), program.known.kernels
            return
        for op in self.ops:
            if isinstance(op, TaskRecord):
                self.tasks.append(op)
                self.has_kernels &= all(kernel.function is not None for kernel in op.kernels if kernel)
                if op.is_node:
                    self.node_count += 1
                    continue
                if op.replayed:
                    self._recordings.setdefault(op.replayed.key, op)
                self._next_local[op.ring] += 1
                if not op.manual:
                    infer_edges(op.index, op.args, self.buffers, self._tensormap, [], {})
            elif isinstance(op, Scope):
                self.scopes.append(op)
                self.open_scopes.append(op)
            elif isinstance(op, ScopeEnd):
                self.open_scopes.pop()

    def add_external(
        self,
        shape: Shape,
        dtype: DType,
        name: str | None,
        initial: Array | None,
        input_only: bool = False,
        window: WindowPart | None = None,
    ) -> Buffer:
        """Add a tensor that the host passes in."""
        self._require_one_chip()
        nbytes = prod(shape) * dtype.itemsize
        buffer = Buffer(len(self.buffers), name, shape, dtype, nbytes, EXTERNAL, initial, input_only, window=window)
        self.buffers.append(buffer)
        return buffer

    def begin_scope(self, manual: bool, source: SourceLine | None) -> Scope:
        """Open a scope inside the current one."""
        self._require_one_chip()
        parent = self.open_scopes[-1]
        if parent.manual and not manual:
            raise RuntimeFault(
                5, f"an auto scope cannot open inside {parent.label}. Pass manual=True, or end that one first."
            )
        if len(self.open_scopes) == (most := self.target.limits.open_scopes):
            raise ValueError(f"At most {most} scopes can be open, counting the top-level one.")
        scope = Scope(len(self.scopes), parent.index, parent.depth + 1, manual, source)
        self.scopes.append(scope)
        self.open_scopes.append(scope)
        self.ops.append(scope)
        return scope

    def end_scope(self, source: SourceLine | None) -> None:
        """End the innermost open scope."""
        if len(self.open_scopes) == 1:
            raise ValueError("There is no open scope to end.")
        self.ops.append(ScopeEnd(self.open_scopes.pop().index, source))

    def submit(
        self,
        name: str,
        kind: TaskKind,
        kernels: Slots,
        tensors: Sequence[Arg | Allocation],
        scalars: tuple[Any, ...],
        launch: Launch,
        source: SourceLine | None,
        tagged_at: tuple[SourceLine, ...] = (),
    ) -> TaskRecord:
        """Add a task, allocate its new tensors, and infer its edges."""
        index, scope, buffers = len(self.tasks), self.open_scopes[-1], self.buffers
        limits = self.target.limits
        self._require_one_chip()
        check_arguments(limits, kind, tensors, scalars)
        for tensor in tensors:
            if isinstance(tensor, Arg):
                check_view(tensor.view, buffers)
        check_launch(launch, len(tensors) + len(scalars), index, buffers)
        for kernel in filter(None, kernels):
            kernel.check_fits(len(tensors), len(scalars))
        if kind not in ("alloc", "dummy"):
            check_kernels(limits, self._runtime, kernels, launch.blocks)
        check_features(self._name, self._runtime, tensors, launch)
        if self.graph:
            self.graph.check_node(index, tensors, buffers)
        self.has_kernels &= all(kernel.function is not None for kernel in kernels if kernel)

        args, outputs = [], []
        for tensor in tensors:
            if isinstance(tensor, Arg):
                args.append(tensor)
            else:
                dtype, number = tensor.dtype, len(buffers)
                shape, strides, padded = _layout(tensor.shape, dtype.itemsize, limits.heap_alignment)
                buffers.append(Buffer(number, tensor.name, shape, dtype, padded, index, tensor.fill))
                outputs.append(number)
                args.append(Arg(Tag.NEW, View(number, 0, shape, strides, dtype), tensor.manual_dep))

        edges: list[EdgeRecord] = []
        producers: dict[int, bool] = {}
        for producer, retain in launch.after:
            if producer not in producers:
                producers[producer] = retain and self._retains
                edges.append(EdgeRecord(producer, index, -1, "explicit", producers[producer]))
        replayed, ring = None, min(scope.depth, self.rings - 1)
        if self.graph:
            edges = self.graph.node_edges(index, args, buffers, edges, scope.manual)
            scalars, replayed = self.graph.node_scalars(index, kernels, args, scalars, launch, buffers)
            producers = {edge.pred: False for edge in edges}
            task_id = node_id(self._next_local[0], index - self.graph.first, self._runtime.has_id_spaces)
        else:
            if not scope.manual:
                infer_edges(index, args, buffers, self._tensormap, edges, producers, self._retains)
            task_id = ring << RING_SHIFT | self._next_local[ring]
            self._next_local[ring] += 1
        waits = tuple(producers)
        retained = waits if all(producers.values()) else tuple(filter(producers.__getitem__, waits))

        task = TaskRecord(
            index,
            task_id,
            name,
            kind,
            kernels,
            tuple(args),
            scalars,
            tuple(edges),
            waits,
            retained,
            tuple(outputs),
            scope.index,
            scope.manual,
            source,
            launch.blocks,
            launch.sync_start,
            launch.predicate,
            launch.dump_marks,
            early=launch.early,
            tagged_at=tagged_at,
            replayed=replayed,
        )
        self.tasks.append(task)
        self.ops.append(task)
        return task

    def begin_graph(
        self, name: str, key: Hashable, boundary: Sequence[Arg], scalars: tuple[Any, ...], source: SourceLine | None
    ) -> bool:
        """Start a recorded graph, which holds the tasks that are submitted until `end_graph`.

        Return False if the graph cannot be recorded or repeated. Its tasks are then ordinary tasks.
        """
        if not self._runtime.records_graphs:
            raise ValueError('Only Graph("host_build_graph") records and replays graphs.')
        if self.graph:
            raise RuntimeFault(5, "a recorded graph cannot hold another.")
        for arg in boundary:
            check_view(arg.view, self.buffers)
        recorded, limits = self._recordings.get(key), self.target.limits
        within_limits = 0 < len(boundary) <= limits.graph_tensors and len(scalars) <= limits.graph_scalars
        if self._runtime.rejects_odd_graphs and not within_limits:
            most = f"1 to {limits.graph_tensors} tensors and at most {limits.graph_scalars} scalars"
            raise RuntimeFault(5, f"a recorded graph takes {most}. This one has {len(boundary)} and {len(scalars)}.")
        can_record = within_limits and len(self._recordings) < limits.recordings
        if not (fits(boundary, scalars, recorded) if recorded else can_record):
            return False
        waits: dict[int, None] = {}  # what a task with these arguments would wait for
        for arg in boundary:
            if arg.view and not self.open_scopes[-1].manual:
                looks_up = arg.tag.spelling in self.target.dependencies.looks_up and not arg.manual_dep
                waits |= dict.fromkeys(self._writers_of(arg.view, arg.new_handle, looks_up))
                if arg.tag.registers and not arg.manual_dep:
                    nbytes = self.buffers[arg.view.buffer].nbytes
                    readers = self._tensormap.readers.look_up(arg.view, nbytes, arg.new_handle, remove_covered=False)
                    waits |= dict.fromkeys(hit.task for hit in readers)
        recording = [self.tasks[node] for node in recorded.nodes] if recorded else None
        self.graph = OpenGraph(
            name,
            key,
            tuple(boundary),
            scalars,
            source,
            len(self.tasks),
            list(waits),
            recording,
            recorded.args if recorded else (),
            TensorMap(self.target.dependencies),
        )
        return True

    def end_graph(self) -> TaskRecord:
        """End the recorded graph, and return the task that stands for the whole of it."""
        graph, scope, index = self.graph, self.open_scopes[-1], len(self.tasks)
        assert graph is not None
        self.graph, recorded, edges = None, self._recordings.get(graph.key), list[EdgeRecord]()
        if not scope.manual:
            infer_edges(index, graph.boundary, self.buffers, self._tensormap, edges, {}, False)
        endings, replayed = graph.closed(self.tasks[graph.first :], recorded.index if recorded else -1)
        waits = tuple(dict.fromkeys(edge.pred for edge in (*edges, *endings)))
        parts = (
            graph.boundary,
            graph.scalars,
            (*edges, *endings),
            waits,
            (),
            (),
            scope.index,
            scope.manual,
            graph.source,
        )
        task = TaskRecord(index, self._next_local[0], graph.name, "dummy", NO_KERNELS, *parts, replayed=replayed)
        self._next_local[0] += 1
        self.node_count += replayed.nodes
        self._recordings.setdefault(graph.key, task)
        self.tasks.append(task)
        self.ops.append(task)
        return task

    def _require_one_chip(self) -> None:
        if self._snapshot and self._snapshot.dispatches:
            raise ValueError(
                "Nothing can be added to the graph of a program for several chips. Edit its source instead."
            )

    def writers_so_far(self, buffer: int) -> tuple[int, ...]:
        """Return the tasks that the runtime knows as writers of a buffer."""
        return tuple(sorted(set(self._writers_of(self.buffers[buffer].whole, None))))

    def _writers_of(self, view: View, new_handle: Alias | None, looks_up: bool = True) -> list[int]:
        """Return the tensor's creator, if the runtime knows it, and the writers that the TensorMap has for it."""
        buffer = self.buffers[view.buffer]
        writers = self._tensormap.writers
        hits = writers.look_up(view, buffer.nbytes, new_handle, remove_covered=False) if looks_up else []
        is_owned = buffer.owner != EXTERNAL and (new_handle is None or new_handle.owned)
        return ([buffer.owner] if is_owned else []) + [hit.task for hit in hits]

    def give_up(self, fatal: Fatal, source: SourceLine | None) -> None:
        """End the orchestration with an error. A run stops when it reaches this point."""
        if self.graph:
            self.end_graph()
        task = self.submit("fatal", "dummy", NO_KERNELS, (), (), PLAIN_LAUNCH, source)
        self.tasks[-1] = self.ops[-1] = replace(task, fatal=fatal)

    def host_waits(self, view: View, writes: bool, new_handle: Alias | None = None) -> tuple[int, ...]:
        """Return the tasks that the orchestration waits for before it reads or writes this tensor.

        A read waits for the tensor's creator and its registered writers. A write also waits for the tasks that retain
        those.
        """
        self._require_one_chip()
        check_view(view, self.buffers)
        buffer, waits = self.buffers[view.buffer], set(self._writers_of(view, new_handle))
        if writes:
            for task in self.tasks[self._retainers_known :]:
                for producer in task.retained:
                    self._retainers.setdefault(producer, []).append(task.index)
            self._retainers_known = len(self.tasks)
            waits |= {consumer for producer in waits for consumer in self._retainers.get(producer, ())}
        if self._runtime.builds_first:
            tasks = [self.tasks[task] for task in sorted(waits)]
            check_access_before_run(self._name, self._runtime.early_access_code, buffer, tasks)
        return tuple(sorted(waits))

    def add_host_access(
        self,
        writes: bool,
        element: View,
        value: Any,
        waits: tuple[int, ...],
        source: SourceLine | None,
        tensor: View | None = None,
    ) -> None:
        """Add a read or write of one element by the orchestration. `waits` comes from `host_waits`."""
        check_view(element, self.buffers)
        self.ops.append(HostAccess(writes, element, value, waits, len(self.tasks), source, tensor))


@lru_cache(maxsize=4096)
def _layout(shape: Shape, itemsize: int, alignment: int) -> tuple[Shape, Shape, int]:
    """Return a new tensor's shape, strides and padded size. The cache lets equal tensors share these tuples."""
    return shape, row_major(shape), -(-prod(shape) * itemsize // alignment) * alignment


def check_arguments(
    limits: Limits, kind: TaskKind, tensors: Sequence[Arg | Allocation], scalars: Sequence[Any]
) -> None:
    """Reject a task that has too many arguments, or an allocation that has anything but new tensors."""
    if kind == "alloc" and (scalars or not tensors or not all(isinstance(each, Allocation) for each in tensors)):
        raise RuntimeFault(5, f"alloc takes 1 to {limits.tensors} New(...) arguments, and nothing else.")
    if len(tensors) > limits.tensors or len(scalars) > limits.scalars:
        most = f"at most {limits.tensors} tensors and {limits.scalars} scalars; this one has {len(tensors)}"
        raise RuntimeFault(5, f"a task takes {most} and {len(scalars)}. Pass fewer, wider views.")


def check_kernels(limits: Limits, runtime: RuntimeTraits, kernels: Slots, blocks: int) -> None:
    """Refuse a kernel task that has no kernel, no block, or too many blocks."""
    if runtime.builds_first:
        if not 1 <= blocks * (3 - kernels.count(None)) <= limits.blocks:
            raise RuntimeFault(5, f"a task needs a kernel and a block, and at most {limits.blocks} kernel calls.")
    elif kernels == NO_KERNELS:
        raise ValueError("A Mix needs at least one kernel. For a task without one, use g.dummy().")
    elif not 1 <= blocks <= limits.blocks:
        raise ValueError(f"blocks must be from 1 to {limits.blocks}; got {blocks}.")


def check_features(name: str, runtime: RuntimeTraits, tensors: Sequence[Arg | Allocation], launch: Launch) -> None:
    """Refuse an option that the runtime of this name does not have."""
    if not runtime.has_fills and any(isinstance(each, Allocation) and each.fill is not None for each in tensors):
        raise ValueError(f"This version of {name} has no initial values (fill=). Fill the tensor in a kernel.")
    if not runtime.retains and not all(retain for _, retain in launch.after):
        raise ValueError(f"{name} has no wait-only dependencies (after_wait=). Use after=.")


def check_access_before_run(name: str, code: int, buffer: Buffer, waits: Sequence[TaskRecord]) -> None:
    """Refuse a read or write that needs a task to have run, on a runtime that builds its whole graph first."""
    if unfinished := [task for task in waits if task.kind != "alloc"]:
        raise RuntimeFault(
            code,
            f"this access waits for {located(unfinished[0])}, but {name} runs no task until the whole "
            "graph is built. Read or write only external tensors that no task has written.",
        )
    if buffer.owner != EXTERNAL:
        raise RuntimeFault(5, f"on {name}, the orchestration can read and write only the tensors that it was given.")


def check_launch(launch: Launch, arguments: int, tasks: int, buffers: Sequence[Buffer]) -> None:
    """Reject a dependency, a dump position or a predicate that is not valid."""
    if not all(0 <= task < tasks for task, _ in launch.after):
        raise ValueError("A dependency must be a task that was submitted earlier.")
    if not all(0 <= mark < arguments for mark in launch.dump_marks):
        raise RuntimeFault(
            5, f"dump={list(launch.dump_marks)} must list positions of this task's {arguments} arguments."
        )
    if predicate := launch.predicate:
        check_view(predicate.view, buffers)
        if predicate.operator not in COMPARISONS:
            raise ValueError(f"A predicate's operator is one of {' '.join(COMPARISONS)}; got {predicate.operator!r}.")


def check_view(view: View | None, buffers: Sequence[Buffer]) -> None:
    """Reject a view that does not lie inside one of the Program's buffers."""
    if view is None or not 0 <= view.buffer < len(buffers):
        raise ValueError("A tensor must be a view of one of this program's buffers.")
    end, nbytes = (view.offset + extent_of(view.shape, view.strides)) * view.dtype.itemsize, buffers[view.buffer].nbytes
    if view.offset < 0 or (end > nbytes and view.size):
        raise ValueError(f"A view of shape {view.shape} ends at byte {end:,} of a buffer that has {nbytes:,}.")
