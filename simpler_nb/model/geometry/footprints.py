"""The distinct views of one buffer, and exactly which of them share an element."""

from math import prod

from simpler_nb.model.geometry.boxes import BoxIndex
from simpler_nb.model.geometry.elements import bounding_box, shares_element
from simpler_nb.model.geometry.view import Buffer, Shape, View


class Footprints:
    """A set of views of one buffer, which can quickly find those that overlap a given view."""

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer
        self._boxes: dict[View, tuple[Shape, Shape]] = {}
        self._index: BoxIndex[View] = BoxIndex()

    def add(self, view: View) -> list[View]:
        """Add a view, and return the earlier views that share an element with it."""
        box = bounding_box(view, self._buffer)
        found = self._overlapping(view, box)
        if view.size and view not in self._boxes:
            self._boxes[view] = box
            self._index.add(*box, view)
        return found

    def overlapping(self, view: View) -> list[View]:
        """Return the views that share an element with this one."""
        return self._overlapping(view, bounding_box(view, self._buffer))

    def _overlapping(self, view: View, box: tuple[Shape, Shape]) -> list[View]:
        if not self._boxes or not view.size:
            return []
        found = []
        for other in self._index.near(*box):
            other_box = self._boxes[other]
            for start, length, other_start, other_length in zip(*box, *other_box, strict=True):
                if start + length <= other_start or other_start + other_length <= start:
                    break
            else:
                if (self._fills(view, box) and self._fills(other, other_box)) or shares_element(view, other):
                    found.append(other)
        return found

    def _fills(self, view: View, box: tuple[Shape, Shape]) -> bool:
        return view.size == prod(box[1]) and view.dtype.itemsize == self._buffer.dtype.itemsize
