"""The ready queues, and the lanes (cores, pipes or streams) that take tasks from them.

The order is upstream's: sync_start tasks before the others, MIX before AIC and AIV, first in first out, and the lowest
core first.
"""

from collections import deque
from collections.abc import Callable, Sequence

from simpler_nb.model.program import TaskRecord
from simpler_nb.simulator.policy import Chooser

StartCall = Callable[[TaskRecord, int, int, int], None]  # task, block, kernel slot, lane
_ORDER = (("mix", True), ("aic", True), ("aiv", True), ("mix", False), ("aic", False), ("aiv", False))


def core_names(core_types: Sequence[str]) -> tuple[str, ...]:
    """Return a name such as "AIC 0" or "AIV 8" for each core."""
    return tuple(f"{core_type.upper()} {core}" for core, core_type in enumerate(core_types))


class Cores:
    """A chip's cores and ready queues. With C clusters, cluster c has cores c (AIC), C + 2c and C + 2c + 1 (AIV)."""

    def __init__(self, clusters: int, tasks: Sequence[TaskRecord], chooser: Chooser) -> None:
        self.names = core_names(["aic"] * clusters + ["aiv"] * (2 * clusters))
        self.queued = 0
        self._clusters, self._tasks, self._chooser = clusters, tasks, chooser
        self._idle = (1 << 3 * clusters) - 1  # a bit for each core
        self._of_kind = {"aic": (1 << clusters) - 1, "aiv": self._idle >> clusters << clusters, "mix": self._idle}
        self._queues: dict[tuple[str | None, bool], deque[int]] = {key: deque() for key in _ORDER}
        self._next_block: dict[int, int] = {}

    def enqueue(self, task: TaskRecord) -> int:
        """Add a task to its ready queue, and return the new length of that queue."""
        queue = self._queues[task.place.core, task.sync_start and task.blocks > 1]
        queue.append(task.index)
        self.queued += 1
        return len(queue)

    def dispatch(self, start: StartCall) -> None:
        """Put ready tasks on idle cores, and call `start` for each kernel call that begins."""
        for queue in filter(None, self._queues.values()):
            head = self._tasks[queue[0]]
            kind, together = head.kind, head.sync_start and head.blocks > 1
            while queue and (together or kind == "mix" or self._idle & self._of_kind[kind]):  # both block later queues
                position = self._chooser.pick(queue)
                if position is None:
                    break
                task = self._tasks[queue[position]]
                first = self._next_block.get(task.index, 0)
                places = self._places(task, task.blocks - first)
                if len(places) < (task.blocks if together else 1):
                    return
                del queue[position]
                if first + len(places) < task.blocks:
                    self._next_block[task.index] = first + len(places)
                    queue.append(task.index)
                else:
                    self.queued -= 1
                for nth, place in enumerate(places, first):
                    block = task.blocks - 1 - nth if task.index == self._chooser.reversed_blocks else nth
                    for slot, core in reversed(place) if task.index == self._chooser.reversed_blocks else place:
                        self._idle ^= 1 << core
                        start(task, block, slot, core)

    def reserve(self, task: TaskRecord) -> list[list[tuple[int, int]]] | None:
        """Reserve idle cores for all of the task's blocks. If there are too few, reserve none and return None."""
        places = self._places(task, task.blocks)
        if len(places) < task.blocks:
            return None
        for _, core in (pair for place in places for pair in place):
            self._idle ^= 1 << core
        return places

    def release(self, lane: int) -> None:
        """Mark a core as idle."""
        self._idle |= 1 << lane

    def ready(self) -> list[int]:
        """Return the indices of all queued tasks."""
        return [task for queue in self._queues.values() for task in queue]

    def sub_block(self, lane: int) -> int:
        """Return the sub-block number of a core: 1 for a cluster's second AIV, and otherwise 0."""
        return max(lane - self._clusters, 0) % 2

    def _places(self, task: TaskRecord, wanted: int) -> list[list[tuple[int, int]]]:
        """Choose idle cores for up to `wanted` blocks, and return each block's (kernel slot, core) pairs."""
        places: list[list[tuple[int, int]]] = []
        if task.kind == "mix":
            for cluster in range(self._clusters):
                cores = (cluster, self._clusters + 2 * cluster, self._clusters + 2 * cluster + 1)
                place = [(slot, core) for slot, core in enumerate(cores) if task.kernels[slot]]
                if len(places) < wanted and all(self._idle >> core & 1 for _, core in place):
                    places.append(place)
            return places
        idle, slot = self._idle & self._of_kind[task.kind], int(task.kind == "aiv")
        while idle and len(places) < wanted:
            places.append([(slot, (idle & -idle).bit_length() - 1)])
            idle &= idle - 1
        return places


