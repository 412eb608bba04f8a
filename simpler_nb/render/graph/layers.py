"""The plain layout, for where Graphviz is missing or too slow: a row for each depth, from top to bottom.

Nodes take the even rows. A link gets a waypoint in each row that it crosses, so it never passes behind a node, and a
box gets two walls. All of these are *stops*: each is drawn towards its neighbours, and then each row is spaced out.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import accumulate, pairwise
from statistics import fmean

from simpler_nb.render.graph.diagram import Arrow, Diagram
from simpler_nb.render.graph.measures import NODE_HEIGHT, Layout, Point, Route, node_width, shortened, text_width

_ROUNDS = 8
_MOST_WAYPOINTS = 3000  # past this, a link gets only one
_LOOSE_IN_A_ROW = 4
_BETWEEN_ROWS, _TITLE_HEIGHT, _PADDING, _ARROW = 32, 22, 8, 7


@dataclass(eq=False)
class _Stop:
    """A node, a waypoint or a box's wall, in one row. `width` includes the space around it."""

    row: int
    width: float
    box: int
    x: float = 0
    neighbours: list["_Stop"] = field(default_factory=list)


def depths(diagram: Diagram) -> list[int]:
    """Return the length of the longest path to each node."""
    depth = [0] * len(diagram.nodes)
    for link in sorted(filter(_descends, diagram.links), key=lambda link: link.head):
        depth[link.head] = max(depth[link.head], depth[link.tail] + 1)
    return depth


def in_layers(diagram: Diagram) -> Layout:
    """Lay out a diagram in rows, without Graphviz."""
    if not diagram.nodes:
        return Layout((0, 0), [], {}, [])
    layers = _Layers(diagram)
    for number in range(_ROUNDS):
        layers.attract(downwards=number % 2 == 0, one_sided=number < _ROUNDS - 3)
        layers.space_out()
    return layers.layout()


def _descends(link: Arrow) -> bool:
    return link.sets_rank


def _rows(diagram: Diagram) -> list[int]:
    """A node with no producer sits just above its first consumer, and those with no link at all form a grid."""
    depth, heads = depths(diagram), dict[int, list[int]]()
    for link in filter(_descends, diagram.links):
        heads.setdefault(link.tail, []).append(link.head)
    linked = {end for link in diagram.links for end in (link.tail, link.head)}
    for node in (node for node in heads if not depth[node]):
        depth[node] = min(depth[head] for head in heads[node]) - 1
    for nth, node in enumerate(sorted(set(range(len(depth))) - linked)):
        depth[node] = nth // _LOOSE_IN_A_ROW
    return [2 * each for each in depth]


