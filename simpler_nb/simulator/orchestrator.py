"""What every runtime's orchestrator has in common."""

from array import array

from simpler_nb.model import events
from simpler_nb.model.errors import KernelFailure, RuntimeFault
from simpler_nb.model.labels import format_element, located
from simpler_nb.model.program import HostAccess, TaskRecord, runtime_of
from simpler_nb.model.trace import NONE, RingSizes, ScopeStat
from simpler_nb.simulator.scheduler import Orchestration, Scheduler, Staging


class Orchestrator:
    """The base orchestrator, which has no rings and no limits, and submits every task at the start.

    Pipes, streams and captures use it directly. Each real runtime is a subclass in the `runtimes` package.
    """

    presubmitted = True

    def __init__(self, scheduler: Scheduler, keep_scope_stats: bool = False) -> None:
        self.scheduler, self.program, self.log = scheduler, scheduler.program, scheduler.log
        self.ring_sizes: tuple[RingSizes, ...] = ()
        self.addresses = array("q", [0]) * len(self.program.tasks)
        self.links = array("i", [0]) * len(self.program.tasks)
        self.scope_stats: list[ScopeStat] | None = [] if keep_scope_stats else None
        can_stage = not self.presubmitted and runtime_of(self.program).dispatches_early
        if can_stage and any(task.early for task in self.program.tasks):
            scheduler.staging = Staging(self.program, scheduler.done)

    def orchestrate(self) -> Orchestration:
        """Submit the tasks. This generator yields the time that each step takes, or `Blocked` to wait."""
        for task in self.program.tasks:
            self.scheduler.executor.allocate(task)
        self.admit_all()
        yield 0.0

    def admit_all(self) -> None:
        """Hand every task to the scheduler."""
        for task in self.program.tasks:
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
