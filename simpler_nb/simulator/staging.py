"""Early dispatch: which waiting tasks may be put on cores already, to start the moment that their producers end."""

from collections.abc import Iterable, Sequence

from simpler_nb.model.program import Program, TaskRecord

Place = list[tuple[int, int]]  # one block's (kernel slot, core) pairs


class Staging:
    """A task qualifies once each of its producers allows it and has started all its calls. An alloc always does."""

    def __init__(self, program: Program, done: Sequence[bool]) -> None:
        self._tasks, self._done = program.tasks, done
        self._started: dict[int, int] = {}  # calls, of the tasks that allow it
        self.candidates: dict[int, None] = {}
        self.places: dict[int, list[Place]] = {}  # of those that are staged

    def note_start(self, task: TaskRecord, waiters: Iterable[int]) -> None:
        self._started[task.index] = self._started.get(task.index, 0) + 1
        if self._started[task.index] == task.calls:
            for waiter in waiters:
                self.consider(self._tasks[waiter])

    def consider(self, task: TaskRecord) -> None:
        if task.runs_kernel and task.predicate is None and all(map(self._allows, task.producers)):
            self.candidates[task.index] = None

    def _allows(self, index: int) -> bool:
        producer = self._tasks[index]
        launched = self._done[index] or self._started.get(index) == producer.calls
        return producer.kind == "alloc" or (producer.early and launched)
