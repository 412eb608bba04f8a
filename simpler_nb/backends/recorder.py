"""The Dump of a modelled run, and the arguments that are needed to call a kernel again.

A value that did not fit in the memory budget is recomputed by repeating the whole run.
"""

import contextlib
import math
import sys
import zlib
from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import numpy as np

from simpler_nb.backends.executor import Executor
from simpler_nb.backends.snapshots import AFTER_COMPLETION, FINAL, STAGED, Key, Page, Snapshots
from simpler_nb.model.dtypes import Array, poisoned
from simpler_nb.model.dump import AFTER, BEFORE, Dump, Record, Unknown, roles_of
from simpler_nb.model.errors import KernelFailure
from simpler_nb.model.geometry.view import View
from simpler_nb.model.program import Program, Tag, TaskRecord
from simpler_nb.model.signals import Address

_PAGES_HELD = 2


class RecordedDump(Dump):
    """The values that `executor` recorded during a finished run.

    `drive` must repeat that same run on a new executor. It is used to recompute values that were not kept.
    """

    def __init__(self, program: Program, executor: Executor, drive: Callable[[Executor], object]) -> None:
        self._program, self._caller, self._drive = program, executor.caller, drive
        self._snapshots, self._memory, self._budget = executor.snapshots, executor.memory, executor.snapshots.budget
        self._pages: dict[Page, Snapshots] = {}

    @property
    def level(self) -> int:
        return self._snapshots.level

    def of_task(self, task: int) -> list[Record]:
        """Return the task's records, as upstream's dump would list them at this dump level."""
        blocks = self._snapshots.blocks_seen(task)
        if not blocks:
            return []
        record = self._program.tasks[task]
        func_ids = tuple(self._program.func_ids[kernel] for kernel in record.kernels if kernel)
        listed = sorted(set(record.dump_marks)) if self.level == 1 else range(len(record.args) + len(record.scalars))
        roles, records = roles_of(record), []

        def add(position: int, stage: str, moment: int) -> None:
            role, view = roles[position], record.args[position].view
            if view is not None and role not in (None, "output" if stage == BEFORE else "input"):
                load = partial(self._load, (task, moment, position), view)
                records.append(Record(task, position, stage, str(role), func_ids, view.dtype, view.shape, load))

        def add_scalar(position: int, value: Any) -> None:
            value = int(value) if isinstance(value, Address) else value
            dtype = np.dtype("uint64") if type(value) is int and value >= 1 << 63 else np.asarray(value).dtype
            records.append(Record(task, position, BEFORE, "input", func_ids, dtype, (), lambda: value))

        for position in listed:
            for block in blocks:
                if position < len(roles):
                    add(position, BEFORE, STAGED if self._snapshots.has(task, STAGED) else block)
                else:
                    add_scalar(position, record.scalars[position - len(roles)])
        if self._snapshots.has(task, AFTER_COMPLETION):
            for position in listed:
                if position < len(roles):
                    add(position, AFTER, AFTER_COMPLETION)
        return records

    def array(self, task: int, arg: int, stage: str) -> Array | Unknown:
        """Return an argument's values before or after the task, or the reason why they are unknown."""
        if not self.level:
            return Unknown("the run recorded no dump; run it with Profile.DUMP_ARGS and a dump_level above 0")
        if stage == BEFORE and self._snapshots.has(task, STAGED) and self.find(task, arg, stage):
            return self.before_block(task, arg, self._snapshots.blocks_seen(task)[0])  # what it really read
        return super().array(task, arg, stage)

    def before_block(self, task: int, arg: int, block: int) -> Array | Unknown:
        """Return an argument's values just before one block of the task ran."""
        return self._load((task, block, arg), self._program.view_of(task, arg))

    def final(self, view: View) -> Array | Unknown:
        """Return the view's values at the end of the run, or at the moment when its memory was reused."""
        buffer = self._program.buffers[view.buffer]
        key = (buffer.owner, FINAL, buffer.index)
        if buffer.index not in self._snapshots.finals:
            return self._memory.array(view)
        whole = self._load(key, buffer.whole)
        return whole if isinstance(whole, Unknown) else view.on(whole)

    def _load(self, key: Key, view: View) -> Array | Unknown:
        value = self._snapshots.get(*key)
        if value is None:
            if self.level == 2:
                return Unknown("because of the kernel's signature, the argument is not dumped at that stage")
            return Unknown(
                f"dump level {self.level} does not record this argument; "
                "list it in `dump` when you submit the task, or use dump_level=2"
            )
        if isinstance(value, int):
            checksum, value = value, self._recomputed(self._page_of(*key[:2])).get(*key)
            if not isinstance(value, bytes) or zlib.crc32(value) != checksum:
                return Unknown(
                    "it did not fit in the memory budget for values, and running the kernels again gave another value"
                )
        return np.frombuffer(value, view.dtype).reshape(view.shape)

    @cached_property
    def _page_starts(self) -> list[tuple[int, int]]:
        """Divide the values that were not kept into pages, each of which is recomputed in one run.

        A page holds consecutive tasks whose values fill a quarter of the budget. Return the first task of each page
        with the number of blocks on a page, which is limited only if a single task needs more room.
        """
        starts, filled, room = [(self._snapshots.first_dropped, sys.maxsize)], 0, max(int(self._budget) // 4, 1)
        for task, nbytes in sorted(self._snapshots.dropped_bytes.items()):
            if filled and filled + nbytes > room:
                starts.append((task, sys.maxsize))
                filled = 0
            if nbytes > room and (blocks := self._program.tasks[task].blocks) > 1:
                starts[-1] = starts[-1][0], max(blocks * room // nbytes, 1)
            filled += nbytes
        return starts

    def _page_of(self, task: int, moment: int) -> Page:
        starts = self._page_starts
        number = bisect_right(starts, task, key=itemgetter(0)) - 1
        first, blocks = starts[number]
        end = starts[number + 1][0] if number + 1 < len(starts) else len(self._program.tasks)
        first_block = max(moment, 0) // blocks * blocks
        return Page(range(first, end), range(first_block, first_block + blocks))

    def _recomputed(self, page: Page) -> Snapshots:
        def run_again() -> Snapshots:
            again = Snapshots(self.level, math.inf, page)
            with contextlib.suppress(KernelFailure):
                self._drive(Executor(self._program.tasks, self._program.buffers, self._caller, again))
            return again

        values = self._pages.pop(page, None)
        if len(self._pages) == _PAGES_HELD:
            del self._pages[next(iter(self._pages))]
        self._pages[page] = values or self._caller.run(run_again)
        return self._pages[page]


def dumped_arguments(
    program: Program, dump: Dump, task: TaskRecord, block: int | None = None
) -> tuple[list[Array], list[Any]] | Unknown:
    """Return copies of the tensors as they were before the task (or before one block), and the task's scalars."""
    arrays = []
    for position, arg in enumerate(task.args):
        if arg.tag is Tag.NEW or arg.tag is Tag.OUTPUT:
            value = blank_output(program, dump, task, position)
        elif block is not None and isinstance(dump, RecordedDump) and dump.of_task(task.index):
            value = dump.before_block(task.index, position, block)
        else:
            value = dump.array(task.index, position, BEFORE)
        if isinstance(value, Unknown):
            return Unknown(f"argument {position} is not known: {value.reason}")
        arrays.append(value.copy())
        arrays[-1].flags.writeable = arg.tag is not Tag.INPUT
    return arrays, list(dumped_scalars(dump, task))


def blank_output(program: Program, dump: Dump, task: TaskRecord, position: int) -> Array | Unknown:
    """Return the starting values of a New or Output argument: its `fill` if it has one, and otherwise poison."""
    arg = task.args[position]
    layout = next((r for r in dump.of_task(task.index) if r.arg == position), arg.view)
    if layout is None:
        return Unknown("its shape is not known")
    array = poisoned(layout.shape, layout.dtype)
    if arg.tag is Tag.NEW and arg.view and (fill := program.buffers[arg.view.buffer].initial) is not None:
        array[...] = fill
    return array


def dumped_scalars(dump: Dump, task: TaskRecord) -> tuple[Any, ...]:
    """Return the task's scalar arguments. For a capture they come from the dump, which repeats them per block."""
    if task.scalars:
        return task.scalars
    return tuple({r.arg: r.load() for r in dump.of_task(task.index) if not r.shape}.values())
