"""The intermediate representation of a traced tile kernel: loops that contain operations (ops) on tiles."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from math import prod
from typing import TypeAlias

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.model.dtypes import Array, DType
from simpler_nb.model.program import SourceLine

Pair: TypeAlias = tuple[int, int]
Iteration: TypeAlias = tuple[int, ...]  # the values of the enclosing loops' variables, outermost first

MAX_CONSTANT_ELEMENTS = 1 << 16
CREATIONS = frozenset({"fill", "const", "iota"})
SYNCS = frozenset({"set_flag", "wait_flag", "pipe_barrier", "barrier"})


class TileError(ValueError):
    """Raised when a kernel does something that the tile language, or the chosen target, cannot express."""

    def __init__(self, problem: str, source: SourceLine | None = None) -> None:
        super().__init__(f"{source}: {problem}\n    {source.text}".rstrip() if source else problem)
        self.source = source


class GlobalTensor(Struct, frozen=True, cache_hash=True):
    """An array argument of a kernel, described with two axes and with strides in elements.

    Arguments whose address ranges overlap share a `group`. `offset` counts bytes from the group's lowest address.
    """

    position: int
    dtype: DType
    shape: Pair
    strides: Pair
    rank: int
    group: int
    offset: int

    @property
    def reach(self) -> Pair:
        """The lowest and the highest element offset."""
        steps = [(length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True) if length]
        return sum(min(step, 0) for step in steps), sum(max(step, 0) for step in steps)

    @property
    def byte_range(self) -> Pair:
        """The start and the end of the tensor's bytes, counted from its group's lowest address."""
        low, high = self.reach
        start = self.offset + low * self.dtype.itemsize
        return start, self.offset + (high + 1) * self.dtype.itemsize if prod(self.shape) else start

    def meets(self, other: "GlobalTensor") -> bool:
        """Return whether the address ranges of the two tensors overlap."""
        (start, stop), (other_start, other_stop) = self.byte_range, other.byte_range
        return self.group == other.group and start < other_stop and other_start < stop


class Scalar(Struct, frozen=True, cache_hash=True):
    """A number argument of a kernel. It is `weak` if it is a Python number, which adapts to a tile's dtype."""

    position: int
    dtype: DType
    weak: bool


Signature: TypeAlias = tuple[GlobalTensor | Scalar, ...]


class Counter(Struct, frozen=True, cache_hash=True):
    """A loop variable. `depth` is its position in an Iteration."""

    id: int
    depth: int
    start: int
    stop: int
    step: int
    slots: int
    independent: bool

    @property
    def values(self) -> range:
        return range(self.start, self.stop, self.step)

    def slot(self, iteration: Iteration) -> int:
        """Return which copy of the loop's tiles this iteration uses."""
        return (iteration[self.depth] - self.start) // self.step % self.slots


class Affine(Struct, frozen=True, cache_hash=True):
    """An index expression: a constant plus a multiple of each of some loop variables."""

    constant: int
    terms: tuple[tuple[Counter, int], ...] = ()

    def at(self, iteration: Iteration) -> int:
        """Return the expression's value in this iteration."""
        return self.constant + sum([iteration[counter.depth] * factor for counter, factor in self.terms])

    @property
    def bounds(self) -> Pair:
        """The lowest and the highest value that the expression takes."""
        ends = [(counter.values[0] * factor, counter.values[-1] * factor) for counter, factor in self.terms]
        return self.constant + sum(map(min, ends)), self.constant + sum(map(max, ends))

    def format(self, name: Callable[[Counter], str]) -> str:
        """Return the expression as text that is valid in both Python and C++. `name` names each loop variable."""
        parts = [(k, name(counter) if abs(k) == 1 else f"{abs(k)} * {name(counter)}") for counter, k in self.terms]
        if self.constant or not parts:
            parts.append((self.constant, str(abs(self.constant))))
        text = "".join(f" {'-' if sign < 0 else '+'} {part}" for sign, part in parts)
        return ("-" if text[1] == "-" else "") + text[3:]


class LocalTile(Struct, frozen=True, cache_hash=True):
    """A tile in the core's own memory. `loop` is the innermost loop around the op that made it."""

    id: int
    shape: Pair
    dtype: DType
    loop: Counter | None

    @property
    def slots(self) -> int:
        return self.loop.slots if self.loop else 1

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The size of the tile in bytes, counting all of its slots."""
        return self.size * self.dtype.itemsize * self.slots

    def slot(self, iteration: Iteration) -> int:
        """Return which of the tile's copies this iteration uses."""
        return self.loop.slot(iteration) if self.loop else 0


class Literal(Struct, frozen=True, cache_hash=True):
    """A constant operand. It is stored as bytes, so that NaN equals itself and -0.0 differs from 0.0."""

    dtype: DType
    data: bytes

    @property
    def values(self) -> Array:
        return np.frombuffer(self.data, self.dtype)


class RuntimeValue(Struct, frozen=True, cache_hash=True):
    """A scalar argument or a loop expression, converted to `dtype` when the kernel runs."""

    dtype: DType
    value: Scalar | Affine


Operand: TypeAlias = LocalTile | Literal | RuntimeValue