def chip_lane_names(chips: Sequence[int], names: Sequence[str]) -> tuple[str, ...]:
    """Return the names of the cores of several chips, such as "AIV 8 of chip 1"."""
    return tuple(f"{name} of chip {chip}" for chip in chips for name in names)


class Chips:
    """The cores of several chips, with the interface of `Cores`. Each chip's lanes follow those of the one before."""

    def __init__(self, chips: Sequence[int], clusters: int, tasks: Sequence[TaskRecord], chooser: Chooser) -> None:
        self._cores = [Cores(clusters, tasks, chooser) for _ in chips]
        self._position, self._width = {chip: position for position, chip in enumerate(chips)}, 3 * clusters
        self.names = chip_lane_names(chips, self._cores[0].names)

    @property
    def queued(self) -> int:
        return sum(cores.queued for cores in self._cores)

    def enqueue(self, task: TaskRecord) -> int:
        """Add a task to a ready queue of its chip, and return the new length of that queue."""
        return self._cores[self._position[task.chip]].enqueue(task)

    def dispatch(self, start: StartCall) -> None:
        """Put ready tasks on idle cores of their chips."""

        def start_on_chip(task: TaskRecord, block: int, slot: int, core: int) -> None:
            start(task, block, slot, self._first_lane(task) + core)

        for cores in self._cores:
            if cores.queued:
                cores.dispatch(start_on_chip)

    def reserve(self, task: TaskRecord) -> list[list[tuple[int, int]]] | None:
        """Reserve idle cores for all of the task's blocks. If there are too few, reserve none and return None."""
        places = self._cores[self._position[task.chip]].reserve(task)
        return places and [[(slot, self._first_lane(task) + core) for slot, core in place] for place in places]

    def release(self, lane: int) -> None:
        """Mark a core as idle."""
        self._cores[lane // self._width].release(lane % self._width)

    def ready(self) -> list[int]:
        """Return the indices of all queued tasks."""
        return [task for cores in self._cores for task in cores.ready()]

    def sub_block(self, lane: int) -> int:
        """Return the sub-block number of a core."""
        return self._cores[0].sub_block(lane % self._width)

    def _first_lane(self, task: TaskRecord) -> int:
        return self._position[task.chip] * self._width


class PinnedLanes:
    """Pipes or streams, with the interface of `Cores`. Each task is one call, and can run only on its own lane."""

    def __init__(self, names: tuple[str, ...], tasks: Sequence[TaskRecord], chooser: Chooser) -> None:
        self.names = names
        self.queued = 0
        self._tasks, self._chooser = tasks, chooser
        self._queues: list[deque[int]] = [deque() for _ in names]
        self._busy = [False] * len(names)

    def enqueue(self, task: TaskRecord) -> int:
        """Add a task to its lane's queue, and return the new length of that queue."""
        self._queues[task.place.lane].append(task.index)
        self.queued += 1
        return len(self._queues[task.place.lane])

    def dispatch(self, start: StartCall) -> None:
        """Start one queued task on each idle lane, by calling `start`."""
        for lane, queue in enumerate(self._queues):
            if queue and not self._busy[lane] and (position := self._chooser.pick(queue)) is not None:
                task = self._tasks[queue[position]]
                del queue[position]
                self.queued -= 1
                self._busy[lane] = True
                start(task, 0, int(task.kind != "aic"), lane)

    def release(self, lane: int) -> None:
        """Mark a lane as idle."""
        self._busy[lane] = False

    def ready(self) -> list[int]:
        """Return the indices of all queued tasks."""
        return [task for queue in self._queues for task in queue]

    def sub_block(self, lane: int) -> int:
        """Return 0, because pipes and streams have no sub-blocks."""
        return 0
