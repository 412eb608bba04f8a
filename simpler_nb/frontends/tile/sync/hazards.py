"""Finds the hazards of a tile kernel: pairs of executed ops that touch the same data, where at least one writes.

Loops are unrolled, so hazards between iterations are exact at any distance. Memory is divided into atoms. An atom is
one slot of a tile, or a set of tensor elements that every load and store treats alike.
"""

from collections.abc import Hashable, Iterator, Sequence
from math import prod

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.analysis.sync.hazards import Hazard, History
from simpler_nb.analysis.sync.ordering import flag
from simpler_nb.frontends.tile.language.ir import (
    SYNCS,
    Body,
    Counter,
    GlobalTensor,
    Iteration,
    LocalTile,
    Loop,
    Routine,
    TileError,
    TileOp,
    clip,
    unroll,
    walk,
)
from simpler_nb.frontends.tile.language.targets import (
    TARGETS,
    check_fits_core,
    keeps_layout,
    launch_loops,
    pipe_of,
)
from simpler_nb.model.geometry.atoms import Atoms
from simpler_nb.model.geometry.view import View
from simpler_nb.model.instructions import InstructionTrace, Step
from simpler_nb.targets.chips import BLOCK, ISSUER

MAX_INSTANCES = 200_000
MAX_WRITTEN_ELEMENTS = 1 << 28


class Instance(Struct, frozen=True, gc=False):
    """One execution of an op, in one iteration of the loops around it."""

    op: TileOp
    iteration: Iteration


class TileHazard(Hazard, frozen=True, kw_only=True):
    """A hazard between two executed ops. `one_thread` means that each shared element stays on one CUDA thread."""

    storage: LocalTile | GlobalTensor
    one_thread: bool


class Unrolled(Struct, frozen=True):
    """A routine unrolled for one target: the executed ops that matter there, and their hazards in consumer order.

    The `harmless` hazards need no barrier on CUDA. They stay on one thread, concern a constant, or concern the tiles of
    two different blocks.
    """

    routine: Routine
    instances: list[Instance]
    hazards: list[TileHazard]
    harmless: list[TileHazard] = []


class _Token(Struct, frozen=True, gc=False):
    """The record of one access. Two accesses with the same `layout`, other than None, use the same CUDA threads."""

    position: int
    storage: LocalTile | GlobalTensor
    layout: Hashable


def unroll_for(routine: Routine, target: str) -> Unrolled:
    """Unroll a routine, and find its hazards on this target. Raise TileError if the target cannot run it."""
    if target not in TARGETS:
        raise ValueError(f"target must be one of {', '.join(map(repr, TARGETS))}; got {target!r}.")
    check_size(routine)
    if target == "cuda":
        seen = routine.without_moves()
        ignored = {op.id for op in seen.ops if op.kind == "end" or op.pipes}
    else:
        check_fits_core(routine, target)
        seen, ignored = routine, {op.id for op in routine.ops if op.kind == "barrier"}
    instances = [Instance(op, iteration) for op, iteration in unroll(seen.body) if op.id not in ignored]
    hazards = list(_find_hazards(seen, instances))
    _check_grids(seen, instances, hazards)
    if target != "cuda":
        scalar = {op.id for op in seen.ops if op.kind == "iota" and pipe_of(op, seen) == ISSUER}
        ends = ((instances[hazard.producer].op.id, instances[hazard.consumer].op.id) for hazard in hazards)
        return Unrolled(
            seen, instances, [h for h, ops in zip(hazards, ends, strict=True) if not scalar.issuperset(ops)]
        )
    launch = [loop.counter for loop in launch_loops(routine)]
    unrolled = Unrolled(seen, instances, [], [])
    for hazard in hazards:
        free = hazard.one_thread or hazard.storage in seen.constants or _parting_loop(seen, instances, hazard) in launch
        (unrolled.harmless if free else unrolled.hazards).append(hazard)
    return unrolled


def trace_of(routine: Routine, instances: Sequence[Instance], target: str) -> InstructionTrace:
    """Return the instruction trace for the pipe checker, with one step for each executed op except "end"."""
    steps = {op.id: _step(op, routine, target) for op in {each.op.id: each.op for each in instances}.values()}
    own = tuple(steps[each.op.id] for each in instances if each.op.kind != "end")
    return InstructionTrace(routine.name, target, own, language="tile")


def _step(op: TileOp, routine: Routine, target: str) -> Step:
    if op.kind in ("set_flag", "wait_flag"):
        step = flag("set" if op.kind == "set_flag" else "wait", (op.pipes[0], op.pipes[1], op.event))
        return replace(step, source=op.source, implied=op.inserted)
    if op.kind in ("pipe_barrier", "barrier"):
        return Step("barrier", op.kind, op.pipes[0] if op.pipes else BLOCK, op.source, implied=op.inserted)
    pipe = BLOCK if target == "cuda" else pipe_of(op, routine)
    written = op.out or op.tensor
    tensor, size = routine.names[written] if written else "", op.result.shape if op.kind == "mma" else ()
    return Step("work", op.kind, pipe, op.source, tensor=tensor, stores=True, numbers=size)


def check_size(routine: Routine) -> None:
    """Raise TileError if the routine is too large to unroll."""
    if (size := count_instances(routine.body)) > MAX_INSTANCES:
        raise TileError(
            f"`{routine.name}` unrolls to {size:,} operations, but hazards can be found for at most {MAX_INSTANCES:,}. "
            "Trace it with smaller shapes, or use larger tiles."
        )


