"""Turns a list of jobs into a plan: the copies that are needed, a stream for each step, and the waits.

There are four passes, each in submission order. They add allocs and copies, add frees, find hazards and choose streams,
and place waits.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from simpler_nb.analysis.sync.clocks import order_lanes
from simpler_nb.analysis.sync.hazards import History
from simpler_nb.codegen.offload.work import READ, WRITE, Job
from simpler_nb.model.geometry.atoms import Atoms
from simpler_nb.model.geometry.view import EXTERNAL, View
from simpler_nb.model.program import Program, TaskRecord
from simpler_nb.model.reachability import Link

HOST, DEVICE = 0, 1  # the two sides; HOST is also the host's lane, and streams are lanes 1 and up
MAX_RUNS = 4096  # a view in more pieces than this is copied as one range
Kind = Literal["alloc", "upload", "kernel", "download", "host", "free", "exit"]


class StepRecord(Struct, gc=False):
    """One step of a plan.

    An alloc, a copy or a free concerns one `buffer`, and a copy moves the parts of it listed in `atoms`. `job` is the
    job that the step serves, or None for the steps at the exit.
    """

    kind: Kind
    job: Job | None
    buffer: int = -1
    atoms: Sequence[int] = ()
    lane: int = HOST


class Schedule(Struct, frozen=True, eq=False):
    """The copies and kernel launches that run a graph on a GPU (`steps`), and their order.

    Each of the `waits` is a pair of positions in `steps`, where the second step waits for the first. `promises` are
    such pairs that the user asked for with `after=`, so they are kept even if the two steps share no data. `atoms`
    divides each buffer into the parts that are copied as a whole. The `skipped` copies stay in `steps`, but do nothing.
    """

    recording: Program
    streams: int
    steps: list[StepRecord]
    atoms: dict[int, Atoms]
    waits: tuple[Link, ...]
    promises: tuple[Link, ...]
    skipped: frozenset[int] = frozenset()

    def copied(self, step: StepRecord) -> list[View]:
        """Return the views of the host buffer that an upload or a download copies."""
        return self.atoms[step.buffer].as_views(step.atoms, self.recording.buffers[step.buffer])


def plan(recording: Program, jobs: Sequence[Job], streams: int) -> Schedule:
    """Plan the jobs of the graph `recording` for a host and this many streams."""
    views: dict[int, dict[View, None]] = {view.buffer: {} for job in jobs if job.routine for view in job.views}
    for job in jobs:
        for view in job.views:
            if view.buffer in views:
                views[view.buffer][view] = None
    atoms = {buffer: Atoms(used, MAX_RUNS) for buffer, used in views.items()}
    steps = _with_frees(_with_copies(recording, jobs, atoms))
    needs = _hazards(steps, atoms)
    promises = _user_edges(recording, steps)
    for producer, consumer in promises:
        needs[consumer].add(producer)
    _choose_streams(steps, needs, streams)
    lanes = [step.lane for step in steps]
    needs[len(steps) - 1].update({lane: position for position, lane in enumerate(lanes[:-1])}.values())
    waits = order_lanes(lanes, needs, {}, _trailing_frees(steps)).waits
    return Schedule(recording, streams, steps, atoms, tuple(waits), tuple(promises))


def _with_copies(recording: Program, jobs: Sequence[Job], atoms: dict[int, Atoms]) -> list[StepRecord]:
    """Return a step for each job, preceded by the allocs and copies that it needs, and followed by the exit.

    `only_on[buffer][atom]` is the only side that has the current values. It is None if both have them, or neither.
    """
    only_on: dict[int, list[int | None]] = {
        buffer: [None if recording.buffers[buffer].initial is None else HOST] * cut.count
        for buffer, cut in atoms.items()
    }
    steps: list[StepRecord] = []
    device_copies: set[int] = set()
    for job in jobs:
        side = HOST if job.routine is None else DEVICE
        has_device_copy = [(view, use) for view, use in zip(job.views, job.uses, strict=True) if view.buffer in atoms]
        for view, use in has_device_copy:
            buffer, cut = view.buffer, atoms[view.buffer]
            if side == DEVICE and buffer not in device_copies:
                device_copies.add(buffer)
                steps.append(StepRecord("alloc", job, buffer))
            if use & READ or (use and view in cut.widened):
                current = only_on[buffer]
                if stale := [atom for atom in cut.of[view] if current[atom] == 1 - side]:
                    steps.append(StepRecord("upload" if side == DEVICE else "download", job, buffer, stale))
                    for atom in stale:
                        current[atom] = None
        steps.append(StepRecord("kernel" if side == DEVICE else "host", job))
        for view, use in has_device_copy:
            if use & WRITE:
                current = only_on[view.buffer]
                for atom in atoms[view.buffer].of[view]:
                    current[atom] = side
    for buffer in sorted(device_copies):
        if recording.buffers[buffer].owner == EXTERNAL and DEVICE in only_on[buffer]:
            stale = [atom for atom, holder in enumerate(only_on[buffer]) if holder == DEVICE]
            steps.append(StepRecord("download", None, buffer, stale))
    return [*steps, StepRecord("exit", None)]


def _device_copies_of(step: StepRecord) -> Iterable[int]:
    if step.kind == "kernel" and step.job:
        return [view.buffer for view in step.job.views]
    return () if step.buffer < 0 else (step.buffer,)


def _with_frees(steps: list[StepRecord]) -> list[StepRecord]:
    """Insert a step that frees each device copy, directly after its last use."""
    backwards: list[StepRecord] = []
    freed: set[int] = set()
    for step in reversed(steps):
        for buffer in _device_copies_of(step):
            if buffer not in freed:
                freed.add(buffer)
                backwards.append(StepRecord("free", step.job, buffer))
        backwards.append(step)
    return backwards[::-1]


def _hazards(steps: list[StepRecord], atoms: dict[int, Atoms]) -> dict[int, set[int]]:
    """Return, for each step, the earlier steps that it must wait for because they share data."""
    histories: dict[tuple[int, int], History[int]] = defaultdict(History)
    needs: dict[int, set[int]] = {}

    def access(side: int, buffer: int, touched: Iterable[int], writes: int) -> None:
        found.update([earlier for _, earlier in histories[side, buffer].access(position, touched, bool(writes))])

    allocs: dict[int, list[int]] = {}  # for each device copy, its alloc and then its users
    for position, step in enumerate(steps):
        found = needs[position] = set[int]()
        kind, job = step.kind, step.job
        if kind == "alloc":
            allocs[step.buffer] = [position]
            continue
        if kind == "free":
            found.update(allocs.pop(step.buffer))
            continue
        if step.buffer >= 0:
            access(HOST, step.buffer, step.atoms, kind == "download")
            access(DEVICE, step.buffer, step.atoms, kind == "upload")
        elif job:
            for view, use in zip(job.views, job.uses, strict=True):
                if use and view.buffer in atoms:
                    access(DEVICE if kind == "kernel" else HOST, view.buffer, atoms[view.buffer].of[view], use & WRITE)
        for buffer in _device_copies_of(step):
            found.add(allocs[buffer][0])
            allocs[buffer].append(position)
        found.discard(position)
    return needs


def _user_edges(recording: Program, steps: list[StepRecord]) -> list[Link]:
    """Return the user's `after=` edges as pairs of steps. A task without a kernel is replaced by its producers."""
    own_step = {
        step.job.op.index: position
        for position, step in enumerate(steps)
        if step.kind in ("kernel", "host") and step.job and isinstance(step.job.op, TaskRecord)
    }
    stands_for: list[set[int]] = []
    links: list[Link] = []
    for task in recording.tasks:
        if task.runs_kernel:
            stands_for.append({own_step[task.index]})
            earlier = {step for edge in task.edges if edge.source == "explicit" for step in stands_for[edge.pred]}
            links += [(step, own_step[task.index]) for step in sorted(earlier)]
        else:
            stands_for.append({step for producer in task.producers for step in stands_for[producer]})
    return links


