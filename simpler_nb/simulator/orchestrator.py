"""What every runtime's orchestrator has in common."""

from array import array

from simpler_nb.model import events
from simpler_nb.model.errors import KernelFailure, RuntimeFault
from simpler_nb.model.labels import format_element, located
from simpler_nb.model.program import HostAccess, TaskRecord
from simpler_nb.model.trace import NONE, RingSizes, ScopeStat
from simpler_nb.simulator.scheduler import Orchestration, Scheduler


class Orchestrator:
    """Has no rings and no limits: every task exists from the start. This is how pipes, streams and captures run.

    A runtime is a subclass in a module of `runtimes`.
    """

    presubmitted = True

    def __init__(self, scheduler: Scheduler, keep_scope_stats: bool = False) -> None:
        self.scheduler, self.program, self.log = scheduler, scheduler.program, scheduler.log
        self.ring_sizes: tuple[RingSizes, ...] = ()
        self.addresses = array("q", [0]) * len(self.program.tasks)
        self.links = array("i", [0]) * len(self.program.tasks)
        self.scope_stats: list[ScopeStat] | None = [] if keep_scope_stats else None

    def orchestrate(self) -> Orchestration:
        for task in self.program.tasks:
            self.scheduler.executor.allocate(task)
        self.admit_all()
        yield 0.0

    def admit_all(self) -> None:
        for task in self.program.tasks:
            self.scheduler.admit(task, self.scheduler.unfinished(task.producers))

    def heap_bytes_of(self, task: TaskRecord) -> int:
        return sum([self.program.buffers[output].nbytes for output in task.outputs])

    def check_submit(self, task: TaskRecord) -> None:
        """Stop where the orchestration gives up, or where a task's blocks can never start together."""
        if (fatal := task.fatal) and fatal.code:
            raise RuntimeFault(fatal.code, fatal.explanation, task.index)
        if fatal:
            raise KernelFailure(fatal.explanation, task.index)
        room = self.scheduler.machine.clusters * (2 if task.kind == "aiv" else 1)
        if task.sync_start and task.blocks > room:
            raise RuntimeFault(
                7,
                f"{located(task)} wants its {task.blocks} blocks to start together, but the machine has {room} "
                f"{'AIV cores' if task.kind == 'aiv' else 'clusters'}. Use at most {room} blocks, or drop sync_start.",
                task.index,
            )

    def access_element(self, access: HostAccess) -> None:
        value = self.scheduler.executor.access(access)
        words = f"{format_element(self.program, access.view)} = {value!s}"
        self.log.say(events.HOST_WRITE if access.writes else events.HOST_READ, NONE, words, access.source)
