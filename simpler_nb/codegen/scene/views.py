"""Writes a view with upstream's own operations: `slice`, `reshape` and `permute`.

The runtime decides overlap from a view's offset, shape and strides, so the result must have exactly the same ones.
"""

from functools import lru_cache
from itertools import permutations
from math import prod

from simpler_nb.codegen.scene.text import HOLE, StatementText
from simpler_nb.model.geometry.view import Shape, View


def write_view(text: StatementText, tensor_type: str, name: str, whole_name: str, whole: View, view: View) -> None:
    """Declare `name` as a view of the tensor `whole_name`, which is the view `whole` of the same buffer."""
    start, declared = view.offset - whole.offset, f"{tensor_type} {name} = {whole_name}"
    if view.size and start >= 0 and (by_slices := _slices(whole, view, start)):
        calls, numbers, order = by_slices
        if order:
            text.add(f"uint32_t {name}_order[] = {{{', '.join(map(str, order))}}};")
        text.add(f"{declared}{calls}{f'.permute({name}_order)' if order else ''};", *numbers)
    elif view.size and whole.is_contiguous and view.is_contiguous and 0 <= start <= whole.size - view.size:
        row, calls, numbers = prod(whole.shape[1:]), "", list[int]()
        if start % row or view.size % row:
            row, calls = 1, f".reshape({text.array(f'{name}_flat', (whole.size,))}, 1)"
        if view.size < whole.size:
            calls, numbers = f"{calls}.slice(0, {HOLE}, {HOLE})", [start // row, (start + view.size) // row]
        shape = text.array(f"{name}_shape", view.shape)
        text.add(f"{declared}{calls}.reshape({shape}, {len(view.shape)});", *numbers)
    else:
        shape, strides = text.array(f"{name}_shape", view.shape), text.array(f"{name}_strides", view.strides)
        text.add(f"{tensor_type} {name} = strided({whole_name}, {HOLE}, {shape}, {strides}, {len(view.shape)});", start)


def strided_function(tensor_type: str) -> str:
    """Return the function that makes the views which no short chain of upstream's operations gives."""
    return f"""// A view of `whole` that has any layout. `start` and `strides` count elements.
static {tensor_type} strided(
    const {tensor_type} &whole, int64_t start, uint32_t shape[], uint32_t strides[], uint32_t rank) {{
    {tensor_type} layout = whole;
    layout.start_offset += start;
    layout.ndims = rank;
    uint32_t origin[MAX_TENSOR_DIMS] = {{}};
    for (uint32_t axis = 0; axis < rank; axis++) {{
        layout.shapes[axis] = shape[axis];
        layout.strides[axis] = strides[axis];
    }}
    return layout.view(shape, origin);  // which works out the other fields
}}"""


def _slices(whole: View, view: View, start: int) -> tuple[str, list[int], Shape] | None:
    """Return the calls of `slice` that give a view, their numbers, and the order of the axes if that differs."""
    if (plan := _axes(whole.shape, whole.strides, view.shape, view.strides)) is None:
        return None
    order, by_stride = plan
    calls, numbers = "", list[int]()
    for axis, length, step in by_stride:
        first, start = divmod(start, whole.strides[axis])
        if (end := first + (length - 1) * step + 1) > whole.shape[axis]:
            return None
        if length != whole.shape[axis] or step > 1:
            calls += f".slice({axis}, {HOLE}, {HOLE}{f', {step}' if step > 1 else ''})"
            numbers += first, end
    return None if start else (calls, numbers, order)


@lru_cache(maxsize=1024)
def _axes(
    whole_shape: Shape, whole_strides: Shape, shape: Shape, strides: Shape
) -> tuple[Shape, list[tuple[int, int, int]]] | None:
    """Pair the axes of a view with those of its tensor.

    Return the tensor's axis for each of the view's, or () if they are the same. Also return each of the tensor's axes
    with its length and its step in the view, starting with the largest stride.
    """
    rank = len(shape)
    if rank != len(whole_shape):
        return None
    for order in permutations(range(rank)):
        steps = [divmod(strides[at], whole_strides[axis]) for at, axis in enumerate(order)]
        if all(
            step and not rest and (shape[at] - 1) * step < whole_shape[axis] and step <= whole_shape[axis]
            for at, (axis, (step, rest)) in enumerate(zip(order, steps, strict=True))
        ):
            axes = [(axis, shape[at], steps[at][0]) for at, axis in enumerate(order)]
            axes.sort(key=lambda each: (-whole_strides[each[0]], whole_shape[each[0]] == 1, each[0]))
            return () if order == tuple(range(rank)) else order, axes
    return None
