"""A Diagram as SVG. The attributes give a plain light look anywhere; graph.css themes it and shows state."""

import json
import math
from collections.abc import Container
from html import escape

from simpler_nb.render.graph.diagram import Arrow, Box, Diagram, Node
from simpler_nb.render.graph.layout import CELL, lay_out
from simpler_nb.render.graph.measures import NODE_HEIGHT, Point, Route, node_width, shortened

_MARGIN = 10
_DASHES = {"creator": "none", "tensormap": "7 3", "explicit": "1 4", "missing": "5 4", "signal": "none"}
_KINDS = {"aic": "AIC", "aiv": "AIV", "mix": "MIX", "dummy": "dummy", "alloc": "alloc", "folded": "folded"}


def svg_of(
    diagram: Diagram, highlight: Container[int] = (), style: str = "", room: Point = CELL, as_file: bool = False
) -> str:
    """Lay out a diagram and draw it. `highlight` has the numbers of the nodes to highlight.

    With `as_file`, the picture has a white background, and nothing in it invites a click.
    """
    layout = lay_out(diagram, room)
    width, height = (round(length + 2 * _MARGIN) for length in layout.size)
    parts = [
        *(_box(diagram.boxes[number], *corners, can_open=not as_file) for number, corners in layout.boxes.items()),
        *(_link(link, route, diagram) for link, route in zip(diagram.links, layout.routes, strict=True)),
        *(_node(n, node, layout.centres[n], n in highlight) for n, node in enumerate(diagram.nodes)),
    ]
    background = f'<rect width="{width}" height="{height}" fill="#fff"/>' if as_file else ""
    content = f'{background}<g transform="translate({_MARGIN} {_MARGIN})">{"".join(parts)}</g>'
    return svg_document(width, height, content, style)


def legend_svg(diagram: Diagram, style: str = "", cores: bool = True) -> str:
    """The shapes and line styles that this diagram uses. On pipes and streams, a shape stands for no core."""
    parts, x = [], 2.0
    for shape, name in _KINDS.items():
        if (cores or shape == "folded") and any(node.shape == shape for node in diagram.nodes):
            parts.append(f'<g class="snb-node" transform="translate({x + 11} 10)">{_shape(shape, 22, 12)}</g>')
            parts.append(caption(name, x + 27))
            x += 40 + 6.6 * len(name)
    for source, dashes in _DASHES.items():
        if any(link.style == source for link in diagram.links):
            parts.append(f'<g class="snb-link" data-style="{source}">{_line(f"M{x} 10h24", dashes)}</g>')
            parts.append(caption(name := source.replace("tensormap", "TensorMap"), x + 29))
            x += 42 + 6.6 * len(name)
    return svg_document(round(x), 20, "".join(parts), style)


def svg_document(width: int, height: int, content: str, style: str = "") -> str:
    """Wrap shapes in an <svg> element."""
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="snb-picture" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="system-ui, sans-serif" font-size="12">'
        f"{f'<style>{style}</style>' if style else ''}{content}</svg>"
    )


def xml_text(text: str) -> str:
    """XML has no way to write most control characters."""
    return escape("".join(letter if letter.isprintable() else " " for letter in text))


def caption(text: str, x: float, y: float = 14) -> str:
    """Draw a line of small text."""
    return f'<text class="snb-caption" x="{x:g}" y="{y:g}" font-size="11">{xml_text(text)}</text>'


