"""Buffers, views of them, and the numpy-style operations on views that upstream can express."""

import operator
from collections.abc import Iterable
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
from msgspec import Struct

from simpler_nb.model.dtypes import Array, DType, read_only

MAX_RANK = 5
EXTERNAL = -1  # the owner of a buffer that no task allocated
Shape = tuple[int, ...]


class View(Struct, frozen=True, gc=False, cache_hash=True):
    """Some elements of a buffer. Index `i` is the element at `offset + sum(i * strides)`, counted in elements."""

    buffer: int
    offset: int
    shape: Shape
    strides: Shape
    dtype: DType

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def extent(self) -> int:
        """The length of the range from the first element to the last."""
        return extent_of(self.shape, self.strides)

    @property
    def is_contiguous(self) -> bool:
        """Whether upstream counts it as contiguous. Unlike numpy, it also looks at the strides of axes of length 1."""
        return self.strides == row_major(self.shape) or 0 in self.shape

    def on(self, storage: Array, start: int = 0) -> Array:
        """Return this view as a numpy array over `storage`, in which the buffer begins at byte `start`."""
        start += self.offset * self.dtype.itemsize
        return np.ndarray(self.shape, self.dtype, storage, start, _in_bytes(self.strides, self.dtype.itemsize))

    def element(self, index: Shape) -> "View":
        """Return a view of the single element at this index."""
        return View(self.buffer, self.offset + sum(map(operator.mul, index, self.strides)), (1,), (1,), self.dtype)


class WindowPart(Struct, frozen=True, gc=False, array_like=True):
    """A buffer's place in a *window*, the memory of one chip that the other chips of its *domain* can reach too.

    `rank` is the chip's number within the domain, and `start` counts bytes from the start of the window. The *context*
    is not in the window: it tells the chip's kernels where all the domain's windows are.
    """

    domain: int
    chip: int
    rank: int
    start: int
    is_context: bool = False


class Buffer(Struct, frozen=True, gc=False, eq=False):
    """A block of memory. For one that the runtime allocates, `nbytes` includes its padding."""

    index: int
    name: str | None
    shape: Shape
    dtype: DType
    nbytes: int
    owner: int = EXTERNAL
    initial: Array | None = None  # the contents, or a 0-d fill value; None when undefined
    input_only: bool = False  # an external tensor that is not copied back to the host
    inferred: bool = False  # from a capture, so the shape is a guess and `initial` is not known
    address: int = 0  # where a capture says that it lay
    window: WindowPart | None = None

    def __post_init__(self) -> None:
        if self.initial is not None:
            read_only(self.initial)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def whole(self) -> View:
        return View(self.index, 0, self.shape, row_major(self.shape), self.dtype)


@lru_cache(maxsize=4096)
def row_major(shape: Shape) -> Shape:
    """Return the strides of a contiguous array of this shape."""
    return tuple(prod(max(length, 1) for length in shape[axis + 1 :]) for axis in range(len(shape)))


@lru_cache(maxsize=4096)
def extent_of(shape: Shape, strides: Shape) -> int:
    """Return the length of the range from a view's first element to its last."""
    return 0 if 0 in shape else 1 + sum(map(operator.mul, shape, strides)) - sum(strides)


@lru_cache(maxsize=4096)
def _in_bytes(strides: Shape, itemsize: int) -> Shape:
    return tuple(stride * itemsize for stride in strides)


def as_shape(shape: int | Iterable[int]) -> Shape:
    """Check that the user's value is a shape that the runtime allows, and return it as a tuple."""
    try:
        lengths = tuple(map(operator.index, shape)) if isinstance(shape, Iterable) else (operator.index(shape),)
    except TypeError:
        raise TypeError(f"A shape is a tuple of whole numbers, not {shape!r}.") from None
    if not 1 <= len(lengths) <= MAX_RANK:
        hint = " Use shape (1,) for a single value." if not lengths else ""
        raise ValueError(f"A tensor has 1 to {MAX_RANK} axes; shape {lengths} has {len(lengths)}.{hint}")
    return lengths


def as_index(view: View, index: int | Iterable[int]) -> Shape:
    """The position of one element, with negative positions resolved."""
    positions = tuple(index) if isinstance(index, Iterable) else (index,)
    if len(positions) != len(view.shape):
        raise IndexError(f"Index {index} does not name one element of shape {view.shape}: give one number per axis.")
    return tuple(_position(position, length) for position, length in zip(positions, view.shape, strict=True))


