"""Which executions of ops touch the same data while one of them writes. Every target starts from this list.

Loops are unrolled, which makes loop-carried and slot hazards exact at any distance. Memory is cut into atoms: a tile's
slot, or the elements of a tensor that all loads and stores treat alike. An atom remembers its last write and the
reads since then.
"""

from collections.abc import Hashable, Iterator
from typing import Literal

import numpy as np
from msgspec import Struct

from simpler_nb.program.collector import collector_paused
from simpler_nb.program.dtypes import Array
from simpler_nb.tile.language.ir import (
    SYNCS,
    Body,
    Counter,
    GlobalTensor,
    Iteration,
    LocalTile,
    Loop,
    Op,
    Routine,
    TileError,
    clip,
    unroll,
    walk,
)
from simpler_nb.tile.language.targets import check_fits_core, check_target, keeps_layout, launch_loops

MAX_INSTANCES = 200_000
MAX_WRITTEN_ELEMENTS = 1 << 28


class Instance(Struct, frozen=True, gc=False):
    op: Op
    iteration: Iteration


class Hazard(Struct, frozen=True, gc=False):
    """Two positions in a list of instances. With `one_thread`, each common element stays on one CUDA thread."""

    producer: int
    consumer: int
    kind: Literal["raw", "war", "waw"]
    storage: LocalTile | GlobalTensor
    one_thread: bool


class Unrolled(Struct, frozen=True):
    """A routine as one target sees it: the instances that it does not ignore, and the hazards in consumer order.

    The `harmless` ones need no sync: on CUDA they stay on one thread, are on a constant, or are on two blocks' tiles.
    """

    routine: Routine
    instances: list[Instance]
    hazards: list[Hazard]
    harmless: list[Hazard] = []


class _Token(Struct, frozen=True, gc=False):
    """What an access leaves behind. Two accesses with one `layout`, unless it is None, agree on threads."""

    position: int
    storage: LocalTile | GlobalTensor
    layout: Hashable


def unroll_for(routine: Routine, target: str) -> Unrolled:
    check_target(target)
    check_size(routine)
    if target == "cuda":
        seen = routine.without_moves()
        ignored = {op.id for op in seen.ops if op.kind == "end" or op.pipes}
    else:
        check_fits_core(routine)
        seen, ignored = routine, {op.id for op in routine.ops if op.kind == "barrier"}
    with collector_paused():
        instances = [Instance(op, iteration) for op, iteration in unroll(seen.body) if op.id not in ignored]
        hazards = list(_find_hazards(seen, instances))
    _check_grids(seen, instances, hazards)
    if target != "cuda":
        return Unrolled(seen, instances, hazards)
    launch = [loop.counter for loop in launch_loops(routine)]
    unrolled = Unrolled(seen, instances, [], [])
    for hazard in hazards:
        free = hazard.one_thread or hazard.storage in seen.constants or _parting_loop(seen, instances, hazard) in launch
        (unrolled.harmless if free else unrolled.hazards).append(hazard)
    return unrolled


def check_size(routine: Routine) -> None:
    if (size := count_instances(routine.body)) > MAX_INSTANCES:
        raise TileError(
            f"`{routine.name}` unrolls to {size:,} operations, and hazards are found for at most {MAX_INSTANCES:,}. "
            "Trace it with smaller shapes, or use larger tiles."
        )


def spell_iteration(routine: Routine, op: Op, iteration: Iteration) -> str:
    """Such as "i = 32, k = 0"."""
    counters = routine.counters[op.id]
    return ", ".join(f"{routine.names[counter]} = {value}" for counter, value in zip(counters, iteration, strict=True))


def count_instances(body: Body) -> int:
    """A loop with no ops still counts its turns."""
    return sum(
        len(node.counter.values) * max(count_instances(node.body), 1)
        if isinstance(node, Loop)
        else not (node.inserted or node.kind == "end")
        for node in body
    )


def _find_hazards(routine: Routine, instances: list[Instance]) -> Iterator[Hazard]:
    windows = _tensor_atoms(routine, instances)
    last_write: dict[Hashable, _Token] = {}
    reads: dict[Hashable, list[_Token]] = {}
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
            accesses += [
                (False, [atom], token.storage, None) for atom, token in last_write.items() if type(atom) is int
            ]
        found: dict[Hazard, None] = {}
        for writes, atoms, storage, layout in accesses:
            for atom in atoms:
                earlier: list[tuple[Literal["raw", "war", "waw"], _Token]] = []
                if atom in last_write:
                    earlier.append(("waw" if writes else "raw", last_write[atom]))
                if writes:
                    earlier += [("war", token) for token in reads.pop(atom, ())]
                    last_write[atom] = _Token(position, storage, layout)
                else:
                    reads.setdefault(atom, []).append(_Token(position, storage, layout))
                for kind, token in earlier:
                    if token.position != position:
                        one_thread = layout is not None and layout == token.layout
                        found[Hazard(token.position, position, kind, storage, one_thread)] = None
        yield from found


