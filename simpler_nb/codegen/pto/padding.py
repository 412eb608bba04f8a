"""Finds the loads whose padding can reach a stored element.

A real load fills only the part of a tile that lies inside the tensor. The rest keeps whatever it held, so it has to be
filled by another instruction, unless it is never stored.
"""

from simpler_nb.frontends.tile.language.ir import Literal, LocalTile, Routine, TileOp


def overhangs(op: TileOp, axis: int) -> bool:
    """Whether a load or a store reaches past the end of its tensor on this axis, in any iteration."""
    assert op.tensor is not None
    return op.origin[axis].bounds[1] + op.window_shape[axis] > op.tensor.shape[axis]


def padding_matters(routine: Routine, load: TileOp) -> bool:
    """Whether an element of a load that lies outside the tensor can change an element that is stored."""
    return any(overhangs(load, axis) and _is_used(routine, load, axis) for axis in (0, 1))


def _is_used(routine: Routine, load: TileOp, axis: int) -> bool:
    holders: list[LocalTile] = [load.result]  # the tiles whose last rows or columns may come from the padding
    for tile in holders:
        for op in routine.ops:
            if tile not in op.tiles_read:
                continue
            if op.kind == "store":
                if not _ends_no_later(op, load, axis):
                    return True
            elif _mixes(op, tile, axis):
                if not _product_stops_at_the_edge(op, load):
                    return True
            elif op.result not in holders:
                holders.append(op.result)
    return False


def _mixes(op: TileOp, tile: LocalTile, axis: int) -> bool:
    """Whether an op combines the elements of a tile along this axis."""
    if op.kind == "mma":
        return tile == op.operands[2 - axis]  # the left operand's columns, or the right one's rows
    return bool(op.fold) and op.axis == axis


def _product_stops_at_the_edge(op: TileOp, load: TileOp) -> bool:
    """A matrix product leaves out what is not valid, which is the same as padding with 0."""
    pad = load.operands[0]
    return op.kind == "mma" and isinstance(pad, Literal) and not pad.values.any()


def _ends_no_later(store: TileOp, load: TileOp, axis: int) -> bool:
    """Whether, in every iteration, a store ends where the load's padding starts or before."""
    assert store.tensor is not None and load.tensor is not None
    stored, loaded = store.origin[axis], load.origin[axis]
    moves_alike = stored.terms == loaded.terms and all(factor > 0 for _, factor in loaded.terms)
    return moves_alike and store.tensor.shape[axis] - stored.constant <= load.tensor.shape[axis] - loaded.constant
