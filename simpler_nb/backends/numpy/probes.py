"""Experiments on a task's kernel calls, each a repeat of them on copies of the arguments.

A repeat on disturbed data can prove that an element is read or written: the results change, or the disturbance is
overwritten. It cannot prove the opposite. For that, `touches` records what the kernel really reaches for.
"""

import contextlib
import io
import warnings
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NoReturn

import ml_dtypes
import numpy as np
from msgspec import Struct

from simpler_nb.backends.numpy.caller import Caller
from simpler_nb.backends.watchdog import Overdue
from simpler_nb.model.accesses import Part
from simpler_nb.model.dtypes import Array, Mask, bits, is_poison, poison_bits, widen
from simpler_nb.model.geometry.elements import aliased_copies
from simpler_nb.model.geometry.view import View
from simpler_nb.model.kernel import Kernel
from simpler_nb.model.program import TaskRecord

Call = tuple[Kernel, int, int]  # with its block and lane
MOST_PARTS = 256  # of one argument, in one call


class Experiment(Struct, frozen=True):
    """`before` holds every argument as the calls found it, and `writable` the positions that they may write."""

    caller: Caller
    task: TaskRecord
    calls: Sequence[Call]
    views: Sequence[View]
    before: Sequence[Array]
    writable: Collection[int]

    def run(self) -> list[Array] | None:
        """The arguments afterwards; None if a kernel fails."""
        copies = self._copies(self.writable)
        return copies if self._call(self.calls, copies) else None

    def written(self, results: Sequence[Array]) -> dict[int, Mask]:
        """What changed, and what was written with the value it had: that shows when the value is disturbed first."""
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
        """For each call, the parts of these arguments that it reaches for; None if that cannot be recorded."""
        copies, recorded = self._copies(self.writable), []
        for call in self.calls:
            parts: dict[int, dict[Part, None]] = {position: {} for position in positions}
            given = [WatchedArray(a, self.views[at], parts[at]) if at in parts else a for at, a in enumerate(copies)]
            if not self._call([call], given):
                return None
            recorded.append({position: list(found) for position, found in parts.items()})
        return recorded if all(np.array_equal(bits(copies[at]), bits(results[at])) for at in self.writable) else None

    def poison_used(self, results: Sequence[Array], written: dict[int, Mask]) -> dict[int, float]:
        """The arguments whose poison the results depend on, each with a number that shows it when put in its place."""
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
        numbers = (0.0, 2 * largest + 7, -2 * largest - 7) if read else (0.0,) if masks else ()
        number = next((number for number in numbers if changes_with(masks, number)), None)
        if number is None or changes_with((), 0):  # the latter: it is not deterministic
            return {}
        return dict.fromkeys([at for at in masks if changes_with([at], number)] or read or masks, number)

    def written_inputs(self) -> list[int]:
        """The Inputs that the kernel fails on when they alone are read-only."""
        found = []
        for position in set(range(len(self.views))).difference(self.writable):
            copies = self._copies(range(len(self.views)))
            copies[position].flags.writeable = False
            if not self._call(self.calls, copies):
                found.append(position)
        return found

    def _copies(self, positions: Iterable[int]) -> list[Array]:
        """Those on the buffers at `positions` are private, and overlap as the originals do."""
        buffers = {self.views[position].buffer for position in positions}
        private = aliased_copies({at: (v, self.before[at]) for at, v in enumerate(self.views) if v.buffer in buffers})
        return [private.get(position, array) for position, array in enumerate(self.before)]

    def _call(self, calls: Iterable[Call], arrays: Sequence[Any]) -> bool:
        try:
            with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
                for kernel, block, lane in calls:
                    self.caller.repeat(self.task, kernel, arrays, block, lane)
        except (Exception, Overdue):  # so it does depend on what was changed
            return False
        return True


def nearest(number: float, dtype: np.dtype[Any]) -> Array:
    """The closest finite value of this type."""
    if dtype.kind == "b" or dtype.names:
        return np.array(number > 0, f"u{dtype.itemsize}").view(dtype)
    limits = np.iinfo(dtype) if dtype.kind in "iu" else ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    return np.array(min(max(number, float(limits.min)), float(limits.max), 2.0**62)).astype(dtype)


def _disturbed(values: Array) -> Array:
    """The bits of values that differ from these: poison, or something else where they are poison already."""
    if values.dtype == bool:
        return np.asarray(bits(values) == 0, np.uint8)
    unusual = poison_bits(values.dtype) >> 1 | 1  # a finite number in every float type
    return np.array([poison_bits(values.dtype), unusual], bits(values).dtype)[is_poison(values).view(np.uint8)]


class WatchedArray:
    def __init__(self, array: Array, view: View, touches: dict[Part, None], origin: int | None = None) -> None:
        self._array, self._view, self._touches = array, view, touches
        self._origin = _address(array) if origin is None else origin
        self.shape, self.dtype, self.ndim, self.size = array.shape, array.dtype, array.ndim, array.size

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, key: Any) -> Any:
        part = self._array[key]
        self._note(key, writes=isinstance(part, np.ndarray))  # a number is a copy, but a view can be written
        return part

    def __setitem__(self, key: Any, value: Any) -> None:
        self._note(key, writes=True)
        self._array[key] = value

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("The kernel takes the whole argument.")

    @property
    def T(self) -> "WatchedArray":
        return WatchedArray(self._array.T, self._view, self._touches, self._origin)

    def reshape(self, *shape: Any) -> "WatchedArray":
        if not self._array.flags.c_contiguous:
            self.__array__()
        return WatchedArray(self._array.reshape(*shape), self._view, self._touches, self._origin)

    def _note(self, key: Any, writes: bool) -> None:
        parts = key if isinstance(key, tuple) else (key,)
        window = self._array[parts if any(part is Ellipsis for part in parts) else (*parts, ...)]
        if not window.size:
            return
        if len(self._touches) >= MOST_PARTS or not np.may_share_memory(window, self._array):  # picked by an array
            self.__array__()
        size = self.dtype.itemsize
        axes = [(n, stride // size) for n, stride in zip(window.shape, window.strides, strict=True) if n > 1] or [
            (1, 1)
        ]
        first = (_address(window) - self._origin) // size + sum(min((n - 1) * stride, 0) for n, stride in axes)
        shape, strides = tuple(n for n, _ in axes), tuple(abs(stride) for _, stride in axes)
        self._touches[View(self._view.buffer, self._view.offset + first, shape, strides, self.dtype), writes] = None


def _address(array: Array) -> int:
    return int(array.__array_interface__["data"][0])
