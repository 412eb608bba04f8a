"""The vector instructions that do a part of their work on the scalar pipe, and the flags that they raise for it.

Each entry comes from the instruction's header in pto-isa, under pto/npu/a2a3 or pto/npu/a5. All these flags have the
event id 0.
"""

from collections.abc import Mapping

from msgspec import Struct

from simpler_nb.backends.native.instructions import Form
from simpler_nb.model.instructions import TileLayout
from simpler_nb.targets.chips import ROW_BYTES

Flags = tuple[tuple[str, str], ...]  # each is set and then waited for at once
_REPEAT_BYTES = 256  # what the vector pipe takes at a time
_TO_SCALAR: Flags = (("V", "S"),)
_TO_VECTOR: Flags = (("S", "V"),)


class InstructionParts(Struct, frozen=True):
    """The parts of an instruction, in order. The operands in `early` are used first, on `early_pipe`."""

    before: Flags = ()
    early: tuple[str, ...] = ()
    early_pipe: str = "S"
    between: Flags = ()
    pipe: str = "V"
    after: Flags = ()


_SCALAR_LOOP = InstructionParts(before=_TO_SCALAR, pipe="S", after=_TO_VECTOR)
_SCALAR_FINISH = InstructionParts(
    early=("src", "base", "exp", "tmp"), early_pipe="V", between=_TO_SCALAR, pipe="S", after=_TO_VECTOR
)


def parts_of(form: Form, layouts: Mapping[str, TileLayout], chip: str) -> InstructionParts | None:
    """Return the parts of an instruction of the vector pipe, or None if all its work is on that pipe.

    `layouts` has the layout of each tile, by the name of its parameter.
    """
    name, result = form.name, layouts.get("dst") or layouts.get("dstVal")
    if result is None:
        return None
    if name == "TMRGSORT" and "exhausted = true" in form.signature:
        return InstructionParts(after=_TO_SCALAR)
    if name == "TDIVS" and result.holds_integers and result.itemsize < 8:
        return _SCALAR_LOOP
    if chip == "a2a3":
        return _parts_on_a2a3(form, result, layouts)
    moved = {"TEXTRACT": result, "TINSERT": layouts.get("src")}.get(name)
    return _SCALAR_LOOP if moved and moved.valid == (1, 1) else None


def _parts_on_a2a3(form: Form, result: TileLayout, layouts: Mapping[str, TileLayout]) -> InstructionParts | None:
    match form.name:
        case "TSHL" | "TSHR":
            return _SCALAR_LOOP
        case "TSCATTER":
            return (
                InstructionParts(before=_TO_SCALAR, after=_TO_VECTOR)
                if "SCATTER_COL" in form.signature
                else _SCALAR_LOOP
            )
        case "TTRANS" if result.columns % (32 if result.itemsize == 1 else 16):
            return _SCALAR_LOOP
        case "TPOW" | "TPOWS":
            return _SCALAR_LOOP if result.holds_integers else _SCALAR_FINISH
        case "TROWSUM" | "TROWMAX" | "TROWMIN" if result.holds_integers:
            return _SCALAR_FINISH
        case "TROWPROD":
            return _SCALAR_FINISH
        case "TROWARGMAX" | "TROWARGMIN" if "src" in layouts:
            is_long = layouts["src"].valid[1] * layouts["src"].itemsize > _REPEAT_BYTES
            is_spread = "dstIdx" in layouts and (result.columns, layouts["dstIdx"].columns) != (1, 1)
            return _SCALAR_FINISH if is_long or is_spread else None
        case "TFILLPAD" | "TFILLPAD_INPLACE" | "TFILLPAD_EXPAND" if result.itemsize == 1:
            return InstructionParts(before=_TO_SCALAR)
        case "TROWEXPAND" if "src" in layouts and not _is_one_broadcast(result, layouts["src"]):
            return InstructionParts(before=_TO_SCALAR, early=("src",), between=_TO_VECTOR)
        case "TDEQUANT":
            return InstructionParts(before=_TO_SCALAR, early=("scale", "offset"), between=_TO_VECTOR)
        case "TCMPS" if "src1" in layouts:
            return InstructionParts(before=(*_TO_SCALAR, ("MTE1", "S"), ("MTE2", "S")), early=("src1",))
        case "TCONCAT" if "src0" in layouts and layouts["src0"].valid[1] * result.itemsize % ROW_BYTES:
            return InstructionParts(before=(*_TO_SCALAR, ("MTE2", "S")), early=("src1",))
        case "TSELS":
            return InstructionParts(before=_TO_VECTOR)
        case "TGATHER" if "cdst" in layouts:
            return InstructionParts(before=(*_TO_VECTOR, *_TO_SCALAR))
    return None


def _is_one_broadcast(result: TileLayout, source: TileLayout) -> bool:
    """Whether TROWEXPAND can spread its source with one vector instruction, which fills 32 bytes of each row."""
    line = (1, result.rows) if source.row_major else (result.rows, 1)
    fits = (source.rows, source.columns) == line and result.columns * result.itemsize == ROW_BYTES
    return bool(fits and result.itemsize in (2, 4) and result.is_fixed and source.is_fixed)


def library_scratch_bytes(form: Form, layouts: Mapping[str, TileLayout], chip: str) -> int:
    """Return how many bytes of the library's own part of UB an instruction overwrites (a2a3/TRowExpandBinOp.hpp)."""
    spreads = form.name.startswith("TROWEXPAND") and "src1" in layouts and "tmp" not in form.parameters.split()
    if chip != "a2a3" or not spreads or all(layout.row_major for layout in layouts.values()):
        return 0
    rows = layouts["src1"].valid[0]
    return min(rows + -rows % 8, 256) * ROW_BYTES