class TileOp(Struct, frozen=True):
    """One operation of a tile kernel.

    The operand of a load is its pad value. The operands of a store are the tile and an optional mask. `pipes` and
    `event` describe a flag or a barrier. `inserted` marks one that `sync()` added, and `only` limits it to some
    iterations.
    """

    id: int
    kind: str
    source: SourceLine
    out: LocalTile | None = None
    operands: tuple[Operand, ...] = ()
    tensor: GlobalTensor | None = None
    origin: tuple[Affine, ...] = ()
    axis: int = 0
    fold: str = ""  # the elementwise operation of a reduce or a scan
    pipes: tuple[str, ...] = ()
    event: int = 0
    inserted: bool = False
    only: frozenset[Iteration] | None = None
    padded: bool = False  # whether a load was given its pad

    @property
    def result(self) -> LocalTile:
        """The tile that this op writes. Use it only for ops that have one."""
        assert self.out is not None
        return self.out

    @property
    def tiles_read(self) -> list[LocalTile]:
        return [operand for operand in self.operands if isinstance(operand, LocalTile)]

    @property
    def window_shape(self) -> Pair:
        """The shape of the tile that this op produces or, for a store, writes to its tensor."""
        return (self.out or self.tiles_read[0]).shape


class Loop(Struct, frozen=True):
    """A `tl.range` or `tl.grid` loop, with the ops and loops inside it."""

    counter: Counter
    body: "Body"
    source: SourceLine


Body: TypeAlias = tuple[TileOp | Loop, ...]


class Routine(Struct, frozen=True, eq=False, dict=True):
    """A tile kernel, traced for one signature. The last op of `body` is always "end"."""

    name: str
    signature: Signature
    body: Body
    names: Mapping[GlobalTensor | Scalar | LocalTile | Counter, str]

    @cached_property
    def ops(self) -> list[TileOp]:
        return [node for node in walk(self.body) if isinstance(node, TileOp)]

    @cached_property
    def counters(self) -> dict[int, tuple[Counter, ...]]:
        """The loop variables around each op, outermost first, by op id."""
        around: dict[int, tuple[Counter, ...]] = {op.id: () for op in self.ops}
        for loop in walk(self.body):
            if isinstance(loop, Loop):
                around.update(
                    {op.id: (*around[op.id], loop.counter) for op in walk(loop.body) if isinstance(op, TileOp)}
                )
        return around

    @cached_property
    def tensors(self) -> list[GlobalTensor]:
        return [parameter for parameter in self.signature if isinstance(parameter, GlobalTensor)]

    @cached_property
    def tiles(self) -> list[LocalTile]:
        return list(dict.fromkeys(op.out for op in self.ops if op.out))

    @cached_property
    def loaded(self) -> frozenset[GlobalTensor]:
        return frozenset(op.tensor for op in self.ops if op.tensor and op.kind == "load")

    @cached_property
    def stored(self) -> frozenset[GlobalTensor]:
        return frozenset(op.tensor for op in self.ops if op.tensor and op.kind == "store")

    @cached_property
    def accumulators(self) -> frozenset[LocalTile]:
        return frozenset(op.result for op in self.ops if op.kind == "mma")

    @cached_property
    def constants(self) -> dict[LocalTile, TileOp]:
        """The tiles that are made from literals and never written again, each with the op that makes it."""
        makers: dict[LocalTile, TileOp | None] = {}
        for op in self.ops:
            if op.out:
                literal = op.kind in CREATIONS and all(isinstance(operand, Literal) for operand in op.operands)
                small = op.kind != "iota" or op.out.shape[op.axis] <= MAX_CONSTANT_ELEMENTS
                makers[op.out] = op if literal and small and op.out not in makers else None
        return {tile: op for tile, op in makers.items() if op}

    @cached_property
    def overlapping(self) -> dict[GlobalTensor, list[GlobalTensor]]:
        """The other tensors that each tensor overlaps in memory, where at least one of the two is written."""
        return {
            tensor: [
                other
                for other in self.tensors
                if other != tensor and other.meets(tensor) and (other in self.stored or tensor in self.stored)
            ]
            for tensor in self.tensors
        }

    def rewritten(self, rewrite: Callable[[TileOp], Iterable[TileOp]]) -> "Routine":
        """Return a copy of the routine in which each op is replaced by the ops that `rewrite` returns for it."""

        def visit(body: Body) -> Iterator[TileOp | Loop]:
            for node in body:
                if isinstance(node, Loop):
                    yield replace(node, body=tuple(visit(node.body)))
                else:
                    yield from rewrite(node)

        return Routine(self.name, self.signature, tuple(visit(self.body)), self.names)

    def without_moves(self) -> "Routine":
        """Return the routine without "move" ops, for targets where `mma` needs no separate operand buffers."""
        moved: dict[Operand, Operand] = {op.result: op.operands[0] for op in self.ops if op.kind == "move"}
        return self.rewritten(
            lambda op: [] if op.kind == "move" else [replace(op, operands=tuple(moved.get(x, x) for x in op.operands))]
        )


def walk(body: Body) -> Iterator[TileOp | Loop]:
    """Yield every op and loop once, each loop before its body."""
    for node in body:
        yield node
        if isinstance(node, Loop):
            yield from walk(node.body)


def unroll(body: Body, iteration: Iteration = ()) -> Iterator[tuple[TileOp, Iteration]]:
    """Yield every execution of an op, with the values of its loop variables, in program order."""
    for node in body:
        if isinstance(node, Loop):
            for value in node.counter.values:
                yield from unroll(node.body, (*iteration, value))
        elif node.only is None or iteration in node.only:
            yield node, iteration


def clip(op: TileOp, iteration: Iteration) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
    """Return the part of a load or store that lies inside its tensor, as slices of the tensor and slices of the
    tile.
    """
    assert op.tensor is not None
    outer, inner = [], []
    for origin, length, limit in zip(op.origin, op.window_shape, op.tensor.shape, strict=True):
        first = origin.at(iteration)
        start, stop = max(first, 0), min(first + length, limit)
        outer.append(slice(start, stop) if start < stop else slice(0, 0))
        inner.append(slice(start - first, stop - first) if start < stop else slice(0, 0))
    return (outer[0], outer[1]), (inner[0], inner[1])
