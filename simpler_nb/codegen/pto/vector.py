"""Writes the instructions of a kernel for a vector core."""

import numpy as np
from msgspec import Struct

from simpler_nb.codegen.pto import prelude
from simpler_nb.codegen.pto.preparing import COMPARISONS, pad_value
from simpler_nb.codegen.pto.writer import Extent, Writer
from simpler_nb.frontends.tile.language.ir import Literal, LocalTile, Operand, Pair, Routine, TileOp
from simpler_nb.model.dtypes import DType
from simpler_nb.targets.chips import OVERLAPPING, ROW_BYTES

_BINARY = {"add": "ADD", "sub": "SUB", "mul": "MUL", "div": "DIV", "maximum": "MAX", "minimum": "MIN"}
_COMMUTES = ("add", "mul", "maximum", "minimum")
_UNARY = {"neg": "TNEG", "abs": "TABS", "exp": "TEXP", "log": "TLOG", "sqrt": "TSQRT"}
_FOLDS = {"add": "SUM", "mul": "PROD", "maximum": "MAX", "minimum": "MIN"}
_FLOAT32, _BYTE = np.dtype("float32"), np.dtype("uint8")


class _Held(Struct, frozen=True):
    """A tile at its address. It is one of the routine's, or a temporary that one op needs."""

    name: str
    shape: Pair
    dtype: DType
    address: str

    @property
    def is_column(self) -> bool:
        return self.shape[1] == 1

    @property
    def as_rows(self) -> Pair:
        """The shape in which most instructions see it. A column is seen as one row."""
        return (1, self.shape[0]) if self.is_column else self.shape

    @property
    def stored_shape(self) -> Pair:
        """`as_rows`, with each row made a whole number of the memory's units."""
        rows, columns = self.as_rows
        return rows, columns + -columns % (ROW_BYTES // self.dtype.itemsize)


Value = _Held | str  # a tile, or the C++ for a number


class VectorWriter(Writer):
    """Writes each op as one instruction where PTO has one, and otherwise as a few, with temporary tiles."""

    def __init__(self, routine: Routine, chip: str) -> None:
        super().__init__(routine, chip)
        self._tiles: dict[LocalTile, _Held] = {}
        self._loads: dict[LocalTile, tuple[TileOp, str]] = {}  # the latest load into each tile, and the part it filled
        self._op = routine.ops[0]
        self._is_first = True  # of this op's instructions

    def instruction(self, op: TileOp) -> None:
        self._op, self._is_first = op, True
        if op.kind == "store":
            tile, extent = self._held(op.tiles_read[0]), self.extent_of(op)
            self.code.add(f"TSTORE({self.window(op, extent)}, {self._part(tile, extent)});")
            return
        out, values = self._held(op.result), [self._value(operand) for operand in op.operands]
        if op.kind == "load":
            extent = self.extent_of(op)
            window, part = self.window(op, extent), self._part(out, extent)
            self.code.add(f"TLOAD({part}, {window});")
            self._loads[op.result] = op, part
        elif op.kind == "pad":
            self._pad(out, *self._loads[op.result])
        elif op.kind == "iota":
            rows = self._rows(out)
            self.code.add(f"TCI<decltype({rows}), int32_t, 0>({rows}, 0);")
        elif op.kind in ("fill", "copy"):
            self._repeat(out, values[0])
        elif op.kind in _BINARY:
            self._binary(op.kind, out, *values)
        elif op.kind == "fma":
            self._binary("mul", product := self._temporary("product", out.shape, out.dtype), values[0], values[1])
            self._binary("add", out, product, values[2])
        elif op.kind in _UNARY:
            self._emit(_UNARY[op.kind], self._rows(out), self._rows(self._whole(values[0], out.shape, out.dtype)))
        elif op.kind == "cast":
            self._cast(out, self._held(op.tiles_read[0]))
        elif op.kind == "reduce":
            self._reduce(out, self._held(op.tiles_read[0]), _FOLDS[op.fold], op.axis)
        elif op.kind in COMPARISONS:
            self._compare(op, out)
        else:
            self._choose(out, self._held(op.tiles_read[0]), values[1], values[2])

    def _held(self, tile: LocalTile) -> _Held:
        if tile not in self._tiles:
            shape, dtype = tile.shape, tile.dtype
            if dtype.kind == "b":  # a bit for each element
                rows, columns = _Held("", shape, _FLOAT32, "").stored_shape
                shape, dtype = (rows, columns // 8), _BYTE
            self._tiles[tile] = self._placed(self.names[tile], shape, dtype, tile)
        return self._tiles[tile]

    def _temporary(self, name: str, shape: Pair, dtype: DType) -> _Held:
        return self._placed(self.identifiers.claim(name, numbered=True), shape, dtype, None)

    def _placed(self, name: str, shape: Pair, dtype: DType, tile: LocalTile | None) -> _Held:
        rows, columns = (
            (shape[0], shape[1] + -shape[1] % ROW_BYTES)
            if dtype == _BYTE
            else _Held(name, shape, dtype, "").stored_shape
        )
        address = self.allocate("UB", rows * columns * dtype.itemsize, tile.loop if tile else None, self._op.source)
        return _Held(name, shape, dtype, address)

    def _value(self, operand: Operand) -> Value:
        return self._held(operand) if isinstance(operand, LocalTile) else self.number(operand)

    def _rows(self, tile: _Held) -> str:
        """Return a tile as most instructions take it, and declare it if that has not been done."""
        if tile.dtype == _BYTE:
            shape, (rows, columns) = tile.shape, (tile.shape[0], tile.shape[1] + -tile.shape[1] % ROW_BYTES)
        else:
            shape, (rows, columns) = tile.as_rows, tile.stored_shape
        valid = "" if shape == (rows, columns) else f", {shape[0]}, {shape[1]}"
        kind = f"Block<{prelude.element_type(tile.dtype)}, {rows}, {columns}{valid}>"
        return self._form(tile, "row" if tile.is_column and tile.dtype != _BYTE else "", kind)

    def _column(self, tile: _Held) -> str:
        length, stored = tile.shape[0], tile.stored_shape[1]
        valid = "" if length == stored else f", {length}"
        return self._form(tile, "", f"Column<{prelude.element_type(tile.dtype)}, {stored}{valid}>")

    def _form(self, tile: _Held, suffix: str, kind: str) -> str:
        if name := self.declared((tile, suffix)):
            return name
        name = self.identifiers.claim(f"{tile.name}_{suffix}", numbered=True) if suffix else tile.name
        return self.declare((tile, suffix), kind, name, tile.address)

    def _part(self, tile: _Held, extent: Extent) -> str:
        """Return a tile with only the elements valid that lie inside a tensor."""
        if (extent.rows, extent.columns) == tile.shape:
            return self._column(tile) if tile.is_column else self._rows(tile)
        element, (rows, columns) = prelude.element_type(tile.dtype), tile.stored_shape
        kind = f"Block<{element}, {rows}, {columns}, {extent.in_type}>"
        if tile.is_column:
            kind = f"Column<{element}, {columns}, {extent.in_type.partition(',')[0]}>"
        name = self.identifiers.claim(f"{tile.name}_inside", numbered=True)
        return self.declare(name, kind, name, tile.address, extent.at_run_time)

    def _pad(self, tile: _Held, load: TileOp, part: str) -> None:
        element, (rows, columns) = prelude.element_type(tile.dtype), tile.stored_shape
        if tile.is_column:
            extent, part = Extent(1, self.extent_of(load).rows), self.identifiers.claim(f"{part}_row", numbered=True)
            self.declare(
                part, f"Block<{element}, 1, {columns}, {extent.in_type}>", part, tile.address, extent.at_run_time
            )
        kind = f"Block<{element}, {rows}, {columns}, {rows}, {columns}, PadValue::{pad_value(load)}>"
        self._emit("TFILLPAD_INPLACE", self._form(tile, "padded", kind), part)

    def _emit(self, name: str, *arguments: str) -> None:
        """Write one instruction. Each of an op's instructions uses the result of the one before it."""
        if not self._is_first and not self.is_after_barrier and "V" in OVERLAPPING[self.chip]:
            self.code.add("pipe_barrier(PIPE_V);")
        self._is_first = self.is_after_barrier = False
        self.code.add(f"{name}({', '.join(arguments)});")

    def _scratch(self, like: _Held) -> str:
        """Return a tile for an instruction's own use. Its use in an earlier iteration must have ended."""
        self._is_first = self._is_first and not self.routine.counters[self._op.id]
        return self._rows(self._temporary("scratch", like.shape, like.dtype))

    def _whole(self, value: Value, shape: Pair, dtype: DType) -> _Held:
        """Return a value as a tile of this shape, repeating it into a temporary if it is smaller."""
        if isinstance(value, _Held) and value.shape == shape:
            return value
        self._is_first = self._is_first and not self.routine.counters[self._op.id]
        self._repeat(whole := self._temporary("repeated", shape, dtype), value)
        return whole

    def _repeat(self, out: _Held, value: Value) -> None:
        """Fill a tile with a number, a row, a column, or another tile of its shape."""
        if isinstance(value, str):
            self._emit("TEXPANDS", self._rows(out), value)
        elif value.shape == out.shape:
            self._emit("TMOV", self._rows(out), self._rows(value))
        elif value.is_column and value.shape[0] == out.as_rows[0]:
            self._emit("TROWEXPAND", self._rows(out), self._column(value))
        else:
            row = self._whole(value, (1, out.shape[1]), out.dtype)
            self._emit("TCOLEXPAND", self._rows(out), self._rows(row))

    def _binary(self, kind: str, out: _Held, left: Value, right: Value) -> None:
        def is_whole(value: Value) -> bool:
            return isinstance(value, _Held) and value.shape == out.shape

        if kind in _COMMUTES and not is_whole(left) and not isinstance(right, str):
            left, right = right, left
        first, name = self._rows(self._whole(left, out.shape, out.dtype)), _BINARY[kind]
        if isinstance(right, str):
            self._emit(f"T{name}S", self._rows(out), first, right)
        elif not is_whole(right) and not out.is_column and right.shape == (out.shape[0], 1) and out.dtype.kind != "i":
            self._emit(f"TROWEXPAND{name}", self._rows(out), first, self._column(right))
        elif not is_whole(right) and not out.is_column and right.shape == (1, out.shape[1]) and out.dtype.kind != "i":
            self._emit(f"TCOLEXPAND{name}", self._rows(out), first, self._rows(right))
        else:
            self._emit(f"T{name}", self._rows(out), first, self._rows(self._whole(right, out.shape, out.dtype)))

    def _cast(self, out: _Held, tile: _Held) -> None:
        if out.dtype == tile.dtype:
            self._repeat(out, tile)
        else:
            mode = "CAST_TRUNC" if out.dtype.kind == "i" else "CAST_RINT"
            self._emit("TCVT", self._rows(out), self._rows(tile), f"RoundMode::{mode}")

    def _reduce(self, out: _Held, tile: _Held, fold: str, axis: int) -> None:
        if tile.shape[axis] == 1:
            self._repeat(out, tile)
        elif axis == 1 or tile.is_column:
            self._emit(f"TROW{fold}", self._column(out), self._rows(tile), self._scratch(tile))
        else:
            self._emit(f"TCOL{fold}", self._rows(out), self._rows(tile))

    def _compare(self, op: TileOp, mask: _Held) -> None:
        """Integers are compared as floats, since a chip orders only floats. They come from iota, so that is exact."""
        shape, dtype = op.result.shape, op.operands[0].dtype
        as_floats = dtype.kind == "i" and op.kind != "eq"
        values: list[Value] = []
        for operand in op.operands:
            value = self._value(operand)
            if as_floats and isinstance(value, _Held):
                self._is_first = self._is_first and not self.routine.counters[op.id]
                self._cast(converted := self._temporary(f"{value.name}_as_float", value.shape, _FLOAT32), value)
                value = converted
            elif as_floats:
                value = (
                    prelude.literal(operand.values.astype(_FLOAT32))
                    if isinstance(operand, Literal)
                    else f"float({value})"
                )
            values.append(value)
        left, right = values
        dtype, mode = _FLOAT32 if as_floats else dtype, f"CmpMode::{op.kind.upper()}"
        first = self._rows(self._whole(left, shape, dtype))
        if isinstance(right, str):
            self._emit("TCMPS", self._rows(mask), first, right, mode)
        else:
            self._emit("TCMP", self._rows(mask), first, self._rows(self._whole(right, shape, dtype)), mode)

    def _choose(self, out: _Held, mask: _Held, if_true: Value, if_false: Value) -> None:
        choices = [self._rows(self._whole(value, out.shape, out.dtype)) for value in (if_true, if_false)]
        self._emit("TSEL", self._rows(out), self._rows(mask), *choices, self._scratch(_Held("", (1, 8), _FLOAT32, "")))
