"""What the debugger shows of one task, one edge or one argument's value."""

from typing import Any

import numpy as np

from simpler_nb.analysis.inner import nesting_of
from simpler_nb.analysis.ordering.pairs import Site
from simpler_nb.analysis.ordering.why import why
from simpler_nb.analysis.values.dataflow import Dataflow, Value
from simpler_nb.analysis.values.difference import Tolerance
from simpler_nb.analysis.values.verdict import FINAL, Verdict
from simpler_nb.display.cards.footprint import footprint_image
from simpler_nb.display.cards.planes import Cut, Planes
from simpler_nb.display.debugger.columns import source_json
from simpler_nb.machine.dump import AFTER, BEFORE, Unknown
from simpler_nb.machine.trace import NEVER, State
from simpler_nb.program.dtypes import Array, dtype_label
from simpler_nb.program.geometry.elements import Canvas, fits_canvas, project
from simpler_nb.program.geometry.view import View
from simpler_nb.program.records import Tag, Use
from simpler_nb.program.spelling import spell_view

MOST_CELLS = 256
MOST_SHOWN_ELEMENTS = 1 << 26
AT_STEP = "at"  # a stage: rebuilt from the writers that have completed
Moment = tuple[int, int, str, int]  # task, argument, stage, step (for AT_STEP)


