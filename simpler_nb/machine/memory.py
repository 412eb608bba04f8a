"""Where buffers live during a run: on a ring's heap, where reuse overwrites them, or each in memory of its own."""

import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from simpler_nb.machine.shared_heap import shared_heap
from simpler_nb.program.dtypes import Array, DType, poison_bits, poisoned
from simpler_nb.program.geometry.view import Buffer, View

_SMALL = 1 << 14  # bytes


class Storage:
    """Bytes, with a read-only twin from which Input views are made."""

    __slots__ = ("address", "readonly", "writable")

    def __init__(self, nbytes: int, shared: bool = False) -> None:
        self._hold(*shared_heap().allocate(nbytes) if shared else (np.empty(nbytes, np.uint8), None))

    def share(self) -> int:
        """Move the bytes to where real kernels can reach them, and return their address there."""
        if self.address is None:
            memory, address = shared_heap().allocate(self.writable.size)
            memory[...] = self.writable
            self._hold(memory, address)
            return address
        return self.address

    def _hold(self, memory: Array, address: int | None) -> None:
        self.writable, self.address = memory, address  # pages cost nothing until they are touched
        self.readonly = memory.view()
        self.readonly.flags.writeable = False


class Heap(Storage):
    """One ring's bytes, and which task's outputs each stretch of them last held."""

    __slots__ = ("_ends", "_owners", "_starts")

    def __init__(self, nbytes: int, shared: bool) -> None:
        super().__init__(nbytes, shared)
        self._starts, self._ends = array.array("q"), array.array("q")
        self._owners: list[int] = []

    def claim(self, start: int, end: int, owner: int) -> list[int]:
        """Give the bytes to `owner`; returns the tasks whose outputs are about to be overwritten."""
        if not self._ends or start >= self._ends[-1]:
            self._starts.append(start)
            self._ends.append(end)
            self._owners.append(owner)
            return []
        where = slice(bisect_right(self._ends, start), bisect_left(self._starts, end))
        evicted = self._owners[where]
        self._starts[where], self._ends[where], self._owners[where] = (
            array.array("q", [start]),
            array.array("q", [end]),
            [owner],
        )
        return evicted


class Memory:
    def __init__(self, buffers: Sequence[Buffer]) -> None:
        self.shared = False  # whether new storage is made where real kernels can reach it
        self._buffers = buffers
        self._storages: list[Storage | None] = [None] * len(buffers)
        self._starts = array.array("q", [0]) * len(buffers)

    def place(self, buffer: Buffer, storage: Storage | None = None, start: int = 0) -> Storage:
        """Put a buffer in `storage`, or in memory of its own, holding its initial value or else poison."""
        storage = storage or Storage(buffer.nbytes, self.shared)
        dtype, initial = buffer.dtype, buffer.initial
        if initial is None and buffer.nbytes <= _SMALL:
            storage.writable.data[start : start + buffer.nbytes] = _poison(dtype, buffer.nbytes)
        elif initial is None:
            storage.writable[start : start + buffer.nbytes].view(f"u{dtype.itemsize}").fill(poison_bits(dtype))
        else:
            storage.writable[start : start + buffer.nbytes].view(dtype)[...] = initial.reshape(-1)
        if (lacking := buffer.index + 1 - len(self._storages)) > 0:  # the graph is still being built
            self._storages += [None] * lacking
            self._starts.extend([0] * lacking)
        self._storages[buffer.index], self._starts[buffer.index] = storage, start
        return storage

    def array(self, view: View, writable: bool = False) -> Array:
        storage = self._storage(view.buffer)
        return view.on(storage.writable if writable else storage.readonly, self._starts[view.buffer])

    def address(self, buffer: int) -> int:
        """On the shared heap. Arrays that were taken before the first call may be left behind."""
        self.shared = True
        return self._storage(buffer).share() + self._starts[buffer]

    def free(self, buffer: int) -> None:
        if buffer < len(self._storages):
            self._storages[buffer] = None

    def _storage(self, buffer: int) -> Storage:
        return (self._storages[buffer] if buffer < len(self._storages) else None) or self.place(self._buffers[buffer])


@lru_cache(maxsize=256)
def _poison(dtype: DType, nbytes: int) -> bytes:
    return poisoned(nbytes // dtype.itemsize, dtype).tobytes()
