"""The code generator that the C++ and CUDA targets share: names, parameters, constants, loops and every op.

A target's subclass decides only where tiles are stored, how their elements are visited, and what flags and barriers
become.
"""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Literal as OneOf

import numpy as np
from msgspec import Struct

from simpler_nb.codegen.arithmetic import HELPERS, Arithmetic, literal
from simpler_nb.codegen.code import Code, Identifiers
from simpler_nb.frontends.tile.language.ir import (
    SYNCS,
    Affine,
    Body,
    Counter,
    GlobalTensor,
    Literal,
    LocalTile,
    Loop,
    Operand,
    Pair,
    Routine,
    RuntimeValue,
    TileError,
    TileOp,
    walk,
)
from simpler_nb.frontends.tile.language.listing import format_op
from simpler_nb.model.program import SourceLine
from simpler_nb.support.text import listing

ALIGNMENT = 64
RowAndColumn = tuple[str, str]  # expressions for a row and a column


class Options(Struct, frozen=True):
    """The user's choices for generated code: the integer type of indices, and whether to use `__restrict__`."""

    index: OneOf["int32", "int64"] = "int64"
    restrict: bool = True


def preamble(options: Options, arithmetic: Arithmetic, *headers: str) -> Code:
    """Return the includes and helpers for the top of a source. Call this after the kernels have been generated."""
    code = Code()
    code.add(*(f"#include <{header}>" for header in ("cmath", "cstdint", *headers)), "")
    code.add(f"using index_t = {options.index}_t;", *arithmetic.helpers(), "")
    return code


def _restrict_reasons(routine: Routine, options: Options) -> dict[GlobalTensor, tuple[bool, str]]:
    """Decide for each tensor whether its pointer is `__restrict__`, and give the reason as a comment."""
    reasons = {}
    for tensor, overlapping in routine.overlapping.items():
        sharing = [routine.names[other] for other in routine.tensors if other != tensor and other.meets(tensor)]
        if not options.restrict:
            reasons[tensor] = False, ""
        elif overlapping:
            names = listing([routine.names[neighbour] for neighbour in overlapping])
            reasons[tensor] = False, f"not restrict: it overlaps {names}, and one of them is written"
        elif sharing:
            reasons[tensor] = True, f"restrict: it overlaps {listing(sharing)}, but none of them is written"
        else:
            reasons[tensor] = True, "restrict: it overlaps no other argument"
    return reasons


