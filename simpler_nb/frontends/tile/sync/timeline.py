"""Turns a tile kernel into a Program: each executed op is a task on its pipe, and each slot of a tile is a buffer.

Flags and barriers are not tasks. They become the edges between the ops that they order.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from simpler_nb.analysis.findings.diagnostic import GroupRecord
from simpler_nb.analysis.findings.report import ReportRecord
from simpler_nb.analysis.inner import Inner, ListingPane
from simpler_nb.analysis.rules.pipes import ASSUMPTION, checks_of, finding_inside
from simpler_nb.analysis.rules.tile_edges import Overhang
from simpler_nb.analysis.sync.breaches import Breach, fills_the_memory
from simpler_nb.analysis.sync.edges import producers_of
from simpler_nb.analysis.sync.lane_builder import LaneBuilder, copy_into
from simpler_nb.analysis.sync.ordering import step_at
from simpler_nb.analysis.sync.problems import Examination, Problem
from simpler_nb.frontends.tile.language.interpreter import execute, number
from simpler_nb.frontends.tile.language.ir import SYNCS, GlobalTensor, LocalTile, Routine, clip
from simpler_nb.frontends.tile.language.listing import FOLD_NAMES, MOST_ROWS, rows
from simpler_nb.frontends.tile.language.targets import vector_addresses
from simpler_nb.frontends.tile.sync.hazards import Instance, Unrolled, format_iteration, trace_of
from simpler_nb.model.dtypes import Array
from simpler_nb.model.geometry.view import View, row_major, subscript
from simpler_nb.model.instructions import InstructionTrace, TileUse
from simpler_nb.model.program import Arg, Tag
from simpler_nb.model.trace import Trace
from simpler_nb.targets.chips import BLOCK, CHIPS, PIPES

_ON_CUDA = "A block has 128 threads, and element e of a tile belongs to thread e mod 128."


class PipeProgram(Inner):
    """Builds the `program` of a tile kernel for one target. `values` are its arguments, or None if they are unknown."""

    def __init__(
        self, unrolled: Unrolled, target: str, values: Sequence[Any] | None, notes: Sequence[str] = ()
    ) -> None:
        self.routine, self._unrolled, self._values = unrolled.routine, unrolled, values
        self._trace = trace = trace_of(unrolled.routine, unrolled.instances, target)
        self._diagnosis = Examination({trace: unrolled.hazards}).diagnosis(_in_reserved_memory(unrolled, trace))
        steps = {at: instance for at, instance in enumerate(unrolled.instances) if instance.op.kind not in SYNCS}
        self._task_of = {position: task for task, position in enumerate(steps)}
        used = {step_at(trace, position).pipe for position in steps}
        lanes = [lane for lane in (*PIPES[1:], PIPES[0], BLOCK) if lane in used]
        self._builder = LaneBuilder(target, lanes)
        self._tensors: dict[GlobalTensor, View] = {}
        self._slots: dict[tuple[LocalTile, int], View] = {}
        for tensor in self.routine.tensors:
            if tensor not in self._tensors:
                self._place(tensor)
        harmless = [(hazard.producer, hazard.consumer) for hazard in unrolled.harmless]
        producers = producers_of(trace, self._diagnosis.problems, len(unrolled.instances), harmless)
        for position, instance in steps.items():
            self._builder.add_task(
                self._name(instance),
                lanes.index(step_at(trace, position).pipe),
                partial(self._perform, instance),
                self._arguments(instance),
                [self._task_of[earlier] for earlier in producers[position]],
                instance.op.source,
            )
        super().__init__(self._builder.program(), notes=notes)

    def check(self) -> ReportRecord:
        """Return the findings about sync, and about accesses outside a tensor."""
        found = (finding_inside(problem, self._trace, self._task_of) for problem in self._diagnosis.problems)
        groups = [*(finding.group() for finding in found), *edge_groups(self._unrolled, self._task_of)]
        surveyed = list(checks_of([self._trace], {self._trace.kernel: self._diagnosis}))
        return ReportRecord(self.program, groups, surveyed, [_ON_CUDA if self._trace.chip == "cuda" else ASSUMPTION])

    def pane(self, trace: Trace) -> ListingPane:
        """Return the debugger's Listing pane, which links each task to its line of the listing."""
        shown = list(islice(rows(self.routine), MOST_ROWS))
        row_of = {row.op.id: number for number, row in enumerate(shown) if row.op}
        cut = f" These are the first {MOST_ROWS} lines." if len(self.routine.ops) > MOST_ROWS else ""
        note = (
            "Inserted flags and barriers are shaded. "
            f"Each operation takes one tick, which is not an estimate of cycles.{cut}"
        )
        listing = [(row.code, row.note, row.inserted) for row in shown]
        ops = (self._unrolled.instances[position].op.id for position in self._task_of)
        return ListingPane("Listing", note, listing, [row_of.get(op, -1) for op in ops])

    def _place(self, tensor: GlobalTensor) -> None:
        """Create the buffer for a tensor. Tensors that overlap, where one is written, share a single buffer."""
        routine, members = self.routine, [tensor]
        for member in members:
            members += [neighbour for neighbour in routine.overlapping[member] if neighbour not in members]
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
        """Return an op's task arguments: the tiles that it reads, its part of a tensor, and the tile that it writes."""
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
            store_tag = Tag.INOUT if len(op.operands) > 1 else Tag.OUTPUT  # a masked store keeps some old values
            tag = Tag.INPUT if op.kind == "load" else store_tag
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
            inside, tile_part = (
                (next(given)[_direction(op.tensor)], clip(op, iteration)[1]) if op.tensor else (None, None)
            )
            if (result := execute(op, operands, inside, tile_part)) is not None:
                next(given)[...] = result

    def _name(self, instance: Instance) -> str:
        op = instance.op
        subject = f" {self.routine.names[op.tensor]}" if op.tensor else f" {FOLD_NAMES[op.fold]}" if op.fold else ""
        turn = format_iteration(self.routine, op, instance.iteration).replace(" = ", "=")
        return f"{op.kind}{subject}" + (f" ({turn})" if turn else "")


