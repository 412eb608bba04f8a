"""Views and sets of elements in the words that a user would write them in."""

from math import prod

import numpy as np

from simpler_nb.program.dtypes import Mask
from simpler_nb.program.geometry.elements import bounding_box, coordinates_of
from simpler_nb.program.geometry.view import Buffer, View, row_major
from simpler_nb.program.records import Program


def spell_view(program: Program, view: View) -> str:
    """A view as the user might write it, such as `x[0:4, 8:16]`."""
    return spell_view_of(program.buffers[view.buffer], program.buffer_name(view.buffer), view)


def spell_view_of(buffer: Buffer, name: str, view: View) -> str:
    if view == buffer.whole:
        return name
    if not view.size:
        return f"an empty view of {name}"
    corner, shape = bounding_box(view, buffer)
    steps = [1] * len(shape)
    if len(view.shape) == len(shape):
        steps = [max(stride // pitch, 1) for stride, pitch in zip(view.strides, row_major(buffer.shape), strict=True)]
    if prod(-(-length // step) for length, step in zip(shape, steps, strict=True)) == view.size:
        parts = [_spell_slice(*axis) for axis in zip(corner, shape, steps, buffer.shape, strict=True)]
        while parts and parts[-1] == ":":
            parts.pop()
        box = f"{name}[{', '.join(parts)}]" if parts else name
        if list(view.strides) != sorted(view.strides, reverse=True):
            return f"{box} transposed"
        return box if len(view.shape) == len(shape) or parts else f"{box}.reshape{view.shape}".replace(",)", ")")
    if view.is_contiguous:
        return f"{name}.reshape(-1)[{view.offset}:{view.offset + view.size}]"
    return f"{name} (shape {view.shape}, strides {view.strides}, offset {view.offset})"


def spell_element(program: Program, element: View) -> str:
    index = coordinates_of(element.offset, row_major(program.buffers[element.buffer].shape))
    return f"{program.buffer_name(element.buffer)}{index}"


def spell_region(mask: Mask) -> str:
    """Where the true elements lie, such as "columns 60:64" or "within rows 0:2, columns 3:9"."""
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


def _spell_slice(start: int, length: int, step: int, limit: int) -> str:
    if step > 1 and length > 1:
        return f"{start}:{start + length}:{step}"
    return ":" if length == limit else f"{start}:{start + length}"
