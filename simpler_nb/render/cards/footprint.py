"""One or two views drawn on their buffer, with the elements that they share."""

from collections.abc import Sequence

import numpy as np

from simpler_nb.model.dtypes import Array, dtype_label
from simpler_nb.model.geometry.elements import span
from simpler_nb.model.message import Location
from simpler_nb.model.program import Program
from simpler_nb.render import markup
from simpler_nb.render.graph.drawing import caption, svg_document
from simpler_nb.render.graph.measures import shortened, text_width

_MOST_ELEMENTS = 1 << 24
_MOST_ROWS, _MOST_COLUMNS = 16, 32
_BOTH, _BOTH_IN_ORDER = 3, 4
_MARKS = {1: "1", 2: "2", _BOTH: "×", _BOTH_IN_ORDER: "✓"}


def footprint_image(program: Program, locations: Sequence[Location], ordered: bool = False) -> str:
    """An <img>; empty when there is nothing to draw, or too much. Shared elements are a hazard unless `ordered`."""
    placed = [(location, location.view) for location in locations if location.view is not None][:2]
    if not placed or any((view.buffer, view.dtype) != (placed[0][1].buffer, placed[0][1].dtype) for _, view in placed):
        return ""
    buffer = program.buffers[placed[0][1].buffer]
    columns = buffer.shape[-1] if len(buffer.shape) > 1 else min(buffer.size, max(_MOST_COLUMNS, buffer.size // 4))
    start, stop = span(view for _, view in placed)
    if buffer.size <= _MOST_ELEMENTS:
        start, stop = 0, max(stop, buffer.size)
    if not columns or stop - start + 2 * columns > 2 * _MOST_ELEMENTS:
        return ""
    rows = range(start // columns, -(-stop // columns))
    cells = np.zeros((len(rows), columns), np.uint8)
    for bit, (location, view) in enumerate(placed):
        first = view.offset - rows.start * columns if view.size else 0
        window: Array = np.ndarray(view.shape, np.uint8, cells, first, view.strides)
        window[... if location.elements is None else location.elements] |= 1 << bit
    title = f"{program.buffer_name(buffer.index)}: {dtype_label(buffer.dtype)}{list(buffer.shape)}"
    title += f", rows {rows.start}:{rows.stop}" if buffer.size > _MOST_ELEMENTS else ""
    legend = {1 << bit: location.who.replace("`", "") for bit, (location, _) in enumerate(placed)}
    cells = _reduced(cells)
    if (cells == _BOTH).any():
        legend |= {_BOTH_IN_ORDER: "both, in order"} if ordered else {_BOTH: "both"}
        cells[cells == _BOTH] = max(legend)
    return markup.image(_svg(cells, title, legend), f"The elements of {title} that each one touches")


def _reduced(cells: Array) -> Array:
    """A cell is marked as shared only if one of its elements is."""
    for axis, most in enumerate((_MOST_ROWS, _MOST_COLUMNS)):
        cells = np.maximum.reduceat(cells, np.arange(0, cells.shape[axis], -(-cells.shape[axis] // most)), axis)
    return cells


def _svg(cells: Array, title: str, legend: dict[int, str]) -> str:
    size = 18 if cells.shape[1] <= 16 and cells.shape[0] <= 8 else 9
    parts = [caption(title, 0, 11)]
    for row, values in enumerate(cells.tolist()):
        parts += [_cell(value, column * size, 18 + row * size, size) for column, value in enumerate(values)]
    left = cells.shape[1] * size + 14
    for nth, (value, who) in enumerate(legend.items()):
        parts.append(_cell(value, left, 18 + 20 * nth, 18))
        parts.append(caption(shortened(who), left + 23, 31 + 20 * nth))
    width = max(left + 26 + max(text_width(shortened(who), 11) for who in legend.values()), text_width(title, 11))
    return svg_document(
        round(width), 20 + max(cells.shape[0] * size, 20 * len(legend)), "".join(parts), markup.picture_style()
    )


def _cell(value: int, x: int, y: int, size: int) -> str:
    mark = (
        f'<text x="{x + size / 2 - 0.5}" y="{y + size * 0.72:g}" font-size="{size * 0.6 + 1:g}">{_MARKS[value]}</text>'
        if value
        else ""
    )
    return (
        f'<g class="snb-cell-{value}"><rect x="{x}" y="{y}" width="{size - 1}" height="{size - 1}" rx="1.5"/>{mark}</g>'
    )