def _in_reserved_memory(unrolled: Unrolled, trace: InstructionTrace) -> list[Problem]:
    """Return a problem for the first tile that reaches the part of UB which the instruction library keeps."""
    limit = CHIPS[trace.chip].reserved_from if trace.chip in CHIPS else None
    starts = vector_addresses(unrolled.routine) if limit else {}
    beyond = {tile for tile, start in starts.items() if start + tile.nbytes > (limit or 0)}
    beyond -= {tile for tile in beyond if fills_the_memory(CHIPS[trace.chip], starts[tile], starts[tile] + tile.nbytes)}
    for position, instance in enumerate(unrolled.instances if beyond else []):
        if (tile := instance.op.out) and tile in beyond:
            run = starts[tile], tile.nbytes, 1, tile.nbytes, tile.nbytes
            use = TileUse("write", unrolled.routine.names[tile], "UB", 0, *run)
            return [Problem({trace: Breach("reserved", (position,), use, is_certain=False)})]
    return []


def _direction(tensor: GlobalTensor) -> tuple[slice, ...]:
    """Return the slices that reverse each axis with a negative stride. A Program's views have only positive strides."""
    return tuple(slice(None, None, -1 if stride < 0 else 1) for stride in tensor.strides)


def _only_overwritten(routine: Routine, tensor: GlobalTensor) -> bool:
    """Return whether the kernel stores to the tensor without a mask, and never loads it.

    Such a tensor starts as poison, so that the results of an earlier call cannot hide a store that comes too late.
    """
    masked = any(op.tensor == tensor and len(op.operands) > 1 for op in routine.ops)
    return tensor in routine.stored and tensor not in routine.loaded and not masked


def edge_groups(unrolled: Unrolled, task_of: Mapping[int, int]) -> Iterator[GroupRecord]:
    """Yield a group of findings for each load or store that reaches outside its tensor.

    `task_of` maps the position of an executed op to its task.
    """
    routine, alike = unrolled.routine, dict[tuple[int, bool], list[int]]()
    for position, instance in enumerate(unrolled.instances):
        if (op := instance.op).tensor:
            inside = tuple(span.stop - span.start for span in clip(op, instance.iteration)[0])
            if 0 in inside or (inside != op.window_shape and not op.padded and len(op.operands) == 1):
                alike.setdefault((op.id, 0 in inside), []).append(position)
    for (_, wholly), positions in alike.items():
        first = unrolled.instances[positions[0]]
        op, starts = first.op, [part.at(first.iteration) for part in first.op.origin]
        assert op.tensor is not None
        finding = Overhang(
            severity="error" if wholly else "note",
            tasks=(task_of[positions[0]],),
            loads=op.kind == "load",
            tensor=routine.names[op.tensor],
            shape=op.tensor.shape,
            window=tuple((start, start + length) for start, length in zip(starts, op.window_shape, strict=True)),
            iterations=[format_iteration(routine, op, unrolled.instances[at].iteration) for at in positions],
        )
        name = finding.kind, f"{op.kind}@{op.source.line}"
        yield GroupRecord(name, finding.severity, [finding], times=len(positions), rank=(2,))
