"""Copies of values taken during a run, within a budget. Past it, only a checksum is kept."""

import zlib
from collections import Counter
from collections.abc import Container

from simpler_nb.machine.dump import roles_of
from simpler_nb.machine.memory import Memory
from simpler_nb.program.dtypes import Array
from simpler_nb.program.geometry.view import Buffer, View
from simpler_nb.program.records import Tag, TaskRecord

VALUE_BUDGET = 256 << 20
AFTER_COMPLETION, FINAL, STAGED = -1, -2, -3  # moments; a block's index stands for the moment before its first call
_WORTH_SHARING = 256  # bytes

Snapshot = bytes | int  # the value, or its checksum
Key = tuple[int, int, int]  # task, moment, argument (or buffer, for FINAL)


class Snapshots:
    """Keeps the values of the tasks in `wanted` (all, by default). A view that has not changed is stored once."""

    def __init__(self, level: int, budget: float, wanted: range | None = None) -> None:
        self.level = level
        self.values: dict[Key, Snapshot] = {}
        self.blocks_seen: dict[int, dict[int, None]] = {}
        self.completed: set[int] = set()
        self.staged: set[int] = set()
        self.dropped_bytes: Counter[int] = Counter()
        self._room, self._wanted = budget, wanted
        self._unchanged: dict[int, dict[View, Snapshot]] = {}

    def before(self, task: TaskRecord, block: int, arrays: list[Array], evicted: Container[int]) -> None:
        """A kernel call is about to happen."""
        if not self.level:
            return
        seen = self.blocks_seen.setdefault(task.index, {})
        if block not in seen:  # the lanes of a block share its records
            seen[block] = None
            for position, view in self._captured(task, "output"):
                self._take((task.index, block, position), view, arrays[position], evicted)
        if self._unchanged:
            for arg in task.args:
                if arg.tag is not Tag.INPUT and arg.view is not None:
                    self.forget(arg.view.buffer, evicted)

    def stage(self, task: TaskRecord, arrays: list[Array], evicted: Container[int]) -> None:
        if self.level:
            self.staged.add(task.index)
            for position, view in self._captured(task, "output"):
                self._take((task.index, STAGED, position), view, arrays[position], evicted)

    def after(self, task: TaskRecord, memory: Memory, evicted: Container[int]) -> None:
        if self.level:
            self.completed.add(task.index)
            for position, view in self._captured(task, "input"):
                self._take((task.index, AFTER_COMPLETION, position), view, memory.array(view), evicted)

    def final(self, buffer: Buffer, array: Array) -> None:
        """The buffer is about to lose its memory."""
        if self._wanted is None or buffer.owner in self._wanted:
            shared = self._unchanged.get(buffer.index, {}).get(buffer.whole)
            value = shared if isinstance(shared, bytes) else self._copy(buffer.owner, array)
            self.values[buffer.owner, FINAL, buffer.index] = value
        self._unchanged.pop(buffer.index, None)

    def forget(self, buffer: int, evicted: Container[int]) -> None:
        """The buffer is being written."""
        if buffer in evicted:  # so the write lands in some other buffer
            self._unchanged.clear()
        self._unchanged.pop(buffer, None)

    def _captured(self, task: TaskRecord, other_role: str) -> list[tuple[int, View]]:
        if self._wanted is not None and task.index not in self._wanted:
            return []
        everything = self.level == 2
        return [
            (position, view)
            for position, role in enumerate(roles_of(task))
            if role and role != other_role and (everything or position in task.dump_marks)
            if (view := task.args[position].view) is not None
        ]

    def _take(self, key: Key, view: View, array: Array, evicted: Container[int]) -> None:
        if array.nbytes < _WORTH_SHARING or view.buffer in evicted:
            self.values[key] = self._copy(key[0], array)
            return
        unchanged = self._unchanged.setdefault(view.buffer, {})
        if view not in unchanged:
            unchanged[view] = self._copy(key[0], array)
        self.values[key] = unchanged[view]

    def _copy(self, task: int, array: Array) -> Snapshot:
        data = array.tobytes()
        if len(data) <= self._room:
            self._room -= len(data)
            return data
        self.dropped_bytes[task] += len(data)
        return zlib.crc32(data)
