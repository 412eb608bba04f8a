"""The functions that a tile kernel calls. Each checks its arguments and records one op."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from simpler_nb.frontends.tile.language import ir
from simpler_nb.frontends.tile.language.arguments import DTYPES, SUPPORTED
from simpler_nb.frontends.tile.language.listing import FOLD_NAMES
from simpler_nb.frontends.tile.language.recorder import error_here, recorder
from simpler_nb.frontends.tile.language.values import (
    LoopIndex,
    TensorArgument,
    Tile,
    as_affine,
    as_operand,
    as_tile,
    broadcast,
    elementwise,
    make,
    multiply_into,
    require_kind,
)
from simpler_nb.model.dtypes import DType, usable
from simpler_nb.targets.chips import EVENT_IDS, PIPES

MAX_LOOP_VALUE = 1 << 61
_FOLDS = {name: fold for fold, name in FOLD_NAMES.items()}


def range(start: int, stop: int | None = None, step: int = 1, *, slots: int = 1) -> Iterator[Any]:
    """Loop like Python's `range`, but record one loop instead of unrolling it.

    Each tile that is made directly in the loop gets `slots` copies, which the iterations use in turn. `slots=2` is
    double buffering.
    """
    return _loop(start, stop, step, slots, independent=False)


def grid(start: int, stop: int | None = None, step: int = 1, *, slots: int = 1) -> Iterator[Any]:
    """Loop like `tl.range`, over iterations that are independent of each other. On CUDA each becomes a block."""
    return _loop(start, stop, step, slots, independent=True)


def load(tensor: Any, origin: Any, shape: Any, pad: Any = None) -> Tile:
    """Load the tile of `shape` that starts at `tensor[origin]`. Elements outside the tensor get `pad`, by default 0."""
    source = _tensor(tensor)
    if isinstance(pad, Tile):
        raise error_here("`pad` must be a number, not a tile.")
    operands = (as_operand(0 if pad is None else pad, source.dtype),)
    window = {"tensor": source, "origin": _origin(source, origin), "padded": pad is not None}
    return make("load", _shape(shape), source.dtype, operands=operands, **window)


def store(tensor: Any, origin: Any, x: Tile, mask: Tile | None = None) -> None:
    """Write `x` at `tensor[origin]`, except for elements outside the tensor and elements where `mask` is false."""
    target, tile = _tensor(tensor), as_tile(x)
    if tile.dtype != target.dtype:
        raise error_here(f"Cannot store a {tile.dtype} tile to a {target.dtype} tensor. Use tl.cast.")
    masks = () if mask is None else (_mask(mask),)
    if masks and broadcast([tile.shape, masks[0].shape]) != tile.shape:
        raise error_here(f"A mask of shape {masks[0].shape} is larger than the tile, {tile.shape}.")
    recorder().emit("store", operands=(tile, *masks), tensor=target, origin=_origin(target, origin))


def fill(shape: Any, value: Any, dtype: DTypeLike) -> Tile:
    """Return a tile in which every element is `value`."""
    if isinstance(value, Tile):
        raise error_here("tl.fill takes a number. To repeat a tile, write it with `x[...] = y`.")
    kind = _dtype(dtype)
    require_kind("fill", kind, "fib")
    return make("fill", _shape(shape), kind, operands=(as_operand(value, kind),))


def const(array: ArrayLike) -> Tile:
    """Return a tile with the values and the dtype of a numpy array."""
    values = np.atleast_2d(array)
    dtype = _dtype(values.dtype)
    require_kind("const", dtype, "fib")
    if values.size > ir.MAX_CONSTANT_ELEMENTS:
        raise error_here(
            f"A constant can have at most {ir.MAX_CONSTANT_ELEMENTS:,} elements. Pass this array as an argument."
        )
    return make("const", _shape(values.shape), dtype, operands=(ir.Literal(dtype, values.tobytes()),))


def iota(shape: Any, axis: int) -> Tile:
    """Return an int32 tile in which each element holds its own index along `axis`."""
    return make("iota", _shape(shape), DTYPES["int32"], axis=_axis(axis))


def abs(x: Tile) -> Tile:
    """Return the absolute value of each element."""
    return elementwise("abs", (x,))


def exp(x: Tile) -> Tile:
    """Return e to the power of each element."""
    return elementwise("exp", (x,))


def log(x: Tile) -> Tile:
    """Return the natural logarithm of each element."""
    return elementwise("log", (x,))


def sqrt(x: Tile) -> Tile:
    """Return the square root of each element."""
    return elementwise("sqrt", (x,))


def tanh(x: Tile) -> Tile:
    """Return the hyperbolic tangent of each element."""
    return elementwise("tanh", (x,))


def minimum(x: Any, y: Any) -> Tile:
    """Return the smaller of each pair of elements. The result is NaN if either is NaN, and `x` if they are equal."""
    return elementwise("minimum", (x, y))


def maximum(x: Any, y: Any) -> Tile:
    """Return the larger of each pair of elements. The result is NaN if either is NaN, and `x` if they are equal."""
    return elementwise("maximum", (x, y))


def fma(x: Any, y: Any, z: Any) -> Tile:
    """Return `x * y + z`, as one operation. The product is rounded before it is added."""
    return elementwise("fma", (x, y, z))


def where(condition: Tile, x: Any, y: Any) -> Tile:
    """Return `x` where the condition is true, and `y` elsewhere."""
    return elementwise("where", (x, y), mask=_mask(condition))


def cast(x: Tile, dtype: DTypeLike) -> Tile:
    """Convert each element to `dtype`. A cast to an integer drops the fraction, clamps to the range, and turns NaN
    into 0.
    """
    tile = as_tile(x)
    return make("cast", tile.shape, _dtype(dtype), operands=(tile,))


def reduce(x: Tile, op: str, axis: int) -> Tile:
    """Return the "sum", "prod", "max" or "min" along `axis`, computed in index order. The axis stays, with length 1."""
    tile, along = as_tile(x), _axis(axis)
    shape = (tile.shape[0], 1) if along else (1, tile.shape[1])
    return make("reduce", shape, tile.dtype, operands=(tile,), axis=along, fold=_fold(op, tile))


def scan(x: Tile, op: str, axis: int) -> Tile:
    """Return the running "sum", "prod", "max" or "min" along `axis`, up to and including each element."""
    tile = as_tile(x)
    return make("scan", tile.shape, tile.dtype, operands=(tile,), axis=_axis(axis), fold=_fold(op, tile))


def mma(acc: Tile, a: Tile, b: Tile) -> None:
    """Add the matrix product `a @ b` to the tile `acc`. The terms are added in index order."""
    multiply_into(acc, a, b)


def set_flag(src: str, dst: str, id: int) -> None:
    """Set flag `id` from pipe `src` to pipe `dst`, once the earlier operations on `src` have finished."""
    _flag("set_flag", src, dst, id)


def wait_flag(src: str, dst: str, id: int) -> None:
    """Make the later operations on pipe `dst` wait until pipe `src` has set flag `id`."""
    _flag("wait_flag", src, dst, id)


def pipe_barrier(pipe: str) -> None:
    """Finish the earlier operations on `pipe` before its later operations start. "ALL" applies to all pipes at once."""
    recorder().emit("pipe_barrier", pipes=(_pipe(pipe, (*PIPES, "ALL")),))


def barrier() -> None:
    """On CUDA, wait for every thread of the block."""
    recorder().emit("barrier")


def _loop(start: int, stop: int | None, step: int, slots: int, independent: bool) -> Iterator[Any]:
    if stop is None:
        start, stop = 0, start
    first, limit = _whole(start, "A loop bound"), _whole(stop, "A loop bound")
    step, slots = _whole(step, "A step"), _whole(slots, "`slots`")
    if step < 1:
        raise error_here(
            "A loop's step must be 1 or more. To walk backwards, subtract the loop variable from the last index."
        )
    if slots < 1:
        raise error_here("`slots` must be 1 or more.")
    if max(-first, limit, step) > MAX_LOOP_VALUE:
        raise error_here("A loop's bounds and step must be at most 2**61 in size.")
    if first < limit:
        for affine, block in recorder().loop(first, limit, step, slots, independent):
            yield LoopIndex(affine, block)


def _flag(kind: str, src: str, dst: str, event: int) -> None:
    pipes = (_pipe(src, PIPES), _pipe(dst, PIPES))
    if pipes[0] == pipes[1]:
        raise error_here("A flag joins two different pipes. Within one pipe, use tl.pipe_barrier.")
    if not 0 <= _whole(event, "A flag's id") < EVENT_IDS:
        raise error_here(f"A flag's id must be 0 to {EVENT_IDS - 1}; got {event}.")
    recorder().emit(kind, pipes=pipes, event=int(event))


def _pipe(name: Any, known: tuple[str, ...]) -> str:
    pipe = name.upper().removeprefix("PIPE_") if isinstance(name, str) else None
    if pipe is None or pipe not in known:
        raise error_here(f"There is no pipe {name!r}. Name one of {', '.join(known)}.")
    return pipe


def _whole(value: Any, what: str) -> int:
    if not isinstance(value, int | np.integer):
        raise error_here(
            f"{what} must be a whole number that is known when the kernel is traced, such as a tensor's length."
        )
    return int(value)


def _shape(shape: Any) -> ir.Pair:
    lengths = [_whole(length, "A tile's length") for length in (shape if isinstance(shape, tuple | list) else [shape])]
    if len(lengths) not in (1, 2) or min(lengths) < 1:
        raise error_here(f"A tile's shape must be (rows, columns), each 1 or more; got {tuple(lengths)}.")
    rows, columns = (1, *lengths)[-2:]
    return rows, columns


def _origin(tensor: ir.GlobalTensor, origin: Any) -> tuple[ir.Affine, ...]:
    parts = [as_affine(part) for part in (origin if isinstance(origin, tuple | list) else [origin])]
    if not tensor.rank <= len(parts) <= 2:
        raise error_here(f"An origin must be (row, column); got {len(parts)} position(s).")
    if any(max(-part.bounds[0], part.bounds[1]) > MAX_LOOP_VALUE for part in parts):
        raise error_here("An origin must be at most 2**61 in size.")
    return (ir.Affine(0), *parts)[-2:]


def _tensor(value: Any) -> ir.GlobalTensor:
    if not isinstance(value, TensorArgument):
        raise error_here("The first argument of tl.load and tl.store must be one of the kernel's array arguments.")
    return recorder().use(value)


def _mask(value: Any) -> ir.LocalTile:
    if (tile := as_tile(value)).dtype.kind != "b":
        raise error_here(f"A condition must be a bool tile, such as `x > 0`; got a {tile.dtype} tile.")
    return tile


def _dtype(spec: DTypeLike) -> DType:
    dtype = usable(DTYPES[spec]) if isinstance(spec, str) and spec in DTYPES else np.dtype(spec)
    if dtype not in DTYPES.values():
        raise error_here(f"There are no {dtype} tiles. {SUPPORTED}.")
    return DTYPES[dtype.name]


def _axis(axis: int) -> int:
    if not -2 <= _whole(axis, "An axis") < 2:
        raise error_here(f"A tile has axes 0 and 1; got {axis}.")
    return int(axis) % 2


def _fold(op: str, tile: ir.LocalTile) -> str:
    if not isinstance(op, str) or op not in _FOLDS:
        raise error_here(f"The operation must be one of {', '.join(map(repr, _FOLDS))}; got {op!r}.")
    require_kind(op, tile.dtype, "fi")
    return _FOLDS[op]
