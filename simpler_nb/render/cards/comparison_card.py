"""A comparison as HTML: the verdict, and the first wrong value as dumped, golden and difference."""

import base64
import struct
import zlib
from html import escape

import numpy as np

from simpler_nb.analysis.values.dataflow import Value
from simpler_nb.analysis.values.verdict import ComparedValue, Verdict
from simpler_nb.model.dtypes import Array
from simpler_nb.model.dump import Unknown
from simpler_nb.model.program import Program
from simpler_nb.render import comparison_text, markup
from simpler_nb.render.cards import planes
from simpler_nb.render.cards.error_plot import PLOT_TITLE, error_plot

_CELLS = 64
_WRONG_COLOUR, _BLANK_COLOUR, _NOT_FINITE_COLOUR = (213, 62, 0), (225, 228, 232), (204, 121, 167)


def comparison_card(program: Program, comparison: Verdict) -> str:
    """Show a comparison, with the first wrong tensor next to its expected values."""
    headline, first = comparison_text.comparison_headline(program, comparison), comparison.first
    lines = comparison_text.first_lines(program, comparison)
    body = _side_by_side(comparison_text.golden_counterpart(comparison, first.item)) if first else ""
    if plot := error_plot(program, comparison, markup.picture_style()):
        body += markup.image(plot, PLOT_TITLE)
    after = comparison_text.comparison_lines(program, comparison)
    return markup.card(headline[0].upper() + headline[1:], lines, body, markup.TONE_OF_STATUS[comparison.status], after)


def golden_title(item: ComparedValue) -> str:
    """Return the title for the expected values. They are called golden only if the user gave them."""
    return "In submission order" if item.source == "submission order" else item.source.capitalize()


def _side_by_side(item: ComparedValue) -> str:
    sides = item.sides()
    if isinstance(sides, Unknown) or sides[0].array.shape != sides[1].shape:
        return ""
    both = planes.Planes(sides[0], Value(sides[1]), item.wrong())
    cut = both.cut(both.through(), _CELLS)
    got, want, flags = cut.got.astype(float), np.asarray(cut.want, float), cut.flags
    with np.errstate(invalid="ignore"):
        panels = {"Dumped": got, golden_title(item): want, "Difference": got - want}
    if flags.shape[0] <= 16 and flags.shape[1] <= 8:
        decimals = _decimals_apart(got[flags & planes.WRONG > 0], want[flags & planes.WRONG > 0])
        longest = max(len(_short(value, decimals)) for values in panels.values() for value in values.flat)
        characters = (longest + 0.6) * flags.shape[1]
        drawn = [_numbers(values, flags, decimals, marked=values is not want) for values in panels.values()]
    else:
        characters = 0
        finite = np.concatenate([values[np.isfinite(values)] for values in (got, want)])
        scale = _colour_range(finite)
        errors = np.where((flags & planes.WRONG > 0)[..., None], _WRONG_COLOUR, _BLANK_COLOUR)
        drawn = [
            _png(colours, title)
            for colours, title in zip((_heat(got, scale), _heat(want, scale), errors), panels, strict=True)
        ]
    figures = (
        f"<figure><figcaption>{escape(title)}</figcaption>{html}</figure>"
        for title, html in zip(panels, drawn, strict=True)
    )
    return f'<div class="snb-panels" style="--characters: {characters:g}">{"".join(figures)}</div>'


def _numbers(values: Array, flags: Array, decimals: int, marked: bool) -> str:
    def cell(value: float, flag: int) -> str:
        if flag & planes.PADDING or (flag & planes.NO_VALUE and marked):
            return "<td></td>" if flag & planes.PADDING else '<td class="snb-void">·</td>'
        look = "snb-wrong" if flag & planes.WRONG and marked else ""
        return f'<td class="{look}" title="{value!r}">{_short(value, decimals)}</td>'

    rows = ("".join(map(cell, *row)) for row in zip(values.tolist(), flags.tolist(), strict=True))
    return f'<table class="snb-numbers"><tr>{"</tr><tr>".join(rows)}</tr></table>'


def _short(value: float, decimals: int) -> str:
    if value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return f"{value:.{decimals}f}" if 0.005 <= abs(value) < 1e15 else f"{value:.{decimals - 1}g}"


def _decimals_apart(got: Array, want: Array) -> int:
    """The fewest with which no wrong element reads the same as its golden value."""
    pairs = [(a, b) for a, b in zip(got.tolist(), want.tolist(), strict=True) if abs(a - b) > 0]
    return next((n for n in range(2, 17) if all(_short(a, n) != _short(b, n) for a, b in pairs)), 17)


def _colour_range(finite: Array) -> tuple[float, float]:
    if not finite.size:
        return 0.0, 1.0
    low, high = float(finite.min()), float(finite.max())
    margin = max(planes.LEAST_COLOUR_RANGE * max(-low, high) - (high - low), 0) / 2
    return low - margin, high + margin


def _heat(values: Array, scale: tuple[float, float]) -> Array:
    stops = np.linspace(scale[0], max(scale[1], scale[0] + 1e-30), len(planes.COLOUR_STOPS))
    colours = np.stack([np.interp(values, stops, channel) for channel in zip(*planes.COLOUR_STOPS, strict=True)], -1)
    return np.where(np.isfinite(values)[..., None], colours, _NOT_FINITE_COLOUR)


def _png(colours: Array, description: str) -> str:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    height, width, _ = colours.shape
    rows = b"".join(b"\0" + row.tobytes() for row in colours.astype(np.uint8))
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    png = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    size = f'width="200" height="{min(max(200 * height // width, 24), 200)}"'
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return f'<img class="snb-heat" {size} alt="{escape(description)}" src="{source}">'
