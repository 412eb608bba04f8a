"""Tracks which elements are out of date on the host and on the device while a plan runs."""

import numpy as np

from simpler_nb.codegen.offload.plan_program import PlanProgram
from simpler_nb.codegen.offload.planning import DEVICE, HOST, Schedule
from simpler_nb.model.dtypes import Array
from simpler_nb.model.geometry.view import View


class Freshness:
    """Tracks which elements of each buffer are stale on the host and on the device.

    `stale[buffer][side]` is a mask that is true where the other side holds a newer value.
    """

    def __init__(self, schedule: Schedule, plan: PlanProgram) -> None:
        self._schedule, self._tasks = schedule, plan.program.tasks
        self._home = {device_copy: buffer for buffer, device_copy in plan.device_copies.items()}
        self.stale: dict[int, tuple[Array, Array]] = {}
        for index in plan.device_copies:
            buffer = schedule.recording.buffers[index]
            self.stale[index] = np.zeros(buffer.size, bool), np.full(buffer.size, buffer.initial is not None)

    def moves_data(self, position: int) -> bool:
        """Return whether the step at this position reads or writes values. Allocs, frees and removed copies do not."""
        return self._schedule.steps[position].kind not in ("alloc", "free") and position not in self._schedule.skipped

    def sides(self, view: View) -> tuple[Array, Array] | None:
        """Return the view's stale masks on its own side and on the other side, or None if it has no device copy."""
        side = DEVICE if view.buffer in self._home else HOST
        masks = self.stale.get(self._home.get(view.buffer, view.buffer))
        flags = View(0, view.offset, view.shape, view.strides, np.dtype(bool))
        return (flags.on(masks[side]), flags.on(masks[1 - side])) if masks and view.size else None

    def complete(self, position: int) -> None:
        """Update the masks for a finished step. A write makes the other side stale, unless it was copied from there."""
        if not self.moves_data(position):
            return
        for arg in self._tasks[position].args:
            if arg.view and arg.tag.writes and (sides := self.sides(arg.view)):
                own, other = sides
                own[...] = False
                other[...] = not self._schedule.steps[position].atoms  # only copies have atoms
