"""Rewrites a routine so that each op runs on one pipe of a real core, and refuses the ops that have no PTO form."""

from collections.abc import Iterator
from itertools import count

import numpy as np
from msgspec.structs import replace

from simpler_nb.codegen.pto.padding import padding_matters
from simpler_nb.frontends.tile.language.ir import SYNCS, Literal, LocalTile, Routine, TileError, TileOp
from simpler_nb.model.dtypes import dtype_label
from simpler_nb.targets.chips import FRACTAL

COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_NO_FORM = {
    "tanh": "PTO has no instruction for tanh. Compute it from tl.exp.",
    "scan": "PTO has no instruction for tl.scan.",
    "const": "A real kernel cannot hold a table of numbers. Pass the array as an argument, and load it.",
    **dict.fromkeys(("and", "or", "not"), "Conditions cannot be combined in a real kernel. Use one tl.where for each."),
}
_CASTS_WITH_FLOAT32 = ("float32", "float16", "bfloat16", "int32")


def prepared(routine: Routine) -> Routine:
    """Return the routine as it is written for a chip, with a new op `pad` where a load's padding is needed."""
    for op in routine.ops:
        if op.kind not in SYNCS and (problem := _problem_with(routine, op)):
            raise TileError(problem, op.source)
    routine = _with_whole_masks(routine)
    op_ids = count(max(op.id for op in routine.ops) + 1)
    tile_ids = count(max((tile.id for tile in routine.tiles), default=0) + 1)
    names = dict(routine.names)

    def steps(op: TileOp) -> Iterator[TileOp]:
        if (op.kind == "iota" and min(op.result.shape) > 1) or (op.kind == "iota" and op.result.shape[op.axis] == 1):
            shape = (op.result.shape[0], 1) if op.axis == 0 else (1, op.result.shape[1])
            line = replace(op.result, id=next(tile_ids), shape=shape)
            names[line] = "indices"
            yield replace(op, out=line)
            yield TileOp(next(op_ids), "copy", op.source, op.result, (line,))
            return
        yield op
        if op.kind == "load" and padding_matters(routine, op):
            if routine.accumulators or pad_value(op) is None:
                raise TileError(_padding_problem(routine), op.source)
            yield TileOp(next(op_ids), "pad", op.source, op.result, (op.result,))

    return replace(routine.rewritten(steps), names=names)


def pad_value(load: TileOp) -> str | None:
    """Return PTO's name for the value that a load pads with, or None if it has none."""
    if not isinstance(pad := load.operands[0], Literal):
        return None
    return {0.0: "Zero", -np.inf: "Min", np.inf: "Max"}.get(float(pad.values[0]))


def _padding_problem(routine: Routine) -> str:
    if routine.accumulators:
        return "This load's padding would be stored, and a cube core cannot fill it in. Store only what was loaded."
    return "A real kernel can pad only with 0, -inf or inf. Pad with one of those, and use tl.where for another value."


def _with_whole_masks(routine: Routine) -> Routine:
    """Give each condition the shape of the `where` that uses it. PTO packs it into bits, which cannot be repeated."""
    shapes: dict[LocalTile, LocalTile] = {}
    for op in routine.ops:
        if op.kind == "where":
            mask = op.tiles_read[0]
            if shapes.setdefault(mask, whole := replace(mask, shape=op.result.shape)) != whole:
                raise TileError("This condition is also used for a tile of another shape. Compute it twice.", op.source)

    def widened(op: TileOp) -> list[TileOp]:
        operands = tuple(shapes.get(each, each) if isinstance(each, LocalTile) else each for each in op.operands)
        return [replace(op, out=op.out and shapes.get(op.out, op.out), operands=operands)]

    names = dict(routine.names)
    for mask, whole in shapes.items():
        names[whole] = names[mask]
    return replace(routine.rewritten(widened), names=names)


def _problem_with(routine: Routine, op: TileOp) -> str:
    """Say why an op cannot be written in PTO, or return "" if it can."""
    if op.kind in _NO_FORM:
        return _NO_FORM[op.kind]
    if op.tensor and (problem := _problem_with_window(op)):
        return problem
    conditions = [tile for tile in op.tiles_read[op.kind == "where" :] if tile.dtype.kind == "b"]
    if conditions or (op.out and op.out.dtype.kind == "b" and op.kind not in COMPARISONS):
        return "In a real kernel, a bool tile can only come from a comparison, and can only go to tl.where."
    if op.kind == "cast" and op.result.dtype != op.operands[0].dtype:
        types = {dtype_label(op.result.dtype), dtype_label(op.operands[0].dtype)}
        if "float32" not in types or not types <= set(_CASTS_WITH_FLOAT32):
            return "A real kernel casts only between float32 and float16, bfloat16 or int32."
    if op.kind in COMPARISONS and op.operands[0].dtype.kind == "i" and op.kind != "eq":
        counted = {each.out for each in routine.ops if each.kind == "iota"}
        if any(each.out in op.tiles_read and (each.kind != "iota" or each.out not in counted) for each in routine.ops):
            return "A chip compares integers only for equality, unless they come from tl.iota. Cast them to float32."
    return _problem_on_a_cube(routine, op) if routine.accumulators else ""


def _problem_with_window(op: TileOp) -> str:
    assert op.tensor is not None
    (rows, columns), tensor = op.window_shape, op.tensor
    if op.kind == "store" and len(op.operands) > 1:
        return "PTO has no store with a mask. Load the old values, choose with tl.where, and store the result."
    if any(
        first.bounds[0] < 0 or first.bounds[1] >= limit for first, limit in zip(op.origin, tensor.shape, strict=True)
    ):
        return "In a real kernel, every load and store must start inside its tensor."
    along = 0 if columns == 1 and rows > 1 else 1
    if tensor.strides[along] != 1 and min(tensor.shape[along], op.window_shape[along]) > 1:
        return "A real kernel loads and stores runs of neighbouring elements, so it cannot take this strided view."
    return "A real kernel cannot take a view with negative strides." if min(tensor.strides) < 0 else ""


def _problem_on_a_cube(routine: Routine, op: TileOp) -> str:
    if op.out in routine.accumulators and op.kind != "mma":
        zero = op.operands[0] if op.kind == "fill" else None
        if not isinstance(zero, Literal) or zero.values.any():
            return "On a cube core, an accumulator can only start from tl.fill(..., 0, ...)."
    if op.kind in ("store", "move") and (op.operands[0] in routine.accumulators) != (op.kind == "store"):
        return "A cube core multiplies only what it has loaded, and stores only products. Use two kernels."
    if op.out:
        width = max(FRACTAL, 32 // op.out.dtype.itemsize)
        if op.out.shape[0] % FRACTAL or op.out.shape[1] % width:
            return f"On a cube core, a tile's rows must be a multiple of {FRACTAL}, and its columns of {width}."
    return ""
