"""A ring: a window of task slots, a circular heap and two pools of edges, all freed from the oldest task onwards."""

from array import array
from collections import deque

from simpler_nb.model.trace import RingSizes

DEP_POOL_RECLAIM_INTERVAL = 64


class Pool:
    """A fixed number of entries, which tasks take and free in order.

    `used_through[i]` is the total number taken up to and including the ring's task i.
    """

    def __init__(self, capacity: int, reclaim_interval: int) -> None:
        self.capacity = capacity
        self.taken = self.freed = 0
        self.used_through = array("q")
        self._interval, self._reclaimed_at = reclaim_interval, 0

    @property
    def used(self) -> int:
        return self.taken - self.freed

    def has_room(self, wanted: int, watermark: int) -> bool:
        """Return whether `wanted` entries are free. Entries of reclaimed tasks are freed only when there are too
        few.
        """
        if self.capacity - self.used < wanted and watermark >= self._reclaimed_at + self._interval:
            self.freed, self._reclaimed_at = self.used_through[watermark - 1], watermark
        return self.capacity - self.used >= wanted

    def take(self, entries: int) -> int:
        """Take entries for the next task, and return how many are then in use. Call this once for every task."""
        self.taken += entries
        self.used_through.append(self.taken)
        return self.used


class Ring:
    """The allocation state of one ring: its task slots, its heap and its pools."""

    def __init__(self, sizes: RingSizes) -> None:
        self.sizes = sizes
        self.tasks: list[int] = []  # by local id
        self.watermark = 0  # the local id of the oldest task not reclaimed
        self.top = self.tail = 0
        self.bytes_taken = self.bytes_freed = 0  # running totals, skipped gaps included
        self.links = Pool(sizes.dep_pool, DEP_POOL_RECLAIM_INTERVAL)
        self.spill = Pool(sizes.dep_pool, 1)
        self._block_ends: deque[tuple[int, int]] = deque()  # (address, running total) from the oldest task on
        self._rebased_by = 0

    @property
    def has_slot(self) -> bool:
        return len(self.tasks) - self.watermark < self.sizes.slots

    @property
    def oldest(self) -> int | None:
        return self.tasks[self.watermark] if self.watermark < len(self.tasks) else None

    def allocate(self, task: int, nbytes: int) -> int | None:
        """Take a task slot and `nbytes` of the heap, and return the address. If either is lacking, return None."""
        if not self.has_slot:
            return None
        size, top, tail = self.sizes.heap_bytes, self.top, self.tail
        if not nbytes or (size - top >= nbytes if top >= tail else tail - top > nbytes):
            address = top
        elif top >= tail > nbytes:  # wrap, skipping the gap at the end
            address = 0
            self.bytes_taken += size - top
        elif top == tail and nbytes <= size:  # rebase an empty heap
            address = self.tail = 0
            self._rebased_by = len(self.tasks)
        else:
            return None
        self.top = address + nbytes
        self.bytes_taken += nbytes
        self.tasks.append(task)
        self._block_ends.append((self.top, self.bytes_taken))
        return address

    def reclaim_oldest(self) -> None:
        """Free the slot and the heap bytes of the ring's oldest task."""
        block_end = self._block_ends.popleft()
        if self.watermark >= self._rebased_by:
            self.tail, self.bytes_freed = block_end
        self.watermark += 1
