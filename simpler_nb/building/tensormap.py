"""The TensorMap, which records the views that tasks have written, and the edges that a new task gets from it.

Edges are found in upstream's order. Entries are never retired here, because that depends on the schedule.
"""

from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.model.geometry.boxes import BoxIndex
from simpler_nb.model.geometry.overlap import Overlap, Placement, classify, place
from simpler_nb.model.geometry.view import EXTERNAL, Buffer, View
from simpler_nb.model.program import Alias, Arg, EdgeRecord, Tag, TaskRecord
from simpler_nb.targets.target import DependencyRules

_LONGEST_SCAN = 8


class Hit(Struct, frozen=True, gc=False):
    """An entry of the TensorMap that overlaps the view which was looked up."""

    task: int
    view: View
    overlap: Overlap


Address = int | tuple[int, int]  # a buffer, or a buffer and a byte within it
_Entry = tuple[int, Placement, View, int]  # the task, where the runtime sees the view, the view, and its version


class TensorMap:
    """The runtime's table of the views that tasks write. It lists readers too, if the rules keep track of them."""

    def __init__(self, rules: DependencyRules) -> None:
        self.rules, self.writers, self.readers = rules, EntryTable(), EntryTable()


class EntryTable:
    """One half of the TensorMap: either its writers or its readers."""

    def __init__(self) -> None:
        self._entries: dict[Address, dict[int, _Entry]] = {}  # by serial number
        self._indexes: dict[Address, _EntryIndex] = {}
        self._serial = 0

    def register(self, view: View, buffer_bytes: int, task: int, new_handle: Alias | None = None) -> None:
        """Add an entry that says that the task uses this view."""
        self._serial += 1
        address, placement, version = _as_seen(view, buffer_bytes, new_handle)
        self._entries.setdefault(address, {})[self._serial] = (task, placement, view, version)
        if index := self._indexes.get(address):
            index.add(placement, self._serial)

    def look_up(
        self, view: View, buffer_bytes: int, new_handle: Alias | None = None, *, remove_covered: bool
    ) -> list[Hit]:
        """Return every entry that overlaps the view, newest first."""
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
    """A search index for one buffer's entries. Views with the same regular layout are compared as boxes, and all others
    as ranges of addresses.
    """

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
        """Yield the serial numbers of the entries that may overlap this view."""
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
    """Add the edges of a task outside a manual scope to `edges`, and then enter its arguments in the TensorMap.

    `producers` says for each producer found so far whether it is retained. A creator is always retained, but gets an
    edge only if it has none yet. Every TensorMap entry that is found gets an edge.
    """
    new_entries, rules = [], tensormap.rules
    hits_retain = retains and rules.lookups_retain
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
        hits = []
        if tag.spelling in rules.looks_up:
            replaces = tag.spelling in rules.replaces
            hits = tensormap.writers.look_up(view, buffer.nbytes, new_handle, remove_covered=replaces)
        if tag.spelling in rules.registers:
            new_entries.append((tensormap.writers, view, buffer.nbytes, new_handle))
            if rules.tracks_readers:
                hits += tensormap.readers.look_up(view, buffer.nbytes, new_handle, remove_covered=True)
        elif rules.tracks_readers and tag is Tag.INPUT:
            new_entries.append((tensormap.readers, view, buffer.nbytes, new_handle))
        for hit in hits:
            edges.append(EdgeRecord(hit.task, task, position, "tensormap", hits_retain, hit.overlap, hit.view))
            producers[hit.task] = hits_retain or producers.get(hit.task, False)
    for table, view, nbytes, new_handle in new_entries:
        table.register(view, nbytes, task, new_handle)


def is_from_reader(producer: TaskRecord, edge: EdgeRecord) -> bool:
    """Whether a TensorMap edge makes a writer wait for a task that only reads the view."""
    tags = {arg.tag for arg in producer.args if arg.view == edge.producer_view}
    return Tag.INPUT in tags and not any(tag.registers for tag in tags)


def entries_added(task: TaskRecord, rules: DependencyRules) -> int:
    """Count the TensorMap entries that the task registers."""
    if task.manual:
        return 0
    tags = rules.registers | {Tag.INPUT.spelling} if rules.tracks_readers else rules.registers
    return len([arg for arg in task.args if arg.tag.spelling in tags and not arg.manual_dep])


def entries_removed(task: TaskRecord, rules: DependencyRules) -> list[int]:
    """Return the task that added each TensorMap entry which one of this task's arguments covers and removes."""
    tags = rules.replaces | rules.registers if rules.tracks_readers else rules.replaces
    return [edge.pred for edge in task.edges if edge.overlap == "covered" and task.args[edge.arg].tag.spelling in tags]
