"""A set of a buffer's bytes, as sorted ranges. Its size follows from the pattern, however large the buffer is."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import inf, prod

import numpy as np
from numpy.typing import NDArray

from simpler_nb.model.dtypes import Mask
from simpler_nb.model.geometry.view import View


class Spans:
    """A set of bytes. `edges` holds a range's start, its end, the next range's start and so on, in rising order."""

    __slots__ = ("edges",)

    def __init__(self, edges: Sequence[int] | NDArray[np.int64] = ()) -> None:
        self.edges: NDArray[np.int64] = np.asarray(edges, np.int64)

    @classmethod
    def of(cls, view: View) -> "Spans":
        """Return the bytes of a view."""
        return cls(_edges_of(View(0, 0, view.shape, view.strides, view.dtype)) + view.offset * view.dtype.itemsize)

    @classmethod
    def of_mask(cls, view: View, chosen: Mask) -> "Spans":
        """The bytes of the chosen elements of a view."""
        if not chosen.any():
            return NO_SPANS
        elements = np.sort(np.argwhere(chosen) @ np.array(view.strides, np.int64)) + view.offset
        before_gap = np.diff(elements) > 1
        starts, lasts = elements[np.append(True, before_gap)], elements[np.append(before_gap, True)]
        return cls(np.stack([starts, lasts + 1], axis=1).reshape(-1) * view.dtype.itemsize)

    @classmethod
    def union(cls, parts: Iterable["Spans"]) -> "Spans":
        """Return the bytes that are in any of the parts."""
        return cls.covered(parts, 1)

    @classmethod
    def covered(cls, parts: Iterable["Spans"], times: int) -> "Spans":
        """Return the bytes that are in at least `times` of the parts."""
        edges = [part.edges for part in parts if part]
        if len(edges) <= times - 1 or len(edges) == times == 1:
            return cls(edges[0] if len(edges) == times else ())
        return cls(_covered(np.concatenate(edges), times))

    def __bool__(self) -> bool:
        return bool(self.edges.size)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spans) and self.edges.tobytes() == other.edges.tobytes()

    def __hash__(self) -> int:
        return hash(self.edges.tobytes())

    def __or__(self, other: "Spans") -> "Spans":
        return Spans.covered((self, other), 1)

    def __and__(self, other: "Spans") -> "Spans":
        if not (self and other) or self.edges[-1] <= other.edges[0] or other.edges[-1] <= self.edges[0]:
            return NO_SPANS
        return Spans.covered((self, other), 2)

    def __sub__(self, other: "Spans") -> "Spans":
        if not (self and other):
            return self
        far = np.iinfo(np.int64)
        return self & Spans(np.concatenate(([far.min], other.edges, [far.max])))

    def rounded(self, unit: int) -> "Spans":
        """Widen each range to whole multiples of `unit`."""
        if not self:
            return self
        edges = self.edges.copy()
        edges[1::2] += unit - 1
        return Spans(_covered(edges // unit * unit, 1))

    def as_views(self, like: View) -> list[View]:
        """Plain views of the same buffer and dtype. Runs of one length at one pitch become the rows of one view."""
        blocks: list[tuple[int, int, int, int]] = []  # start, width, rows, pitch
        for start, stop in (self.rounded(like.dtype.itemsize).edges // like.dtype.itemsize).reshape(-1, 2).tolist():
            first, width, rows, pitch = blocks[-1] if blocks else (0, 0, 0, 0)
            if stop - start == width and (rows == 1 or start == first + rows * pitch):
                blocks[-1] = first, width, rows + 1, pitch if rows > 1 else start - first
            else:
                blocks.append((start, stop - start, 1, stop - start))
        return [
            View(like.buffer, start, (rows, width), (pitch, 1), like.dtype)
            if rows > 1
            else View(like.buffer, start, (width,), (1,), like.dtype)
            for start, width, rows, pitch in blocks
        ]

    def over(self, view: View) -> Mask:
        """The elements of a view whose first byte is in the set."""
        if not view.size:
            return np.zeros(view.shape, bool)
        firsts = np.clip(-(-self.edges // view.dtype.itemsize) - view.offset, 0, view.extent)
        lengths = np.diff(firsts, prepend=0, append=view.extent)
        cells = np.repeat(np.arange(lengths.size) % 2 == 1, lengths)
        return np.ndarray(view.shape, bool, cells, 0, view.strides).copy()


NO_SPANS = Spans()


def _covered(edges: NDArray[np.int64], times: int) -> NDArray[np.int64]:
    """Return the edges of what `times` or more ranges cover. `edges` has a start and an end for each, in any order."""
    places, which = np.unique(edges, return_inverse=True)
    depth = np.cumsum(np.bincount(which[::2], minlength=places.size) - np.bincount(which[1::2], minlength=places.size))
    return places[np.diff(depth >= times, prepend=False)]


def runs_of(view: View, most: float = inf) -> tuple[NDArray[np.int64], int] | None:
    """Return where each unbroken run of the view's elements starts, and how long they all are; None for over `most`."""
    axes = sorted((stride, length) for length, stride in zip(view.shape, view.strides, strict=True) if length != 1)
    width = 1
    while axes and axes[0][0] == width and axes[0][1]:
        width *= axes.pop(0)[1]
    if prod(length for _, length in axes) > most:
        return None
    starts = np.array([view.offset], np.int64)
    for stride, length in reversed(axes):
        starts = np.add.outer(starts, np.arange(length) * stride).ravel()
    return starts, width


@lru_cache(maxsize=256)
def _edges_of(view: View) -> NDArray[np.int64]:
    starts, width = runs_of(view) or (np.zeros(0, np.int64), 0)
    return _covered(np.stack([starts, starts + width], axis=1).reshape(-1) * view.dtype.itemsize, 1)