class Emitter(ABC):
    """Writes one kernel into `code`, as the function named `function`."""

    inline: str

    def __init__(self, routine: Routine, options: Options, arithmetic: Arithmetic, function: str) -> None:
        _check_index_width(routine, options)
        self.routine = routine = routine.without_moves()
        self.arithmetic = arithmetic
        self.function = function
        self.code = Code()
        self.restricted = _restrict_reasons(routine, options)
        self.identifiers = Identifiers([*HELPERS, function])
        claim = self.identifiers.claim
        self.names = {thing: claim(name) for thing, name in routine.names.items()}
        self.variables = [tile for tile in routine.tiles if tile not in routine.constants]
        self._locators = {
            t: claim(f"{self.names[t]}_at") for t in routine.tensors if t in routine.loaded | routine.stored
        }
        rotating = dict.fromkeys(tile.loop for tile in self.variables if tile.slots > 1)
        self._slots = {counter: claim(f"{self.names[counter]}_slot") for counter in rotating if counter}
        self._tables = {op.id: claim(f"{self.names[op.result]}_values") for op in routine.ops if op.kind == "const"}
        self._step = claim("n")

    @abstractmethod
    def each_element(self, shape: Pair) -> AbstractContextManager[RowAndColumn]:
        """Open a loop over a tile of this shape, and yield the row and column. Add exactly one statement inside."""

    @abstractmethod
    def write_sync(self, op: TileOp) -> None:
        """Write the code for a flag or a barrier."""

    def each_line(self, shape: Pair) -> AbstractContextManager[RowAndColumn]:
        """Open a loop like `each_element`, over the rows or columns in one step of a reduce or a scan."""
        return self.each_element(shape)

    def storage(self, tile: LocalTile, row: str, column: str) -> str:
        """Return the expression for one element of a tile."""
        return f"{self.slot(tile)}[{row}][{column}]"

    def slot(self, tile: LocalTile) -> str:
        """Return the expression for the copy of a tile that the current iteration uses."""
        return f"{self.names[tile]}[{self._slots[tile.loop]}]" if tile.loop in self._slots else self.names[tile]

    def dimensions(self, tile: LocalTile) -> list[str]:
        """Return the array dimensions of a tile's declaration, such as ["[2]", "[32]", "[128]"]."""
        return [f"[{length}]" for length in ((tile.slots, *tile.shape) if tile.slots > 1 else tile.shape)]

    def pointer_type(self, tile: LocalTile) -> str:
        """Return the C++ pointer type that can be indexed in the same way as the tile's array."""
        return f"{self.arithmetic.type(tile.dtype)} (*){''.join(self.dimensions(tile)[1:])}"

    def write_locators(self) -> None:
        """Write a function for each tensor that turns a row and a column into an element offset."""
        for tensor, name in self._locators.items():
            terms = [
                axis if k == 1 else f"{axis} * {k}" for axis, k in zip(("row", "col"), tensor.strides, strict=True) if k
            ]
            self.code.add(
                f"{self.inline} index_t {name}(index_t row, index_t col) {{ return {' + '.join(terms) or 0}; }}"
            )
        self.code.add("")

    def parameter_type(self, position: int) -> str:
        """Return the C++ type of the kernel's parameter at this position."""
        parameter = self.routine.signature[position]
        element = self.arithmetic.type(parameter.dtype)
        if not isinstance(parameter, GlobalTensor):
            return f"{element} "
        return f"{'' if parameter in self.routine.stored else 'const '}{element} *"

    @contextmanager
    def function_body(self, head: str) -> Iterator[None]:
        """Write the function's signature and constants. What is added inside the `with` block becomes its body."""
        with self.code.under(f"{head} {self.function}("):
            for position, parameter in enumerate(self.routine.signature):
                restrict, why = self.restricted[parameter] if isinstance(parameter, GlobalTensor) else (False, "")
                comma = "," if position + 1 < len(self.routine.signature) else ""
                qualifier = "__restrict__ " if restrict else ""
                if why:
                    self.code.comment(why)
                self.code.add(f"{self.parameter_type(position)}{qualifier}{self.names[parameter]}{comma}")
        with self.code.under(")", braces=True):
            self._write_constants()
            yield

    def write_body(self, body: Body) -> None:
        """Write the code for these ops and loops."""
        for node in body:
            self.code.source = node.source
            if isinstance(node, Loop):
                self.quote(node.source)
                with self.loop(node.counter):
                    self._write_slot(node.counter)
                    self.write_body(node.body)
            elif node.kind in SYNCS:
                self.write_sync(node)
            elif node.kind != "end" and node.out not in self.routine.constants:
                self.quote(node.source, format_op(self.routine, node))
                self._write_op(node)
        self.code.source = None

    def loop(self, counter: Counter) -> AbstractContextManager[None]:
        """Open a `for` loop over a loop variable."""
        name = self.names[counter]
        head = f"for (index_t {name} = {counter.start}; {name} < {counter.stop}; {name} += {counter.step})"
        return self.code.under(head, braces=True)

    def quote(self, source: SourceLine, otherwise: str = "") -> None:
        """Write a comment that quotes the Python line, or `otherwise` if its text is not available."""
        self.code.comment(f"line {source.line}: {source.text or otherwise}")

    def _write_slot(self, counter: Counter) -> None:
        if counter in self._slots:
            distance = self._format(Affine(-counter.start, ((counter, 1),)))
            turn = f"{f'({distance})' if counter.start else distance} / {counter.step}"
            self.code.add(f"const index_t {self._slots[counter]} = {turn} % {counter.slots};")

    def _write_constants(self) -> None:
        for op in self.routine.ops:
            promoted = op.out in self.routine.constants
            if not promoted and op.kind != "const":
                continue
            tile, self.code.source = op.result, op.source
            name = self.names[tile] if promoted else self._tables[op.id]
            head = f"static const {self.arithmetic.type(tile.dtype)} {name}"
            self.quote(op.source, format_op(self.routine, op))
            if op.kind == "fill":
                self.code.add(f"{head} = {self._operand(op.operands[0], ('', ''))};  // the value of every element")
                continue
            data = op.operands[0].values if op.operands and isinstance(op.operands[0], Literal) else None
            values = np.arange(tile.shape[op.axis], dtype=tile.dtype) if data is None else data
            with self.code.under(f"{head}[{len(values)}] = {{"):
                self.code.add(*textwrap.wrap(", ".join(map(literal, values)), 100, break_on_hyphens=False))
            self.code.add("};")
        self.code.source = None

    def _write_op(self, op: TileOp) -> None:
        if op.kind in ("reduce", "scan"):
            self._write_fold(op)
        elif op.kind == "mma":
            self._write_product(op)
        elif op.kind == "store":
            with self.each_element(op.window_shape) as place:
                value, *mask = (self._operand(operand, place) for operand in op.operands)
                element, inside = self._tensor_element(op, place)
                with self.code.under(f"if ({' && '.join(inside + mask)})") if inside or mask else nullcontext():
                    self.code.add(f"{element} = {value};")
        else:
            with self.each_element(op.window_shape) as place:
                self.code.add(f"{self._operand(op.result, place)} = {self._value(op, place)};")

    def _value(self, op: TileOp, place: RowAndColumn) -> str:
        if op.kind == "const":
            return f"{self._tables[op.id]}[{_flat(op.result.shape, place)}]"
        if op.kind == "iota":
            return f"int32_t({place[op.axis]})"
        operands = [self._operand(operand, place) for operand in op.operands]
        if op.kind == "load":
            element, inside = self._tensor_element(op, place)
            return f"{' && '.join(inside)} ? {element} : {operands[0]}" if inside else element
        if op.kind == "cast":
            return self.arithmetic.convert(operands[0], op.operands[0].dtype, op.result.dtype)
        return self.arithmetic.apply(op.kind, op.operands[-1].dtype, *operands)

    def _write_fold(self, op: TileOp) -> None:
        """Write a reduce or a scan. All rows (or columns) advance together, each in index order."""
        source, out, step = op.operands[0], op.result, self._step
        shape = op.tiles_read[0].shape

        def at(tile: Operand, place: RowAndColumn, position: str) -> str:
            return self._operand(tile, (place[0], position) if op.axis else (position, place[1]))

        lines = (shape[0], 1) if op.axis else (1, shape[1])
        with self.each_element(lines) as place:
            self.code.add(f"{at(out, place, '0')} = {at(source, place, '0')};")
        if shape[op.axis] > 1:
            with self._steps(1, shape[op.axis]), self.each_line(lines) as place:
                total = self.arithmetic.apply(
                    op.fold, out.dtype, at(out, place, f"{step} - 1"), at(source, place, step)
                )
                self.code.add(f"{at(out, place, step)} = {total};")

    def _write_product(self, op: TileOp) -> None:
        out, left, right = op.tiles_read
        with self._steps(0, right.shape[0]), self.each_element(out.shape) as (row, column):
            factors = [
                self.arithmetic.convert(self._operand(tile, place), tile.dtype, out.dtype)
                for tile, place in ((left, (row, self._step)), (right, (self._step, column)))
            ]
            total = self._operand(out, (row, column))
            self.code.add(f"{total} = {self.arithmetic.apply('fma', out.dtype, *factors, total)};")

    def _steps(self, start: int, stop: int) -> AbstractContextManager[None]:
        return self.code.under(f"for (index_t {self._step} = {start}; {self._step} < {stop}; ++{self._step})")

    def _operand(self, operand: Operand, place: RowAndColumn) -> str:
        if isinstance(operand, Literal):
            return literal(operand.values[0])
        if isinstance(operand, RuntimeValue):
            value = operand.value
            if isinstance(value, Affine):
                return self.arithmetic.retype(self._format(value), operand.dtype)
            name = self.names[value]
            return name if value.dtype == operand.dtype else self.arithmetic.retype(name, operand.dtype)
        row, column = (index if length > 1 else "0" for index, length in zip(place, operand.shape, strict=True))
        if (maker := self.routine.constants.get(operand)) is None:
            return self.storage(operand, row, column)
        index = {
            "fill": "",
            "iota": f"[{(row, column)[maker.axis]}]",
            "const": f"[{_flat(operand.shape, (row, column))}]",
        }
        return self.names[operand] + index[maker.kind]

    def _tensor_element(self, op: TileOp, place: RowAndColumn) -> tuple[str, list[str]]:
        """Return the tensor element that matches a tile element, and the bounds checks that it needs."""
        assert op.tensor is not None
        indices, inside = [], []
        for origin, within_tile, length, limit in zip(op.origin, place, op.window_shape, op.tensor.shape, strict=True):
            index = " + ".join(part for part in (self._format(origin), within_tile) if part != "0") or "0"
            low, high = origin.bounds
            if low < 0:
                inside.append(f"0 <= {index}")
            if high + length > limit:
                inside.append(f"{index} < {limit}")
            indices.append(index)
        return f"{self.names[op.tensor]}[{self._locators[op.tensor]}({', '.join(indices)})]", inside

    def _format(self, affine: Affine) -> str:
        return affine.format(self.names.__getitem__)


