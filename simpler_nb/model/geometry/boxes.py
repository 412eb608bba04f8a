"""A spatial index of axis-aligned boxes, so that finding overlapping views is not a scan."""

from collections.abc import Hashable, Iterator
from itertools import product
from math import prod
from operator import rshift
from typing import Generic, TypeVar

from simpler_nb.model.geometry.view import Shape

Item = TypeVar("Item", bound=Hashable)


class BoxIndex(Generic[Item]):
    """Finds the boxes near a given box.

    There is one grid for each size of box. A box is stored under its corner, in the grid whose cells are at least as
    large as the box.
    """

    def __init__(self) -> None:
        self._grids: dict[Shape, dict[Shape, set[Item]]] = {}

    def add(self, corner: Shape, shape: Shape, item: Item) -> None:
        """Store an item under its box."""
        levels = _levels(shape)
        self._grids.setdefault(levels, {}).setdefault(tuple(map(rshift, corner, levels)), set()).add(item)

    def remove(self, corner: Shape, shape: Shape, item: Item) -> None:
        """Remove an item that was stored under this box."""
        levels = _levels(shape)
        grid, cell = self._grids[levels], tuple(map(rshift, corner, levels))
        grid[cell].remove(item)
        if not grid[cell]:
            del grid[cell]

    def near(self, corner: Shape, shape: Shape) -> Iterator[Item]:
        """Yield every item whose box meets this one, and perhaps some that are only close to it."""
        for levels, grid in self._grids.items():
            spans = [
                range(max(start - (1 << level) + 1, 0) >> level, (start + max(length, 1) - 1 >> level) + 1)
                for start, length, level in zip(corner, shape, levels, strict=True)
            ]
            if prod(map(len, spans)) <= len(grid):
                for cell in product(*spans):
                    yield from grid.get(cell, ())
            else:
                for cell, items in grid.items():
                    if all(map(range.__contains__, spans, cell)):
                        yield from items


def _levels(shape: Shape) -> Shape:
    return tuple([(max(length, 1) - 1).bit_length() for length in shape])
