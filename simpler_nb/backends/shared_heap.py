"""Memory that this process shares with the process that runs C++ kernels."""

import mmap
import os
import threading
from functools import cache

import numpy as np

from simpler_nb.model.dtypes import Array

GLOBAL_BASE = 1 << 45  # where the heap begins in that process
_SEGMENT = 64 << 20
_ALIGNMENT = 1024
_LEAST_GAP, _WIDEST_GAP = 64 << 10, 4 << 20  # left free around each buffer, so that an overrun lands in no other


class _Segment(mmap.mmap):
    """A mapped part of the shared heap. Its pages return to the system when the last array on it is deleted."""

    heap: "SharedHeap"
    start: int

    def __del__(self) -> None:
        if self.heap.owner == os.getpid():
            self.madvise(mmap.MADV_REMOVE)
            self.heap.unused.setdefault(len(self), []).append(self.start)


class SharedHeap:
    """An allocator over an in-memory file, which the process that runs C++ kernels maps too."""

    def __init__(self, owner: int) -> None:
        self.owner, self.descriptor = owner, os.memfd_create("simpler_nb")
        self.unused: dict[int, list[int]] = {}  # the starts of free segments, by length
        self._length = self._used = 0
        self._current: _Segment | None = None
        self._lock = threading.Lock()

    def allocate(self, nbytes: int) -> tuple[Array, int]:
        """Allocate zeroed bytes. Return them with their address, which is their offset in the file."""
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
    """Return this process's shared heap. A forked process gets a new heap."""
    return _heap_of(os.getpid())
