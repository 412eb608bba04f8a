"""Runs tile operations with numpy. This defines what they mean, and compiled kernels are compared with it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from simpler_nb.frontends.tile.language.arguments import DTYPES, number_kind
from simpler_nb.frontends.tile.language.ir import (
    SYNCS,
    Affine,
    Iteration,
    Literal,
    LocalTile,
    Routine,
    RuntimeValue,
    TileOp,
    clip,
    unroll,
)
from simpler_nb.model.dtypes import Array, DType

_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "abs": np.absolute,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "not": np.invert,
    "where": np.where,
    "fma": lambda x, y, z: x * y + z,
    # np.maximum and np.minimum leave the choice between 0.0 and -0.0 to the processor.
    "maximum": lambda x, y: np.where((x >= y) | (x != x), x, y),
    "minimum": lambda x, y: np.where((x <= y) | (x != x), x, y),
    **dict.fromkeys(("copy", "move", "fill"), lambda x: x),
}
_FOLDS: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "maximum": np.maximum, "minimum": np.minimum}


def interpret(routine: Routine, values: Sequence[Any]) -> None:
    """Run the ops in program order, on the caller's arrays."""
    arguments = [np.atleast_2d(value) if isinstance(value, np.ndarray) else value for value in values]
    tiles: dict[LocalTile, Array] = {}
    with np.errstate(all="ignore"):
        for op, iteration in unroll(routine.body):
            if op.kind in SYNCS or op.kind == "end":
                continue
            operands = [tiles[x] if isinstance(x, LocalTile) else number(x, iteration, arguments) for x in op.operands]
            inside = tile_part = None
            if op.tensor:
                window, tile_part = clip(op, iteration)
                inside = arguments[op.tensor.position][window]
            if (result := execute(op, operands, inside, tile_part)) is not None:
                tiles[op.result] = result


def execute(
    op: TileOp, operands: Sequence[Array], inside: Array | None, tile_part: tuple[slice, slice] | None
) -> Array | None:
    """Run one op, and return the value of its result tile, or None for a store. It may share memory with an operand.

    For a load or a store, `inside` is the part of the tensor that is accessed, and `tile_part` is the matching part of
    the tile.
    """
    if inside is None:
        return np.broadcast_to(_evaluate(op, operands), op.result.shape)
    if op.kind == "load":
        tile = np.full(op.result.shape, operands[0], op.result.dtype)
        tile[tile_part] = inside
        return tile
    mask = np.broadcast_to(operands[1], op.window_shape)[tile_part] if len(operands) > 1 else True
    np.copyto(inside, operands[0][tile_part], where=mask)
    return None


def number(operand: Literal | RuntimeValue, iteration: Iteration, arguments: Sequence[Any]) -> Array:
    """Return the value of an operand that is not a tile: a literal, a scalar argument or a loop expression."""
    if isinstance(operand, Literal):
        return operand.values
    source = operand.value
    if isinstance(source, Affine):
        return _cast(np.array([source.at(iteration)], np.int64), operand.dtype)
    return _cast(np.array([arguments[source.position]], source.dtype), operand.dtype)


def _evaluate(op: TileOp, operands: Sequence[Array]) -> Array:
    out = op.result
    match op.kind:
        case "const":
            return operands[0].reshape(out.shape)
        case "iota":
            return np.expand_dims(np.arange(out.shape[op.axis], dtype=out.dtype), 1 - op.axis)
        case "cast":
            return _cast(operands[0], out.dtype)
        case "scan":
            return _scan(operands[0], op)
        case "reduce":
            return _scan(operands[0], op).take([-1], op.axis)
        case "mma":
            total, left, right = (operand.astype(out.dtype) for operand in operands)
            for k in range(len(right)):
                total += left[:, k, None] * right[k]
            return total
    return np.asarray(_ELEMENTWISE[op.kind](*operands))


def _scan(x: Array, op: TileOp) -> Array:
    running: Array = _FOLDS[op.fold].accumulate(x, op.axis, x.dtype)
    if op.fold in ("maximum", "minimum") and number_kind(x.dtype) == "f" and (running == 0).any():
        first_zero = np.take_along_axis(x, np.argmax(x == 0, op.axis, keepdims=True), op.axis)
        return np.where(running == 0, first_zero, running)  # on a tie the earlier element wins
    return running


def _cast(x: Array, dtype: DType) -> Array:
    if DTYPES["bfloat16"] in (x.dtype, dtype):
        x = x.astype(np.float32)
    if dtype.kind != "i" or x.dtype.kind == "b":
        return x.astype(dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    if x.dtype.kind == "i":
        return np.asarray(np.clip(x.astype(np.int64), low, high), dtype)
    wide = x.astype(np.float64)
    result = np.where(np.abs(wide) < -float(low), wide, 0).astype(dtype)
    result[wide >= -float(low)], result[wide <= low] = high, low
    return result
