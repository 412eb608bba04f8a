"""Positions for a Diagram. Graphviz sees only sizes, never the user's words, and runs in a child process with a
timeout, because in this one it would hold the GIL and ignore the stop button. A plain layered layout stands in."""

import json
import subprocess
import sys
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import graphviz

from simpler_nb.display.graph.diagram import Diagram, Node

TIMEOUT_SECONDS = 3.0
NODE_HEIGHT = 38
LONGEST_TITLE = 28
_MOST_LINKS, _MOST_BENDS = 400, 2500  # what dot lays out in about a second
_GRID_COLUMNS = 4
_WIDEST_SIDEWAYS = 860
_WORKER = (
    "import sys, pygraphviz;"
    "sys.stdout.buffer.write(pygraphviz.AGraph(string=sys.stdin.read()).draw(format='json0', prog='dot'))"
)
Point = tuple[float, float]


@dataclass
class Route:
    """A cubic spline, the tip of its arrow, and where its label goes."""

    points: list[Point]
    tip: Point
    label_at: Point | None = None


@dataclass
class Layout:
    size: Point
    centres: list[Point]
    boxes: dict[int, tuple[Point, Point]]
    routes: list[Route]


def shortened(title: str) -> str:
    title = "".join(letter if letter.isprintable() else " " for letter in title)
    return title if len(title) <= LONGEST_TITLE else f"{title[: LONGEST_TITLE - 1]}…"


def text_width(text: str, size: float) -> float:
    return size * sum(1.0 if unicodedata.east_asian_width(letter) in "WF" else 0.62 for letter in text)


def node_width(node: Node) -> float:
    return round(max(text_width(shortened(node.title), 12), text_width(shortened(node.subtitle), 10), 30) + 52)


def _depths(diagram: Diagram) -> list[int]:
    depth = [0] * len(diagram.nodes)
    for link in sorted(diagram.links, key=lambda link: link.head):
        if link.tail < link.head and link.style != "missing":
            depth[link.head] = max(depth[link.head], depth[link.tail] + 1)
    return depth


def lay_out(diagram: Diagram) -> Layout:
    """Left to right if that fits a notebook cell, and otherwise top to bottom."""
    depth, widest = _depths(diagram), dict[int, float]()
    for node, column in zip(diagram.nodes, depth, strict=True):
        widest[column] = max(widest.get(column, 0), node_width(node) + 50)
    sideways = len(widest) > 1 and sum(widest.values()) <= _WIDEST_SIDEWAYS
    bends = sum(abs(depth[link.head] - depth[link.tail]) for link in diagram.links)
    if diagram.nodes and len(diagram.links) <= _MOST_LINKS and bends <= _MOST_BENDS:
        try:
            return _parsed(_run_dot(_dot_source(diagram, sideways)), diagram)
        except (subprocess.SubprocessError, OSError, ValueError, KeyError):
            pass
    return _layered(diagram, depth)


def _dot_source(diagram: Diagram, sideways: bool) -> str:
    labelled = any(link.label for link in diagram.links)
    spacing = {"nodesep": "0.22", "ranksep": "0.22" if labelled else "0.36", "rankdir": "LR" if sideways else "TB"}
    root = graphviz.Digraph(
        graph_attr=spacing | {"fontname": "Courier", "fontsize": "11", "newrank": "true"},
        node_attr={"shape": "box", "fixedsize": "true", "label": "", "height": f"{NODE_HEIGHT / 72:.3f}"},
        edge_attr={"arrowsize": "0.7", "fontname": "Courier", "fontsize": "10"},
    )
    clusters = [graphviz.Digraph(f"cluster{number}") for number in range(len(diagram.boxes))]
    for number, node in enumerate(diagram.nodes):
        (clusters[node.box] if node.box >= 0 else root).node(f"n{number}", width=f"{node_width(node) / 72:.3f}")

    def nest(parent: graphviz.Digraph, number: int) -> None:
        for child, box in enumerate(diagram.boxes):
            if box.parent == number:
                clusters[child].attr(
                    label=_placeholder(box.title + " open" * bool(box.path)), labeljust="l", margin="10"
                )
                nest(clusters[child], child)
                parent.subgraph(clusters[child])

    nest(root, -1)
    for number, link in enumerate(diagram.links):
        ranks = str(link.tail < link.head and link.style != "missing").lower()
        root.edge(f"n{link.tail}", f"n{link.head}", _placeholder(link.label) or None, id=str(number), constraint=ranks)
    linked = {end for link in diagram.links for end in (link.tail, link.head)}
    loose = [number for number in range(len(diagram.nodes)) if number not in linked]
    for above, below in zip(loose, loose[_GRID_COLUMNS:], strict=False):  # a grid, rather than one endless row
        root.edge(f"n{above}", f"n{below}", style="invis")
    return str(root.source)


def _placeholder(text: str) -> str:
    return "x" * (round(text_width(shortened(text), 1) / 0.6) + 1) if text else ""


@lru_cache(maxsize=64)
def _run_dot(source: str) -> Any:
    command = [sys.executable, "-P", "-c", _WORKER]
    done = subprocess.run(command, input=source.encode(), capture_output=True, timeout=TIMEOUT_SECONDS, check=True)
    return json.loads(done.stdout)


def _parsed(drawn: Any, diagram: Diagram) -> Layout:
    *_, width, height = map(float, drawn["bb"].split(","))

    def points(text: str) -> list[Point]:
        numbers = [float(number) for number in text.removeprefix("e,").replace(",", " ").split()]
        return [(x, round(height - y, 2)) for x, y in zip(numbers[::2], numbers[1::2], strict=True)]

    objects = {item["name"]: item for item in drawn["objects"]}
    corners = {number: points(objects[f"cluster{number}"]["bb"]) for number in range(len(diagram.boxes))}
    boxes = {number: ((low[0], high[1]), (high[0], low[1])) for number, (low, high) in corners.items()}
    edges, routes = {edge.get("id"): edge for edge in drawn.get("edges", ())}, []
    for number in range(len(diagram.links)):
        edge = edges[str(number)]
        tip, *spline = points(edge["pos"])
        routes.append(Route(spline, tip, points(edge["lp"])[0] if "lp" in edge else None))
    return Layout(
        (width, height), [points(objects[f"n{n}"]["pos"])[0] for n in range(len(diagram.nodes))], boxes, routes
    )


def _layered(diagram: Diagram, depth: list[int]) -> Layout:
    """Each node in the row of its depth; no boxes, and no effort against crossings."""
    filled, centres = Counter[int](), []
    for node, row in zip(diagram.nodes, depth, strict=True):
        centres.append((filled[row] + node_width(node) / 2, row * 2.0 * NODE_HEIGHT + NODE_HEIGHT / 2))
        filled[row] += int(node_width(node)) + 16
    width = max(filled.values(), default=0)
    centres = [(x + (width - filled[row]) / 2, y) for (x, y), row in zip(centres, depth, strict=True)]
    routes = []
    for link in diagram.links:
        (x0, y0), (x1, y1) = centres[link.tail], centres[link.head]
        y0, y1 = y0 + NODE_HEIGHT / 2, y1 - NODE_HEIGHT / 2
        routes.append(Route([(x0, y0), (x0, y0 + 18), (x1, y1 - 24), (x1, y1 - 7)], (x1, y1)))
    return Layout((width, (2 * max(depth, default=0) + 1) * NODE_HEIGHT), centres, {}, routes)
