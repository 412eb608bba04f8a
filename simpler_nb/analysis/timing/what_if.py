"""Predicts the timeline of a run after a change: a faster kernel, other clusters, fewer edges, or larger rings."""

from collections.abc import Callable, Mapping
from functools import cache, cached_property

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.analysis.signals.replay import replaying
from simpler_nb.analysis.signals.script import Script
from simpler_nb.analysis.timing.queues import rerun_queues
from simpler_nb.analysis.timing.sizing import resized, with_ample_rings
from simpler_nb.analysis.timing.timeline import Timeline, timeline_of
from simpler_nb.model.kernel import Kernel
from simpler_nb.model.program import Op, Predicate, Program, TaskRecord
from simpler_nb.model.signals import Signals
from simpler_nb.simulator.execution import Execution, schedule
from simpler_nb.simulator.machine import PLATFORM_CLUSTERS
from simpler_nb.simulator.scheduler import DryExecutor

UNREPEATABLE = "This run waits for signals, and the model cannot repeat its order, so no change can be predicted."


class Change(Struct, frozen=True):
    """A change to a run. `speedup` maps kernel names to factors, and `without` has the (pred, succ) edges to drop."""

    speedup: Mapping[str, float] = {}
    clusters: int | None = None
    without: frozenset[tuple[int, int]] = frozenset()
    ample_rings: bool = False

    def then(self, other: "Change") -> "Change":
        """Combine this change with a further one."""
        speedup = {**self.speedup, **{name: by * self.speedup.get(name, 1) for name, by in other.speedup.items()}}
        clusters, rings = other.clusters or self.clusters, self.ample_rings or other.ample_rings
        return Change(speedup, clusters, self.without | other.without, rings)


class TimingModel:
    """Predicts how a run's timeline would change. It uses the scheduler for a modelled run, and queues for a measured
    one.
    """

    def __init__(self, execution: Execution, signals: Callable[[], Signals] = Signals) -> None:
        self.execution, self.recorded, self._signals = execution, timeline_of(execution), signals

    @cached_property
    def _script(self) -> Script:
        """The signals that the run's calls wait for."""
        return Script(self._signals().calls if self.recorded.waits else ())

    @cached_property
    def reschedules(self) -> bool:
        """Whether running the scheduler again reproduces this run, so that changes to its rings can be modelled too."""
        execution = self.execution
        if execution.program.known.times or not execution.program.known.orchestration or execution.failure:
            return False
        again = self._rescheduled(Change())
        return again.failure is None and timeline_of(again).makespan == self.recorded.makespan

    @cached_property
    def unchanged(self) -> float:
        """The total time that the model gives with no change. Savings are measured against it."""
        return (self.recorded if self.reschedules else self.timeline(Change())).makespan

    def timeline(self, change: Change) -> Timeline:
        """Return the predicted timeline after a change."""
        if self.recorded.waits and not self.reschedules:
            raise ValueError(UNREPEATABLE)
        if not self.reschedules:
            return rerun_queues(self.recorded, change.speedup, change.clusters, change.without)
        if (execution := self._rescheduled(change)).failure:
            raise ValueError(f"With that change the run stops. {execution.failure.message}")
        return timeline_of(execution)

    def _rescheduled(self, change: Change) -> Execution:
        program, settings = self.execution.program, self.execution.settings
        machine = settings.machine
        if change.clusters:
            fits = change.clusters <= PLATFORM_CLUSTERS[machine.platform.removesuffix("sim")]
            machine = resized(machine, platform=machine.platform if fits else "a5", clusters=change.clusters)
        if change.ample_rings:
            machine = with_ample_rings(program, machine)
        executor = _AsItRan({id(program.tasks[task].predicate) for task in self.execution.trace.skipped})
        return schedule(
            _changed(program, change), replace(settings, machine=machine), replaying(self._script, executor)
        )


class _AsItRan(DryExecutor):
    """Runs no kernels, and gives each predicate the result that it had in the original run."""

    def __init__(self, false_predicates: set[int]) -> None:
        self._false = false_predicates

    def holds(self, predicate: Predicate) -> bool:
        return id(predicate) not in self._false


def _changed(program: Program, change: Change) -> Program:
    @cache
    def faster(kernel: Kernel | None) -> Kernel | None:
        if kernel is None or kernel.name not in change.speedup:
            return kernel
        return Kernel(kernel.core, None, kernel.name, kernel.func_id, cost=kernel.cost / change.speedup[kernel.name])

    def changed(task: TaskRecord) -> TaskRecord:
        if task.index in freed:
            kept = [producer for producer in task.producers if (producer, task.index) not in change.without]
            edges = tuple(edge for edge in task.edges if (edge.pred, edge.succ) not in change.without)
            retained = tuple(filter(set(task.retained).__contains__, kept))
            task = replace(task, producers=tuple(kept), retained=retained, edges=edges)
        aic, aiv0, aiv1 = map(faster, task.kernels)
        return replace(task, kernels=(aic, aiv0, aiv1)) if change.speedup else task

    freed = {succ for _, succ in change.without}
    ops: tuple[Op, ...] = tuple(changed(op) if type(op) is TaskRecord else op for op in program.ops)
    return replace(program, ops=ops, tasks=tuple(op for op in ops if type(op) is TaskRecord))
