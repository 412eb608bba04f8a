"""A recorded graph is one task to upstream and many here. This keeps upstream's id for each buffer's user."""

from collections.abc import Sequence

from simpler_nb.program.records import TaskRecord

_OWN_FRAMES = 2  # on the stack when a graph begins, which are not there when its body runs


class ReplayedGraphs:
    """`uses` gives a task id and an argument of deps.json for each buffer. It stays empty until a graph is replayed."""

    def __init__(self) -> None:
        self.uses: dict[int, tuple[int, int]] = {}
        self._next_id = 0  # there is one ring
        self._caller: tuple[int, ...] = ()

    def begin(self, stack: tuple[int, ...], buffers: Sequence[int], tasks: Sequence[TaskRecord]) -> None:
        for task in () if self._caller else tasks:
            self._count(task)
        self._caller = stack[_OWN_FRAMES:]
        self._add(buffers)

    def follow(self, stack: tuple[int, ...], task: TaskRecord) -> None:
        if stack[-len(self._caller) :] != self._caller:
            self._count(task)

    def _count(self, task: TaskRecord) -> None:
        self._add([arg.view.buffer for arg in task.args if arg.view])

    def _add(self, buffers: Sequence[int]) -> None:
        self.uses.update({buffer: (self._next_id, position) for position, buffer in enumerate(buffers)})
        self._next_id += 1
