"""The TensorMap, which knows who wrote which views of each buffer, and the edges that a submit gets from it.

Edges are discovered in upstream's order, and written as deps.json writes them. Nothing retires here; see `simulator`.
"""

from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.model.geometry.boxes import BoxIndex
from simpler_nb.model.geometry.overlap import Overlap, Placement, classify, place
from simpler_nb.model.geometry.view import EXTERNAL, Buffer, View
from simpler_nb.model.program import Alias, Arg, EdgeRecord, Tag, TaskRecord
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

    def register(self, view: View, buffer_bytes: int, task: int, new_handle: Alias | None = None) -> None:
        self._serial += 1
        address, placement, version = _as_seen(view, buffer_bytes, new_handle)
        self._entries.setdefault(address, {})[self._serial] = (task, placement, view, version)
        if index := self._indexes.get(address):
            index.add(placement, self._serial)

    def look_up(
        self, view: View, buffer_bytes: int, new_handle: Alias | None = None, *, remove_covered: bool
    ) -> list[Hit]:
        """Every overlapping entry, newest first."""
        address, probe, version = _as_seen(view, buffer_bytes, new_handle)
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


def _as_seen(view: View, buffer_bytes: int, new_handle: Alias | None) -> tuple[Address, Placement, int]:
    """Return the address by which the runtime knows a view, where it sees the view, and its version."""
    if new_handle is None:
        return view.buffer, place(view, buffer_bytes), 0
    placement = place(replace(view, offset=view.offset - new_handle.start // view.dtype.itemsize), new_handle.nbytes)
    return (view.buffer, new_handle.start) if new_handle.start else view.buffer, placement, new_handle.version


def _layout(placement: Placement) -> object:
    return None if placement.gives_up_at else (placement.view.dtype, placement.view.strides)


def infer_edges(
    task: int,
    args: Sequence[Arg],
    buffers: Sequence[Buffer],
    tensormap: TensorMap,
    edges: list[EdgeRecord],
    producers: dict[int, bool],
    retains: bool = True,
) -> None:
    """Add an auto-scope task's creator and lookup edges, then register what it writes.

    `producers` maps each producer found so far to whether it is retained. A creator edge gets a row only if its
    producer has none yet, though it retains either way; every TensorMap hit gets a row.
    """
    writes, rules = [], tensormap.rules
    for position, arg in enumerate(args):
        tag, view, new_handle = arg.tag, arg.view, arg.new_handle
        if tag is Tag.NEW or view is None:
            continue
        buffer = buffers[view.buffer]
        if buffer.owner != EXTERNAL and (new_handle is None or new_handle.owned):
            if buffer.owner not in producers:
                edges.append(EdgeRecord(buffer.owner, task, position, "creator", retains))
            producers[buffer.owner] = retains
        if arg.manual_dep:
            continue
        if tag.spelling in rules.looks_up:
            for hit in tensormap.look_up(
                view, buffer.nbytes, new_handle, remove_covered=tag.spelling in rules.replaces
            ):
                edges.append(EdgeRecord(hit.task, task, position, "tensormap", False, hit.overlap, hit.view))
                producers.setdefault(hit.task, False)
        if tag.spelling in rules.registers:
            writes.append((view, buffer.nbytes, new_handle))
    for view, nbytes, new_handle in writes:
        tensormap.register(view, nbytes, task, new_handle)


def entries_added(task: TaskRecord, rules: DependencyRules = DEFAULT_TARGET.dependencies) -> int:
    """Count the TensorMap entries that the task registers."""
    if task.manual:
        return 0
    return len([arg for arg in task.args if arg.tag.spelling in rules.registers and not arg.manual_dep])


def entries_removed(task: TaskRecord, rules: DependencyRules = DEFAULT_TARGET.dependencies) -> list[int]:
    """Return the writer of each TensorMap entry that one of the task's arguments covers and replaces."""
    return [e.pred for e in task.edges if e.overlap == "covered" and task.args[e.arg].tag.spelling in rules.replaces]
