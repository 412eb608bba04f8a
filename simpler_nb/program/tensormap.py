"""The TensorMap: which tasks wrote which views of each buffer. Nothing retires here; see `machine` for that."""

from collections.abc import Iterable

from msgspec import Struct

from simpler_nb.program.geometry.boxes import BoxIndex
from simpler_nb.program.geometry.overlap import Overlap, Placement, classify, place
from simpler_nb.program.geometry.view import View

_LONGEST_SCAN = 8


class Hit(Struct, frozen=True, gc=False):
    task: int
    view: View
    overlap: Overlap


class TensorMap:
    def __init__(self) -> None:
        self._entries: dict[int, dict[int, tuple[int, Placement]]] = {}  # buffer -> serial -> (task, where)
        self._indexes: dict[int, _EntryIndex] = {}
        self._serial = 0

    def register(self, view: View, buffer_bytes: int, task: int) -> None:
        self._serial += 1
        placement = place(view, buffer_bytes)
        self._entries.setdefault(view.buffer, {})[self._serial] = (task, placement)
        if index := self._indexes.get(view.buffer):
            index.add(placement, self._serial)

    def look_up(self, view: View, buffer_bytes: int, *, remove_covered: bool) -> list[Hit]:
        """Every overlapping entry, newest first."""
        entries = self._entries.get(view.buffer)
        if not entries:
            return []
        probe = place(view, buffer_bytes)
        index = self._indexes.get(view.buffer)
        if index is None and len(entries) > _LONGEST_SCAN:
            index = self._indexes[view.buffer] = _EntryIndex()
            for serial, (_, placement) in entries.items():
                index.add(placement, serial)
        hits = []
        for serial in sorted(index.near(probe) if index else entries, reverse=True):
            task, placement = entries[serial]
            if overlap := classify(probe, placement)[0]:
                hits.append(Hit(task, placement.view, overlap))
                if remove_covered and overlap == "covered":
                    del entries[serial]
                    if index:
                        index.remove(placement, serial)
        return hits


class _EntryIndex:
    """One buffer's entries. Views of one regular layout are compared as boxes, and all others as address ranges."""

    def __init__(self) -> None:
        self._layouts: dict[object, tuple[BoxIndex[int], BoxIndex[int]]] = {}

    def add(self, placement: Placement, serial: int) -> None:
        layout, view = _layout(placement), placement.view
        if layout not in self._layouts:
            self._layouts[layout] = (BoxIndex(), BoxIndex())
        ranges, boxes = self._layouts[layout]
        ranges.add((view.offset,), (placement.end - view.offset,), serial)
        if layout:
            boxes.add(placement.corner, view.shape, serial)

    def remove(self, placement: Placement, serial: int) -> None:
        layout, view = _layout(placement), placement.view
        ranges, boxes = self._layouts[layout]
        ranges.remove((view.offset,), (placement.end - view.offset,), serial)
        if layout:
            boxes.remove(placement.corner, view.shape, serial)

    def near(self, probe: Placement) -> Iterable[int]:
        own_layout, view = _layout(probe), probe.view
        for layout, (ranges, boxes) in self._layouts.items():
            if layout and layout == own_layout:
                yield from boxes.near(probe.corner, view.shape)
            else:
                yield from ranges.near((view.offset,), (probe.end - view.offset,))


def _layout(placement: Placement) -> object:
    return None if placement.gives_up_at else (placement.view.dtype, placement.view.strides)
