"""Who wrote which elements last, and what a view holds at a given step, from the Program and the Dump."""

from collections.abc import Callable, Container, Iterator
from functools import cached_property

import numpy as np
from msgspec import Struct

from simpler_nb.analysis.ordering.hazards import HOST, Conflict, find_conflicts
from simpler_nb.analysis.values.coverage import Coverage
from simpler_nb.machine import events
from simpler_nb.machine.dump import AFTER, BEFORE, Unknown
from simpler_nb.machine.execution import Execution
from simpler_nb.machine.observation import Observations
from simpler_nb.machine.trace import NEVER, State
from simpler_nb.program.dtypes import Array, Mask, bits, is_poison, poisoned
from simpler_nb.program.geometry.elements import MAX_CANVAS_ELEMENTS, Canvas, fits_canvas, project, shares_element
from simpler_nb.program.geometry.footprints import Footprints
from simpler_nb.program.geometry.view import EXTERNAL, View
from simpler_nb.program.records import Tag, Use


class Value(Struct, frozen=True):
    """`known` marks the elements that hold a real value (None for all), and `gaps` says why the others do not."""

    array: Array
    known: Mask | None = None
    gaps: str = ""

    @classmethod
    def of(cls, load: Callable[[], Array | Unknown]) -> "Value | Unknown":
        array = load()
        return array if isinstance(array, Unknown) else cls(array)


