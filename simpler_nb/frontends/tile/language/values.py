"""The objects that a kernel's Python code handles while it is traced, and the typing rules of their operators."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from simpler_nb.frontends.tile.language import ir
from simpler_nb.frontends.tile.language.arguments import DTYPES, HALVES, fits, number_kind, weak_dtype
from simpler_nb.frontends.tile.language.recorder import LoopBody, Payload, Traced, error_here, recorder
from simpler_nb.model.dtypes import DType

# For each elementwise operation, the numpy kinds of dtype that it takes.
KINDS = {
    **dict.fromkeys(("add", "sub", "mul", "neg", "abs", "minimum", "maximum", "fma", "lt", "le", "gt", "ge"), "fi"),
    **dict.fromkeys(("div", "exp", "log", "sqrt", "tanh"), "f"),
    **dict.fromkeys(("and", "or", "not"), "ib"),
    **dict.fromkeys(("eq", "ne", "where", "copy"), "fib"),
}
COMPARISONS = frozenset({"lt", "le", "gt", "ge", "eq", "ne"})
_KIND_NAMES = {"f": "float", "i": "integer", "b": "bool"}


class Opaque(Traced[Payload]):
    """A placeholder whose value exists only when the kernel runs. Unsupported operations on it raise TileError."""

    __array_ufunc__ = None  # makes numpy scalars defer to the reflected operators
    _limit = ""

    def _refuse(self, *_args: Any, **_kwargs: Any) -> NoReturn:
        raise error_here(self._limit)

    def _refuse_unless_tile(self, other: Any) -> Any:
        return NotImplemented if isinstance(other, Tile) else self._refuse()

    def __bool__(self) -> NoReturn:
        raise error_here(
            "`if`, `while`, `and`, `or` and `not` cannot test a value that is not known until the kernel runs. "
            "Use tl.where, or a mask."
        )

    __index__ = __float__ = __array__ = __iter__ = __getitem__ = __setitem__ = __hash__ = _refuse
    __neg__ = __abs__ = __invert__ = __mod__ = __floordiv__ = __pow__ = _refuse
    __add__ = __sub__ = __mul__ = __truediv__ = __and__ = __or__ = _refuse_unless_tile
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = _refuse_unless_tile
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _refuse_unless_tile


class TensorArgument(Opaque[ir.GlobalTensor]):
    """The placeholder for an array argument. The kernel can ask for its shape and dtype, and load and store it."""

    _limit = "A tensor can be accessed only through tl.load and tl.store."

    @property
    def shape(self) -> tuple[int, ...]:
        return self._record.shape[-self._record.rank :]

    @property
    def ndim(self) -> int:
        return self._record.rank

    @property
    def size(self) -> int:
        return self._record.shape[0] * self._record.shape[1]

    @property
    def dtype(self) -> DType:
        return self._record.dtype

    def __len__(self) -> int:
        return self.shape[0]


class ScalarArgument(Opaque[ir.Scalar]):
    """The placeholder for a number argument."""

    _limit = (
        "A scalar's value is not known until the kernel runs, so it can only be combined with a tile, element by "
        "element."
    )


class LoopIndex(Opaque[ir.Affine]):
    """The placeholder for a loop variable, or for a linear expression of loop variables."""

    _limit = (
        "A loop variable can be added, subtracted, multiplied by a whole number, or combined with a tile. "
        "For anything else use Python's `range`, which unrolls."
    )

    def _combine(self, factor: int, other: Any, other_factor: int) -> Any:
        """Return the expression `factor * self + other_factor * other`."""
        if isinstance(other, Tile):
            return NotImplemented
        if not isinstance(other, LoopIndex | int | np.integer):
            self._refuse()
        constant, terms = 0, dict[ir.Counter, int]()
        for scale, affine in ((factor, as_affine(self)), (other_factor, as_affine(other))):
            constant += scale * affine.constant
            for counter, own in affine.terms:
                terms[counter] = terms.get(counter, 0) + scale * own
        kept = sorted((term for term in terms.items() if term[1]), key=lambda term: term[0].depth)
        block = recorder().blocks[kept[-1][0].depth + 1 if kept else 0]
        return LoopIndex(ir.Affine(constant, tuple(kept)), block)

    def __add__(self, other: Any) -> Any:
        return self._combine(1, other, 1)

    def __sub__(self, other: Any) -> Any:
        return self._combine(1, other, -1)

    def __rsub__(self, other: Any) -> Any:
        return self._combine(-1, other, 1)

    def __mul__(self, other: Any) -> Any:
        whole = isinstance(other, int | np.integer)
        return self._combine(int(other), 0, 0) if whole else self._refuse_unless_tile(other)

    def __neg__(self) -> Any:
        return self._combine(-1, 0, 0)

    __radd__, __rmul__ = __add__, __mul__  # type: ignore[assignment]


def _operator(kind: str, reflected: bool = False) -> Callable[..., Any]:
    return lambda self, *other: elementwise(kind, (*other, self) if reflected else (self, *other))


def _operators(kind: str) -> tuple[Callable[..., Any], ...]:
    """Return the plain, the reflected and the in-place method of an operator, such as add, radd and iadd."""
    return _operator(kind), _operator(kind, True), lambda self, other: elementwise(kind, (self, other), into=self)


class Tile(Opaque[ir.LocalTile]):
    """A two-dimensional block of values on the core."""

    _limit = "A tile supports + - * / @ & | ~, comparisons, `x[...] = y` and the functions of simpler_nb.tile."

    @property
    def shape(self) -> ir.Pair:
        return self._record.shape

    @property
    def dtype(self) -> DType:
        return self._record.dtype

    def __repr__(self) -> str:
        return f"<Tile {self.shape[0]}x{self.shape[1]} {self.dtype}>"

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("sub")
    __mul__, __rmul__, __imul__ = _operators("mul")
    __truediv__, __rtruediv__, __itruediv__ = _operators("div")
    __and__, __rand__, __iand__ = _operators("and")
    __or__, __ror__, __ior__ = _operators("or")
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(_operator, ("lt", "le", "gt", "ge", "eq", "ne"))
    __neg__, __abs__, __invert__ = map(_operator, ("neg", "abs", "not"))

    def __setitem__(self, key: Any, value: Any) -> None:  # type: ignore[override]
        if key is not Ellipsis:
            raise error_here("A tile can only be written whole, with `x[...] = y`. To write a part, use tl.where.")
        elementwise("copy", (value,), into=self)

    def __matmul__(self, other: "Tile") -> "Tile":
        right = as_tile(other)
        dtype = accumulator_dtype(self.dtype)
        product = make("fill", (self.shape[0], right.shape[1]), dtype, operands=(as_operand(0, dtype),))
        multiply_into(product, self, other)
        return product


def make(kind: str, shape: ir.Pair, dtype: DType, **fields: Any) -> Tile:
    """Record an op whose result is a new tile, and return that tile."""
    active = recorder()
    out = active.new_tile(shape, dtype)
    active.emit(kind, out=out, **fields)
    return Tile(out, active.blocks[-1])


def elementwise(kind: str, values: Sequence[Any], into: Tile | None = None, mask: ir.LocalTile | None = None) -> Tile:
    """Check and record an element-by-element op. Its result is a new tile, or is written to `into`."""
    tiles = [as_tile(value) for value in (*values, into) if isinstance(value, Tile)]
    if tiles:
        dtype = tiles[0].dtype
    elif mask:
        dtype = _natural_dtype(values)
    else:
        raise error_here(f"`{kind}` needs a tile among its operands. Make one with tl.fill.")
    require_kind(kind, dtype, KINDS[kind])
    operands = (*filter(None, [mask]), *(as_operand(value, dtype) for value in values))
    shape = broadcast([tile.shape for tile in (*tiles, mask) if tile])
    if into is None:
        return make(kind, shape, DTYPES["bool"] if kind in COMPARISONS else dtype, operands=operands)
    out = as_writable(into)
    if (shape, dtype) != (out.shape, out.dtype):
        raise error_here(f"A {dtype} result of shape {shape} does not fit a {out.dtype} tile of shape {out.shape}.")
    recorder().emit(kind, out=out, operands=operands)
    return into


def multiply_into(accumulator: Tile, a: Tile, b: Tile) -> None:
    """Check and record the ops that add `a @ b` to the accumulator."""
    out, left, right = as_writable(accumulator), as_tile(a), as_tile(b)
    if left.shape[1] != right.shape[0] or out.shape != (left.shape[0], right.shape[1]):
        raise error_here(f"Cannot add the product of {left.shape} and {right.shape} to a tile of shape {out.shape}.")
    if left.dtype != right.dtype or left.dtype.kind == "b" or out.dtype != accumulator_dtype(left.dtype):
        raise error_here(
            f"Cannot add the product of {left.dtype} and {right.dtype} to {out.dtype}. "
            "All three must have the same number "
            "type, except that float16 and bfloat16 operands add to float32, and int8 to int32."
        )
    if out in (left, right):
        raise error_here("The accumulator cannot also be an operand.")
    moved = [as_tile(make("move", tile.shape, tile.dtype, operands=(tile,))) for tile in (left, right)]
    recorder().emit("mma", out=out, operands=(out, *moved))


def accumulator_dtype(operands: DType) -> DType:
    """Return the dtype in which a matrix product of such operands is accumulated."""
    if operands in HALVES:
        return DTYPES["float32"]
    return DTYPES["int32"] if operands == np.int8 else operands


def require_kind(what: str, dtype: DType, kinds: str) -> None:
    """Raise TileError unless the dtype's kind ("f", "i" or "b") is one of `kinds`."""
    if number_kind(dtype) not in kinds:
        allowed = " and ".join(_KIND_NAMES[kind] for kind in kinds)
        raise error_here(f"`{what}` takes {allowed} tiles, not {dtype}. Use tl.cast first.")


