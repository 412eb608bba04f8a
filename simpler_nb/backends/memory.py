"""Where buffers live during a run: on a ring's heap, where reuse overwrites them, or each in memory of its own."""

import array
import mmap
import os
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cache
from operator import itemgetter

import numpy as np

from simpler_nb.model.dtypes import Array, poison_bits
from simpler_nb.model.geometry.view import Buffer, View
from simpler_nb.model.program import Arg, Tag

_SEGMENT = 64 << 20
_ALIGNMENT = 1024
_LEAST_GAP, _WIDEST_GAP = 64 << 10, 4 << 20  # left free around each buffer, so that an overrun lands in no other


class _Segment(mmap.mmap):
    """Its pages go back to the system when the last array on it has gone."""

    heap: "SharedHeap"
    start: int

    def __del__(self) -> None:
        if self.heap.owner == os.getpid():
            self.madvise(mmap.MADV_REMOVE)
            self.heap.unused.setdefault(len(self), []).append(self.start)


class SharedHeap:
    def __init__(self, owner: int) -> None:
        self.owner, self.descriptor = owner, os.memfd_create("simpler_nb")
        self.unused: dict[int, list[int]] = {}  # the starts of free segments, by length
        self._length = self._used = 0
        self._current: _Segment | None = None
        self._lock = threading.Lock()

    def allocate(self, nbytes: int) -> tuple[Array, int]:
        """Zeroed bytes, and their address: a position in the file."""
        padded = -(-nbytes // _ALIGNMENT) * _ALIGNMENT
        gap = min(max(padded, _LEAST_GAP), _WIDEST_GAP)
        needed = padded + 2 * gap
        with self._lock:
            if needed > _SEGMENT // 2:
                segment, at = self._segment(-(-needed // _SEGMENT) * _SEGMENT), gap
            else:
                if self._current is None or self._used + needed > _SEGMENT:
                    self._current, self._used = self._segment(_SEGMENT), 0
                segment, at, self._used = self._current, self._used + gap, self._used + needed
        return np.frombuffer(segment, np.uint8, nbytes, at), segment.start + at

    def _segment(self, length: int) -> _Segment:
        if self.unused.get(length):
            start = self.unused[length].pop()
        else:
            start, self._length = self._length, self._length + length
            os.ftruncate(self.descriptor, self._length)
        segment = _Segment(self.descriptor, length, offset=start)
        segment.heap, segment.start = self, start
        return segment


_heap_of = cache(SharedHeap)


def shared_heap() -> SharedHeap:
    """This process's own: a fork gets a new one."""
    return _heap_of(os.getpid())


class Storage:
    """Bytes, whose pages cost nothing until they are touched. `address` is their place on the shared heap, if any."""

    def __init__(self, nbytes: int, shared: bool = False) -> None:
        self.address: int | None = None
        self.memory: Array = np.empty(nbytes, np.uint8)
        if shared:
            self.memory, self.address = shared_heap().allocate(nbytes)

    def share(self) -> int:
        """Move the bytes to where real kernels can reach them, and return their address there."""
        if self.address is None:
            memory, address = shared_heap().allocate(self.memory.size)
            memory[...] = self.memory
            self.memory, self.address = memory, address
        return self.address


class Heap(Storage):
    """One ring's bytes, and which task's outputs each stretch of them last held."""

    def __init__(self, nbytes: int, shared: bool) -> None:
        super().__init__(nbytes, shared)
        self._held: list[tuple[int, int, int]] = []  # start, end and owner, by address

    def claim(self, start: int, end: int, owner: int) -> list[int]:
        """Give the bytes to `owner`; returns the tasks whose outputs are about to be overwritten."""
        where = slice(bisect_right(self._held, start, key=itemgetter(1)), bisect_left(self._held, (end,)))
        evicted = [old for _, _, old in self._held[where]]
        self._held[where] = [(start, end, owner)]
        return evicted


class Memory:
    def __init__(self, buffers: Sequence[Buffer]) -> None:
        self.shared = False  # whether new storage is made where real kernels can reach it
        self._buffers = buffers
        self._storages: list[Storage | None] = []  # by buffer, in columns since there can be millions
        self._starts = array.array("q")

    def place(self, buffer: Buffer, storage: Storage | None = None, start: int = 0) -> Storage:
        """Put a buffer in `storage`, or in memory of its own, holding its initial value or else poison."""
        storage = storage or Storage(buffer.nbytes, self.shared)
        dtype, initial, nbytes = buffer.dtype, buffer.initial, buffer.nbytes
        if initial is None:
            storage.memory[start : start + nbytes].view(f"u{dtype.itemsize}").fill(poison_bits(dtype))
        else:
            storage.memory[start : start + nbytes].view(dtype)[...] = initial.reshape(-1)
        while buffer.index >= len(self._storages):
            self._storages.append(None)
            self._starts.append(0)
        self._storages[buffer.index], self._starts[buffer.index] = storage, start
        return storage

    def array(self, view: View, writable: bool = False) -> Array:
        storage, start = self._home(view.buffer)
        array = view.on(storage.memory, start)
        if not writable:
            array.setflags(write=False)
        return array

    def arrays(self, args: Sequence[Arg]) -> list[Array]:
        """Return the arrays that a kernel is given for these arguments."""
        return [self.array(arg.view, arg.tag is not Tag.INPUT) for arg in args if arg.view is not None]

    def address(self, buffer: int) -> int:
        """Return its address on the shared heap. Arrays that were taken before the first call may be left behind."""
        self.shared = True
        storage, start = self._home(buffer)
        return storage.share() + start

    def free(self, buffer: int) -> None:
        if buffer < len(self._storages):
            self._storages[buffer] = None

    def _home(self, buffer: int) -> tuple[Storage, int]:
        storage = self._storages[buffer] if buffer < len(self._storages) else None
        return storage or self.place(self._buffers[buffer]), self._starts[buffer]
