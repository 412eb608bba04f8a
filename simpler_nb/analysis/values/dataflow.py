"""Works out what a view holds at a given moment, from its own dump record or from the records of its writers."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.analysis.ordering.hazards import Conflict, find_conflicts, recorded_overlaps
from simpler_nb.analysis.ordering.prefilter import HOST
from simpler_nb.analysis.signals.program_order import SignalOrder
from simpler_nb.analysis.values.coverage import Coverage
from simpler_nb.analysis.values.writers import Writers
from simpler_nb.model import events
from simpler_nb.model.accesses import ArgumentAccess, within
from simpler_nb.model.dtypes import Array, Mask, bits, is_poison, poisoned
from simpler_nb.model.dump import AFTER, BEFORE, Unknown
from simpler_nb.model.geometry.elements import MAX_CANVAS_ELEMENTS, Canvas, fits_canvas, shares_element
from simpler_nb.model.geometry.spans import NO_SPANS
from simpler_nb.model.geometry.view import EXTERNAL, View
from simpler_nb.model.program import HostAccess, Tag, Use
from simpler_nb.model.trace import NEVER, State

UNWRITTEN, UNRECORDED = "nobody wrote them", "no record holds them"
_Write = tuple[View, Array | Unknown, Mask | None]  # where, what, and which of those elements
NOT_ITS_OWN = "the task does not use them"


class Value(Struct, frozen=True):
    """An array of which only some elements may be known.

    `known` marks those elements, and is None if all are known. `gaps` says why the others are not.
    """

    array: Array
    known: Mask | None = None
    gaps: str = ""

    @property
    def known_mask(self) -> Mask:
        return np.ones(self.array.shape, bool) if self.known is None else self.known


class Dataflow(Writers):
    """Answers questions about the values in one run."""

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage(self.accesses)

    @cached_property
    def conflicts(self) -> list[Conflict]:
        """The run's unordered pairs of accesses. Both `check` and `compare` start from this list.

        If the kernels were not observed, a NoDep argument counts as read when the dump shows that it held the wrong
        values.
        """
        accesses, reads = self.accesses, {}
        if self.program.known.values and not accesses.ran and not self.execution.dump.distrust:
            for task in self.program.tasks:
                for position, arg in enumerate(task.args):
                    if arg.tag is Tag.NO_DEP and arg.view:
                        moved = self.deviation(task.index, position)
                        if moved is not None and moved.any():
                            reads[task.index, position] = ArgumentAccess("dumped", None, NO_SPANS)
        if reads:
            accesses = replace(accesses, arguments={**reads, **accesses.arguments})
        return self.signal_order.remaining(find_conflicts(self.program, accesses))

    @cached_property
    def signal_order(self) -> SignalOrder:
        return SignalOrder(self.accesses)

    @cached_property
    def conflicts_by_buffer(self) -> dict[int, list[Conflict]]:
        """The conflicts on each buffer."""
        by_buffer: dict[int, list[Conflict]] = {}
        for conflict in self.conflicts:
            by_buffer.setdefault(conflict.view.buffer, []).append(conflict)
        return by_buffer

    def races_on(self, task: int, view: View) -> Iterator[Conflict]:
        """Yield the conflicts that the task is in through this view."""
        for conflict in self.conflicts_by_buffer.get(view.buffer, ()):
            is_later = conflict.arg != HOST and conflict.later == task and conflict.view == view
            if is_later or (task in conflict.earlier and conflict.earlier_view == view):
                yield conflict

    @cached_property
    def overlaps(self) -> dict[tuple[int, int], int] | None:
        """The races that remain if each kernel is taken to touch only what it was recorded touching."""
        return recorded_overlaps(self.accesses)

    def is_real(self, conflict: Conflict, task: int) -> bool:
        """Whether a task of this conflict touches an element that the other side touches too."""
        if self.overlaps is None:
            return True
        met = self.overlaps.get((conflict.later, conflict.arg), 0)
        return bool(
            met >> task & 1 if task in conflict.earlier else met >> conflict.earlier.base & conflict.earlier.bits
        )

    def own_elements(self, task: int, arg: int, stage: str) -> Mask | None:
        """Return a mask of what a C++ kernel read of an argument, or wrote if the stage is AFTER. None if unknown."""
        if (access := self.accesses.recorded.get((task, arg))) is None:
            return None
        view = self.program.view_of(task, arg)
        part = (
            within(access.written, view) if stage == AFTER else within(access.read, view) | within(access.added, view)
        )
        return part.over(view)

    def record(self, task: int, arg: int, stage: str) -> Value | Unknown:
        """Return an argument's value before or after a task.

        If an input may have been dumped before its producers finished, the value is built from their records instead.
        """
        array, record = self.execution.dump.array(task, arg, stage), self.program.tasks[task]
        view = record.args[arg].view
        if isinstance(array, Unknown) or view is None or view.shape != array.shape:
            return array if isinstance(array, Unknown) else Value(array)
        if stage == BEFORE and self.dumped_early(record) and (sources := self.sources(task, view)):
            found = self._pieced(view, [self._write_of(use) for use in sources], Value(array))
            late = isinstance(found, Unknown) or found.known is not None
            return (
                Unknown("it may have been dumped before its producers finished, and their own records are incomplete")
                if late
                else found
            )
        return self.without_unwritten(array, view, task + (stage == AFTER))

    def final(self, view: View) -> Value | Unknown:
        """Return what a view holds at the end of the run."""
        array, trace = self.execution.dump.final(view), self.execution.trace
        if isinstance(array, Unknown):
            return array
        if self.execution.failure:
            for task, _ in (*self.writers(view), *self._refused_writes(view)):
                if trace.step_of(task, State.COMPLETED) == NEVER:
                    return Unknown(f"the run stopped before {self.program.tasks[task].label} wrote it")
        if array is not None:
            return self.without_unwritten(array, view, len(self.program.tasks))
        for conflict in self.conflicts_by_buffer.get(view.buffer, ()):
            if conflict.kind == "waw" and shares_element(conflict.view, view):
                racers = [*conflict.earlier, *([conflict.later] if conflict.arg >= 0 else [])]
                if not self.program.known.order or not self.untimed.isdisjoint(racers):
                    return Unknown("its writers are unordered, and without timing it is not known which came last")
        return self.at_step(view, len(trace))

    @cached_property
    def untimed(self) -> set[int]:
        """The tasks for which the run has no times."""
        happened = self.execution.trace.events
        return set(happened["task"][happened["code"] == events.COMPLETE_UNTIMED].tolist())

    def at_step(self, view: View, step: int) -> Value | Unknown:
        """Return what a view holds at a step, built from its initial value and the writers that have completed."""
        writers, trace = self.writers_by(view, step), self.execution.trace
        if not fits_canvas(view):
            return Unknown(f"it spans more than {MAX_CANVAS_ELEMENTS:,} elements")
        writes = [
            *(
                (trace.step_of(use[0], State.COMPLETED), self._write_of(use))
                for use in self.last_writers(view, None, writers)
            ),
            *((at, (part, value, None)) for at, part, value, _ in self.host_writes(view, step)),
        ]
        ordered = [write for _, write in sorted(writes, key=lambda entry: entry[0])]
        return self._pieced(view, ordered, self._initial(view) or (None if writers else self.first_read(view)))

    def deviation(self, task: int, arg: int) -> Mask | None:
        """Return a mask of where an input differs from what its writers leave in submission order. None if unknown."""
        view, saw = self.program.view_of(task, arg), self.record(task, arg, BEFORE)
        by_host = any(a.writes and shares_element(a.view, view) for a in self.program.host_accesses.values())
        if isinstance(saw, Unknown) or saw.array.shape != view.shape or by_host or self.is_shared(task, view):
            return None
        base = self._initial(view) or self.first_read(view, before=task)
        due = self._pieced(view, [self._write_of(use) for use in self.sources(task, view)], base)
        if isinstance(due, Unknown) or not due.known_mask.any():
            return None
        return np.asarray((bits(saw.array) != bits(due.array)) & due.known_mask)

    def is_shared(self, task: int, view: View) -> bool:
        """Whether other kernels may rightly change an argument while its task runs, so that its records say little."""
        if self.program.buffers[view.buffer].window:
            return True
        pausing = self.signal_order.tasks
        return (
            task in pausing
            and any(other != task and other in pausing for other, _ in self.program.uses[view.buffer])
            and not self.program.chips
        )

    def effect(self, use: Use) -> Mask | None:
        """Return a mask of the elements that a task changed through an argument.

        Return None if their earlier values are not known.
        """
        if (changed := self.changed(*use)) is not None:
            return changed
        view, after = self.program.view_of(*use), self.execution.dump.array(*use, AFTER)
        before = self.at_step(view, self.execution.trace.step_of(use[0], State.COMPLETED) - 1)
        if isinstance(after, Unknown) or isinstance(before, Unknown) or after.shape != view.shape:
            return None
        seen = before.known is None or before.gaps == UNWRITTEN
        return np.asarray(bits(after) != bits(before.array)) if seen else None

    def host_writes(self, view: View, step: int) -> Iterator[tuple[int, View, Array, None]]:
        """Yield the orchestration's own writes to a view up to a step, each with its step, its view and its value."""
        writes = [access for access in self.program.host_accesses.values() if access.writes]
        steps = np.flatnonzero(self.execution.trace.events["code"] == events.HOST_WRITE) + 1 if writes else ()
        for access, at in zip(writes, steps, strict=False):
            if at <= step and shares_element(access.view, view):
                yield int(at), access.view, np.full(1, access.value, view.dtype), None

    def left_by_host(self, view: View, among: Mask) -> tuple[list[HostAccess], Mask]:
        """Find which of these elements still hold a value that the orchestration wrote. Return those writes and
        elements.
        """
        writes = [a for a in self.program.host_accesses.values() if a.writes and a.view.buffer == view.buffer]
        writes = [access for access in writes if access.view.dtype == view.dtype]
        parts = [view, *(access.view for access in writes)]
        if not writes or not fits_canvas(*parts) or isinstance(end := self.final(view), Unknown):
            return [], np.zeros(view.shape, bool)
        numbers, values = Canvas(parts, "i4"), Canvas(parts, bits(end.array).dtype)
        for number, access in enumerate(writes, 1):
            if all(task < access.tasks_before for task, _ in self.writers(access.view)[-1:]):
                numbers[access.view][...], values[access.view][...] = number, bits(np.full(1, access.value, view.dtype))
        elements = among & (numbers[view] > 0) & (values[view] == bits(end.array))
        return [writes[number - 1] for number in np.unique(numbers[view][elements])], elements

    def first_read(self, view: View, before: float = float("inf")) -> Value | None:
        """Return a view's initial value as the first task that read it saw it. A capture has no other record of it."""
        if not self.program.buffers[view.buffer].inferred:
            return None
        first_write = next(iter(self.writers(view)), (len(self.program.tasks), 0))[0]
        for task, arg in self.program.uses.get(view.buffer, ()):
            if task > first_write or task >= before:
                break
            seen = self.execution.dump.array(task, arg, BEFORE) if self.program.view_of(task, arg) == view else None
            if isinstance(seen, np.ndarray) and seen.shape == view.shape:
                return Value(seen)
        return None

    def without_unwritten(self, array: Array, view: View, before_task: int) -> Value:
        """Wrap an array as a Value, in which the elements that nobody has written yet are not known."""
        if not self.program.known.kernels and view.dtype.kind == "b" and (poison := is_poison(array)).any():
            return Value(array, ~poison, UNWRITTEN)  # no kernel writes that byte as a bool
        defined = self.backend is None or self.program.buffers[view.buffer].initial is not None
        if defined or not (poison := is_poison(array)).any():
            return Value(array)
        unwritten = poison & self.coverage.unwritten(view, before_task)
        return Value(array, ~unwritten, UNWRITTEN) if unwritten.any() else Value(array)

    def _refused_writes(self, view: View) -> list[Use]:
        """List the writes to this view through an Input argument. The model stops a run at the first such write."""
        uses = sorted(self.accesses.input_writes) if self.program.known.kernels else []
        return [use for use in uses if shares_element(self.program.view_of(*use), view)]

    def _initial(self, view: View) -> Value | None:
        buffer = self.program.buffers[view.buffer]
        if buffer.initial is None or buffer.dtype != view.dtype:
            return None
        return Value(
            np.broadcast_to(view.on(buffer.initial) if buffer.owner == EXTERNAL else buffer.initial, view.shape)
        )

    def _write_of(self, use: Use) -> _Write:
        value, view = self.execution.dump.array(*use, AFTER), self.program.view_of(*use)
        if not isinstance(value, Unknown) and (value.size, value.itemsize) != (view.size, view.dtype.itemsize):
            value = Unknown("the dump and the graph disagree about its shape")
        return view, value if isinstance(value, Unknown) else value.reshape(view.shape), self.written(use)

    def _pieced(self, view: View, writes: list[_Write], base: Value | None) -> Value | Unknown:
        parts = [view, *(part for part, _, _ in writes)]
        if not fits_canvas(*parts):
            return Unknown(f"it spans more than {MAX_CANVAS_ELEMENTS:,} elements")
        if any(part.dtype.itemsize != view.dtype.itemsize for part in parts):
            return Unknown("it was written as another type")
        values, known = Canvas(parts, f"u{view.dtype.itemsize}"), Canvas(parts)
        values[view][...], known[view][...] = bits(base.array if base else poisoned(1, view.dtype)), base is not None
        gaps = UNRECORDED if self.program.buffers[view.buffer].inferred else UNWRITTEN
        for part, value, wrote in writes:
            where = ... if wrote is None else wrote
            known[part][where] = not isinstance(value, Unknown)
            if isinstance(value, Unknown):
                gaps = value.reason
            else:
                values[part][where] = bits(value)[where]
        return Value(values[view].copy().view(view.dtype), None if known[view].all() else known[view].copy(), gaps)