class _Layers:
    """Box -1 is the whole picture."""

    def __init__(self, diagram: Diagram) -> None:
        self._diagram = diagram
        self._nodes = [
            _Stop(row, node_width(node) + 16, node.box, number)
            for number, (node, row) in enumerate(zip(diagram.nodes, _rows(diagram), strict=True))
        ]
        crossings = sum(abs(self._nodes[link.head].row - self._nodes[link.tail].row) for link in diagram.links)
        self._paths = [self._path(link, whole=crossings <= _MOST_WAYPOINTS) for link in diagram.links]
        self._stops = [*self._nodes, *(stop for path in self._paths for stop in path[1:-1])]
        self._members: dict[int, list[_Stop]] = {}
        self._own: dict[tuple[int, int], list[_Stop]] = {}  # by box and row
        for stop in self._stops:
            self._own.setdefault((stop.box, stop.row), []).append(stop)
            for box in self._around(stop.box):
                self._members.setdefault(box, []).append(stop)
        rows = {box: [stop.row for stop in members] for box, members in self._members.items()}
        self._spans = {box: range(min(each), max(each) + 1) for box, each in rows.items()}
        self._walls = {box: (_Stop(0, _PADDING, box), _Stop(0, _PADDING, box)) for box in sorted(rows) if box >= 0}
        self._inner = {box: [each for each in self._walls if diagram.boxes[each].parent == box] for box in rows}

    def attract(self, downwards: bool, one_sided: bool) -> None:
        for stop in sorted(self._stops, key=lambda stop: stop.row, reverse=not downwards):
            if near := [other.x for other in stop.neighbours if not one_sided or (other.row < stop.row) == downwards]:
                stop.x = fmean(near)
        for box, (left, right) in self._walls.items():
            left.x = min(stop.x - stop.width / 2 for stop in self._members[box])
            right.x = max(stop.x + stop.width / 2 for stop in self._members[box])

    def space_out(self) -> None:
        """Pushing all to the right keeps them apart, and so does pushing to the left; hence so does the mean."""
        middles = {box: fmean(stop.x for stop in members) for box, members in self._members.items()}
        before: dict[_Stop, dict[_Stop, float]] = {stop: {} for stop in self._stops}
        for box, (left, right) in self._walls.items():
            title = self._diagram.boxes[box].full_title
            before[left], before[right] = {}, {left: text_width(shortened(title), 12) + 2 * _PADDING}
        for row in self._spans[-1]:
            for one, other in pairwise(self._in_order(-1, row, middles)):
                before[other].setdefault(one, (one.width + other.width) / 2)
        order = list(TopologicalSorter(before).static_order())
        rightwards, leftwards = {stop: stop.x for stop in order}, {stop: stop.x for stop in order}
        for stop in order:
            rightwards[stop] = max([stop.x, *(rightwards[other] + gap for other, gap in before[stop].items())])
        for stop in reversed(order):
            for other, gap in before[stop].items():
                leftwards[other] = min(leftwards[other], leftwards[stop] - gap)
        for stop in order:
            stop.x = (rightwards[stop] + leftwards[stop]) / 2

    def layout(self) -> Layout:
        everything = [*self._stops, *(wall for walls in self._walls.values() for wall in walls)]
        margin = min(stop.x - stop.width / 2 for stop in everything)
        for stop in everything:
            stop.x = round(stop.x - margin, 1)
        rise, drop = self._overhangs(0, _TITLE_HEIGHT), self._overhangs(-1, _PADDING)
        rows = range(self._spans[-1].stop)
        heights = [_BETWEEN_ROWS if row % 2 else NODE_HEIGHT for row in rows]
        above, below = (
            [max((by for box, by in side.items() if self._spans[box][end] == row), default=0) for row in rows]
            for side, end in ((rise, 0), (drop, -1))
        )
        starts = list(accumulate(map(sum, zip(above, heights, below, strict=True)), initial=0))
        tops = [starts[row] + above[row] for row in rows]
        ys = [tops[row] + heights[row] / 2 for row in rows]
        boxes: dict[int, tuple[Point, Point]] = {
            box: ((left.x, tops[span[0]] - rise[box]), (right.x, tops[span[-1]] + heights[span[-1]] + drop[box]))
            for box, (left, right) in self._walls.items()
            for span in [self._spans[box]]
        }
        size = max(stop.x + stop.width / 2 for stop in everything), starts[-1]
        routes = [_route(link, path, ys) for link, path in zip(self._diagram.links, self._paths, strict=True)]
        return Layout(size, [(node.x, ys[node.row]) for node in self._nodes], boxes, routes)

    def _around(self, box: int) -> list[int]:
        return [box, *self._around(self._diagram.boxes[box].parent)] if box >= 0 else [-1]

    def _path(self, link: Arrow, whole: bool) -> list[_Stop]:
        """List the stops of an arrow from its tail to its head. Its label is at the first waypoint."""
        tail, head = self._nodes[link.tail], self._nodes[link.head]
        box = next(box for box in self._around(tail.box) if box in self._around(head.box))
        way = 1 if head.row >= tail.row else -1
        rows = range(tail.row + way, head.row, way)[: None if whole else 1] or [tail.row + 1]
        path = [tail, *(_Stop(row, 10, box, (tail.x + head.x) / 2) for row in rows), head]
        path[1].width += text_width(shortened(link.label), 10)
        for one, other in pairwise(path):
            one.neighbours.append(other)
            other.neighbours.append(one)
        return path

    def _in_order(self, box: int, row: int, middles: dict[int, float]) -> Iterator[_Stop]:
        """Boxes go by their middles, and so have one order in every row."""
        parts: list[_Stop | int] = [*self._own.get((box, row), ())]
        parts += [inner for inner in self._inner[box] if row in self._spans[inner]]
        for part in sorted(parts, key=lambda part: middles[part] if isinstance(part, int) else part.x):
            if isinstance(part, int):
                yield from (self._walls[part][0], *self._in_order(part, row, middles), self._walls[part][1])
            else:
                yield part

    def _overhangs(self, end: int, each: int) -> dict[int, int]:
        """How far each box reaches beyond its first or last row, with the boxes in it that end there too."""
        reach: dict[int, int] = {}
        for box in reversed(self._walls):
            level = (inner for inner in self._inner[box] if self._spans[inner][end] == self._spans[box][end])
            reach[box] = each + max((reach[inner] for inner in level), default=0)
        return reach


def _route(link: Arrow, path: list[_Stop], ys: list[float]) -> Route:
    """Upright beside a row of nodes, and curved between the rows."""

    def port(node: _Stop, waypoint: _Stop, shift: float) -> Point:
        reach = node.width / 2 - NODE_HEIGHT * 0.7
        x = node.x + min(max((waypoint.x - node.x) / 4 + shift, -reach), reach)
        return round(x, 1), ys[node.row] + NODE_HEIGHT / 2 * (1 if waypoint.row > node.row else -1)

    apart = 8 if link.tail == link.head else 0
    start, tip = port(path[0], path[1], -apart), port(path[-1], path[-2], apart)
    way, points = (1 if path[1].row > path[0].row else -1), [start]
    for stop in path[1:-1]:
        if not stop.row % 2:
            points += [(stop.x, ys[stop.row] + side * way * NODE_HEIGHT / 2) for side in (-1, 1)]
        elif stop is path[1] and (link.label or path[0].row == path[-1].row):
            points.append((stop.x, ys[stop.row]))
    points.append((tip[0], tip[1] + (_ARROW if path[-2].row > path[-1].row else -_ARROW)))
    spline = [start]
    for (x0, y0), (x1, y1) in pairwise(points):
        spline += [(x0, (y0 + y1) / 2), (x1, (y0 + y1) / 2), (x1, y1)]
    return Route(spline, tip, (path[1].x, ys[path[1].row]))
