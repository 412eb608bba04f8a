"""`offload`, which turns a graph into a plan of allocations, copies, kernel launches and waits for a host and a GPU."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
from msgspec.structs import replace

from simpler_nb.analysis.findings.report import ReportRecord
from simpler_nb.analysis.inner import BuffersPane, Inner
from simpler_nb.api.graph import Graph
from simpler_nb.api.launching import check_on_lanes, start_on_lanes
from simpler_nb.api.results.report import Report
from simpler_nb.api.run import Run, public_error
from simpler_nb.api.task import Catalog, Task, TaskName
from simpler_nb.api.tensor import Tensor
from simpler_nb.backends.backend import Backend
from simpler_nb.codegen.code import Code
from simpler_nb.codegen.host_code import ENTRY
from simpler_nb.codegen.native import Native
from simpler_nb.codegen.offload import planning
from simpler_nb.codegen.offload.plan_check import check_plan
from simpler_nb.codegen.offload.plan_program import PlanProgram, lane_names, step_name, step_reason
from simpler_nb.codegen.offload.plan_source import plan_source, run_plan
from simpler_nb.codegen.offload.planning import HOST, Schedule
from simpler_nb.codegen.offload.work import JobList
from simpler_nb.lowering import display
from simpler_nb.lowering.results import GeneratedSource, Verification
from simpler_nb.model.dtypes import is_poison
from simpler_nb.model.errors import KernelFailure
from simpler_nb.model.geometry.view import EXTERNAL, View
from simpler_nb.model.program import HostAccess
from simpler_nb.model.trace import Trace
from simpler_nb.render import markup
from simpler_nb.support.collector import collector_paused
from simpler_nb.support.text import count, listing
from simpler_nb.tile.display import code_table

if TYPE_CHECKING:
    from simpler_nb.render.debugger.widget import Debugger

MAX_STREAMS = 32
Side = Literal["host", "device"]
_LEVELS = ("generated", "checked", "compiled", "emulated", "ran on GPU")


class PlanStep:
    """One step of a plan, such as a copy or a kernel launch.

    `kind` is "alloc", "upload", "kernel", "download", "host", "free" or "exit"; `lane` is "host" or "stream 0".

    `task` is the graph's task that it runs or serves, and `tensor` names what it allocates, copies or frees. `nbytes`
    is the size of a copy.
    """

    def __init__(self, plan: "Plan", index: int) -> None:
        schedule = plan._schedule
        record = self._record = schedule.steps[index]
        op = record.job.op if record.job else None
        self.index = index
        self.kind = record.kind
        self.lane = lane_names(schedule)[record.lane]
        self.name, self.why = step_name(schedule, record), step_reason(schedule, record)
        self.task: Task | None = None if op is None or isinstance(op, HostAccess) else plan._recorded.tasks[op.index]
        self.tensor = schedule.recording.buffer_name(record.buffer) if record.buffer >= 0 else None
        self.nbytes = sum(view.size * view.dtype.itemsize for view in schedule.copied(record)) if record.atoms else 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PlanStep) and self._record is other._record

    def __hash__(self) -> int:
        return self.index

    def __repr__(self) -> str:
        return f"<Step {self.index} on {self.lane}: {self.name}>"


@dataclass(frozen=True)
class Wait:
    """A wait of the step `consumer` for the step `producer`. Its `kind` is "event" on a stream, or "host_wait"."""

    producer: PlanStep
    consumer: PlanStep

    @property
    def kind(self) -> Literal["event", "host_wait"]:
        return "host_wait" if self.consumer._record.lane == HOST else "event"

    def __repr__(self) -> str:
        ends = (f"{step.name} (step {step.index}, {step.lane})" for step in (self.consumer, self.producer))
        return f"<{self.kind}: {' waits for '.join(ends)}>"


class Plan:
    """The steps that run a graph on a host and a GPU-like device. `offload` makes it.

    A plan never changes. It covers only the tasks that the graph had when the plan was made.
    """

    def __init__(self, recorded: Catalog, schedule: Schedule) -> None:
        self._recorded, self._schedule = recorded, schedule
        self._natives: dict[str, Native] = {}

    @cached_property
    def steps(self) -> Sequence[PlanStep]:
        """The plan's steps, in the order in which the host issues them."""
        return tuple(PlanStep(self, index) for index in range(len(self._schedule.steps)))

    @cached_property
    def syncs(self) -> Sequence[Wait]:
        """The plan's events and host waits. Every one of them is necessary."""
        return tuple(Wait(self.steps[producer], self.steps[consumer]) for producer, consumer in self._schedule.waits)

    def without(self, removed: Wait | PlanStep) -> "Plan":
        """Return a copy of the plan without one wait from `.syncs`, or with one upload or download from `.steps`
        disabled.
        """
        schedule = self._schedule
        if isinstance(removed, Wait) and removed in self.syncs:
            link = removed.producer.index, removed.consumer.index
            return Plan(self._recorded, replace(schedule, waits=tuple(wait for wait in schedule.waits if wait != link)))
        if isinstance(removed, PlanStep) and removed.nbytes and removed in self.steps:
            return Plan(self._recorded, replace(schedule, skipped=schedule.skipped | {removed.index}))
        raise ValueError(f"{removed!r} is not one of this plan's .syncs, or a copy among its .steps.")

    def check(self, acknowledge: Iterable[str] = ()) -> Report[Run]:
        """Find races between steps, "stale" reads and "missing" waits. In the findings, each task is a step of the
        plan.
        """
        return check_on_lanes(self._catalog, acknowledge)

    def run(self, seed: int | None = None) -> Run:
        """Run the plan in the model. `run[tensor]` gives the host's copy, and a `seed` picks another legal schedule.

        If `check()` has a finding and there is no seed, the step that lacks a wait runs early, so that the wrong values
        show.
        """
        run = start_on_lanes(self._catalog, seed)
        if run.error:
            raise run.error.with_traceback(None)
        return run

    def debug(self, seed: int | None = None) -> "Debugger":
        """Step through `run()`, with a lane for the host and for each stream."""
        return start_on_lanes(self._catalog, seed).debug()

    def cuda_source(self) -> GeneratedSource:
        """Return the CUDA source of the kernels and the host program. This needs no compiler."""
        natives = [self._native("cuda-emulated"), self._native("cuda")]
        return GeneratedSource._of(max(natives, key=lambda native: _LEVELS.index(native.level)))

    def build(self) -> GeneratedSource:
        """Compile `cuda_source()` with nvcc, which needs no GPU."""
        self._native("cuda").build()
        return self.cuda_source()

    def verify(self, target: Literal["cuda", "cuda-emulated"] = "cuda-emulated") -> Verification:
        """Run `cuda_source()`, and compare the graph's external tensors with what submission order gives."""
        if target not in ("cuda", "cuda-emulated"):
            raise ValueError(f'target must be "cuda" or "cuda-emulated"; got {target!r}.')
        schedule, native = self._schedule, self._native(target)
        recording = schedule.recording
        reference = Backend(recording).reference("none")
        try:
            if reference.failure:
                raise reference.failure
            memories, faults = zip(*(run_plan(schedule, native, order) for order in native.orders), strict=True)
        except KernelFailure as error:
            raise public_error(error, self._recorded.tasks) from error.__cause__
        callers = {}
        for buffer in recording.buffers:
            if buffer.owner == EXTERNAL:
                name = recording.buffer_name(buffer.index)
                callers[f"{name} ({buffer.index})" if name in callers else name] = buffer
        finals = {name: reference.dump.final(buffer.whole) for name, buffer in callers.items()}
        expected = {name: value for name, value in finals.items() if isinstance(value, np.ndarray)}
        known = {name: ~is_poison(value) for name, value in expected.items()}
        attempts = [{name: memory.array(buffer.whole) for name, buffer in callers.items()} for memory in memories]
        routines = {step.job.routine for step in schedule.steps if step.job and step.job.routine}
        return Verification(native, attempts, expected, routines, known, max(faults))

    def __str__(self) -> str:
        return "\n".join([self._summary(), *(f"{a:>5}  {b:9} {c:24} {d}".rstrip() for (a, b, c, d), _ in self._rows())])

    def __repr__(self) -> str:
        return f"<Plan: {self._summary()}>"

    def _repr_html_(self) -> str:
        body = (([markup.prose(cell) for cell in cells], is_sync) for cells, is_sync in self._rows())
        return markup.card(self._summary(), body=code_table(("Step", "Lane", "What", "Why"), body))

    def _summary(self) -> str:
        steps, waits = self._schedule.steps, self._schedule.waits
        host_waits = sum(steps[consumer].lane == HOST for _, consumer in waits)
        copies = sum(bool(step.atoms) for step in steps) - len(self._schedule.skipped)
        streams = count(len({step.lane for step in steps} - {HOST}), "stream")
        syncs = f"{count(len(waits) - host_waits, 'event')}, {count(host_waits, 'host wait')}"
        return f"{count(len(steps), 'step')} on {streams} and the host, {copies:,} of them copies; {syncs}"

    def _rows(self) -> Iterator[tuple[tuple[str, str, str, str], bool]]:
        waits = iter(self.syncs)
        wait = next(waits, None)
        for step in self.steps:
            while wait and wait.consumer is step:
                reason = f"for step {wait.producer.index} on {wait.producer.lane}"
                yield ("", step.lane, wait.kind.replace("_", " "), reason), True
                wait = next(waits, None)
            name = f"{step.name} (removed)" if step.index in self._schedule.skipped else step.name
            yield (str(step.index), step.lane, name, step.why), False

    @cached_property
    def _catalog(self) -> "_PlanCatalog":
        return _PlanCatalog(self._recorded, self._schedule)

    @cached_property
    def _code(self) -> Code:
        return plan_source(self._schedule)

    def _native(self, target: str) -> Native:
        if target not in self._natives:
            self._natives[target] = Native(self._code, ENTRY, target, "checked" if self.check().ok else "generated")
        return self._natives[target]