def format_iteration(routine: Routine, op: TileOp, iteration: Iteration) -> str:
    """Return the values of the loop variables around an op as text, such as "i = 32, k = 0"."""
    counters = routine.counters[op.id]
    return ", ".join(f"{routine.names[counter]} = {value}" for counter, value in zip(counters, iteration, strict=True))


def count_instances(body: Body) -> int:
    """Return how many ops the body executes, without inserted ops. An empty loop counts once for each iteration."""
    total = 0
    for node in body:
        if isinstance(node, Loop):
            total += len(node.counter.values) * max(count_instances(node.body), 1)
        elif not node.inserted and node.kind != "end":
            total += 1
    return total


def _find_hazards(routine: Routine, instances: list[Instance]) -> Iterator[TileHazard]:
    windows = _tensor_atoms(routine, instances)
    history = History[_Token]()
    for position, instance in enumerate(instances):
        op, iteration = instance.op, instance.iteration
        if op.kind in SYNCS:
            continue
        accesses: list[tuple[bool, list[Hashable], LocalTile | GlobalTensor, Hashable]] = [
            (writes, [(tile.id, tile.slot(iteration))], tile, keeps_layout(op, tile, writes) or None)
            for writes, tiles in ((False, op.tiles_read), (True, [op.out] if op.out else []))
            for tile in tiles
        ]
        if op.tensor and position in windows:
            accesses.append((op.kind == "store", windows[position][0], op.tensor, windows[position][1]))
        if op.kind == "end":
            stores = (entry for entry in history.last_write.items() if isinstance(entry[1].storage, GlobalTensor))
            accesses += [(False, [atom], token.storage, None) for atom, token in stores]
        found: dict[TileHazard, None] = {}
        for writes, atoms, storage, layout in accesses:
            for kind, token in history.access(_Token(position, storage, layout), atoms, writes):
                if token.position != position:
                    one_thread = layout is not None and layout == token.layout
                    name = routine.names[storage]
                    hazard = TileHazard(
                        token.position, position, kind, name=name, storage=storage, one_thread=one_thread
                    )
                    found[hazard] = None
        yield from found


def _tensor_atoms(routine: Routine, instances: list[Instance]) -> dict[int, tuple[list[Hashable], Hashable]]:
    """Return the atoms of each load or store of written memory, with a key that is equal for identical windows."""
    tracked = {tensor for tensor in routine.tensors if tensor in routine.stored or routine.overlapping[tensor]}
    for each in tracked:
        if (size := prod(each.shape)) > MAX_WRITTEN_ELEMENTS:
            limit = f"hazards can be found for at most {MAX_WRITTEN_ELEMENTS:,}"
            raise TileError(f"`{routine.names[each]}` spans {size:,} elements; {limit}.")
    windows: dict[int, tuple[View, Hashable]] = {}
    for position, instance in enumerate(instances):
        op = instance.op
        if (tensor := op.tensor) and tensor in tracked:
            origin = tuple(part.at(instance.iteration) for part in op.origin)
            key = tensor.group, tensor.offset, tensor.shape, tensor.strides, origin, op.window_shape
            windows[position] = _window(tensor, clip(op, instance.iteration)[0]), key
    memories: dict[Hashable, list[View]] = {}
    for view, _ in windows.values():
        memories.setdefault((view.buffer, view.dtype), []).append(view)
    atoms: dict[View, list[Hashable]] = {
        view: [(memory, atom) for atom in held]
        for memory, views in memories.items()
        for view, held in Atoms(views).of.items()
    }
    return {position: (atoms[view], key) for position, (view, key) in windows.items()}


def _window(tensor: GlobalTensor, part: tuple[slice, slice]) -> View:
    """Return a part of a tensor as a View of its group's memory. Negative strides are made positive."""
    axes = list(zip(part, tensor.strides, strict=True))
    offset = tensor.offset // tensor.dtype.itemsize
    offset += sum(min(span.start * stride, (span.stop - 1) * stride) for span, stride in axes)
    shape = tuple(min(span.stop - span.start, 1) if not stride else span.stop - span.start for span, stride in axes)
    return View(tensor.group, offset, shape, tuple(abs(stride) or 1 for stride in tensor.strides), tensor.dtype)


def _parting_loop(routine: Routine, instances: list[Instance], hazard: TileHazard) -> Counter | None:
    """Return the outermost loop in which the hazard's two ops run in different iterations, or None."""
    first, second = instances[hazard.producer], instances[hazard.consumer]
    for own, other in zip(routine.counters[first.op.id], routine.counters[second.op.id], strict=False):
        if own != other:
            break
        if first.iteration[own.depth] != second.iteration[own.depth]:
            return own
    return None


def _check_grids(routine: Routine, instances: list[Instance], hazards: list[TileHazard]) -> None:
    """Raise TileError if two iterations of a `tl.grid` have a hazard on a tensor."""
    for hazard in hazards:
        parting = _parting_loop(routine, instances, hazard) if isinstance(hazard.storage, GlobalTensor) else None
        if parting and parting.independent:
            first, second = instances[hazard.producer], instances[hazard.consumer]
            loop = next(node for node in walk(routine.body) if isinstance(node, Loop) and node.counter == parting)
            raise TileError(
                f"Two iterations of the tl.grid at line {loop.source.line} are not independent: the {first.op.kind} at "
                f"line {first.op.source.line} ({format_iteration(routine, first.op, first.iteration)}) and this "
                f"{second.op.kind} ({format_iteration(routine, second.op, second.iteration)}) touch the same elements "
                f"of `{routine.names[hazard.storage]}`. Use tl.range, or give each iteration its own elements.",
                second.op.source,
            )
