"""Writes views and sets of elements in the way that a user would write them."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import gcd

import numpy as np

from simpler_nb.model.dtypes import Mask
from simpler_nb.model.geometry.elements import coordinates_of
from simpler_nb.model.geometry.view import Buffer, Shape, View, row_major, transpose
from simpler_nb.model.program import Program, TaskRecord


def is_written_in_cpp(program: Program, tasks: Sequence[int]) -> bool:
    """Whether the user submitted the last of these tasks from C++. A capture of the real runtime counts as C++."""
    source = program.tasks[tasks[-1] if tasks else 0].source if program.tasks else None
    return source.is_cpp if source else not (program.known.orchestration or program.lanes)


def located(task: TaskRecord) -> str:
    """Return a task's label, followed by the line that submitted it if that is known."""
    return task.label + (f" ({task.source})" if task.source else "")


def format_view(program: Program, view: View, name: str | None = None) -> str:
    """Return Python that gives this view, such as `x[0:4, 8:16].T`. `name` stands for the whole buffer."""
    return format_view_of(program.buffers[view.buffer], name or program.buffer_name(view.buffer), view)


def format_view_of(buffer: Buffer, name: str, view: View) -> str:
    """Return Python that gives this view of a buffer that is called `name`."""
    if view == buffer.whole:
        return name
    if not view.size:
        return f"{name}[0:0]"
    order = sorted(range(len(view.shape)), key=lambda axis: -view.strides[axis])
    straight = transpose(view, order)
    if view.dtype != buffer.dtype or (code := _format_straight(buffer, name, straight)) is None:
        return f"{name} (shape {view.shape}, strides {view.strides}, offset {view.offset})"
    back = [order.index(axis) for axis in range(len(order))]
    return code + ("" if back == sorted(back) else ".T" if back == sorted(back)[::-1] else f".transpose{_call(back)}")


def _format_straight(buffer: Buffer, name: str, view: View) -> str | None:
    """Write a view whose strides descend as a slice of the buffer, reshaped if need be. Return None if that fails."""
    if (box := _format_box(buffer.shape, view.offset, view)) is not None:
        return name + box
    pitch = row_major(buffer.shape)[0]
    if view.is_contiguous:
        if view.size == buffer.size:
            return f"{name}.reshape{_call(view.shape)}"
        if view.shape == buffer.shape[1:] and not view.offset % pitch:
            return f"{name}[{view.offset // pitch}]"
    pitches = [*list(accumulate(view.strides, gcd))[:-1], 1]
    inner = [outer // inner for outer, inner in pairwise(pitches)]
    if not buffer.size % pitches[0]:
        shape = (buffer.size // pitches[0], *inner)
        if (box := _format_box(shape, view.offset, view)) is not None:
            return f"{name}.reshape{_call(shape) if inner else '(-1)'}{box}"
    rows = -(-view.extent // pitches[0])
    start = min(view.offset, buffer.size - rows * pitches[0])
    if start < 0 or (box := _format_box((rows, *inner), view.offset - start, view)) is None:
        return None
    return f"{name}.reshape(-1)[{start}:{start + rows * pitches[0]}].reshape{_call((rows, *inner))}{box}"


def _format_box(shape: Shape, offset: int, view: View) -> str | None:
    """The subscript that picks the view out of a row-major array of this shape, if there is one."""
    if len(shape) != len(view.shape):
        return None
    pitches, parts = row_major(shape), []
    for start, length, stride, pitch, limit in zip(
        coordinates_of(offset, pitches), view.shape, view.strides, pitches, shape, strict=True
    ):
        step, rest = divmod(stride, pitch) if length > 1 else (1, 0)
        if rest or start + (length - 1) * step >= limit:
            return None
        parts.append(_format_slice(start, (length - 1) * step + 1, step, limit))
    while parts and parts[-1] == ":":
        parts.pop()
    return f"[{', '.join(parts)}]" if parts else ""


def _call(numbers: Sequence[int]) -> str:
    return f"({', '.join(map(str, numbers))})"


def format_element(program: Program, element: View) -> str:
    """Write one element with its index, such as `x[2, 3]`."""
    index = coordinates_of(element.offset, row_major(program.buffers[element.buffer].shape))
    return f"{program.buffer_name(element.buffer)}{index}"


def format_region(mask: Mask) -> str:
    """Describe where a mask is true, such as "columns 60:64" or "within rows 0:2, columns 3:9"."""
    if mask.all():
        return "all elements"
    if not mask.any():
        return "no elements"
    names = {1: ["elements"], 2: ["rows", "columns"]}.get(mask.ndim) or [f"axis {a} at" for a in range(mask.ndim)]
    parts, volume = [], 1
    for axis, name in enumerate(names):
        hit = np.flatnonzero(mask.any(axis=tuple(other for other in range(mask.ndim) if other != axis)))
        gaps = np.unique(np.diff(hit))
        step = int(gaps[0]) if len(gaps) == 1 and len(hit) > 2 else 1
        covered = range(hit[0], hit[-1] + 1, step)
        volume *= len(covered)
        if len(covered) < mask.shape[axis]:
            parts.append(f"{name} {covered.start}:{covered.stop}" + (f":{step}" if step > 1 else ""))
    if volume == np.count_nonzero(mask):
        return ", ".join(parts)
    return f"within {', '.join(parts)}" if parts else "scattered places"


def _format_slice(start: int, length: int, step: int, limit: int) -> str:
    if step > 1 and length > 1:
        return f"{start}:{start + length}:{step}"
    return ":" if length == limit else f"{start}:{start + length}"
