"""Tracks which elements of new memory have been written so far. Until a task writes them, they hold leftover bytes."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from simpler_nb.analysis.ordering.pairs import Access
from simpler_nb.analysis.ordering.prefilter import HOST, PREDICATE
from simpler_nb.model.accesses import Accesses
from simpler_nb.model.dtypes import Mask
from simpler_nb.model.geometry.elements import PackedMask, fits_canvas
from simpler_nb.model.geometry.view import EXTERNAL, Buffer, View
from simpler_nb.model.program import Tag


class EarlyRead(Struct, frozen=True):
    """A read of elements that have not been written yet."""

    access: Access
    elements: PackedMask


class Coverage:
    """Works out which elements have been written, taking the tasks in submission order. A capture cannot show this."""

    def __init__(self, accesses: Accesses) -> None:
        program = accesses.program
        self._program, self._accesses = program, accesses
        self._others: dict[int, list[tuple[float, Access]]] = {}  # each with its place among the tasks
        for position, host in program.host_accesses.items():
            access = Access(position, HOST, host.view, host.writes)
            self._others.setdefault(host.view.buffer, []).append((host.tasks_before - 0.5, access))
        for task in program.tasks:
            if task.predicate:
                access = Access(task.index, PREDICATE, task.predicate.view, False)
                self._others.setdefault(access.view.buffer, []).append((task.index - 0.25, access))

    def unwritten_reads(self) -> Iterator[EarlyRead]:
        """Yield every read of elements that no earlier task has written."""
        for buffer in self._program.buffers:
            if self._has_gaps(buffer):
                yield from self._walk(buffer, np.zeros(buffer.size, bool), float("inf"))

    def unwritten(self, view: View, before_task: float = float("inf")) -> Mask:
        """Return a mask of the elements of a view that are still unwritten when a given task starts."""
        buffer = self._program.buffers[view.buffer]
        if not self._has_gaps(buffer):
            return np.zeros(view.shape, bool)
        written = np.zeros(buffer.size, bool)
        list(self._walk(buffer, written, before_task))
        return ~_window(written, view)

    def unread_outputs(self) -> Iterator[Buffer]:
        """Yield the buffers that a task allocates and that nothing reads."""
        program = self._program
        args = (arg for task in program.tasks for arg in task.args if arg.tag.reads or arg.tag is Tag.NO_DEP)
        read = {arg.view.buffer for arg in args if arg.view is not None}
        read |= {buffer for buffer, others in self._others.items() if not all(access.writes for _, access in others)}
        for buffer in program.buffers:
            if buffer.owner != EXTERNAL and buffer.index not in read and buffer.index in program.uses:
                yield buffer

    def _has_gaps(self, buffer: Buffer) -> bool:
        if buffer.inferred or buffer.initial is not None:
            return False
        if (
            buffer.owner != EXTERNAL
            and (owner := self._program.tasks[buffer.owner]).runs_kernel
            and not owner.predicate
        ):
            if not self._accesses.ran:
                return False
            creation = self._program.uses[buffer.index][0]
            access = self._accesses.arguments.get(creation)
            if (access is None or access.written is None) and creation not in self._accesses.poison_matters:
                return False
        return fits_canvas(buffer.whole)

    def _walk(self, buffer: Buffer, written: Mask, stop: float) -> Iterator[EarlyRead]:
        """Mark in `written` the writes before task `stop`, and yield the reads of elements that are not marked yet."""
        program, tasks = self._program, self._program.tasks
        timeline = list(self._others.get(buffer.index, ()))
        for task, position in program.uses.get(buffer.index, ()):
            arg = tasks[task].args[position]
            if arg.tag.reads or (task, position) in self._accesses.poison_matters:
                timeline.append((task, Access(task, position, program.view_of(task, position), False)))
            timeline.append((task + 0.25, Access(task, position, program.view_of(task, position), True)))
        missing = buffer.size
        for when, access in sorted(timeline, key=lambda entry: entry[0]):
            if when >= stop or not missing:
                return
            window = _window(written, access.view)
            if access.writes:
                wrote = None if access.arg == HOST else self._written_by(access)
                missing -= int(np.count_nonzero(~window if wrote is None else wrote & ~window))
                window |= True if wrote is None else wrote
            elif not window.all():
                yield EarlyRead(access, PackedMask.of(~window))

    def _written_by(self, access: Access) -> Mask | None:
        task, accesses = self._program.tasks[access.who], self._accesses
        if task.predicate and accesses.ran and task.index not in accesses.ran and accesses.failure is None:
            return np.zeros(access.view.shape, bool)  # its predicate was false
        if task.args[access.arg].tag is Tag.NO_DEP and task.index not in accesses.ran:
            return None  # it may write anything
        return accesses.written(task, access.arg)


def _window(cells: Mask, view: View) -> Mask:
    return np.ndarray(view.shape, bool, cells, view.offset, view.strides)
