"""Where buffers live during a run: on a ring's heap, where reuse overwrites them, or each in memory of its own."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from operator import itemgetter

import numpy as np

from simpler_nb.backends.shared_heap import shared_heap
from simpler_nb.model.dtypes import Array, poison_bits
from simpler_nb.model.geometry.view import Buffer, View
from simpler_nb.model.program import Arg, Tag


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
        self._homes: dict[int, tuple[Storage, int]] = {}  # each buffer's storage, and its first byte there

    def place(self, buffer: Buffer, storage: Storage | None = None, start: int = 0) -> None:
        """Put a buffer in `storage`, or in memory of its own, holding its initial value or else poison."""
        storage = storage or Storage(buffer.nbytes, self.shared)
        dtype, initial, nbytes = buffer.dtype, buffer.initial, buffer.nbytes
        if initial is None:
            storage.memory[start : start + nbytes].view(f"u{dtype.itemsize}").fill(poison_bits(dtype))
        else:
            storage.memory[start : start + nbytes].view(dtype)[...] = initial.reshape(-1)
        self._homes[buffer.index] = storage, start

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
        self._homes.pop(buffer, None)

    def _home(self, buffer: int) -> tuple[Storage, int]:
        if buffer not in self._homes:
            self.place(self._buffers[buffer])
        return self._homes[buffer]