class Inspector:
    def __init__(self, flow: Dataflow, comparison: Verdict | None) -> None:
        self._flow, self._program, self._trace = flow, flow.program, flow.execution.trace
        self._tolerance = comparison.tolerance if comparison else Tolerance()
        given = [item for item in comparison.items if item.source != "submission order"] if comparison else []
        self._recorded = {(item.task, item.arg, item.stage): item for item in given}
        self._finals = [item for item in given if item.stage == FINAL]
        self._latest: tuple[Moment, Planes | Unknown, str] | None = None

    def task(self, index: int) -> dict[str, Any]:
        program, task = self._program, self._program.tasks[index]
        facts = [program.lanes[task.lane] if program.lanes else task.kind.upper() if task.runs_kernel else task.kind]
        facts += [f"kernel {task.kernel_name}"] if task.runs_kernel and task.kernel_name != task.name else []
        facts += [f"{task.blocks:,} blocks"] if task.blocks > 1 else []
        facts += ["manual scope"] * task.manual + ["inferred from the edges"] * task.inferred
        scalars = task.scalars or [
            record.load() for record in self._flow.execution.dump.of_task(index) if not record.shape
        ]
        return {
            "facts": facts,
            "hasPipes": nesting_of(task) is not None,
            "id": str(task.id),
            "source": source_json(task.source),
            "producers": list(task.producers),
            "consumers": list(program.consumers[index]),
            "scalars": ["?" if isinstance(value, Unknown) else str(value) for value in scalars[:16]],
            "args": [self._argument(index, position) for position in range(len(task.args))],
        }

    def edge(self, pred: int, succ: int) -> dict[str, Any]:
        program, first, last = self._program, self._program.tasks[pred], self._program.tasks[succ]
        rows = [edge for edge in last.edges if edge.pred == pred and 0 <= edge.arg < len(last.args)]
        sites = []
        if rows and (view := last.args[rows[0].arg].view):
            written = rows[0].producer_view or program.buffers[view.buffer].whole
            sites = [Site(first.label, None, "", written), Site(last.label, None, "", view)]
        lines = why(program, pred, succ)[1]
        return {"lines": lines, "picture": footprint_image(program, sites), "arg": rows[0].arg if rows else None}

    def tensor(self, moment: Moment, cut: Cut | None) -> dict[str, Any]:
        if self._latest is None or self._latest[0] != moment:
            self._latest = (moment, *self._planes(moment))
        _, planes, golden = self._latest
        if isinstance(planes, Unknown):
            return {"unknown": f"This value is not known: {planes.reason}."}
        return planes.cut(cut, MOST_CELLS) | {"golden": golden}

    def write_steps(self, view: View) -> list[int]:
        steps = {self._trace.step_of(task, State.COMPLETED) for task, _ in self._flow.writers(view)}
        return sorted((steps | {change[0] for change in self._flow.host_writes(view, NEVER)}) - {NEVER})

    def _argument(self, index: int, position: int) -> dict[str, Any]:
        arg = self._program.tasks[index].args[position]
        shown = {"tag": arg.tag.spelling, "writes": arg.tag.writes, "name": "unknown", "layout": "", "changes": []}
        if arg.view is not None:
            shown["name"] = spell_view(self._program, arg.view)
            shown["layout"] = f"{dtype_label(arg.view.dtype)}{list(arg.view.shape)}"
            shown["changes"] = self._changes(index, position, arg.view)
        stages = {record.stage for record in self._flow.execution.dump.of_task(index) if record.arg == position}
        return shown | {"stages": [stage for stage in (BEFORE, AFTER) if stage in stages]}

    def _changes(self, index: int, position: int, view: View) -> list[tuple[int, Moment]]:
        """From each step on, the moment that holds the view's value. A record is best: it has a golden value."""
        moments: dict[int, Moment] = {step: (index, position, AT_STEP, step) for step in (0, *self.write_steps(view))}
        for task, arg in self._flow.writers(view):
            if (
                self._program.view_of(task, arg) == view
                and (step := self._trace.step_of(task, State.COMPLETED)) in moments
            ):
                moments[step] = (task, arg, AFTER, 0)
        is_input = self._program.tasks[index].args[position].tag is Tag.INPUT
        done = self._trace.step_of(index, State.COMPLETED)
        if is_input and done != NEVER and self._flow.execution.dump.find(index, position, BEFORE):
            moments[done] = (index, position, BEFORE, 0)  # what it really saw, even from reused memory
        return sorted(moments.items())

    def _planes(self, moment: Moment) -> tuple[Planes | Unknown, str]:
        index, position, stage, step = moment
        flow, view = self._flow, self._program.tasks[index].args[position].view
        if view is not None and view.size > MOST_SHOWN_ELEMENTS:
            return Unknown(f"it has more than the {MOST_SHOWN_ELEMENTS:,} elements that can be shown"), ""
        got = flow.at_step(view, step) if view and stage == AT_STEP else flow.record(index, position, stage)
        if isinstance(got, Unknown) or not got.array.size:
            return got if isinstance(got, Unknown) else Unknown("the view is empty"), ""
        if view is None or view.shape != got.array.shape:
            return Planes(got, None, self._tolerance), ""
        if stage == AT_STEP:
            nothing_yet = got.known is not None and not got.known.any()
            if nothing_yet and not self._program.known.orchestration:
                return Unknown(got.gaps.replace("them", "it")), ""
            is_output = self._program.tasks[index].args[position].tag.writes
            if (nothing_yet or is_output) and step < self._trace.step_of(index, State.COMPLETED):
                want, source = self._golden(index, position, AFTER if is_output else BEFORE, view)
                return Planes(got, want, None, self._writers(view, step)), source
            want, source = self._golden_at(view, step)
        else:
            want, source = self._golden(index, position, stage, view)
            step = self._trace.step_of(index, State.COMPLETED) - (stage == BEFORE)
        return Planes(got, want, self._tolerance, self._writers(view, step)), source

    def _golden(self, index: int, position: int, stage: str, view: View) -> tuple[Value | None, str]:
        item, reference = self._recorded.get((index, position, stage)), self._flow.execution.reference
        if item and not isinstance(given := item.want(), Unknown) and given.shape == view.shape:
            return Value(given), item.source
        if final := self._final_golden(
            view, [use for use in self._flow.writers(view) if use[0] >= index + (stage == AFTER)]
        ):
            return final, "golden"
        intended = reference.dump.array(index, position, stage) if reference else Unknown("")
        if isinstance(intended, Unknown):
            return None, ""
        return self._flow.without_unwritten(intended, view, index + (stage == AFTER)), "submission order"

    def _golden_at(self, view: View, step: int) -> tuple[Value | None, str]:
        """Between records, only an input that nobody writes and a final value have a golden."""
        flow, writers = self._flow, self._flow.writers(view)
        done = set(flow.writers_by(view, step))
        if final := self._final_golden(view, [use for use in writers if use not in done]):
            return final, "golden"
        reference, settled = flow.execution.reference, step >= max(self.write_steps(view), default=0)
        intended = reference.dump.final(view) if reference and settled else None
        if intended is None or isinstance(intended, Unknown):
            return None, ""
        return flow.without_unwritten(intended, view, len(self._program.tasks)), "submission order"

    def _final_golden(self, view: View, later_writers: list[Use]) -> Value | None:
        """The user's golden for the elements of this view that nothing writes again."""
        for item in self._finals:
            if item.view and item.view.buffer == view.buffer and fits_canvas(item.view, view):
                want, known = item.want(), project(item.view, None, view)
                for use in later_writers:
                    known = known & ~project(self._program.view_of(*use), self._flow.written(use), view)
                if known.any() and not isinstance(want, Unknown):
                    canvas = Canvas((item.view, view), want.dtype)
                    canvas[item.view][...] = want
                    return Value(canvas[view], known)
        return None

    def _writers(self, view: View, step: int) -> Array | int:
        flow = self._flow
        last = flow.last_writers(view, None, flow.writers_by(view, step))
        if not last or (len(last) == 1 and self._program.view_of(*last[0]) == view and flow.written(last[0]) is None):
            return last[0][0] if last else -1
        writers = np.full(view.shape, -1, np.int32)
        for use in last:
            if fits_canvas(written := self._program.view_of(*use), view):
                writers[project(written, flow.written(use), view)] = use[0]
        return writers