def _node(number: int, node: Node, centre: Point, highlighted: bool) -> str:
    width = node_width(node)
    target = f' data-task="{node.task}"' if node.task >= 0 else _opens(node.path)
    stack = f'<g transform="translate(4 4)">{_shape(node.shape, width, NODE_HEIGHT)}</g>' if node.task < 0 else ""
    flag = f'<g class="snb-flag" transform="translate({width / 2 - 6} -17)"><circle r="7"/><text y="4">!</text></g>'
    return (
        f'<g class="snb-node{" snb-new" if highlighted else ""}" data-node="{number}"{target} text-anchor="middle" '
        f'transform="translate({centre[0]:g} {centre[1]:g})"><title>{xml_text(f"{node.title} {node.subtitle}")}</title>'
        f"{stack}{_shape(node.shape, width, NODE_HEIGHT)}"
        f'<text class="snb-glyph" x="{15 - width / 2:g}" y="4"></text>'
        f'<text class="snb-title" y="-2" font-weight="600">{xml_text(shortened(node.title))}</text>'
        f'<text class="snb-subtitle" y="12" font-size="10">{xml_text(shortened(node.subtitle))}</text>'
        f"{flag if node.flagged else ''}</g>"
    )


def _shape(shape: str, width: float, height: float) -> str:
    x, y, cut = width / 2, height / 2, height / 4
    corners = {
        "mix": [(-x, 0), (cut - x, -y), (x - cut, -y), (x, 0), (x - cut, y), (cut - x, y)],
        "alloc": [(-x, y), (cut - x, -y), (x, -y), (x - cut, y)],
        "dummy": [(-x, -y), (x, -y), (x - cut, y), (cut - x, y)],
    }
    paint = 'class="snb-shape" fill="#fff" stroke="#57606a"'
    if shape in corners:
        return f'<polygon {paint} points="{" ".join(f"{a:g},{b:g}" for a, b in corners[shape])}"/>'
    radius = {"aiv": y, "aic": 0}.get(shape, height / 6)
    return f'<rect {paint} x="{-x:g}" y="{-y:g}" width="{width:g}" height="{height:g}" rx="{radius:g}"/>'


def _box(box: Box, low: Point, high: Point, can_open: bool) -> str:
    title = xml_text(shortened(box.title))
    opener = '<tspan class="snb-opener" dx="6">open</tspan>' if box.path and can_open else ""
    return (
        f'<g class="snb-box" data-style="{box.style}"><rect fill="none" stroke="#8c959f" rx="8" x="{low[0]:g}" '
        f'y="{low[1]:g}" width="{high[0] - low[0]:g}" height="{high[1] - low[1]:g}"/>'
        f'<text x="{low[0] + 8:g}" y="{low[1] + 15:g}" font-size="11"{_opens(box.path)}>{title}{opener}</text></g>'
    )


def _link(link: Arrow, route: Route, diagram: Diagram) -> str:
    start, *rest = (f"{x:g} {y:g}" for x, y in route.points)
    curve, (x, y), (tip_x, tip_y) = f"M{start}C{' '.join(rest)}", route.points[-1], route.tip
    angle = math.degrees(math.atan2(tip_y - y, tip_x - x))
    names = " to ".join(f"{diagram.nodes[end].title} {diagram.nodes[end].subtitle}" for end in (link.tail, link.head))
    label = ""
    if link.label and route.label_at:
        place = f'x="{route.label_at[0]:g}" y="{route.label_at[1] + 3:g}"'
        label = f'<text {place} font-size="10" text-anchor="middle">{xml_text(shortened(link.label))}</text>'
    return (
        f'<g class="snb-link" data-style="{link.style}" data-pair="{link.pair[0]},{link.pair[1]}" '
        f'data-ends="{link.tail},{link.head}" data-finding="{link.finding}">'
        f"<title>{xml_text(f'{link.style} edge from {names}')}</title>"
        f'<path d="{curve}" fill="none" stroke="#fff" stroke-opacity="0" stroke-width="12"/>'
        f"{_line(curve, _DASHES[link.style])}"
        f'<path class="snb-tip" d="M0 0L-8 -3.5V3.5z" fill="#57606a" transform="translate({tip_x:g} {tip_y:g}) '
        f'rotate({angle:.0f})"/>{label}</g>'
    )


def _line(curve: str, dashes: str) -> str:
    return f'<path class="snb-line" d="{curve}" fill="none" stroke="#57606a" stroke-dasharray="{dashes}"/>'


def _opens(path: tuple[int, ...] | None) -> str:
    return "" if path is None else f' data-path="{json.dumps(list(path))}"'