def broadcast(shapes: Sequence[ir.Pair]) -> ir.Pair:
    """Return the shape that these tile shapes broadcast to, or raise TileError."""
    try:
        rows, columns = np.broadcast_shapes(*shapes)
    except ValueError:
        raise error_here(f"Shapes {' and '.join(map(str, shapes))} differ on an axis whose length is not 1.") from None
    return rows, columns


def as_tile(value: Any) -> ir.LocalTile:
    """Return the record of a tile. Raise TileError if `value` is not a tile, or is no longer valid."""
    if not isinstance(value, Tile):
        hint = " Load a part of it with tl.load." if isinstance(value, TensorArgument) else ""
        raise error_here(f"A tile is needed here, not {_describe(value)}.{hint}")
    return recorder().use(value)


def as_writable(value: Any) -> ir.LocalTile:
    """Return the record of a tile to write. Raise TileError if it was made outside an enclosing `tl.grid`."""
    tile = as_tile(value)
    blocks = recorder().blocks
    inner: list[LoopBody] = blocks[blocks.index(value._block) + 1 :]
    if grid := next((block for block in inner if block.counter and block.counter.independent), None):
        raise error_here(
            f"This writes a tile from outside the tl.grid at line {grid.source.line}, whose iterations must be "
            "independent. Make the tile inside that loop, or use tl.range."
        )
    return tile


