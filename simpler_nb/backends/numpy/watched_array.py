"""Records which parts of an array a numpy kernel indexes."""

from typing import Any, NoReturn

import numpy as np

from simpler_nb.model.accesses import Part
from simpler_nb.model.dtypes import Array
from simpler_nb.model.geometry.view import View

MOST_PARTS = 256  # of one argument, in one call


class WatchedArray:
    """A wrapper around a kernel's argument that records in `touches` which parts the kernel indexes.

    It raises TypeError when the kernel uses the argument in a way that cannot be recorded.
    """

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
        """Return a reshaped wrapper that records into the same `touches`. The array must be contiguous."""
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
