"""Lists a graph's work as jobs, with where each job runs and what it reads and writes."""

from collections.abc import Mapping
from functools import cache

import numpy as np
from msgspec import Struct

from simpler_nb.frontends.tile.language.ir import GlobalTensor, Routine, clip, unroll
from simpler_nb.frontends.tile.language.tracing import tracer_of
from simpler_nb.frontends.tile.sync.hazards import MAX_INSTANCES, count_instances
from simpler_nb.model.geometry.elements import stand_ins
from simpler_nb.model.geometry.view import View
from simpler_nb.model.program import HostAccess, Program, Tag, TaskRecord
from simpler_nb.support.text import listing

READ, WRITE = 1, 2  # bits of a use; a write that may leave elements as they were has both
_USE_OF_TAG = {
    Tag.INPUT: READ,
    Tag.NEW: WRITE,
    Tag.OUTPUT: READ | WRITE,
    Tag.INOUT: READ | WRITE,
    Tag.NO_DEP: READ | WRITE,
}


class Job(Struct, frozen=True, gc=False):
    """One piece of work: a task, the test of a task's predicate (`decides`), or a `g.read` or `g.write`.

    It runs on the device if it has a `routine`, and otherwise on the host.
    """

    op: TaskRecord | HostAccess
    views: tuple[View, ...]
    uses: tuple[int, ...]
    routine: Routine | None = None
    decides: bool = False


class JobList:
    """The jobs of a Program. `sides` gives "host" or "device" for each task that the user has placed."""

    def __init__(self, program: Program, sides: Mapping[int, str]) -> None:
        self.jobs: list[Job] = []
        self._uses_of = cache(lambda routine: tuple(_use_of(routine, tensor) for tensor in routine.tensors))
        stuck = []
        for op in program.ops:
            if isinstance(op, HostAccess):
                self.jobs.append(Job(op, (op.view,), (WRITE if op.writes else READ,)))
            elif isinstance(op, TaskRecord) and op.runs_kernel:
                job = self._job_of(op, sides.get(op.index) == "host")
                if job.routine is None and sides.get(op.index) == "device":
                    reason = "it is a MIX" if op.kind == "mix" else "its kernel is not a tile kernel"
                    stuck.append(f"{op.label} ({f'it has {op.blocks} blocks' if op.blocks > 1 else reason})")
                if op.predicate:
                    self.jobs.append(Job(op, (op.predicate.view,), (READ,), decides=True))
                self.jobs.append(job)
        if stuck:
            raise ValueError(
                f"These tasks cannot move to the device: {listing(stuck, most=len(stuck))}. The device runs only "
                'tasks with one block and one @tl.kernel. With place="auto", these tasks run on the host instead.'
            )

    def _job_of(self, task: TaskRecord, on_host: bool) -> Job:
        views = tuple([arg.view for arg in task.args if arg.view is not None])
        routine, uses = None, tuple(_USE_OF_TAG[arg.tag] for arg in task.args)
        if task.blocks == 1 and task.kind != "mix" and (tracer := tracer_of(task.kernels[0] or task.kernels[1])):
            routine = tracer.routine([*stand_ins(views), *task.scalars])
            uses = self._uses_of(routine)
        for position, (arg, use) in enumerate(zip(task.args, uses, strict=True)):
            if use & WRITE and arg.tag is Tag.INPUT:
                raise ValueError(f"{task.label} stores to its argument {position}, which is tagged Input.")
        if task.predicate:
            uses = tuple([use | READ if use else 0 for use in uses])
        return Job(task, views, uses, None if on_host else routine)


def _use_of(routine: Routine, tensor: GlobalTensor) -> int:
    """Return how a routine uses a tensor, as READ and WRITE bits. Writing only a part of it counts as both."""
    if tensor not in routine.stored:
        return READ if tensor in routine.loaded else 0
    if tensor in routine.loaded or count_instances(routine.body) > MAX_INSTANCES:
        return READ | WRITE
    written = np.zeros(tensor.shape, bool)
    for op, iteration in unroll(routine.body):
        if op.tensor == tensor and len(op.operands) == 1:  # a store with no mask
            written[clip(op, iteration)[0]] = True
    return WRITE if written.all() else READ | WRITE
