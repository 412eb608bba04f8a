"""Tensor handles, and the tags that say how a task uses them."""

from collections.abc import Iterable
from typing import Any, ClassVar, NoReturn

import numpy as np

from simpler_nb.frontends.notebook.cells import Cell
from simpler_nb.frontends.notebook.history import Handle
from simpler_nb.model.dtypes import Array, DType, as_dtype, dtype_label
from simpler_nb.model.geometry import view as views
from simpler_nb.model.geometry.view import Buffer, Shape, View, as_shape
from simpler_nb.model.labels import format_view_of
from simpler_nb.model.program import Alias, Allocation, Arg, Tag


class Tensor(Handle):
    """A tensor of a graph. It says which elements are meant, but holds no values, since those belong to a run."""

    __slots__ = ("_buffer", "_graph", "_manual_dep", "_new_handle", "_view")

    def __init__(
        self,
        buffer: Buffer,
        view: View,
        graph: object,
        cell: Cell | None,
        new_handle: Alias | None = None,
        manual_dep: bool = False,
    ) -> None:
        self._buffer, self._view, self._graph, self._cell = buffer, view, graph, cell
        self._new_handle, self._manual_dep = new_handle, manual_dep

    @property
    def name(self) -> str | None:
        return self._buffer.name

    @property
    def shape(self) -> Shape:
        return self._view.shape

    @property
    def dtype(self) -> DType:
        return self._view.dtype

    @property
    def strides(self) -> Shape:
        """The distance between neighbours on each axis, counted in elements."""
        return self._view.strides

    @property
    def offset(self) -> int:
        """The position of its first element in its buffer, counted in elements."""
        return self._view.offset

    @property
    def T(self) -> "Tensor":
        return self.transpose()

    def __getitem__(self, key: Any) -> "Tensor":
        return self._with(views.subscript(self._view, key))

    def reshape(self, *shape: Any) -> "Tensor":
        """Return a view with another shape. The tensor must be contiguous."""
        return self._with(views.reshape(self._view, shape[0] if len(shape) == 1 else shape))

    def transpose(self, *axes: Any) -> "Tensor":
        """Return a view with the axes in this order, or reversed if no order is given."""
        order = axes[0] if len(axes) == 1 and not isinstance(axes[0], int) else axes or None
        return self._with(views.transpose(self._view, order))

    def __setitem__(self, key: object, value: object) -> NoReturn:
        raise TypeError("A Tensor holds no values. Write it in a kernel, or write one element with g.write().")

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("A Tensor holds no values, because submitting a task does not run it. Use g.run()[tensor].")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tensor) and self._buffer is other._buffer and self._view == other._view

    def __hash__(self) -> int:
        return hash(self._view)

    def __repr__(self) -> str:
        formatted = format_view_of(self._buffer, self.name or "unnamed", self._view)
        return f"<Tensor {formatted}: {dtype_label(self.dtype)}{list(self.shape)}>"

    def _with(self, view: View) -> "Tensor":
        """Return another view of this buffer. As in upstream, it does not inherit manual_dep."""
        return Tensor(self._buffer, view, self._graph, self._cell, self._new_handle)


class Tagged:
    """A tensor together with a tag, which says how a task uses it."""

    _tag: ClassVar[Tag]

    def __init__(self, tensor: Tensor, manual_dep: bool = False) -> None:
        if not isinstance(tensor, Tensor):
            hints = {"ndarray": " Bring an array in with g.tensor(array).", "Task": " Use the task's .output."}
            kind = type(tensor).__name__
            raise TypeError(f"{self._tag.spelling}() takes a tensor of the graph, not {kind}.{hints.get(kind, '')}")
        new_handle, is_manual = tensor._new_handle, bool(manual_dep) or tensor._manual_dep
        self._tensor, self._arg = (
            tensor,
            Arg(self._tag, tensor._view, is_manual, new_handle.start if new_handle else 0, new_handle),
        )

    def __repr__(self) -> str:
        return f"{self._tag.spelling}({self._tensor!r}{', manual_dep=True' if self._arg.manual_dep else ''})"


class Input(Tagged):
    """The task only reads this tensor. It waits for earlier writers, but later writers do not wait for it."""

    _tag = Tag.INPUT


class InOut(Tagged):
    """The task reads and writes this tensor. It waits for earlier writers, and later readers wait for it."""

    _tag = Tag.INOUT


class Output(Tagged):
    """The task only writes this tensor. Later readers wait for it, but it does not wait for earlier writers."""

    _tag = Tag.OUTPUT


class NoDep(Tagged):
    """The task declares no access to this tensor. It waits only for the task that allocated it."""

    _tag = Tag.NO_DEP

    def __init__(self, tensor: Tensor) -> None:
        super().__init__(tensor)


class New:
    """An output that the runtime allocates. Without `fill`, it starts as poison, never as zeros.

    With `manual_dep`, tasks that are given the whole tensor neither look it up nor register it.
    """

    def __init__(
        self,
        shape: int | Iterable[int],
        dtype: Any = "float32",
        name: str | None = None,
        fill: Any = None,
        manual_dep: bool = False,
    ) -> None:
        element_type = as_dtype(dtype)
        initial = None if fill is None else as_element(fill, element_type, "fill")
        if min(lengths := as_shape(shape)) < 0:
            raise ValueError(f"A shape cannot have negative lengths; got {lengths}.")
        label = None if name is None else str(name)
        self._allocation = Allocation(lengths, element_type, label, initial, bool(manual_dep))

    def __repr__(self) -> str:
        return f"New({self._allocation.shape}, {dtype_label(self._allocation.dtype)!r})"


def as_element(value: Any, dtype: DType, what: str) -> Array:
    """Convert one number to an array with no axes. Raise an error if the type cannot hold the number."""
    if not isinstance(value, int | float | np.generic) or isinstance(value, str | bytes):
        raise TypeError(f"{what} must be one number, not {type(value).__name__}.")
    try:
        with np.errstate(all="ignore"):
            element = np.array(value, dtype)
        fits = dtype.kind not in "iub" or element == value
    except (OverflowError, ValueError):
        fits = False
    if not fits:
        raise ValueError(f"{what} is {value!r}, which {dtype_label(dtype)} cannot hold.")
    return element