def as_affine(value: Any) -> ir.Affine:
    """Convert a whole number or a loop expression to an Affine. Raise TileError for anything else."""
    if isinstance(value, LoopIndex):
        return recorder().use(value)
    if isinstance(value, int | np.integer):
        return ir.Affine(int(value))
    raise error_here(f"A position must be made of whole numbers and loop variables, not {_describe(value)}.")


def as_operand(value: Any, dtype: DType) -> ir.Operand:
    """Convert `value` to an operand of type `dtype`, or raise TileError.

    Only Python numbers and loop variables change their type, and only from bool to integer to float.
    """
    operand: ir.Operand
    if isinstance(value, Tile):
        operand = as_tile(value)
        own, weak = operand.dtype, False
    elif isinstance(value, ScalarArgument):
        operand = ir.RuntimeValue(dtype, recorder().use(value))
        own, weak = value._record.dtype, value._record.weak
    elif isinstance(value, LoopIndex):
        operand = ir.RuntimeValue(dtype, as_affine(value))
        own, weak = DTYPES["int64"], True
        if not all(fits(bound, dtype) for bound in value._record.bounds):
            raise error_here(f"This loop expression ranges over {value._record.bounds}, which does not fit {dtype}.")
    elif isinstance(value, int | float | np.generic):
        return _literal(value, dtype)
    else:
        hint = " Make it a tile with tl.const." if isinstance(value, np.ndarray | list | tuple) else ""
        raise error_here(f"A tile or a number is needed here, not {_describe(value)}.{hint}")
    _require_no_promotion(own, weak, dtype)
    return operand


def _literal(value: Any, dtype: DType) -> ir.Literal:
    weak = weak_dtype(value)
    if not (dtype.kind == "b" and isinstance(value, int) and value in (0, 1)):
        _require_no_promotion(value.dtype if weak is None else weak, weak is not None, dtype)
    if not fits(value, dtype):
        raise error_here(f"{value} does not fit {dtype}.")
    with np.errstate(over="ignore"):
        return ir.Literal(dtype, np.array(float(value) if dtype in HALVES else value, dtype).tobytes())


def _require_no_promotion(own: DType, weak: bool, dtype: DType) -> None:
    if own != dtype and not (weak and "bif".index(own.kind) <= "bif".index(number_kind(dtype))):
        what = f"a Python {_KIND_NAMES[own.kind]}" if weak else own
        raise error_here(f"Cannot mix {what} with {dtype}: there is no implicit promotion. Use tl.cast.")


def _natural_dtype(values: Sequence[Any]) -> DType:
    """Return the result dtype of a `where` that chooses between two numbers, not tiles."""
    scalars = [value._record for value in values if isinstance(value, ScalarArgument)]
    typed = [scalar.dtype for scalar in scalars if not scalar.weak]
    typed += [value.dtype for value in values if isinstance(value, np.generic) and weak_dtype(value) is None]
    kinds = {dtype.kind for dtype in (*map(weak_dtype, values), *(s.dtype for s in scalars)) if dtype is not None}
    if typed:
        return typed[0]
    if "f" in kinds:
        return DTYPES["float32"]
    return DTYPES["bool" if kinds == {"b"} else "int32"]


def _describe(value: Any) -> str:
    nouns = {
        TensorArgument: "a tensor",
        ScalarArgument: "a scalar argument",
        LoopIndex: "a loop variable",
        Tile: "a tile",
    }
    return nouns.get(type(value), f"a {type(value).__name__}")
