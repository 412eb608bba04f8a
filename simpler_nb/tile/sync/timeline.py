"""A tile kernel as a Program: each execution of an op is a task on its pipe, and each tile's slot is a buffer.

Sync ops are not tasks. They become the edges between the ops that they order.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from simpler_nb.lanes.builder import LaneBuilder, between_work, copy_into
from simpler_nb.machine.chips import ISSUER, PIPES
from simpler_nb.program.dtypes import Array
from simpler_nb.program.geometry.view import View, row_major, subscript
from simpler_nb.program.records import Arg, Program, Tag
from simpler_nb.tile.language.interpreter import execute, number
from simpler_nb.tile.language.ir import SYNCS, GlobalTensor, LocalTile, Routine, clip
from simpler_nb.tile.language.listing import FOLD_NAMES
from simpler_nb.tile.sync.edges import edge_problems
from simpler_nb.tile.sync.hazards import Hazard, Instance, Unrolled, spell_iteration
from simpler_nb.tile.sync.problems import Problem, checker_of, find_problems, lane_of

_MOST_OVERTAKEN = 64


class PipeProgram:
    """`task_of` maps the position of each instance that is not sync to its task. `values` is None when unknown."""

    def __init__(self, unrolled: Unrolled, target: str, values: Sequence[Any] | None) -> None:
        self.routine, self._instances, self._values = unrolled.routine, unrolled.instances, values
        self.target, self.problems = target, [*find_problems(unrolled, target), *edge_problems(unrolled)]
        steps = {at: instance for at, instance in enumerate(unrolled.instances) if instance.op.kind not in SYNCS}
        self.task_of = {position: task for task, position in enumerate(steps)}
        self.op_of_task = [instance.op.id for instance in steps.values()]
        used = {lane_of(instance.op, unrolled, target) for instance in steps.values()}
        lanes = [lane for lane in (*PIPES[1:], PIPES[0], "block") if lane in used]
        self._builder = LaneBuilder(target, lanes)
        self._tensors: dict[GlobalTensor, View] = {}
        self._slots: dict[tuple[LocalTile, int], View] = {}
        for tensor in self.routine.tensors:
            if tensor not in self._tensors:
                self._place(tensor)
        producers = _without_sync(unrolled, target, self.problems)
        for position, instance in steps.items():
            op = instance.op
            self._builder.add_task(
                self._name(instance),
                lanes.index(lane_of(op, unrolled, target)),
                partial(self._perform, instance),
                self._arguments(instance),
                [self.task_of[earlier] for earlier in producers[position]],
                op.source,
            )
        self.program: Program = self._builder.program()

    def buffer_of(self, hazard: Hazard) -> int:
        if isinstance(hazard.storage, LocalTile):
            return self._slot(hazard.storage, self._instances[hazard.consumer]).buffer
        return self._tensors[hazard.storage].buffer

    def _place(self, tensor: GlobalTensor) -> None:
        """A tensor gets a buffer of its own, or a share of one with all those that it can affect."""
        routine, members = self.routine, [tensor]
        for member in members:
            members += [rival for rival in routine.rivals[member] if rival not in members]
        name = "/".join(routine.names[member] for member in members)
        itemsize, start = tensor.dtype.itemsize, min(member.byte_range[0] for member in members)
        coincide = len({(member.offset, member.shape, member.strides) for member in members}) == 1
        shape = tensor.shape if coincide else ((max(member.byte_range[1] for member in members) - start) // itemsize,)
        known = self._values is not None and not (len(members) == 1 and _only_overwritten(routine, tensor))
        initial = np.zeros(shape, tensor.dtype) if known else None
        number = len(self._builder.buffers)
        for member in members:
            offset, strides = (member.byte_range[0] - start) // itemsize, tuple(abs(s) or 1 for s in member.strides)
            layout = (0, shape, row_major(shape)) if coincide else (offset, member.shape, strides)
            self._tensors[member] = View(number, *layout, tensor.dtype)
            if initial is not None and self._values is not None:
                self._tensors[member].on(initial)[_direction(member)] = self._values[member.position]
        self._builder.add_buffer(name, shape, tensor.dtype, initial)

    def _slot(self, tile: LocalTile, instance: Instance) -> View:
        key = tile, tile.slot(instance.iteration)
        if key not in self._slots:
            name = self.routine.names[tile] + (f" slot {key[1]}" if tile.slots > 1 else "")
            self._slots[key] = self._builder.add_buffer(name, tile.shape, tile.dtype).whole
        return self._slots[key]

    def _arguments(self, instance: Instance) -> list[Arg]:
        """The tiles that the op reads, then its part of a tensor, then the tile that it writes."""
        op = instance.op
        if op.kind == "end":  # it copies out what the next task would find, for the dump
            stored = [tensor for tensor in self.routine.tensors if tensor in self.routine.stored]
            found = [
                self._builder.add_buffer(f"{self.routine.names[t]} at completion", t.shape, t.dtype) for t in stored
            ]
            return [*(Arg(Tag.OUTPUT, b.whole) for b in found), *(Arg(Tag.INPUT, self._tensors[t]) for t in stored)]
        args = [Arg(Tag.INPUT, self._slot(tile, instance)) for tile in op.tiles_read]
        if op.tensor:
            spans = zip(clip(op, instance.iteration)[0], op.tensor.shape, op.tensor.strides, strict=True)
            window = tuple(slice(n - s.stop, n - s.start) if stride < 0 else s for s, n, stride in spans)
            tag = Tag.INPUT if op.kind == "load" else Tag.INOUT if len(op.operands) > 1 else Tag.OUTPUT
            args.append(Arg(tag, subscript(self._tensors[op.tensor], window)))
        return [*args, Arg(Tag.OUTPUT, self._slot(op.out, instance))] if op.out else args

    def _perform(self, instance: Instance, *arrays: Array) -> None:
        op, iteration, given = instance.op, instance.iteration, iter(arrays)
        if op.kind == "end":
            copy_into(*arrays)
            return
        with np.errstate(all="ignore"):
            operands = [
                next(given) if isinstance(x, LocalTile) else number(x, iteration, self._values or ())
                for x in op.operands
            ]
            inside, lanes = (next(given)[_direction(op.tensor)], clip(op, iteration)[1]) if op.tensor else (None, None)
            if (result := execute(op, operands, inside, lanes)) is not None:
                next(given)[...] = result

    def _name(self, instance: Instance) -> str:
        op = instance.op
        subject = f" {self.routine.names[op.tensor]}" if op.tensor else f" {FOLD_NAMES[op.fold]}" if op.fold else ""
        turn = spell_iteration(self.routine, op, instance.iteration).replace(" = ", "=")
        return f"{op.kind}{subject}" + (f" ({turn})" if turn else "")


def _direction(tensor: GlobalTensor) -> tuple[slice, ...]:
    """A Program's strides are positive, so a reversed axis is kept in memory's order and reversed on use."""
    return tuple(slice(None, None, -1 if stride < 0 else 1) for stride in tensor.strides)


def _only_overwritten(routine: Routine, tensor: GlobalTensor) -> bool:
    """Such a tensor starts poisoned, so that an earlier call's results cannot hide a store that comes too late."""
    masked = any(op.tensor == tensor and len(op.operands) > 1 for op in routine.ops)
    return tensor in routine.stored and tensor not in routine.loaded and not masked


def _without_sync(unrolled: Unrolled, target: str, problems: Sequence[Problem]) -> list[list[int]]:
    """For each instance, the ops that it follows directly or through nothing but sync.

    A lane takes its ops in order, except that one can be overtaken where a problem says that its own lane may do so.
    """
    instances = unrolled.instances
    lanes = [lane_of(instance.op, unrolled, target) for instance in instances]
    exposed = [problem.hazard for problem in problems if problem.hazard]
    loose = set([h.producer for h in exposed if lanes[h.producer] in (lanes[h.consumer], ISSUER)][:_MOST_OVERTAKEN])
    graph = checker_of(unrolled, target).graph(loose)
    for hazard in unrolled.harmless:
        graph[hazard.consumer].append(hazard.producer)
    working = [None if instance.op.kind in SYNCS else lane for instance, lane in zip(instances, lanes, strict=True)]
    return between_work(graph, working, loose)
