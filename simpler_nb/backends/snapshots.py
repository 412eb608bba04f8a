"""Copies of argument values, taken during a run. Once a memory budget is used up, only checksums are kept."""

import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Container

from msgspec import Struct

from simpler_nb.model.dtypes import Array
from simpler_nb.model.dump import roles_of
from simpler_nb.model.geometry.view import Buffer, View
from simpler_nb.model.program import Tag, TaskRecord

VALUE_BUDGET = 256 << 20
AFTER_COMPLETION, FINAL, STAGED = -1, -2, -3  # moments; a block's index stands for the moment before its first call
_WORTH_SHARING = 256  # bytes

Snapshot = bytes | int  # the value, or its checksum
ArrayOf = Callable[[View], Array]
Key = tuple[int, int, int]  # task, moment, argument (or buffer, for FINAL)


class Page(Struct, frozen=True):
    """A range of tasks and blocks whose values are to be recorded."""

    tasks: range
    blocks: range


class Snapshots:
    """The values that a run records for its dump, by task, moment and argument.

    If `wanted` is given, only that part of the run is recorded. A large view that has not changed is stored only once.
    """

    def __init__(self, level: int, budget: float, wanted: Page | None = None) -> None:
        self.level, self.budget = level, budget
        self.shares_copies = True  # false if calls of several tasks may write at any time
        self.finals: dict[int, Snapshot] = {}
        self.dropped_bytes: Counter[int] = Counter()
        self.first_dropped = sys.maxsize  # the lowest task that has only a checksum for some value
        self._room, self._wanted = budget, wanted
        self._values = defaultdict[int, dict[int, tuple[Snapshot | None, ...]]](dict)  # by moment, task and argument
        self._block_order: dict[int, list[int]] = {}
        self._unchanged: dict[int, dict[View, Snapshot]] = {}

    def has(self, task: int, moment: int) -> bool:
        """Return whether the task's arguments were recorded at this moment."""
        return task in self._values.get(moment, ())

    def get(self, task: int, moment: int, arg: int) -> Snapshot | None:
        """Return a recorded value or its checksum, or None if the argument was not recorded."""
        if moment == FINAL:
            return self.finals.get(arg)
        return self._values[moment][task][arg] if self.has(task, moment) else None

    def blocks_seen(self, task: int) -> list[int]:
        """Return the task's recorded blocks, in the order in which they ran."""
        return self._block_order.get(task, [0] if self.has(task, 0) else [])

    def before(self, task: TaskRecord, block: int, array_of: ArrayOf, evicted: Container[int]) -> None:
        """Record the task's arguments just before a kernel call of this block."""
        if not self.level:
            return
        is_wanted = self._wanted is None or block in self._wanted.blocks
        if is_wanted and not (task.kind == "mix" and self.has(task.index, block)):  # its kernels share one record
            self.take(task, block, array_of, evicted)
            if task.blocks > 1:
                self._block_order.setdefault(task.index, []).append(block)
        for arg in task.args:
            if arg.tag is not Tag.INPUT and arg.view is not None:
                self.forget(arg.view.buffer, evicted)

    def final(self, buffer: Buffer, values: Array) -> None:
        """Record a buffer's last values, just before its memory is freed or reused."""
        if self._wanted is None or buffer.owner in self._wanted.tasks:
            shared = self._unchanged.get(buffer.index, {}).get(buffer.whole)
            value = shared if isinstance(shared, bytes) else self._copy(buffer.owner, values)
            self.finals[buffer.index] = value
        self._unchanged.pop(buffer.index, None)

    def forget(self, buffer: int, evicted: Container[int]) -> None:
        """Stop reusing earlier copies of this buffer, because it is being written."""
        if buffer in evicted:  # so the write lands in some other buffer
            self._unchanged.clear()
        self._unchanged.pop(buffer, None)

    def take(self, task: TaskRecord, moment: int, array_of: ArrayOf, evicted: Container[int]) -> None:
        """Record those arguments of the task that the dump holds at this moment."""
        if self.level and (self._wanted is None or task.index in self._wanted.tasks):
            left_out = None, "input" if moment == AFTER_COMPLETION else "output"
            kept: list[Snapshot | None] = [None] * len(task.args)
            for at, role in enumerate(roles_of(task)):
                if role not in left_out and (self.level == 2 or at in task.dump_marks) and (view := task.args[at].view):
                    kept[at] = self._keep(task, view, array_of(view), evicted)
            self._values[moment][task.index] = tuple(kept)

    def _keep(self, task: TaskRecord, view: View, values: Array, evicted: Container[int]) -> Snapshot:
        if values.nbytes < _WORTH_SHARING or not self.shares_copies:
            return self._copy(task.index, values)
        unchanged = {} if view.buffer in evicted else self._unchanged.setdefault(view.buffer, {})
        if view not in unchanged:
            unchanged[view] = self._copy(task.index, values)
        if isinstance(snapshot := unchanged[view], int):
            self.first_dropped = min(self.first_dropped, task.index)
        return snapshot

    def _copy(self, task: int, values: Array) -> Snapshot:
        data = values.tobytes()
        if len(data) <= self._room:
            self._room -= len(data)
            return data
        self.dropped_bytes[task] += len(data)
        self.first_dropped = min(self.first_dropped, task)
        return zlib.crc32(data)
