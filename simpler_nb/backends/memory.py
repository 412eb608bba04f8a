"""The memory of a run. A buffer lies either in a ring's heap, where later buffers overwrite it, or on its own."""

import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cached_property
from operator import itemgetter

import numpy as np

from simpler_nb.backends.shared_heap import GLOBAL_BASE, shared_heap
from simpler_nb.model.dtypes import Array, poison_bits
from simpler_nb.model.geometry.view import Buffer, View
from simpler_nb.model.program import Arg, Tag

_WINDOW_TABLES = 4, 68  # where windowsIn and windowsOut begin in upstream's CommContext, counted in 8 bytes


class Storage:
    """A block of uninitialised bytes. `address` is its place in the shared heap, or None if it is private."""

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
    """The heap of one ring. It remembers which buffer last occupied each range of bytes."""

    def __init__(self, nbytes: int, shared: bool) -> None:
        super().__init__(nbytes, shared)
        self._held: list[tuple[int, int, int]] = []  # start, end and owner, by address

    def claim(self, start: int, end: int, owner: int) -> list[int]:
        """Give a range of bytes to the buffer `owner`, and return the buffers that it will overwrite."""
        where = slice(bisect_right(self._held, start, key=itemgetter(1)), bisect_left(self._held, (end,)))
        evicted = [old for _, _, old in self._held[where]]
        self._held[where] = [(start, end, owner)]
        return evicted


class Memory:
    """The storage of every buffer in one run. A buffer that has not been placed gets storage on first use."""

    def __init__(self, buffers: Sequence[Buffer]) -> None:
        self.shared = False  # whether new storage is made where real kernels can reach it
        self.buffers = buffers
        self._storages: list[Storage | None] = []  # by buffer, in columns since there can be millions
        self._starts = array.array("q")

    def place(self, buffer: Buffer, storage: Storage | None = None, start: int = 0) -> Storage:
        """Put a buffer in `storage`, or in new memory, and fill it with its initial value or with poison."""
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
        """Return the view as a numpy array that shares the buffer's memory."""
        storage, start = self._home(view.buffer)
        array = view.on(storage.memory, start)
        if not writable:
            array.setflags(write=False)
        return array

    def arrays(self, args: Sequence[Arg]) -> list[Array]:
        """Return the arrays that a kernel is given for these arguments."""
        return [self.array(arg.view, arg.tag is not Tag.INPUT) for arg in args if arg.view is not None]

    def address(self, buffer: int) -> int:
        """Move the buffer to the shared heap if necessary, and return its address there.

        Arrays that were obtained before the move still point to the old memory.
        """
        self.shared = True
        storage, start = self._home(buffer)
        return storage.share() + start

    def free(self, buffer: int) -> None:
        """Release the buffer's storage."""
        if buffer < len(self._storages):
            self._storages[buffer] = None

    @cached_property
    def windows(self) -> list[Buffer]:
        """The buffers that lie in windows, and the contexts that lead to them."""
        return [buffer for buffer in self.buffers if buffer.window]

    def _place_windows(self) -> None:
        """Put the buffers of each window side by side, and write the windows' addresses into the contexts."""
        parts = [(buffer, buffer.window) for buffer in self.windows if buffer.window]
        sizes: dict[tuple[int, int], int] = {}
        for buffer, part in parts:
            if not part.is_context:
                sizes[part.domain, part.rank] = max(sizes.get((part.domain, part.rank), 0), part.start + buffer.nbytes)
        storages = {window: Storage(size, shared=True) for window, size in sizes.items()}
        for buffer, part in parts:
            if not part.is_context:
                self.place(buffer, storages[part.domain, part.rank], part.start)
                continue
            fields = self.place(buffer, Storage(buffer.nbytes, shared=True)).memory.view(np.uint64)
            for (domain, rank), storage in storages.items():
                if domain == part.domain:
                    fields[[first + rank for first in _WINDOW_TABLES]] = GLOBAL_BASE + storage.share()

    def _home(self, buffer: int) -> tuple[Storage, int]:
        storage = self._storages[buffer] if buffer < len(self._storages) else None
        if storage is None and self.buffers[buffer].window:
            self._place_windows()
            storage = self._storages[buffer]
        return storage or self.place(self.buffers[buffer]), self._starts[buffer]