def _flat(shape: Pair, place: RowAndColumn) -> str:
    return place[1] if shape[0] == 1 else f"{place[0]} * {shape[1]} + {place[1]}"


def _check_index_width(routine: Routine, options: Options) -> None:
    limit = int(np.iinfo(options.index).max)

    def require(size: int, what: str, source: SourceLine | None = None) -> None:
        if size > limit:
            advice = ' Use index="int64".' if options.index == "int32" else ""
            raise TileError(f"{what} reaches {size:,}, and {options.index} indices end at {limit:,}.{advice}", source)

    for tensor in routine.tensors:
        require(max(map(abs, tensor.reach)), f"The element offset in `{routine.names[tensor]}`")
    for node in walk(routine.body):
        if isinstance(node, Loop):
            start, past = node.counter.start, node.counter.values[-1] + node.counter.step
            require(max(-start, past, past - start), "This loop's variable", node.source)
            continue
        values = [operand.value for operand in node.operands if isinstance(operand, RuntimeValue)]
        extents = node.window_shape if node.tensor else ()
        indices = [
            *zip(node.origin, extents, strict=True),
            *((value, 1) for value in values if isinstance(value, Affine)),
        ]
        for affine, extent in indices:
            terms = [abs(k) * max(abs(counter.start), abs(counter.values[-1]), 1) for counter, k in affine.terms]
            require(abs(affine.constant) + sum(terms) + extent - 1, "An index on this line", node.source)
