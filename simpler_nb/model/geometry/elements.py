"""Exact questions about the elements of views: which are shared, and where they lie."""

from collections.abc import Iterable, Mapping
from itertools import accumulate

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike

from simpler_nb.model.dtypes import Array, Mask
from simpler_nb.model.geometry.view import Buffer, Shape, View, row_major

MAX_CANVAS_ELEMENTS = 1 << 28
_OVERLAP_EFFORT = 1_000_000


class Canvas:
    """An array with a cell for each buffer element that some views span. Index it with a view to read or paint."""

    def __init__(self, views: Iterable[View], dtype: DTypeLike = bool) -> None:
        self.start, stop = span(views)
        self.cells: Array = np.zeros(stop - self.start, dtype)

    def __getitem__(self, view: View) -> Array:
        """The cells under a view, in its shape and writable."""
        strides = [stride * self.cells.itemsize for stride in view.strides]
        start = (view.offset - self.start) * self.cells.itemsize if view.size else 0
        return np.ndarray(view.shape, self.cells.dtype, self.cells, start, strides)


class PackedMask(Struct, frozen=True, gc=False):
    """A boolean mask, stored with one bit for each element."""

    packed: bytes

    @classmethod
    def of(cls, mask: Mask) -> "PackedMask":
        """Pack a mask."""
        return cls(np.packbits(mask).tobytes())

    def over(self, view: View) -> Mask:
        """Unpack the mask into the shape of its view."""
        return np.unpackbits(np.frombuffer(self.packed, np.uint8), count=view.size).view(bool).reshape(view.shape)


def span(views: Iterable[View]) -> tuple[int, int]:
    """Return the start and the end of the range of elements that holds all these views."""
    ranges = [(view.offset, view.offset + view.extent) for view in views]
    return min(start for start, _ in ranges), max(stop for _, stop in ranges)


def fits_canvas(*views: View) -> bool:
    """Whether these views lie close enough together for one Canvas."""
    start, stop = span(views)
    return stop - start <= MAX_CANVAS_ELEMENTS


def aliased_copies(values: Mapping[int, tuple[View, Array]]) -> dict[int, Array]:
    """Copy values into arrays that overlap as their views do. Where two overlap, the later value wins."""
    copies = {}
    for buffer in {view.buffer for view, _ in values.values()}:
        sharing = {key: entry for key, entry in values.items() if entry[0].buffer == buffer}
        ranges = [(v.offset * v.dtype.itemsize, (v.offset + v.extent) * v.dtype.itemsize) for v, _ in sharing.values()]
        start = min(ranges)[0]
        memory = np.zeros(max(stop for _, stop in ranges) - start, np.uint8)
        for key, (view, value) in sharing.items():
            copies[key] = view.on(memory, -start)
            copies[key][...] = value
    return copies


def shares_element(a: View, b: View) -> bool:
    """Whether two views have a byte in common. In the rare case that this is too hard to decide, yes."""
    if a.buffer != b.buffer or not a.size or not b.size:
        return False
    if a == b:
        return True
    try:
        return np.shares_memory(stand_in(a), stand_in(b), max_work=_OVERLAP_EFFORT)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


_ORIGIN = np.zeros(8, np.uint8)


def stand_in(view: View, origin: Array = _ORIGIN) -> Array:
    """An array with the view's dtype, strides and relative address, over no real memory. Never read it."""
    itemsize = view.dtype.itemsize
    first = as_strided(origin.view(f"u{itemsize}"), (view.offset + 1,), (itemsize,), writeable=False)[view.offset :]
    return as_strided(first, view.shape, [s * itemsize for s in view.strides], writeable=False).view(view.dtype)


def stand_ins(views: Iterable[View]) -> list[Array]:
    """Make a stand-in array for each view. The arrays of different buffers do not overlap."""
    views, sizes = list(views), dict[int, int]()
    for view in views:
        end = (view.offset + view.extent) * view.dtype.itemsize
        sizes[view.buffer] = max(sizes.get(view.buffer, 0), end + -end % _ORIGIN.size)
    starts = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))
    return [stand_in(replace(view, offset=starts[view.buffer] // view.dtype.itemsize + view.offset)) for view in views]


def project(source: View, chosen: Mask | None, target: View) -> Mask:
    """Which elements of `target` are among the `chosen` ones (None for all) of `source`."""
    if source == target:
        return np.ones(target.shape, bool) if chosen is None else chosen
    if source.dtype.itemsize != target.dtype.itemsize:
        by_byte = None if chosen is None else chosen[..., None]
        return np.asarray(project(_bytes_of(source), by_byte, _bytes_of(target)).any(axis=-1))
    canvas = Canvas((source, target))
    canvas[source][...] = True if chosen is None else chosen
    return canvas[target].copy()


def _bytes_of(view: View) -> View:
    size = view.dtype.itemsize
    strides = (*(stride * size for stride in view.strides), 1)
    return View(view.buffer, view.offset * size, (*view.shape, size), strides, np.dtype("uint8"))


def bounding_box(view: View, buffer: Buffer) -> tuple[Shape, Shape]:
    """The corner and shape of a box, in the buffer's own axes, that holds the view."""
    if view.dtype.itemsize != buffer.dtype.itemsize:
        return (0,) * len(buffer.shape), buffer.shape
    pitches = row_major(buffer.shape)
    corner = coordinates_of(view.offset, pitches)
    far = list(corner)
    for length, stride in zip(view.shape, view.strides, strict=True):
        if length > 1:
            for axis, step in enumerate(coordinates_of(stride, pitches)):
                far[axis] += (length - 1) * step
    for axis in range(len(far) - 1, 0, -1):
        if far[axis] >= buffer.shape[axis]:  # it wraps into later rows
            far[axis - 1] += far[axis] // buffer.shape[axis]
            corner[axis], far[axis] = 0, buffer.shape[axis] - 1
    return tuple(corner), tuple([last - first + 1 for first, last in zip(corner, far, strict=True)])


def coordinates_of(offset: int, pitches: Shape) -> list[int]:
    """Turn an offset into one index for each axis. `pitches` are the strides of the axes."""
    coordinates = []
    for pitch in pitches:
        coordinate, offset = divmod(offset, pitch)
        coordinates.append(coordinate)
    return coordinates
