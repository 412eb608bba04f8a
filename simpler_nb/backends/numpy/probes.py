"""Finds out what a task's kernel calls read and write, by repeating them on altered copies of the arguments.

Such an experiment can prove that an element is read (the results change) or written (the altered value is overwritten).
It cannot prove that an element is unused. For that, `touches` records how the kernel indexes its arrays.
"""

import contextlib
import io
import warnings
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from simpler_nb.backends.numpy.caller import Caller
from simpler_nb.backends.numpy.watched_array import WatchedArray
from simpler_nb.backends.watchdog import Overdue
from simpler_nb.model.accesses import Part
from simpler_nb.model.dtypes import Array, Mask, bits, finite_range, is_poison, poison_bits, widen
from simpler_nb.model.geometry.elements import aliased_copies
from simpler_nb.model.geometry.view import View
from simpler_nb.model.kernel import Kernel
from simpler_nb.model.program import TaskRecord

Call = tuple[Kernel, int, int]  # a kernel, its block and its sub-block


class CallRepeater(Struct, frozen=True):
    """A task's kernel calls together with their inputs, so that the calls can be repeated on copies.

    `before` holds every argument as it was before the calls. `writable` lists the positions that the calls may write.
    """

    caller: Caller
    task: TaskRecord
    calls: Sequence[Call]
    views: Sequence[View]
    before: Sequence[Array]
    writable: Collection[int]

    def run(self) -> list[Array] | None:
        """Repeat the calls on copies, and return the arguments afterwards. Return None if a kernel fails."""
        copies = self._copies(self.writable)
        return copies if self._call(self.calls, copies) else None

    def written(self, results: Sequence[Array]) -> dict[int, Mask]:
        """Return a mask of the written elements for each writable argument.

        An element may be written with the value that it already had. To see that, the calls are repeated with the
        unchanged elements altered first.
        """
        written = {position: bits(results[position]) != bits(self.before[position]) for position in self.writable}
        if all(mask.all() for mask in written.values()):
            return written
        copies = self._copies(self.writable)
        for position, mask in written.items():
            bits(copies[position])[~mask] = _disturbed(self.before[position][~mask])
        planted = {position: copies[position].copy() for position in written}
        if self._call(self.calls, copies):
            for position, mask in written.items():
                mask |= bits(copies[position]) != bits(planted[position])
        return written

    def touches(self, positions: Collection[int], results: Sequence[Array]) -> list[dict[int, list[Part]]] | None:
        """Return, for each call, the parts of these arguments that it indexes, or None if that cannot be recorded."""
        copies, recorded = self._copies(self.writable), []
        for call in self.calls:
            parts: dict[int, dict[Part, None]] = {position: {} for position in positions}
            given = [WatchedArray(a, self.views[at], parts[at]) if at in parts else a for at, a in enumerate(copies)]
            if not self._call([call], given):
                return None
            recorded.append({position: list(found) for position, found in parts.items()})
        return recorded if all(np.array_equal(bits(copies[at]), bits(results[at])) for at in self.writable) else None

    def poison_used(self, results: Sequence[Array], written: dict[int, Mask]) -> dict[int, float]:
        """Find the arguments whose never-written (poison) elements affect the results.

        Map the position of each such argument to a number that changes the results when it replaces the poison.
        """
        masks = {at: mask for at, array in enumerate(self.before) if (mask := is_poison(array)).any()}

        def changes_with(positions: Iterable[int], number: float) -> bool:
            copies = self._copies({*self.writable, *masks})
            for position in positions:
                copies[position][masks[position]] = nearest(number, copies[position].dtype)
            same = self._call(self.calls, copies)
            return not (same and all((bits(copies[at]) == bits(results[at]))[m].all() for at, m in written.items()))

        read = [at for at in masks if self.task.args[at].tag.reads or self.before[at].dtype.kind in "iub"]
        sizes = (np.abs(widen(array[~is_poison(array)])) for array in self.before)
        largest = max(float(each[np.isfinite(each)].max(initial=0)) for each in sizes) if read else 0.0
        numbers = [0.0] if masks else []
        if read:
            numbers += [2 * largest + 7, -2 * largest - 7]
        number = next((number for number in numbers if changes_with(masks, number)), None)
        if number is None or changes_with((), 0):  # a change without a cause means that it is not deterministic
            return {}
        return dict.fromkeys([at for at in masks if changes_with([at], number)] or read or masks, number)

    def written_inputs(self) -> list[int]:
        """Return the positions of the Inputs that the kernel writes, by making each read-only in turn."""
        found = []
        for position in set(range(len(self.views))).difference(self.writable):
            copies = self._copies(range(len(self.views)))
            copies[position].flags.writeable = False
            if not self._call(self.calls, copies):
                found.append(position)
        return found

    def _copies(self, positions: Iterable[int]) -> list[Array]:
        """Return the arguments, with fresh copies of all that share a buffer with an argument at `positions`.

        The copies overlap each other exactly as the originals do.
        """
        buffers = {self.views[position].buffer for position in positions}
        private = aliased_copies({at: (v, self.before[at]) for at, v in enumerate(self.views) if v.buffer in buffers})
        return [private.get(position, array) for position, array in enumerate(self.before)]

    def _call(self, calls: Iterable[Call], arrays: Sequence[Any]) -> bool:
        try:
            with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
                for kernel, block, sub_block in calls:
                    self.caller.repeat(self.task, kernel, arrays, block, sub_block)
        except (Exception, Overdue):  # a failure shows that the kernel depends on the altered data
            return False
        return True


def nearest(number: float, dtype: np.dtype[Any]) -> Array:
    """Return the finite value of `dtype` that is closest to `number`."""
    if dtype.kind == "b" or dtype.names:
        return np.array(number > 0, f"u{dtype.itemsize}").view(dtype)
    least, greatest = finite_range(dtype)
    return np.array(min(max(number, least), greatest, 2.0**62)).astype(dtype)


def _disturbed(values: Array) -> Array:
    """Return bit patterns that differ from each of the values: poison, or a finite number in place of poison."""
    if values.dtype == bool:
        return np.asarray(bits(values) == 0, np.uint8)
    unusual = poison_bits(values.dtype) >> 1 | 1  # a finite number in every float type
    return np.array([poison_bits(values.dtype), unusual], bits(values).dtype)[is_poison(values).view(np.uint8)]