def _tensor_atoms(routine: Routine, instances: list[Instance]) -> dict[int, tuple[list[Hashable], Hashable]]:
    """For each load or store of memory that the kernel writes: its atoms, and a key that identical windows share."""
    labels = _label_arrays(routine)
    keys: dict[int, Hashable] = {}
    windows: dict[Hashable, Array] = {}
    for position, instance in enumerate(instances):
        op = instance.op
        if op.tensor in labels:
            origin = tuple(part.at(instance.iteration) for part in op.origin)
            key = keys[position] = (
                op.tensor.group,
                op.tensor.offset,
                op.tensor.shape,
                op.tensor.strides,
                origin,
                op.window_shape,
            )
            if key not in windows:
                windows[key] = labels[op.tensor][clip(op, instance.iteration)[0]]
    fresh = 1
    for window in windows.values():  # each window splits the atoms that it cuts
        if window.size:
            distinct, which = (
                (window.flat[:1], 0) if window.min() == window.max() else np.unique(window, return_inverse=True)
            )
            window[...] = which + fresh
            fresh += len(distinct)
    atoms: dict[Hashable, list[Hashable]] = {key: np.unique(window).tolist() for key, window in windows.items()}
    return {position: (atoms[key], key) for position, key in keys.items()}


def _label_arrays(routine: Routine) -> dict[GlobalTensor, Array]:
    """One integer for each element of the tensors that are written or overlap a written one; shared as they are."""
    tensors = [tensor for tensor in routine.tensors if tensor in routine.stored or routine.rivals[tensor]]
    arrays: dict[GlobalTensor, Array] = {}
    for group, dtype in dict.fromkeys((tensor.group, tensor.dtype) for tensor in tensors):
        members = [tensor for tensor in tensors if (tensor.group, tensor.dtype) == (group, dtype)]
        alone = len(members) == 1
        rows, columns = members[0].shape
        size = rows * columns if alone else max(tensor.byte_range[1] for tensor in members) // dtype.itemsize
        if size > MAX_WRITTEN_ELEMENTS:
            name = routine.names[members[0]]
            raise TileError(
                f"`{name}` spans {size:,} elements; hazards are found for at most {MAX_WRITTEN_ELEMENTS:,}."
            )
        cells = np.zeros(size, np.int32)
        for tensor in members:
            start, strides = tensor.offset // dtype.itemsize * 4, [stride * 4 for stride in tensor.strides]
            arrays[tensor] = (
                cells.reshape(rows, columns) if alone else np.ndarray(tensor.shape, np.int32, cells, start, strides)
            )
    return arrays


def _parting_loop(routine: Routine, instances: list[Instance], hazard: Hazard) -> Counter | None:
    """The outermost loop of which the two ends are different iterations."""
    first, second = instances[hazard.producer], instances[hazard.consumer]
    for own, other in zip(routine.counters[first.op.id], routine.counters[second.op.id], strict=False):
        if own != other:
            break
        if first.iteration[own.depth] != second.iteration[own.depth]:
            return own
    return None


def _check_grids(routine: Routine, instances: list[Instance], hazards: list[Hazard]) -> None:
    for hazard in hazards:
        parting = _parting_loop(routine, instances, hazard) if isinstance(hazard.storage, GlobalTensor) else None
        if parting and parting.independent:
            first, second = instances[hazard.producer], instances[hazard.consumer]
            loop = next(node for node in walk(routine.body) if isinstance(node, Loop) and node.counter == parting)
            raise TileError(
                f"Two iterations of the tl.grid at line {loop.source.line} are not independent: the {first.op.kind} at "
                f"line {first.op.source.line} ({spell_iteration(routine, first.op, first.iteration)}) and this "
                f"{second.op.kind} ({spell_iteration(routine, second.op, second.iteration)}) touch the same elements "
                f"of `{routine.names[hazard.storage]}`. Use tl.range, or give each iteration its own elements.",
                second.op.source,
            )
