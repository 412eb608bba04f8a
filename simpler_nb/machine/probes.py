"""Experiments on one kernel call, each a repeat of it on copies.

An element that changed was written. One that did not may have been written with the value it had, so the call is
repeated on a copy in which those elements are disturbed: the ones that come back as they were left were not written.
If the repeat also gives the same results, the kernel did not read them either. In the same way, a call that is given
poison is repeated with zeros in its place, to see whether the poison matters.
"""

import contextlib
import io
import warnings
from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from simpler_nb.machine.calls import invoke
from simpler_nb.program.dtypes import Array, Mask, bits, is_poison, poison_bits
from simpler_nb.program.geometry.elements import Canvas
from simpler_nb.program.geometry.view import View
from simpler_nb.program.kernel import Kernel
from simpler_nb.program.records import TaskRecord


class Call(Struct):
    """A kernel call that has happened, and can be repeated on copies. `before` holds the writable arguments."""

    task: TaskRecord
    kernel: Kernel
    block: int
    lane: int
    views: list[View]
    results: list[Array]
    before: dict[int, Array]

    def find_silent_writes(self, written: dict[int, Mask]) -> bool:
        """Add to `written` what was written with the value it had. Returns whether the rest went unread."""
        copies = self._copies(self.before)
        for position, old in self.before.items():
            untouched = ~written[position]
            bits(copies[position])[untouched] = _disturbed(old[untouched])
        planted = {position: copies[position].copy() for position in self.before}
        if not self._repeat(copies):
            return False
        for position, mask in written.items():
            mask |= bits(copies[position]) != bits(planted[position])
        return self._agrees(copies, written)

    def poison_used(self, written: dict[int, Mask]) -> list[int]:
        """The arguments whose poison the results depend on. Two NaNs can hide each other, so all are tried at once."""
        masks = {at: is_poison(self.before.get(at, result)) for at, result in enumerate(self.results)}
        poisoned = [position for position, mask in masks.items() if mask.any()]

        def changes_with(positions: list[int]) -> bool:
            copies = self._copies([*self.before, *positions])
            for position in positions:
                bits(copies[position])[masks[position]] = 0
            return not (self._repeat(copies) and self._agrees(copies, written))

        if not poisoned or not changes_with(poisoned) or changes_with([]):  # the last: it is not deterministic
            return []
        read = [position for position in poisoned if self.task.args[position].tag.reads]
        return [position for position in poisoned if changes_with([position])] or read or poisoned

    def written_inputs(self) -> list[int]:
        """The Inputs that the kernel fails on when they alone are read-only."""
        found = []
        for position in (position for position in range(len(self.views)) if position not in self.before):
            copies = self._copies(range(len(self.views)))
            copies[position].flags.writeable = False
            if not self._repeat(copies):
                found.append(position)
        return found

    def _copies(self, positions: Iterable[int]) -> list[Array]:
        """The arguments as they were. Those on the buffers at `positions` are private, and alias as the originals."""
        copies = list(self.results)
        for buffer in {self.views[position].buffer for position in positions}:
            views = {position: view for position, view in enumerate(self.views) if view.buffer == buffer}
            canvas = Canvas(views.values(), next(iter(views.values())).dtype)
            for position in sorted(views, key=lambda position: position in self.before):
                copies[position] = canvas[views[position]]
                copies[position][...] = self.before.get(position, self.results[position])
        return copies

    def _repeat(self, copies: list[Array]) -> bool:
        try:
            with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
                invoke(self.task, self.kernel, copies, self.block, self.lane)
        except Exception:  # so it does depend on what was changed
            return False
        return True

    def _agrees(self, copies: list[Array], written: dict[int, Mask]) -> bool:
        return all((bits(copies[at]) == bits(self.results[at]))[mask].all() for at, mask in written.items())


def _disturbed(values: Array) -> Array:
    """The bits of values that differ from these: poison, or something else where they are poison already."""
    if values.dtype == bool:
        return np.asarray(bits(values) == 0, np.uint8)
    unusual = poison_bits(values.dtype) >> 1 | 1  # a finite number in every float type
    return np.array([poison_bits(values.dtype), unusual], bits(values).dtype)[is_poison(values).view(np.uint8)]
