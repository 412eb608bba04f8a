"""Upstream's test for whether two views overlap. When in doubt, it says that they do. `elements` has an exact test."""

from functools import lru_cache
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from simpler_nb.model.geometry.view import Shape, View

Overlap = Literal["covered", "other"]

# Why the test answered as it did. Upstream's rule 1 compares versions, which the TensorMap does.
RULES = {
    2: "their address ranges do not overlap",
    3: "their address ranges overlap and their dtype, rank or strides differ, so it assumes that they share elements",
    4: (
        "their address ranges overlap and their strides are not those of a row-major array, so it assumes that they "
        "share elements"
    ),
    5: (
        "their address ranges overlap and the padded buffer is not a whole number of rows, so it assumes that they "
        "share elements"
    ),
    6: "their address ranges overlap and a view runs over the end of a row, so it assumes that they share elements",
    7: "on one axis their ranges do not overlap",
    8: "their ranges overlap on every axis",
}


class Placement(Struct, frozen=True, gc=False):
    """What the overlap test needs to know of one view.

    `corner` is its first index on each axis. If the test cannot find one, `gives_up_at` is the number of the step that
    failed.
    """

    view: View
    end: int
    corner: Shape
    gives_up_at: int = 0


def place(view: View, buffer_bytes: int) -> Placement:
    """Work out a view's Placement in a buffer of this size."""
    end = view.offset + view.extent
    lengths = _axis_lengths(view.strides, buffer_bytes // view.dtype.itemsize)
    if isinstance(lengths, int):
        return Placement(view, end, (), lengths)
    corner, rest = [], view.offset
    for stride, length, limit in zip(view.strides, view.shape, lengths, strict=True):
        start, rest = divmod(rest, stride)
        if start + length > limit:
            return Placement(view, end, (), 6)
        corner.append(start)
    return Placement(view, end, tuple(corner))


def classify(probe: Placement, entry: Placement) -> tuple[Overlap | None, int]:
    """Return how an argument overlaps a TensorMap entry, or None, and the number of the step that decided."""
    new, old = probe.view, entry.view
    if probe.end <= old.offset or entry.end <= new.offset:
        return None, 2
    if new.strides != old.strides or new.dtype != old.dtype:
        return "other", 3
    if rule := probe.gives_up_at or entry.gives_up_at:
        return "other", rule
    covered = True
    for start, length, old_start, old_length in zip(probe.corner, new.shape, entry.corner, old.shape, strict=True):
        if start + length <= old_start or old_start + old_length <= start:
            return None, 7
        covered = covered and start <= old_start and old_start + old_length <= start + length
    return "covered" if covered else "other", 8


@lru_cache(maxsize=4096)
def _axis_lengths(strides: Shape, elements: int) -> Shape | int:
    """The buffer's shape as these strides imply it, or the rule that rejects them."""
    if strides[-1] != 1 or any(outer % inner for outer, inner in pairwise(strides)):
        return 4
    if elements % strides[0]:
        return 5
    return (elements // strides[0], *(outer // inner for outer, inner in pairwise(strides)))
