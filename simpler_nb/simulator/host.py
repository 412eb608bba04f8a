"""The host of a program for several chips, which starts each dispatch when its turn has come."""

from math import inf

from simpler_nb.model.program import TaskRecord
from simpler_nb.simulator.orchestrator import Orchestrator
from simpler_nb.simulator.scheduler import Blocked, Orchestration, Scheduler


class Host(Orchestrator):
    """Gives each dispatch an orchestrator of its own, with empty rings, and lets them all take their steps in turn."""

    presubmitted = False

    def __init__(self, scheduler: Scheduler, runtime: type[Orchestrator]) -> None:
        super().__init__(scheduler)
        self._chips: list[Orchestrator] = []
        self._on_complete = []
        for dispatch in self.program.dispatches:
            self._chips.append(chip := runtime(scheduler, dispatch=dispatch))
            self._on_complete.append(scheduler.on_complete)
            chip.addresses, chip.links = self.addresses, self.links
        self.ring_sizes = self._chips[0].ring_sizes
        scheduler.on_complete = self._completed

    def orchestrate(self) -> Orchestration:
        """Take one step of every running orchestration at a time."""
        scheduler, dispatches = self.scheduler, self.program.dispatches
        queues: dict[int, list[int]] = {}
        for number, dispatch in reversed(list(enumerate(dispatches))):
            queues.setdefault(dispatch.chip, []).append(number)
        running: dict[int, Orchestration] = {}
        while running or any(queues.values()):
            for queue in queues.values():
                if queue and not scheduler.unfinished(dispatches[queue[-1]].waits):
                    running[queue[-1]] = self._run(queue[-1])
                    queue.pop()
            steps = {number: next(running[number], inf) for number in sorted(running)}
            running = {number: running[number] for number, step in steps.items() if step != inf}
            if ticks := [0.0 if step == inf else step for step in steps.values() if not isinstance(step, Blocked)]:
                yield max(ticks)
            else:  # with no step at all, the chips are busy with tasks that must complete first
                yield next((step for step in steps.values() if isinstance(step, Blocked)), Blocked(None))

    def _run(self, number: int) -> Orchestration:
        yield from self._chips[number].orchestrate()
        if (end := self.program.dispatches[number].end) is not None:
            task = self.program.tasks[end]
            unfinished = self.scheduler.unfinished(task.producers)
            self.scheduler.announce(task, unfinished)
            self.scheduler.admit(task, unfinished)

    def _completed(self, task: TaskRecord) -> None:
        number = self.program.dispatch_of(task.index)
        if task.index != self.program.dispatches[number].end:
            self._on_complete[number](task)