def subscript(view: View, key: Any) -> View:
    """Return `view[key]`. As in upstream, an integer index is a slice followed by a reshape."""
    parts = _expand(key, len(view.shape))
    if (
        len(view.shape) > 1
        and isinstance(parts[0], int | np.integer)
        and any(part != slice(None) for part in parts[1:])
    ):
        return subscript(subscript(view, parts[0]), tuple(parts[1:]))  # drop the axis while the rest is contiguous
    offset, shape, strides, kept_shape = view.offset, list[int](), list[int](), list[int]()
    for part in parts:
        if part is None:
            kept_shape.append(1)
            continue
        length, stride = view.shape[len(shape)], view.strides[len(shape)]
        if isinstance(part, slice):
            if part.step is not None and part.step < 1:
                raise ValueError(
                    f"A step of {part.step} cannot be expressed: the runtime's strides are positive. "
                    "Reverse the data inside a kernel."
                )
            start, stop, step = part.indices(length)
            kept_shape.append(len(range(start, stop, step)))
            shape.append(kept_shape[-1])
        else:
            start, step = _position(part, length), 1
            shape.append(1)
        offset += start * stride
        strides.append(stride * step)
    if 0 in shape:  # upstream ignores the offsets of an empty view
        offset, strides = view.offset, list(view.strides)
    sliced = View(view.buffer, offset, tuple(shape), tuple(strides), view.dtype)
    if kept_shape == shape:
        return sliced
    if not kept_shape or not sliced.is_contiguous:
        raise ValueError(
            "This index adds or drops an axis, which the runtime can do only by reshaping a contiguous view of at "
            "least one axis. Keep the axis with a slice (i:i+1), or read one element with g.read()."
        )
    return reshape(sliced, kept_shape)


def reshape(view: View, shape: int | Iterable[int]) -> View:
    """Return the same elements in another shape. The view must be contiguous."""
    lengths = as_shape(shape)
    if lengths.count(-1) == 1 and (known := -prod(lengths)) > 0 and view.size % known == 0:
        lengths = tuple(view.size // known if length == -1 else length for length in lengths)
    if prod(lengths) != view.size or min(lengths) < 0:
        raise ValueError(f"Cannot reshape {view.shape}, which has {view.size} elements, to {lengths}.")
    if not view.is_contiguous:
        raise ValueError(
            f"Cannot reshape a strided view (shape {view.shape}, strides {view.strides}): the runtime's reshape never "
            "copies, so it needs a contiguous one. Reshape first and slice afterwards, or copy it in a kernel."
        )
    return View(view.buffer, view.offset, lengths, row_major(lengths), view.dtype)


def transpose(view: View, axes: Iterable[int] | None) -> View:
    """Return the view with its axes in this order, or reversed if no order is given."""
    rank = len(view.shape)
    order = list(reversed(range(rank))) if axes is None else [axis + rank if axis < 0 else axis for axis in axes]
    if sorted(order) != list(range(rank)):
        raise ValueError(f"transpose needs each of the axes {tuple(range(rank))} once; got {axes}.")
    shape, strides = (tuple(values[axis] for axis in order) for values in (view.shape, view.strides))
    return View(view.buffer, view.offset, shape, strides, view.dtype)


def _expand(key: Any, rank: int) -> list[Any]:
    """Replace `...` and the missing axes of a subscript with full slices."""
    parts = list(key) if isinstance(key, tuple) else [key]
    missing = rank - sum(part is not None and part is not Ellipsis for part in parts)
    dots = [position for position, part in enumerate(parts) if part is Ellipsis]
    if missing < 0 or len(dots) > 1:
        raise IndexError(f"Too many indices for a tensor of {rank} axes.")
    at = dots[0] if dots else len(parts)
    parts[at : at + 1] = [slice(None)] * missing
    return parts


def _position(index: Any, length: int) -> int:
    if isinstance(index, bool) or not isinstance(index, int | np.integer):
        raise TypeError(
            f"A view is indexed by slices and whole numbers, not by {type(index).__name__}: it must be describable "
            "by strides. Gather elements inside a kernel."
        )
    if not -length <= index < length:
        raise IndexError(f"Index {index} is outside an axis of length {length}.")
    return int(index) % length