class _OnStreams(Inner):
    """A plan in the form that the checker and the debugger take: a Program whose lanes are the host and the streams."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule, self.plan = schedule, PlanProgram(schedule)
        intended = PlanProgram(replace(schedule, skipped=frozenset())).program if schedule.skipped else None
        super().__init__(self.plan.program, intended)

    def check(self) -> ReportRecord:
        return check_plan(self._schedule, self.plan)

    def pane(self, trace: Trace) -> BuffersPane:
        return display.sides_pane(self._schedule, self.plan, trace)


class _PlanCatalog(Catalog):
    """Looks up the graph's tensors in a plan. A tensor means its copy on the host at the end of the plan."""

    def __init__(self, recorded: Catalog, schedule: Schedule) -> None:
        streams = _OnStreams(schedule)
        super().__init__(streams.program, inner=streams)
        self._recorded, self._at_exit = recorded, streams.plan.at_exit

    def view(self, tensor: Tensor | str) -> View:
        view = self._recorded.view(tensor) if isinstance(tensor, Tensor) else super().view(tensor)
        return replace(view, buffer=self._at_exit.get(view.buffer, view.buffer))


def offload(graph: Graph, place: Literal["auto"] | Side | Mapping[TaskName, Side] = "auto", streams: int = 1) -> Plan:
    """Plan a graph for a host and a GPU-like device, so that every legal schedule gives the submission-order result.

    With place="auto", tile kernels go to the device and numpy kernels stay on the host. "device" or "host" asks for
    all tasks there, and a mapping from tasks to either overrides "auto".
    """
    if not isinstance(graph, Graph):
        raise TypeError(f"offload takes a snb.Graph, not {type(graph).__name__}.")
    if isinstance(streams, bool) or not isinstance(streams, int | np.integer) or not 1 <= streams <= MAX_STREAMS:
        raise ValueError(f"streams must be a whole number from 1 to {MAX_STREAMS}; got {streams!r}.")
    catalog = graph._catalog
    sides = _sides(catalog, place)
    _refuse_errors(graph)
    with collector_paused():
        jobs = JobList(catalog.program, sides).jobs
        return Plan(catalog, planning.plan(catalog.program, jobs, int(streams)))


def _sides(catalog: Catalog, place: object) -> dict[int, str]:
    if isinstance(place, Mapping) and all(side in ("host", "device") for side in place.values()):
        return {catalog.index(task): side for task, side in place.items()}
    if isinstance(place, str) and place in ("auto", "host", "device"):
        return {} if place == "auto" else dict.fromkeys(range(len(catalog.tasks)), place)
    raise ValueError(
        f'place must be "auto", "host", "device", or a mapping from tasks to "host" or "device"; got {place!r}.'
    )


def _refuse_errors(graph: Graph) -> None:
    """Raise ValueError if the graph has errors. Kernels run only if the check of the declared views alone fails."""
    if not graph.check(values=False).ok and not (report := graph.check()).ok:
        errors = [group.findings[0] for group in report.groups if group.severity == "error"]
        raise ValueError(
            "A graph that fails g.check() cannot be offloaded, because its plan would hide the errors. "
            "Fix these first: "
            f"{listing([finding._message.headline for finding in errors])}.\n\n{errors[0]}"
        )
