"""Which value the tensor pane shows at each step, and at each stage of a task."""

from bisect import bisect_left, bisect_right
from functools import lru_cache

import numpy as np

from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.model.dtypes import Array
from simpler_nb.model.dump import AFTER, BEFORE
from simpler_nb.model.geometry.elements import Canvas, fits_canvas
from simpler_nb.model.geometry.view import View
from simpler_nb.model.labels import format_view
from simpler_nb.model.program import Use
from simpler_nb.model.trace import NEVER, State
from simpler_nb.render.debugger.panes.compared import Compared
from simpler_nb.render.debugger.panes.details import Views
from simpler_nb.render.messages import ArgumentStages, Moment, TaskStages, ViewHistory

AT_STEP = "at"  # a stage: rebuilt from the writers that have completed
AHEAD = "ahead"  # a stage: as it is just before its task writes it, beside what it should come to
BY_HOST = -2  # in place of a task that wrote an element; -1 is for none
_MOST_FINALS = 4


class Moments:
    """Works out which value a view holds at each step.

    `effort` counts the writers that have been looked at, so that a caller can stop before the work grows too large.
    """

    def __init__(self, flow: Dataflow, compared: Compared, views: Views) -> None:
        self._flow, self._compared, self._views = flow, compared, views
        self._program, self._trace, self._dump = flow.program, flow.execution.trace, flow.execution.dump
        self._writes, self.history = lru_cache(4096)(self._find_writes), lru_cache(4096)(self._find_history)
        self.effort = 0

    def write_steps(self, view: View) -> list[int]:
        """List the steps at which a view is written."""
        by_host = {change[0] for change in self._flow.host_writes(view, NEVER)}
        return sorted({step for step, _ in self._writes(view)} - {NEVER} | by_host)

    def stages(self, task: int) -> TaskStages:
        """List the values that can be shown for each argument of a task."""
        dumped = {(record.arg, record.stage) for record in self._dump.of_task(task)}
        return TaskStages([self._stages(task, arg, dumped) for arg in range(len(self._program.tasks[task].args))])

    def recorded_at(self, task: int, stage: str) -> int:
        """Return the step whose values a task's record at this stage holds.

        A modelled kernel reads and writes at the moment when it ends. A real one is dumped when it is dispatched.
        """
        completed = self._trace.step_of(task, State.COMPLETED)
        if stage == AFTER:
            return completed
        if self._trace.measured or completed == NEVER:
            return self._trace.step_of(task, State.RUNNING)
        return completed - 1

    def changes_before_reading(self, task: int, arg: int) -> bool:
        """Whether an argument is written between its task's dispatch and the moment when the kernel reads it."""
        view = self._program.tasks[task].args[arg].view
        dispatched, read = self._trace.step_of(task, State.RUNNING), self.recorded_at(task, BEFORE)
        if view is None or dispatched >= read:
            return False
        steps = self.history(self._views.key(task, arg)).steps
        return bisect_right(steps, dispatched) < bisect_right(steps, read)

    def before_writing(self, task: int, arg: int) -> Moment:
        """Name the value that an argument has just before its task writes it."""
        history = self.history(self._views.key(task, arg))
        return history.moments[max(bisect_left(history.steps, self._trace.step_of(task, State.COMPLETED)) - 1, 0)]

    def writers(self, view: View, step: int) -> Array | int:
        """The task that last wrote each element, or BY_HOST; or one for all of them."""
        tasks = self._last_tasks(view, step)
        by_host = [(at, part) for at, part, _, _ in self._flow.host_writes(view, step)]
        views = [view, *(part for _, part in by_host)]
        if not by_host or not fits_canvas(*views) or any(part.dtype.itemsize != view.dtype.itemsize for part in views):
            return tasks
        host_steps = Canvas(views, np.int64)
        for at, part in by_host:
            host_steps[part][...] = at
        task_steps = np.append(self._trace.milestones[State.COMPLETED - 1], 0)[tasks]  # the last is for no task
        return np.where(host_steps[view] > task_steps, BY_HOST, tasks).astype(np.int32)

    def _last_tasks(self, view: View, step: int) -> Array | int:
        writes, painted = self._writes(view), list[tuple[Use, View]]()
        for position in reversed(range(bisect_right(writes, min(step, NEVER - 1), key=lambda write: write[0]))):
            use = writes[position][1]
            painted.append((use, self._program.view_of(*use)))
            if painted[-1][1] == view and self._flow.written(use) is None:
                if len(painted) == 1:
                    return use[0]
                break
        self.effort += len(painted)
        views = [view, *(written for _, written in painted)]
        if not painted or not fits_canvas(*views):
            return painted[0][0][0] if painted else -1
        canvas = Canvas(views, np.int32)
        for use, written in reversed(painted):
            chosen = self._flow.written(use)
            canvas[written][... if chosen is None else chosen] = use[0] + 1
        return canvas[view] - 1

    def count_rebuilding(self, view: View) -> None:
        """Add the cost of piecing this view together to `effort`."""
        self.effort += len(self._writes(view))

    def _find_writes(self, view: View) -> list[tuple[int, Use]]:
        writes = sorted((self._trace.step_of(use[0], State.COMPLETED), use) for use in self._flow.writers(view))
        self.effort += len(writes)
        return writes

    def _find_history(self, key: Use) -> ViewHistory:
        """A record is better than a rebuilt value, and in the end the final value that was compared is best."""
        view = self._program.view_of(*key)
        writes = self._writes(view)
        moments = {step: Moment(*key, AT_STEP, step) for step in (0, *self.write_steps(view))}
        for step, use in writes:
            if step in moments and self._program.view_of(*use) == view and self._dump.find(*use, AFTER):
                moments[step] = self._recorded(*use, AFTER)
        if len(moments) == 1 and self._compared.of_argument(*key, BEFORE) >= 0:
            moments[0] = self._recorded(*key, BEFORE)
        last, final = max(moments), self._compared.final_holding(view)
        if final >= 0 and all(step != NEVER for step, _ in writes):
            whole = self._compared.items[final].view == view
            moments[last] = self._compared.moment(final) if whole else Moment(*key, AT_STEP, last, final)
        return ViewHistory(list(moments), list(moments.values()))

    def _recorded(self, task: int, arg: int, stage: str) -> Moment:
        return Moment(task, arg, stage, 0, self._compared.of_argument(task, arg, stage))

    def _before(self, task: int, arg: int) -> list[tuple[str, Moment]]:
        """List an argument's values before its task writes it. In a race, there are two."""
        record = self._recorded(task, arg, BEFORE)
        if not self.changes_before_reading(task, arg):
            return [("Before dispatch", record)]
        history = self.history(self._views.key(task, arg))
        at_dispatch = history.moments[bisect_right(history.steps, self._trace.step_of(task, State.RUNNING)) - 1]
        return [("Before dispatch", at_dispatch), ("As the kernel read it", record)]

    def _stages(self, task: int, arg: int, dumped: set[tuple[int, str]]) -> ArgumentStages:
        argument, compared = self._program.tasks[task].args[arg], self._compared
        stages = self._before(task, arg) if (arg, BEFORE) in dumped else []
        if (arg, AFTER) in dumped:
            stages.append(("After completion", self._recorded(task, arg, AFTER)))
        if (view := argument.view) is None:
            return ArgumentStages(stages, None)
        finals = compared.finals(view)[:_MOST_FINALS]
        for number in finals:
            item = compared.items[number]
            which = f" {format_view(self._program, item.view)}" if item.view and item.view != view else ""
            source = f" ({item.source})" if len(finals) > 1 else ""
            stages.append((f"Final{which}{source}", compared.moment(number)))
        expected = compared.of_argument(task, arg, AFTER)
        if argument.tag.writes and finals and (writes := self._writes(view)) and writes[-1][1] == (task, arg):
            expected = final if (final := compared.final_holding(view)) >= 0 else expected
        return ArgumentStages(stages, Moment(task, arg, AHEAD, 0, expected) if expected >= 0 else None)
