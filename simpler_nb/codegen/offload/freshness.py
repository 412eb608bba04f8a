"""Which elements of each twinned buffer are stale on which side, as a plan's steps complete one by one."""

import numpy as np

from simpler_nb.codegen.offload.plan_program import PlanProgram
from simpler_nb.codegen.offload.planning import DEVICE, HOST, Schedule
from simpler_nb.model.dtypes import Array
from simpler_nb.model.geometry.view import View


class Freshness:
    """`stale[buffer][side]` is true where the other side holds a newer value."""

    def __init__(self, schedule: Schedule, plan: PlanProgram) -> None:
        self._schedule, self._tasks = schedule, plan.program.tasks
        self._home = {twin: buffer for buffer, twin in plan.twins.items()}
        self.stale: dict[int, tuple[Array, Array]] = {}
        for index in plan.twins:
            buffer = schedule.recording.buffers[index]
            self.stale[index] = np.zeros(buffer.size, bool), np.full(buffer.size, buffer.initial is not None)

    def moves_data(self, position: int) -> bool:
        return self._schedule.steps[position].kind not in ("alloc", "free") and position not in self._schedule.skipped

    def sides(self, view: View) -> tuple[Array, Array] | None:
        """The view's flags on its own side and on the other; None if its buffer has one side only."""
        side = DEVICE if view.buffer in self._home else HOST
        masks = self.stale.get(self._home.get(view.buffer, view.buffer))
        flags = View(0, view.offset, view.shape, view.strides, np.dtype(bool))
        return (flags.on(masks[side]), flags.on(masks[1 - side])) if masks and view.size else None

    def complete(self, position: int) -> None:
        """A write makes the other side stale, unless it is a copy from there."""
        for arg in self._tasks[position].args if self.moves_data(position) else ():
            if arg.view and arg.tag.writes and (sides := self.sides(arg.view)):
                sides[0][...], sides[1][...] = False, not self._schedule.steps[position].atoms
