"""What every runtime's orchestrator has in common."""

from array import array

from simpler_nb.model import events
from simpler_nb.model.errors import KernelFailure, RuntimeFault
from simpler_nb.model.labels import format_element, located
from simpler_nb.model.program import Dispatch, HostAccess, Scope, SourceLine, TaskRecord, runtime_of
from simpler_nb.model.trace import NONE, RingSizes, ScopeStat
from simpler_nb.simulator.scheduler import Orchestration, Scheduler, Staging


class Orchestrator:
    """The base orchestrator, which has no rings and no limits, and submits every task at the start.

    Pipes, streams and captures use it directly. Each real runtime is a subclass in the `runtimes` package.
    """

    presubmitted = True

    def __init__(self, scheduler: Scheduler, keep_scope_stats: bool = False, dispatch: Dispatch | None = None) -> None:
        self.scheduler, self.program, self.log = scheduler, scheduler.program, scheduler.log
        self.own_ops = dispatch.ops if dispatch else range(len(self.program.ops))
        self.own_tasks = (
            self.program.tasks[dispatch.tasks.start : dispatch.tasks.stop] if dispatch else self.program.tasks
        )
        self._dispatch, self._first_task = dispatch, self.own_tasks[0].index if self.own_tasks else NONE
        self.ring_sizes: tuple[RingSizes, ...] = ()
        self.addresses = array("q", [0]) * (0 if dispatch else len(self.program.tasks))  # the Host shares its own
        self.links = array("i", [0]) * len(self.addresses)
        self.scope_stats: list[ScopeStat] | None = [] if keep_scope_stats else None
        can_stage = not self.presubmitted and runtime_of(self.program).dispatches_early
        if can_stage and any(task.early for task in self.own_tasks):
            scheduler.staging = Staging(self.program, scheduler.done)

    def orchestrate(self) -> Orchestration:
        """Submit the tasks. This generator yields the time that each step takes, or `Blocked` to wait."""
        for task in self.program.tasks:
            self.scheduler.executor.allocate(task)
        self.admit_all()
        yield 0.0

    def log_scope(self, code: int, scope: Scope, source: SourceLine | None) -> None:
        """Log the beginning or the end of a scope. With several chips, the event names the dispatch's first task."""
        if self._dispatch:
            self.log.say(code, self._first_task, f"{scope.label} on chip {self._dispatch.chip}", source)
        else:
            self.log.say(code, NONE, scope.label, source)

    def log_return(self) -> None:
        """Log that the orchestration has returned."""
        if self._dispatch:
            self.log.add(events.CHIP_ORCHESTRATED, self._first_task, NONE, self._dispatch.chip)
        else:
            self.log.add(events.ORCHESTRATED)

    def admit_all(self) -> None:
        """Hand every task to the scheduler."""
        for task in self.own_tasks:
            self.scheduler.admit(task, self.scheduler.unfinished(task.producers))

    def heap_bytes_of(self, task: TaskRecord) -> int:
        """Return the total size of the task's outputs."""
        return sum([self.program.buffers[output].nbytes for output in task.outputs])

    def check_submit(self, task: TaskRecord) -> None:
        """Raise an error if the orchestration fails at this task, or if its blocks can never start together."""
        if (fatal := task.fatal) and fatal.code:
            raise RuntimeFault(fatal.code, fatal.explanation, task.index)
        if fatal:
            raise KernelFailure(fatal.explanation, task.index)
        room = self.scheduler.machine.clusters * (2 if task.kind == "aiv" else 1)
        if task.sync_start and task.blocks > room:
            raise RuntimeFault(
                7,
                f"{located(task)} needs its {task.blocks} blocks to start together, but the machine has {room} "
                f"{'AIV cores' if task.kind == 'aiv' else 'clusters'}. "
                f"Use at most {room} blocks, or remove sync_start.",
                task.index,
            )

    def access_element(self, access: HostAccess) -> None:
        """Read or write one element for the orchestration, and log the event."""
        value = self.scheduler.executor.access(access)
        words = f"{format_element(self.program, access.view)} = {value!s}"
        self.log.say(events.HOST_WRITE if access.writes else events.HOST_READ, NONE, words, access.source)
