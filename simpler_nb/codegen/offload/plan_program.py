"""Turns a plan into a Program: each step is a task on the host or a stream, and each device copy is a buffer.

The host's buffers keep the indices that they have in the original graph.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from simpler_nb.analysis.sync.lane_builder import LaneBuilder, copy_into
from simpler_nb.backends.numpy.calls import call_kernel, sub_blocks_of
from simpler_nb.codegen.offload.planning import HOST, Schedule, StepRecord
from simpler_nb.codegen.offload.work import READ, WRITE, Job
from simpler_nb.model.dtypes import Array, bits, poison_bits
from simpler_nb.model.geometry.atoms import enclosing
from simpler_nb.model.geometry.view import EXTERNAL
from simpler_nb.model.labels import format_view
from simpler_nb.model.program import Arg, HostAccess, Predicate, Program, Tag, TaskRecord
from simpler_nb.support.text import listing

_TAG_OF_USE = {0: Tag.NO_DEP, READ: Tag.INPUT, WRITE: Tag.OUTPUT, READ | WRITE: Tag.INOUT}
_BOOKKEEPING_TICKS = 0.25


def lane_names(schedule: Schedule) -> list[str]:
    """Return the names of a plan's lanes: "host", "stream 0", "stream 1" and so on."""
    return ["host", *(f"stream {number}" for number in range(schedule.streams))]


def step_name(schedule: Schedule, step: StepRecord) -> str:
    """Return a short name for a step, such as "upload x"."""
    if step.buffer >= 0:
        return f"{step.kind} {schedule.recording.buffer_name(step.buffer)}"
    if step.job is None:
        return "exit"
    op = step.job.op
    if isinstance(op, HostAccess):
        return "g.write" if op.writes else "g.read"
    return f"predicate of {op.name}" if step.job.decides else op.name


def step_reason(schedule: Schedule, step: StepRecord) -> str:
    """Return a phrase that explains why the plan has this step."""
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
        "alloc": f"{user} is the first to use this tensor on the device",
        "free": "the device has no further use for this tensor",
        "kernel": f"it runs the graph's {label} on the device",
        "host": f"it runs the graph's {label} on the host",
        "exit": "the caller gets its tensors back once every step is done",
    }[step.kind]


def run_job(job: Job, *arrays: Array) -> None:
    """Run a job's kernels, or its `g.write`, on these arrays. Arrays beyond the job's own views are ignored."""
    op = job.op
    if isinstance(op, HostAccess):
        if op.writes:
            arrays[0][0] = op.value
        return
    for block in range(op.blocks):
        for kernel, sub_block in sub_blocks_of(op):
            call_kernel(op, kernel, arrays[: len(job.views)], block, sub_block)


class PlanProgram:
    """The Program that models a plan.

    `device_copies` maps each host buffer to its copy on the device. `at_exit` maps each downloaded buffer to a buffer
    that holds its values at the end of the plan.
    """

    def __init__(self, schedule: Schedule) -> None:
        self._schedule, recording = schedule, schedule.recording
        builder = self._builder = LaneBuilder("offload", lane_names(schedule))
        for buffer in recording.buffers:
            builder.add_buffer(recording.buffer_name(buffer.index), buffer.shape, buffer.dtype, buffer.initial)
        self.device_copies: dict[int, int] = {}
        self.at_exit: dict[int, int] = {}
        self._decision: Predicate | None = None  # the predicate of the task that comes next
        waits: dict[int, list[int]] = defaultdict(list)
        for producer, consumer in schedule.waits:
            waits[consumer].append(producer)
        latest: dict[int, int] = {}  # the latest step on each lane
        for position, step in enumerate(schedule.steps):
            before = latest.get(step.lane, -1)
            follows = [earlier for earlier in (before, max(before, latest.get(HOST, -1))) if earlier >= 0]
            function, args = self._work_of(step)
            name, op = step_name(schedule, step), step.job.op if step.job else None
            if position in schedule.skipped:
                name, function = f"{name} (removed)", lambda *arrays: None
            task = op if isinstance(op, TaskRecord) and step.job and not step.job.decides and step.buffer < 0 else None
            ticks = 1.0 if step.atoms else _BOOKKEEPING_TICKS
            builder.add_task(
                name,
                step.lane,
                function,
                args,
                [*follows, *waits[position]],
                op.source if op else None,
                task.cost if task else ticks,
                self._decision if task and task.predicate else None,
            )
            latest[step.lane] = position
        self.program: Program = builder.program()

    def _work_of(self, step: StepRecord) -> tuple[Callable[..., None], list[Arg]]:
        buffers, job = self._builder.buffers, step.job
        if step.kind == "exit":
            downloaded = {step.buffer for step in self._schedule.steps if step.kind == "download"}
            returned = [
                buffers[at] for at in sorted(downloaded) if self._schedule.recording.buffers[at].owner == EXTERNAL
            ]
            found = [
                self._builder.add_buffer(f"{buffer.name} at exit", buffer.shape, buffer.dtype) for buffer in returned
            ]
            self.at_exit = {buffer.index: copy.index for buffer, copy in zip(returned, found, strict=True)}
            return copy_into, [*(Arg(Tag.OUTPUT, b.whole) for b in found), *(Arg(Tag.INPUT, b.whole) for b in returned)]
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
