"""Copies of values taken during a run, within a budget. Past it, only a checksum is kept."""

import array
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Container, Sequence

from msgspec import Struct

from simpler_nb.machine.dump import roles_of
from simpler_nb.program.dtypes import Array
from simpler_nb.program.geometry.view import Buffer, View
from simpler_nb.program.records import Tag, TaskRecord

VALUE_BUDGET = 256 << 20
AFTER_COMPLETION, FINAL, STAGED = -1, -2, -3  # moments; a block's index stands for the moment before its first call
_WORTH_SHARING = 256  # bytes

Snapshot = bytes | int  # the value, or its checksum
Key = tuple[int, int, int]  # task, moment, argument (or buffer, for FINAL)
_Positions = tuple[list[int], list[int]]  # of the arguments that are dumped before a call, and after


class Page(Struct, frozen=True):
    """The part of a run whose values are wanted."""

    tasks: range
    blocks: range


class Snapshots:
    """Keeps the values of the page `wanted` (all, by default). A large view that has not changed is stored once.

    Most moments of a long run hold only small values. Those lie end to end, and their views give their lengths.
    """

    def __init__(self, tasks: Sequence[TaskRecord], level: int, budget: float, wanted: Page | None = None) -> None:
        self.level = level
        self.finals: dict[int, Snapshot] = {}
        self.dropped_bytes: Counter[int] = Counter()
        self.first_dropped = sys.maxsize  # the lowest task that has only a checksum for some value
        self._tasks, self._room, self._wanted = tasks, budget, wanted
        self._packed = bytearray()
        packed_moments = (0, AFTER_COMPLETION) if level and wanted is None else ()
        self._starts = {moment: array.array("q", [-1]) * len(tasks) for moment in packed_moments}  # by task
        self._loose = defaultdict[int, dict[int, tuple[Snapshot | None, ...]]](dict)  # by moment, task and argument
        self._block_order: dict[int, list[int]] = {}
        self._positions: dict[object, _Positions] = {}
        self._latest: tuple[TaskRecord | None, _Positions] = None, ([], [])
        self._unchanged: dict[int, dict[View, Snapshot]] = {}

    def has(self, task: int, moment: int) -> bool:
        return task in self._loose.get(moment, ()) or (moment in self._starts and self._starts[moment][task] >= 0)

    def get(self, task: int, moment: int, arg: int) -> Snapshot | None:
        if moment == FINAL:
            return self.finals.get(arg)
        if not self.has(task, moment):
            return None
        if task in self._loose[moment]:
            return self._loose[moment][task][arg]
        record, end = self._tasks[task], self._starts[moment][task]
        for position in self._dumped(record)[moment == AFTER_COMPLETION]:
            if (view := record.args[position].view) is not None:
                start, end = end, end + view.size * view.dtype.itemsize
                if position == arg:
                    return bytes(self._packed[start:end])
        return None

    def blocks_seen(self, task: int) -> list[int]:
        """In the order in which they ran."""
        return self._block_order.get(task, [0] if self.has(task, 0) else [])

    def before(self, task: TaskRecord, block: int, arrays: list[Array], evicted: Container[int]) -> None:
        """A kernel call is about to happen."""
        if not self.level:
            return
        is_wanted = self._wanted is None or block in self._wanted.blocks
        if is_wanted and not (task.kind == "mix" and self.has(task.index, block)):  # its lanes share their records
            self._take(task, block, arrays, evicted)
            if task.blocks > 1:
                self._block_order.setdefault(task.index, []).append(block)
        if self._unchanged:
            for arg in task.args:
                if arg.tag is not Tag.INPUT and arg.view is not None:
                    self.forget(arg.view.buffer, evicted)

    def stage(self, task: TaskRecord, arrays: list[Array], evicted: Container[int]) -> None:
        if self.level:
            self._take(task, STAGED, arrays, evicted)

    def after(self, task: TaskRecord, arrays: list[Array], evicted: Container[int]) -> None:
        if self.level:
            self._take(task, AFTER_COMPLETION, arrays, evicted)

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

    def _take(self, task: TaskRecord, moment: int, arrays: list[Array], evicted: Container[int]) -> None:
        latest, dumped = self._latest
        if task is not latest:
            self._latest = task, (dumped := self._dumped(task))
        positions = dumped[1 if moment == AFTER_COMPLETION else 0]
        if moment in self._starts:
            packed = self._packed
            start = len(packed)
            for position in positions:
                if (values := arrays[position]).nbytes >= _WORTH_SHARING:
                    break
                packed += values.tobytes()
            else:
                if (room := self._room + start - len(packed)) >= 0:
                    self._room, self._starts[moment][task.index] = room, start
                    return
            del packed[start:]
        if self._wanted is None or task.index in self._wanted.tasks:
            kept = {position: self._keep(task, position, arrays[position], evicted) for position in positions}
            self._loose[moment][task.index] = tuple(map(kept.get, range(len(task.args))))

    def _dumped(self, task: TaskRecord) -> _Positions:
        """Tasks that pass one kernel the same tags have the same arguments dumped."""
        look: tuple[object, ...] = task.kernels, task.dump_marks
        for arg in task.args:
            look += (arg.tag,)
        if (positions := self._positions.get(look)) is None:
            roles = [
                role if self.level == 2 or at in task.dump_marks else None for at, role in enumerate(roles_of(task))
            ]
            positions = self._positions[look] = (
                [at for at, role in enumerate(roles) if role in ("input", "inout")],
                [at for at, role in enumerate(roles) if role in ("output", "inout")],
            )
        return positions

    def _keep(self, task: TaskRecord, position: int, values: Array, evicted: Container[int]) -> Snapshot:
        if values.nbytes < _WORTH_SHARING or (view := task.args[position].view) is None:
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