class Dataflow:
    def __init__(self, execution: Execution) -> None:
        self.execution, self.program = execution, execution.program
        self._writes: dict[int, tuple[Footprints, dict[View, list[Use]]]] = {}

    @property
    def observed(self) -> Observations | None:
        return self.execution.reference.observations if self.execution.reference else None

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage(self.program, self.observed)

    @cached_property
    def conflicts_by_buffer(self) -> dict[int, list[Conflict]]:
        by_buffer: dict[int, list[Conflict]] = {}
        for conflict in find_conflicts(self.program, self.observed):
            by_buffer.setdefault(conflict.view.buffer, []).append(conflict)
        return by_buffer

    def racers(self, task: int, view: View) -> Iterator[tuple[Conflict, int]]:
        """The conflicts on this view that the task is in, each with its earlier task."""
        for conflict in self.conflicts_by_buffer.get(view.buffer, ()):
            if conflict.arg != HOST and conflict.later == task and conflict.view == view:
                yield conflict, next(iter(conflict.earlier))
            elif conflict.earlier_view == view and task in conflict.earlier:
                yield conflict, task

    def writers(self, view: View) -> list[Use]:
        """The arguments through which tasks that ran may have written the view, in submission order."""
        program = self.program
        if view.buffer not in self._writes:
            footprints, by_view = self._writes[view.buffer] = Footprints(program.buffers[view.buffer]), {}
            for task, position in program.uses.get(view.buffer, ()):
                tag = program.tasks[task].args[position].tag
                may_write = tag.writes or (tag is Tag.NO_DEP and program.known.kernels)
                if may_write and task not in self.execution.trace.skipped:
                    by_view.setdefault(program.view_of(task, position), []).append((task, position))
            for written in by_view:
                footprints.add(written)
        footprints, by_view = self._writes[view.buffer]
        return sorted(use for written in footprints.overlapping(view) for use in by_view[written])

    def responsible(self, view: View, wrong: Mask | None) -> list[Use]:
        """The last writers of the wrong elements, then the tasks that were to write the rest of them but did not."""
        program, skipped = self.program, self.execution.trace.skipped
        writers = self.last_writers(view, wrong, self.writers(view))
        declared = [
            use
            for use in program.uses.get(view.buffer, ())
            if program.tasks[use[0]].args[use[1]].tag.writes and (use[0] in skipped or not writers)
            if shares_element(program.view_of(*use), view)
        ]
        if wrong is not None:
            declared = [use for use in declared if (project(program.view_of(*use), None, view) & wrong).any()]
        return [*writers, *declared[::-1]]

    def last_writers(self, view: View, chosen: Mask | None, candidates: list[Use]) -> list[Use]:
        """Of the candidates, in their order, those that were the last to write one of the chosen elements."""
        remaining, found = np.ones(view.shape, bool) if chosen is None else chosen.copy(), []
        for use in reversed(candidates):
            if not remaining.any():
                break
            written = self.program.view_of(*use)
            hit = remaining & project(written, self.written(use), view) if fits_canvas(written, view) else remaining
            if hit.any():
                found.append(use)
                remaining = remaining & ~hit
        return found[::-1]

    def written(self, use: Use) -> Mask | None:
        return self.observed.written(self.program.tasks[use[0]], use[1]) if self.observed else None

    def writers_by(self, view: View, step: int) -> list[Use]:
        """Those that have completed by this step, in order of completion."""
        trace = self.execution.trace
        done = sorted((trace.step_of(task, State.COMPLETED), task, arg) for task, arg in self.writers(view))
        return [(task, arg) for at, task, arg in done if at <= step]

    def feeders(self, start: list[Use], trusted: Container[Use]) -> set[int]:
        """These writers, and every task whose output reaches them other than through a trusted value."""
        found, stack = {task for task, _ in start}, [task for task, _ in start]
        while stack:
            task = self.program.tasks[stack.pop()]
            for position, arg in enumerate(task.args):
                trusted_input = arg.tag is Tag.INPUT and (task.index, position) in trusted
                if arg.view is None or arg.tag in (Tag.NEW, Tag.OUTPUT) or trusted_input:
                    continue
                earlier = [use for use in self.writers(arg.view) if use[0] < task.index]
                if len(earlier) > 1 and fits_canvas(arg.view):
                    earlier = self.last_writers(arg.view, self._read_part(task.index, position), earlier)
                fresh = {use[0] for use in earlier if use not in trusted} - found
                found |= fresh
                stack += fresh
        return found

    def record(self, task: int, arg: int, stage: str) -> Value | Unknown:
        array, view = self.execution.dump.array(task, arg, stage), self.program.tasks[task].args[arg].view
        if isinstance(array, Unknown):
            return array
        return Value(array) if view is None else self.without_unwritten(array, view, task + (stage == AFTER))

    def final(self, view: View) -> Value | Unknown:
        array = self.execution.dump.final(view)
        if isinstance(array, Unknown):
            return array
        if array is not None:
            unfinished = [
                task for task, _ in (self.writers(view) if self.execution.failure else ()) if not self._completed(task)
            ]
            if unfinished:
                return Unknown(f"the run stopped before {self.program.tasks[unfinished[0]].label} wrote it")
            return self.without_unwritten(array, view, len(self.program.tasks))
        racing = [c for c in self.conflicts_by_buffer.get(view.buffer, ()) if c.kind == "waw"]
        if not self.program.known.order and any(shares_element(conflict.view, view) for conflict in racing):
            return Unknown("its writers are unordered, and without timing it is not known which came last")
        return self.at_step(view, len(self.execution.trace))

    def at_step(self, view: View, step: int) -> Value | Unknown:
        """Rebuilt from the initial value and the records of the writers that have completed."""
        program, buffer = self.program, self.program.buffers[view.buffer]
        writers = self.writers_by(view, step)
        if not fits_canvas(view, *(program.view_of(*use) for use in writers)):
            return Unknown(f"it spans more than {MAX_CANVAS_ELEMENTS:,} elements")
        array, known = poisoned(view.shape, view.dtype), np.zeros(view.shape, bool)
        gaps = "no record holds them" if not program.known.kernels else "nobody has written them"
        if buffer.initial is not None:
            array[...], known[...] = view.on(buffer.initial) if buffer.owner == EXTERNAL else buffer.initial, True
        elif not writers and (seen := self._as_first_read(view)) is not None:
            return Value(seen)
        changes: list[tuple[int, View, Array | Unknown, Mask | None]] = [
            (self.execution.trace.step_of(use[0], State.COMPLETED), program.view_of(*use), *self._write_of(use))
            for use in self.last_writers(view, None, writers)
        ]
        for _, source, value, wrote in sorted([*changes, *self.host_writes(view, step)], key=lambda change: change[0]):
            covered = project(source, wrote, view)
            known[covered] = not isinstance(value, Unknown)
            if isinstance(value, Unknown):
                gaps = value.reason
            elif source == view:
                bits(array)[covered] = bits(value)[covered]
            else:
                canvas = Canvas((source, view), bits(array).dtype)
                canvas[source][...] = bits(value)
                bits(array)[covered] = canvas[view][covered]
        return Value(array, None if known.all() else known, gaps)

    def _completed(self, task: int) -> bool:
        return self.execution.trace.step_of(task, State.COMPLETED) != NEVER

    def _write_of(self, use: Use) -> tuple[Array | Unknown, Mask | None]:
        value, view = self.execution.dump.array(*use, AFTER), self.program.view_of(*use)
        if not isinstance(value, Unknown) and (value.size, value.itemsize) != (view.size, view.dtype.itemsize):
            value = Unknown("the dump and the graph disagree about its shape")
        return value if isinstance(value, Unknown) else value.reshape(view.shape), self.written(use)

    def host_writes(self, view: View, step: int) -> Iterator[tuple[int, View, Array, None]]:
        writes = [access for access in self.program.host_accesses.values() if access.writes]
        steps = np.flatnonzero(self.execution.trace.events["code"] == events.HOST_WRITE) + 1 if writes else ()
        for access, at in zip(writes, steps, strict=False):
            if at <= step and shares_element(access.view, view):
                yield int(at), access.view, np.full(1, access.value, view.dtype), None

    def _as_first_read(self, view: View) -> Array | None:
        """A capture knows an input only from the first task that was given it."""
        if self.program.known.kernels:
            return None
        first_write = min(self.writers(view), default=(len(self.program.tasks), 0))[0]
        for task, arg in self.program.uses.get(view.buffer, ()):
            if task <= first_write and self.program.view_of(task, arg) == view:
                seen = self.execution.dump.array(task, arg, BEFORE)
                return None if isinstance(seen, Unknown) or seen.shape != view.shape else seen
        return None

    def _read_part(self, task: int, position: int) -> Mask | None:
        confined = self.observed and (task, position) in self.observed.reads_only_what_it_writes
        return self.written((task, position)) if confined else None

    def without_unwritten(self, array: Array, view: View, before_task: int) -> Value:
        if not self.program.known.kernels and view.dtype.kind == "b" and (poison := is_poison(array)).any():
            return Value(array, ~poison, "nobody wrote them")  # no kernel writes that byte as a bool
        defined = self.execution.reference is None or self.program.buffers[view.buffer].initial is not None
        if defined or not (poison := is_poison(array)).any():
            return Value(array)
        unwritten = poison & self.coverage.unwritten(view, before_task)
        return Value(array, ~unwritten, "nobody wrote them") if unwritten.any() else Value(array)
