"""The TensorMap: which tasks wrote which views of each buffer. Nothing retires here; see `machine` for that."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.model.geometry.boxes import BoxIndex
from simpler_nb.model.geometry.overlap import Overlap, Placement, classify, place
from simpler_nb.model.geometry.view import View
from simpler_nb.model.program import Remade
from simpler_nb.targets.target import DEFAULT_TARGET, DependencyRules

_LONGEST_SCAN = 8


class Hit(Struct, frozen=True, gc=False):
    task: int
    view: View
    overlap: Overlap


Address = int | tuple[int, int]  # a buffer, or a buffer and a byte within it
_Entry = tuple[int, Placement, View, int]  # the writer, where the runtime sees the view, the view, and its version


class TensorMap:
    def __init__(self, rules: DependencyRules = DEFAULT_TARGET.dependencies) -> None:
        self.rules = rules
        self._entries: dict[Address, dict[int, _Entry]] = {}  # by serial number
        self._indexes: dict[Address, _EntryIndex] = {}
        self._serial = 0

    def register(self, view: View, buffer_bytes: int, task: int, remade: Remade | None = None) -> None:
        self._serial += 1
        address, placement, version = _as_seen(view, buffer_bytes, remade)
        self._entries.setdefault(address, {})[self._serial] = (task, placement, view, version)
        if index := self._indexes.get(address):
            index.add(placement, self._serial)

    def look_up(
        self, view: View, buffer_bytes: int, remade: Remade | None = None, *, remove_covered: bool
    ) -> list[Hit]:
        """Every overlapping entry, newest first."""
        address, probe, version = _as_seen(view, buffer_bytes, remade)
        entries = self._entries.get(address, {})
        index = self._indexes.get(address)
        if index is None and len(entries) > _LONGEST_SCAN:
            index = self._indexes[address] = _EntryIndex()
            for serial, (_, placement, _, _) in entries.items():
                index.add(placement, serial)
        hits = []
        for serial in sorted(index.near(probe) if index and not version else entries, reverse=True):
            task, placement, written, older = entries[serial]
            overlap: Overlap | None = "other" if version > older else classify(probe, placement)[0]
            if overlap:
                hits.append(Hit(task, written, overlap))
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


def _as_seen(view: View, buffer_bytes: int, remade: Remade | None) -> tuple[Address, Placement, int]:
    """Return the address by which the runtime knows a view, where it sees the view, and its version."""
    if remade is None:
        return view.buffer, place(view, buffer_bytes), 0
    placement = place(replace(view, offset=view.offset - remade.start // view.dtype.itemsize), remade.nbytes)
    return (view.buffer, remade.start) if remade.start else view.buffer, placement, remade.version


def _layout(placement: Placement) -> object:
    return None if placement.gives_up_at else (placement.view.dtype, placement.view.strides)
