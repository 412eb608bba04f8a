"""Finds which tasks write a view, which of them wrote it last, and which tasks a value was computed from."""

from bisect import bisect_left
from collections.abc import Container, Iterable, Iterator
from functools import cached_property

import numpy as np

from simpler_nb.analysis.ordering.hazards import find_conflicts
from simpler_nb.analysis.ordering.lifetimes import lifetimes_of
from simpler_nb.analysis.ordering.pairs import pair_of
from simpler_nb.backends.backend import Backend
from simpler_nb.model.accesses import Accesses, ArgumentAccess
from simpler_nb.model.dtypes import Mask, bits
from simpler_nb.model.dump import AFTER, BEFORE, Unknown
from simpler_nb.model.geometry.elements import Canvas, fits_canvas, project, shares_element
from simpler_nb.model.geometry.footprints import Footprints
from simpler_nb.model.geometry.spans import NO_SPANS, Spans
from simpler_nb.model.geometry.view import EXTERNAL, View
from simpler_nb.model.program import Tag, TaskRecord, Use
from simpler_nb.model.trace import State
from simpler_nb.simulator.execution import Execution


class Writers:
    """Answers questions about which tasks write what in one run."""

    def __init__(self, execution: Execution, backend: Backend | None = None) -> None:
        self.execution, self.program, self.backend = execution, execution.program, backend
        self._by_view: dict[int, tuple[Footprints, dict[View, list[Use]]]] = {}
        self._writers: dict[View, list[Use]] = {}

    @cached_property
    def accesses(self) -> Accesses:
        """What the kernels read and write.

        If the kernels can be run, they are run and observed, which is slow. Otherwise this comes from the saved run, or
        from the dump.
        """
        if self.backend:
            return self.backend.observe()
        return self.execution.accesses or Accesses(self.program, arguments=self._own_dumped_writes())

    @cached_property
    def dumped_writes(self) -> dict[Use, Mask]:
        """The elements of Input and NoDep arguments that the dump shows changing.

        Used when kernels cannot be observed.
        """
        if self.program.known.kernels or not self.program.known.values:
            return {}
        found = {}
        for task in self.program.tasks:
            after = {r.arg for r in self.execution.dump.of_task(task.index) if r.stage == AFTER}
            for position, arg in enumerate(task.args):
                if position in after and arg.view and not arg.tag.writes and not self.dumped_early(task):
                    changed = self.changed(task.index, position)
                    own = (other.view for other in task.args if other.tag.writes and other.view)
                    if changed is not None and changed.any() and not any(shares_element(v, arg.view) for v in own):
                        found[task.index, position] = changed
        return found

    def _own_dumped_writes(self) -> dict[Use, ArgumentAccess]:
        """Return the dumped writes, except those that a racing task, the host or reused memory could have caused."""
        program, found = self.program, dict(self.dumped_writes)
        if not found or self.execution.dump.distrust:
            return {}
        for conflict in find_conflicts(program):
            if conflict.kind == "raw":
                found.pop((conflict.later, conflict.arg), None)
            elif conflict.kind == "war":
                for task in conflict.earlier:
                    found.pop((task, pair_of(program, conflict, task).earlier.arg), None)
        if self.execution.heap_reused and any(use.after_scope for use in lifetimes_of(program).stale):
            found = {
                u: mask for u, mask in found.items() if program.buffers[program.view_of(*u).buffer].owner == EXTERNAL
            }
        return {
            u: ArgumentAccess("dumped", None, Spans.of_mask(program.view_of(*u), mask)) for u, mask in found.items()
        }

    def dumped_early(self, task: TaskRecord) -> bool:
        """Return whether a task's inputs may have been dumped before its producers ended, as happens with early
        dispatch.
        """
        producers = [self.program.tasks[p] for p in task.producers if self.program.tasks[p].runs_kernel]
        return bool(producers) and (task.early or any(producer.early for producer in producers))

    def changed(self, task: int, arg: int) -> Mask | None:
        """Return a mask of the elements of an argument that differ before and after the task.

        Return None if a record is missing.
        """
        before, after = (self.execution.dump.array(task, arg, stage) for stage in (BEFORE, AFTER))
        if isinstance(before, Unknown) or isinstance(after, Unknown) or before.shape != after.shape:
            return None
        view = self.program.tasks[task].args[arg].view
        return np.asarray(bits(before) != bits(after)) if view and view.shape == after.shape else None

    def writers(self, view: View) -> list[Use]:
        """List the arguments through which tasks that ran may have written the view, in submission order."""
        if view.buffer not in self._by_view:
            footprints, by_view = self._by_view[view.buffer] = Footprints(self.program.buffers[view.buffer]), {}
            for use in filter(self._may_write, self.program.uses.get(view.buffer, ())):
                by_view.setdefault(self.program.view_of(*use), []).append(use)
            for written in by_view:
                footprints.add(written)
        if view not in self._writers:
            footprints, by_view = self._by_view[view.buffer]
            self._writers[view] = sorted(use for written in footprints.overlapping(view) for use in by_view[written])
        return self._writers[view]

    def written(self, use: Use) -> Mask | None:
        """Return a mask of the elements that a task wrote through an argument. None means all of them."""
        task = self.program.tasks[use[0]]
        if task.index in self.accesses.ran:
            return self.accesses.written(task, use[1])
        return None if task.args[use[1]].tag.writes else self.changed(*use)

    def writers_by(self, view: View, step: int) -> list[Use]:
        """List the writers of a view that have completed by a step, in order of completion."""
        trace = self.execution.trace
        done = sorted((trace.step_of(task, State.COMPLETED), task, arg) for task, arg in self.writers(view))
        return [(task, arg) for at, task, arg in done if at <= step]

    def last_writers(
        self, view: View, chosen: Mask | None, candidates: list[Use], stop: int | None = None
    ) -> list[Use]:
        """List the writers in `candidates[:stop]` that were the last to write at least one of the `chosen` elements."""
        whole, found = self.program.buffers[view.buffer].whole, []
        if not fits_canvas(view, whole):
            return candidates[:stop]
        open_cells = Canvas((view, whole))
        open_cells[view][...] = True if chosen is None else chosen
        remaining = view.size if chosen is None else int(np.count_nonzero(chosen))
        for position in reversed(range(len(candidates) if stop is None else stop)):
            if not remaining:
                break
            use = candidates[position]
            written, wrote = self.program.view_of(*use), self.written(use)
            if written.dtype.itemsize != view.dtype.itemsize or written.offset + written.extent > len(open_cells.cells):
                found.append(use)
            elif (hit := open_cells[written] & (True if wrote is None else wrote)).any():
                found.append(use)
                remaining -= int(np.count_nonzero(hit))
                open_cells[written][hit] = False
        return found[::-1]

    def sources(self, task: int, view: View) -> list[Use]:
        """List the writers whose values a task finds in this view, in submission order."""
        writers = self.writers(view)
        stop = bisect_left(writers, (task, -1))
        return writers[:stop] if stop < 2 else self.last_writers(view, None, writers, stop)

    def responsible(self, view: View, wrong: Mask | None) -> list[Use]:
        """List the last writers of the wrong elements, and then the tasks that should have written them but did not."""
        program, skipped = self.program, self.execution.trace.skipped
        writers = self.last_writers(view, wrong, self.writers(view))
        declared = [
            use
            for use in program.uses.get(view.buffer, ())
            if program.tasks[use[0]].args[use[1]].tag.writes and (use[0] in skipped or not writers)
            if shares_element(program.view_of(*use), view)
            if wrong is None or (project(program.view_of(*use), None, view) & wrong).any()
        ]
        return [*writers, *declared[::-1]]

    def unclaimed(self, view: View) -> Mask:
        """Return a mask of the elements that are outside every view that a task or the orchestration could write."""
        program = self.program
        uses = [
            use for use in program.uses.get(view.buffer, ()) if program.tasks[use[0]].args[use[1]].tag is not Tag.INPUT
        ]
        parts = {program.view_of(*use) for use in (*uses, *self.writers(view))}
        parts |= {a.view for a in program.host_accesses.values() if a.writes and a.view.buffer == view.buffer}
        if not fits_canvas(view, *parts) or any(part.dtype.itemsize != view.dtype.itemsize for part in parts):
            return np.zeros(view.shape, bool)
        canvas = Canvas((view, *parts))
        for part in parts:
            canvas[part][...] = True
        return np.asarray(~canvas[view])

    def upstream_tasks(
        self, start: Iterable[int], right: Container[Use], right_inputs: Container[Use] = ()
    ) -> set[int]:
        """Return the `start` tasks and every task that they depend on for data.

        The search stops at the outputs in `right` and the inputs in `right_inputs`, which are known to be correct.
        """
        found = set(start)
        stack = list(found)
        while stack:
            task = self.program.tasks[stack.pop()]
            for position, view in inputs_of(task):
                if (task.index, position) not in right_inputs:
                    touched = self.accesses.touched.get((task.index, position))
                    views = [part for part, _ in touched] if touched else [view]
                    sources = (use for v in views for use in self.sources(task.index, v) if use not in right)
                    recorded = self.accesses.recorded  # a real kernel may be seen to write nothing through an argument
                    fresh = {u[0] for u in sources if u not in recorded or recorded[u].written != NO_SPANS} - found
                    found |= fresh
                    stack += fresh
        return found

    def _may_write(self, use: Use) -> bool:
        """Return whether a task may write an argument. A NoDep argument may be written, unless it was dumped as an
        input only.
        """
        tag, dump = self.program.tasks[use[0]].args[use[1]].tag, self.execution.dump
        if use[0] in self.execution.trace.skipped:
            return False
        if tag is Tag.NO_DEP and not self.program.known.kernels:
            return dump.find(*use, AFTER) is not None or dump.find(*use, BEFORE) is None
        return tag is not Tag.INPUT or use in self.dumped_writes


def inputs_of(task: TaskRecord) -> Iterator[tuple[int, View]]:
    """Yield the position and view of everything that a task may read. Its predicate has position -1."""
    if task.predicate:
        yield -1, task.predicate.view
    for position, arg in enumerate(task.args):
        if arg.view is not None and arg.tag not in (Tag.NEW, Tag.OUTPUT):
            yield position, arg.view