def _choose_streams(steps: list[StepRecord], needs: dict[int, set[int]], streams: int) -> None:
    last_kernel = [-1] * streams
    last_user: dict[int, int] = {}  # for each device copy, the lane of its latest user
    waiting: list[StepRecord] = []  # the allocs and uploads of the next kernel
    for position, step in enumerate(steps):
        if step.kind == "kernel":
            followed = max(needs[position].intersection(last_kernel), default=min(last_kernel))
            lane = last_kernel.index(followed) + 1
            last_kernel[lane - 1] = position
            for served in (*waiting, step):
                served.lane = lane
            waiting.clear()
            last_user.update(dict.fromkeys(_device_copies_of(step), lane))
        elif step.kind in ("alloc", "upload"):
            waiting.append(step)
        elif step.buffer >= 0:
            step.lane = last_user[step.buffer]


def _trailing_frees(steps: list[StepRecord]) -> dict[int, int]:
    """Map each step that is directly followed by frees to the last of those frees.

    A wait for the step can then cover the frees too, so that the exit needs no extra wait for them.
    """
    last_free: dict[int, int] = {}
    for position in range(len(steps) - 2, -1, -1):
        if steps[position + 1].kind == "free":
            last_free[position] = last_free.get(position + 1, position + 1)
    return last_free
