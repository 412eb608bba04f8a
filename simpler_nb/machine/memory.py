"""Where buffers live during a run: on a ring's heap, where reuse overwrites them, or each in memory of its own."""

import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from simpler_nb.machine.shared_heap import shared_heap
from simpler_nb.program.dtypes import Array, DType, poison_bits, poisoned
from simpler_nb.program.geometry.view import Buffer, View
from simpler_nb.program.records import Arg, Tag

_SMALL = 1 << 14  # bytes


class Storage:
    """Bytes, whose pages cost nothing until they are touched. numpy makes arrays quickest from a memoryview."""

    def __init__(self, nbytes: int, shared: bool = False) -> None:
        self._hold(*shared_heap().allocate(nbytes) if shared else (np.empty(nbytes, np.uint8), None))

    def __getstate__(self) -> dict[str, object]:
        """A memoryview cannot be copied or pickled."""
        return vars(self) | {"readonly": None, "writable": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._hold(self.memory, self.address)

    def share(self) -> int:
        """Move the bytes to where real kernels can reach them, and return their address there."""
        if self.address is None:
            memory, address = shared_heap().allocate(self.memory.size)
            memory[...] = self.memory
            self._hold(memory, address)
            return address
        return self.address

    def _hold(self, memory: Array, address: int | None) -> None:
        self.memory, self.address = memory, address
        self.writable, self.readonly = memory.data, memory.data.toreadonly()


class Heap(Storage):
    """One ring's bytes, and which task's outputs each stretch of them last held."""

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
        dtype, initial, nbytes = buffer.dtype, buffer.initial, buffer.nbytes
        if initial is None and nbytes <= _SMALL:
            storage.writable[start : start + nbytes] = _poison(dtype, nbytes)
        elif initial is None:
            storage.memory[start : start + nbytes].view(f"u{dtype.itemsize}").fill(poison_bits(dtype))
        else:
            storage.memory[start : start + nbytes].view(dtype)[...] = initial.reshape(-1)
        while buffer.index >= len(self._storages):  # the graph is still being built
            self._storages.append(None)
            self._starts.append(0)
        self._storages[buffer.index], self._starts[buffer.index] = storage, start
        return storage

    def array(self, view: View, writable: bool = False) -> Array:
        storage = self._storage(view.buffer)
        return view.on(storage.writable if writable else storage.readonly, self._starts[view.buffer])

    def arrays(self, args: Sequence[Arg]) -> list[Array]:
        """What a kernel is given: `array` for each argument, inlined because every task pays for it."""
        arrays, storages, starts = [], self._storages, self._starts
        for arg in args:
            if (view := arg.view) is not None:
                buffer = view.buffer
                storage = (buffer < len(storages) and storages[buffer]) or self._storage(buffer)
                arrays.append(view.on(storage.readonly if arg.tag is Tag.INPUT else storage.writable, starts[buffer]))
        return arrays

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
