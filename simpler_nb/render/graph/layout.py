"""Positions for a Diagram: from Graphviz, which sees only sizes and never the user's words, or else in plain layers."""

from collections.abc import Iterable
from typing import Any

import graphviz

from simpler_nb.render.graph import dot
from simpler_nb.render.graph.diagram import Diagram
from simpler_nb.render.graph.layers import depths, in_layers
from simpler_nb.render.graph.measures import NODE_HEIGHT, Layout, Point, Route, node_width, shortened, text_width

CELL, PANE = (860.0, 620.0), (500.0, 260.0)  # the room in a notebook's output, and in the debugger
_MOST_LINKS, _MOST_BENDS = 400, 2500  # what dot lays out in about a second
_GRID_COLUMNS = 4


def lay_out(diagram: Diagram, room: Point = CELL) -> Layout:
    """Find positions for a diagram that should fit in `room`."""
    source = _source_for(diagram, room)
    drawn = dot.run([source])[0] if source else None
    try:
        return _parsed(drawn, diagram) if drawn else in_layers(diagram)
    except (ValueError, KeyError):
        return in_layers(diagram)


def lay_out_ahead(diagrams: Iterable[Diagram], room: Point) -> None:
    """Lay out many diagrams in one run of Graphviz, so that `lay_out` finds each of them done."""
    dot.run([source for diagram in diagrams if (source := _source_for(diagram, room))])


def _source_for(diagram: Diagram, room: Point) -> str:
    """Left to right if that fits the room as well as top to bottom does. Empty if it is too much for Graphviz."""
    depth, ranks = depths(diagram), dict[int, list[float]]()
    bends = sum(abs(depth[link.head] - depth[link.tail]) for link in diagram.links)
    if not diagram.nodes or len(diagram.links) > _MOST_LINKS or bends > _MOST_BENDS:
        return ""
    for node, rank in zip(diagram.nodes, depth, strict=True):
        ranks.setdefault(rank, []).append(node_width(node))
    if sum(box.style == "chip" for box in diagram.boxes) > 1:
        return _dot_source(diagram, sideways=False)
    across = sum(max(rank) + 50 for rank in ranks.values()), max(map(len, ranks.values())) * (NODE_HEIGHT + 20)
    down = max(sum(rank) + 20 * len(rank) for rank in ranks.values()), len(ranks) * (NODE_HEIGHT + 34)
    sideways, upright = (min(room[0] / width, room[1] / height, 1) for width, height in (across, down))
    return _dot_source(diagram, len(ranks) > 1 and sideways >= upright and (room != CELL or sideways == 1))


def _dot_source(diagram: Diagram, sideways: bool) -> str:
    labelled = any(link.label for link in diagram.links)
    spacing = {"nodesep": "0.22", "ranksep": "0.16" if labelled else "0.3", "rankdir": "LR" if sideways else "TB"}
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
                clusters[child].attr(label=_placeholder(box.full_title), labeljust="l", margin="8")
                nest(clusters[child], child)
                parent.subgraph(clusters[child])

    nest(root, -1)
    for number, link in enumerate(diagram.links):
        ranks = str(link.sets_rank).lower()
        root.edge(f"n{link.tail}", f"n{link.head}", _placeholder(link.label) or None, id=str(number), constraint=ranks)
    linked = {end for link in diagram.links for end in (link.tail, link.head)}
    loose = [number for number in range(len(diagram.nodes)) if number not in linked]
    for above, below in zip(loose, loose[_GRID_COLUMNS:], strict=False):  # a grid, rather than one endless row
        root.edge(f"n{above}", f"n{below}", style="invis")
    return str(root.source)


def _placeholder(text: str) -> str:
    return "x" * (round(text_width(shortened(text), 1) / 0.6) + 1) if text else ""


def _parsed(drawn: Any, diagram: Diagram) -> Layout:
    *_, width, height = map(float, drawn["bb"].split(","))

    def points(text: str) -> list[Point]:
        numbers = [float(number) for number in text.removeprefix("e,").replace(",", " ").split()]
        return [(x, round(height - y, 2)) for x, y in zip(numbers[::2], numbers[1::2], strict=True)]

    objects = {item["name"]: item for item in drawn["objects"]}
    corners = {
        number: points(drawn_box["bb"])
        for number in range(len(diagram.boxes))
        if "bb" in (drawn_box := objects.get(f"cluster{number}", {}))
    }
    boxes = {number: ((low[0], high[1]), (high[0], low[1])) for number, (low, high) in corners.items()}
    edges, routes = {edge.get("id"): edge for edge in drawn.get("edges", ())}, []
    for number in range(len(diagram.links)):
        edge = edges[str(number)]
        tip, *spline = points(edge["pos"])
        routes.append(Route(spline, tip, points(edge["lp"])[0] if "lp" in edge else None))
    return Layout(
        (width, height), [points(objects[f"n{n}"]["pos"])[0] for n in range(len(diagram.nodes))], boxes, routes
    )
