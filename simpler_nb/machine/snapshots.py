"""Copies of values taken during a run, within a budget. Past it, only a checksum is kept."""

import array
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Container

from msgspec import Struct, msgpack

from simpler_nb.machine.dump import roles_of
from simpler_nb.program.dtypes import Array
from simpler_nb.program.geometry.view import Buffer, View
from simpler_nb.program.records import Tag, TaskRecord

VALUE_BUDGET = 256 << 20
AFTER_COMPLETION, FINAL, STAGED = -1, -2, -3  # moments; a block's index stands for the moment before its first call
_WORTH_SHARING = 256  # bytes
_LENGTH_BITS = 20

Snapshot = bytes | int  # the value, or its checksum
Key = tuple[int, int, int]  # task, moment, argument (or buffer, for FINAL)
_Taken = tuple[Snapshot | None, ...] | bytes  # by argument; or, if all are small, those packed into one object


class Page(Struct, frozen=True):
    """The part of a run whose values are wanted."""

    tasks: range
    blocks: range


class _Column:
    """Stands in for a dict by task, at a moment that nearly every task has. Packed values lie end to end."""

    def __init__(self) -> None:
        self._places = array.array("q")  # each is a start and a length, or 0
        self._packed = bytearray()
        self._unpacked: dict[int, _Taken] = {}

    def __contains__(self, task: int) -> bool:
        return (task < len(self._places) and self._places[task] != 0) or task in self._unpacked

    def __setitem__(self, task: int, taken: _Taken) -> None:
        if isinstance(taken, tuple):
            self._unpacked[task] = taken
            return
        if task >= len(self._places):
            self._places.frombytes(bytes(self._places.itemsize * (task + 1024 - len(self._places))))
        self._places[task] = len(self._packed) << _LENGTH_BITS | len(taken)
        self._packed += taken

    def get(self, task: int) -> _Taken | None:
        start, length = divmod(self._places[task] if task < len(self._places) else 0, 1 << _LENGTH_BITS)
        return bytes(self._packed[start : start + length]) if length else self._unpacked.get(task)


class Snapshots:
    """Keeps the values of the page `wanted` (all, by default). A view that has not changed is stored once."""

    def __init__(self, level: int, budget: float, wanted: Page | None = None) -> None:
        self.level = level
        self.moments: defaultdict[int, _Column | dict[int, _Taken]] = defaultdict(dict)  # by moment, and then by task
        self.moments.update({0: _Column(), AFTER_COMPLETION: _Column()})
        self.finals: dict[int, Snapshot] = {}
        self._block_order: dict[int, list[int]] = {}
        self.dropped_bytes: Counter[int] = Counter()
        self.first_dropped = sys.maxsize  # the lowest task that has only a checksum for some value
        self._roles: tuple[TaskRecord | None, list[str | None]] = None, []  # of the latest task
        self._room, self._wanted = budget, wanted
        self._unchanged: dict[int, dict[View, Snapshot]] = {}

    def get(self, task: int, moment: int, arg: int) -> Snapshot | None:
        taken = self.moments.get(moment, {}).get(task)
        if moment == FINAL or not taken:
            return self.finals.get(arg) if moment == FINAL else None
        return (msgpack.decode(taken, type=list[Snapshot | None]) if isinstance(taken, bytes) else taken)[arg]

    def blocks_seen(self, task: int) -> list[int]:
        """In the order in which they ran."""
        return self._block_order.get(task, [0] if task in self.moments[0] else [])

    def before(self, task: TaskRecord, block: int, arrays: list[Array], evicted: Container[int]) -> None:
        """A kernel call is about to happen."""
        if not self.level:
            return
        is_wanted = self._wanted is None or block in self._wanted.blocks
        if is_wanted and task.index not in (taken := self.moments[block]):  # the lanes of a block share its records
            taken[task.index] = self._take(task, "output", arrays, evicted)
            if task.blocks > 1:
                self._block_order.setdefault(task.index, []).append(block)
        if self._unchanged:
            for arg in task.args:
                if arg.tag is not Tag.INPUT and arg.view is not None:
                    self.forget(arg.view.buffer, evicted)

    def stage(self, task: TaskRecord, arrays: list[Array], evicted: Container[int]) -> None:
        if self.level:
            self.moments[STAGED][task.index] = self._take(task, "output", arrays, evicted)

    def after(self, task: TaskRecord, arrays: list[Array], evicted: Container[int]) -> None:
        if self.level:
            self.moments[AFTER_COMPLETION][task.index] = self._take(task, "input", arrays, evicted)

    def final(self, buffer: Buffer, values: Array) -> None:
        """The buffer is about to lose its memory."""
        if self._wanted is None or buffer.owner in self._wanted.tasks:
            shared = self._unchanged.get(buffer.index, {}).get(buffer.whole)
            value = shared if isinstance(shared, bytes) else self._copy(buffer.owner, values)
            self.finals[buffer.index] = value
        self._unchanged.pop(buffer.index, None)

    def forget(self, buffer: int, evicted: Container[int]) -> None:
        """The buffer is being written."""
        if buffer in evicted:  # so the write lands in some other buffer
            self._unchanged.clear()
        self._unchanged.pop(buffer, None)

    def _take(self, task: TaskRecord, but: str, arrays: list[Array], evicted: Container[int]) -> _Taken:
        """The arguments of every role `but` one."""
        if self._wanted is not None and task.index not in self._wanted.tasks:
            return ()
        taken: list[Snapshot | None] = []
        all_small = True
        if task is not self._roles[0]:
            self._roles = task, roles_of(task)
        for position, role in enumerate(self._roles[1]):
            view = task.args[position].view
            if role == but or role is None or view is None or (self.level != 2 and position not in task.dump_marks):
                taken.append(None)
            elif (values := arrays[position]).nbytes < _WORTH_SHARING:
                taken.append(self._copy(task.index, values))
            else:
                all_small, unchanged = (
                    False,
                    {} if view.buffer in evicted else self._unchanged.setdefault(view.buffer, {}),
                )
                if view not in unchanged:
                    unchanged[view] = self._copy(task.index, values)
                taken.append(unchanged[view])
                if self.dropped_bytes and isinstance(taken[-1], int):
                    self.first_dropped = min(self.first_dropped, task.index)
        return msgpack.encode(taken) if all_small else tuple(taken)

    def _copy(self, task: int, values: Array) -> Snapshot:
        data = values.tobytes()
        if len(data) <= self._room:
            self._room -= len(data)
            return data
        self.dropped_bytes[task] += len(data)
        self.first_dropped = min(self.first_dropped, task)
        return zlib.crc32(data)
