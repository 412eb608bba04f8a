"""The sizes of what a Diagram holds, and the form in which a layout gives its positions."""

import unicodedata
from dataclasses import dataclass

from simpler_nb.render.graph.diagram import Node

NODE_HEIGHT = 36
LONGEST_TITLE = 28
Point = tuple[float, float]


@dataclass
class Route:
    """A cubic spline, the tip of its arrow, and where its label goes."""

    points: list[Point]
    tip: Point
    label_at: Point | None = None


@dataclass
class Layout:
    """The size of a picture, and the positions of its nodes, boxes and arrows."""

    size: Point
    centres: list[Point]
    boxes: dict[int, tuple[Point, Point]]
    routes: list[Route]


def shortened(title: str) -> str:
    """Cut a long title, and blank the characters that cannot be printed."""
    title = "".join(letter if letter.isprintable() else " " for letter in title)
    return title if len(title) <= LONGEST_TITLE else f"{title[: LONGEST_TITLE - 1]}…"


def text_width(text: str, size: float) -> float:
    """Estimate how many pixels wide a text is."""
    return size * sum(1 if unicodedata.east_asian_width(c) in "WF" else 0.78 if c.isupper() else 0.62 for c in text)


def node_width(node: Node) -> float:
    """Return a node's width. It is rounded, so that similar layers of a network get the same layout."""
    return 8 * round(
        (max(text_width(shortened(node.title), 12), text_width(shortened(node.subtitle), 10), 30) + 50) / 8
    )
