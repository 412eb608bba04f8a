"""A schedule as a Program: each step is a task on the host or on a stream, and each twin is a buffer of its own.

The host's buffers keep the numbers that they have in the recording.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec.structs import replace

from simpler_nb.analysis.sync.lane_builder import LaneBuilder, copy_into
from simpler_nb.backends.numpy.calls import call_kernel, lanes_of
from simpler_nb.codegen.offload.planning import DEVICE, HOST, Schedule, StepRecord
from simpler_nb.codegen.offload.work import READ, WRITE, Job
from simpler_nb.model.dtypes import Array, bits, poison_bits
from simpler_nb.model.geometry.atoms import enclosing
from simpler_nb.model.geometry.view import EXTERNAL, View
from simpler_nb.model.labels import format_view
from simpler_nb.model.program import Arg, HostAccess, Predicate, Program, Tag, TaskRecord
from simpler_nb.support.text import listing

_TAG_OF_USE = {0: Tag.NO_DEP, READ: Tag.INPUT, WRITE: Tag.OUTPUT, READ | WRITE: Tag.INOUT}
_BOOKKEEPING_TICKS = 0.25


def lane_names(schedule: Schedule) -> list[str]:
    return ["host", *(f"stream {number}" for number in range(schedule.streams))]


def step_name(schedule: Schedule, step: StepRecord) -> str:
    if step.buffer >= 0:
        return f"{step.kind} {schedule.recording.buffer_name(step.buffer)}"
    if step.job is None:
        return "exit"
    op = step.job.op
    if isinstance(op, HostAccess):
        return "g.write" if op.writes else "g.read"
    return f"predicate of {op.name}" if step.job.decides else op.name


def step_reason(schedule: Schedule, step: StepRecord) -> str:
    """Why the step exists."""
    op = step.job.op if step.job else None
    label = op.label if op else "the caller"
    user = f"`{op.name}`" if isinstance(op, TaskRecord) else label
    if step.atoms:
        parts = listing([format_view(schedule.recording, view) for view in schedule.copied(step)], most=2)
        side = "device" if step.kind == "upload" else "host"
        return f"{user} needs {parts}, which is stale on the {side}"
    if step.job and step.job.decides:
        return f"the host decides whether {user} runs"
    return {
        "alloc": f"{user} is its first user on the device",
        "free": "the device has no further use for it",
        "kernel": f"it runs the graph's {label} on the device",
        "host": f"it runs the graph's {label} on the host",
        "exit": "the caller gets its tensors back once every step is done",
    }[step.kind]


def run_job(job: Job, *arrays: Array) -> None:
    """Any arrays beyond the job's own only declare a widened footprint."""
    op = job.op
    if isinstance(op, HostAccess):
        if op.writes:
            arrays[0][0] = op.value
        return
    for block in range(op.blocks):
        for kernel, lane in lanes_of(op):
            call_kernel(op, kernel, arrays[: len(job.views)], block, lane)


class PlanProgram:
    """`device_copies` maps a host buffer to its twin, and `at_exit` a downloaded one to what the caller finds in it."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule, recording = schedule, schedule.recording
        builder = self._builder = LaneBuilder("offload", lane_names(schedule))
        for buffer in recording.buffers:
            builder.add_buffer(recording.buffer_name(buffer.index), buffer.shape, buffer.dtype, buffer.initial)
        self.device_copies: dict[int, int] = {}
        self.at_exit: dict[int, int] = {}
        self._decision: Predicate | None = None  # of the task that comes next
        waits: dict[int, list[int]] = defaultdict(list)
        for producer, consumer in schedule.waits:
            waits[consumer].append(producer)
        latest: dict[int, int] = {}  # on each lane
        for position, step in enumerate(schedule.steps):
            before = latest.get(step.lane, -1)
            follows = [earlier for earlier in (before, max(before, latest.get(HOST, -1))) if earlier >= 0]
            function, args = self._work_of(step)
            name, op = step_name(schedule, step), step.job.op if step.job else None
            if position in schedule.skipped:
                name, function = f"{name} (removed)", lambda *arrays: None
            task = op if isinstance(op, TaskRecord) and step.job and not step.job.decides and step.buffer < 0 else None
            builder.add_task(
                name,
                step.lane,
                function,
                args,
                [*follows, *waits[position]],
                op.source if op else None,
                task.cost if task else 1.0 if step.atoms else _BOOKKEEPING_TICKS,
                self._decision if task and task.predicate else None,
            )
            latest[step.lane] = position
        self.program: Program = builder.program()

    def _work_of(self, step: StepRecord) -> tuple[Callable[..., None], list[Arg]]:
        buffers, job = self._builder.buffers, step.job
        if step.kind == "exit":
            downloaded = {step.buffer for step in self._schedule.steps if step.kind == "download"}
            owed = [buffers[at] for at in sorted(downloaded) if self._schedule.recording.buffers[at].owner == EXTERNAL]
            found = [self._builder.add_buffer(f"{buffer.name} at exit", buffer.shape, buffer.dtype) for buffer in owed]
            self.at_exit = {buffer.index: copy.index for buffer, copy in zip(owed, found, strict=True)}
            return copy_into, [*(Arg(Tag.OUTPUT, b.whole) for b in found), *(Arg(Tag.INPUT, b.whole) for b in owed)]
        if step.kind == "alloc":
            host = buffers[step.buffer]
            self.device_copies[host.index] = self._builder.add_buffer(
                f"{host.name} on device", host.shape, host.dtype
            ).index
        if step.kind in ("alloc", "free"):
            return _poison, [Arg(Tag.OUTPUT, buffers[self.device_copies[step.buffer]].whole)]
        if step.atoms:
            on_host = self._schedule.copied(step)
            on_device = [replace(view, buffer=self.device_copies[view.buffer]) for view in on_host]
            targets, sources = (on_device, on_host) if step.kind == "upload" else (on_host, on_device)
            return copy_into, [
                *(Arg(Tag.OUTPUT, view) for view in targets),
                *(Arg(Tag.INPUT, view) for view in sources),
            ]
        assert job is not None
        if job.decides and isinstance(job.op, TaskRecord) and job.op.predicate:
            kept = self._builder.add_buffer(f"predicate of {job.op.name}", (1,), job.views[0].dtype).whole
            self._decision = replace(job.op.predicate, view=kept)
            return copy_into, [Arg(Tag.OUTPUT, kept), Arg(Tag.INPUT, job.views[0])]
        uses = list(zip(job.views, job.uses, strict=True))
        cuts = self._schedule.atoms
        uses += [
            (enclosing(v), use | READ) for v, use in uses if use and v.buffer in cuts and v in cuts[v.buffer].widened
        ]
        if job.routine:
            uses = [(replace(view, buffer=self.device_copies[view.buffer]), use) for view, use in uses]
        args = [Arg(_TAG_OF_USE[use], view) for view, use in uses]
        return partial(run_job, job), args


def _poison(array: Array) -> None:
    bits(array)[...] = poison_bits(array.dtype)


class Freshness:
    """`stale[buffer][side]` is true where the other side holds a newer value."""

    def __init__(self, schedule: Schedule, plan: PlanProgram) -> None:
        self._schedule, self._tasks = schedule, plan.program.tasks
        self._home = {device_copy: buffer for buffer, device_copy in plan.device_copies.items()}
        self.stale: dict[int, tuple[Array, Array]] = {}
        for index in plan.device_copies:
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
