"""Chooses what to draw of a graph, so that Graphviz is never given more than a reader can take in.

A view is named by a path down the Program's outline. In it, scopes are boxes; a repeat is a box around one round that
stands for all of them or, when even that is too much, a single node to be opened. A repeat opens a page at a time.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from simpler_nb.analysis.ordering.outline import Part, outline
from simpler_nb.display.graph.diagram import Box, Diagram, Link, Node, Path
from simpler_nb.program.ids import id_label
from simpler_nb.program.records import Program, TaskRecord
from simpler_nb.program.text import count

UNFOLDED_TASKS = 48  # up to this many, every task is drawn
MOST_NODES = 72
ROLLED_NODES = 24  # a repeat shows its round only while the view stays this small
NEIGHBOURS = 8  # on each side of a task
_LABELLED_LINKS = 24
_CHUNKS = 8
Key = tuple[int, int, int]
Missing = Sequence[tuple[int, int, int]]  # (earlier task, later task, finding)


class Folding:
    def __init__(self, program: Program, missing: Missing = ()) -> None:
        self._program, self._missing = program, missing

    @cached_property
    def _root(self) -> Part:
        return outline(self._program)

    def view(self, path: Path = ()) -> Diagram:
        part, diagram = self._trail(path)[-1], self._blank()
        if len(part) <= UNFOLDED_TASKS:
            self._draw_unfolded(diagram, part, -1)
        else:
            self._draw_folded(diagram, part, path, -1, np.zeros(1, int), self._opened(part))
        return self._linked(diagram)

    def breadcrumbs(self, path: Path) -> list[dict[str, object]]:
        """The views on the way to this one. One that is a page of a repeat says which, and of how many."""
        trail = self._trail(path)
        crumbs: list[dict[str, object]] = [{"title": "Whole graph", "path": []}]
        for depth, (parent, part) in enumerate(pairwise(trail), 1):
            if parent.kind == "repeat":
                pages = len(self._children(parent))
                crumbs.append(
                    {"title": self._title(parent), "path": path[:depth], "page": path[depth - 1], "pages": pages}
                )
            elif depth == len(path):
                crumbs.append({"title": self._title(part), "path": path})
        return crumbs

    def neighbourhood(self, centres: Sequence[int]) -> Diagram:
        """The tasks, their producers and consumers, and those of a sparse neighbourhood's next ring."""
        program, diagram = self._program, self._blank()
        shown, crowds = set(centres), []
        for neighbours_of, noun in (
            (lambda t: program.tasks[t].producers, "producer"),
            (program.consumers.__getitem__, "consumer"),
        ):
            near = sorted({other for task in centres for other in neighbours_of(task)} - shown)
            far = {other for task in near[:NEIGHBOURS] for other in neighbours_of(task)} - shown
            shown |= {*near[:NEIGHBOURS], *(far if len(near) + len(far) <= NEIGHBOURS else ())}
            crowds.append((near[NEIGHBOURS:], noun))
        for task in sorted(shown):
            self._add(diagram, _task_node(program.tasks[task], -1), [task])
        for crowd, noun in crowds:
            if crowd := [task for task in crowd if task not in shown]:
                self._add(
                    diagram, Node(count(len(crowd), f"more {noun}"), program.tasks[crowd[0]].name, "folded"), crowd
                )
        return self._linked(diagram)

    def _blank(self) -> Diagram:
        return Diagram(np.full(len(self._program.tasks), -1, np.int16))

    def _trail(self, path: Path) -> list[Part]:
        trail = [self._root]
        for position in path:
            trail.append(self._children(trail[-1])[position])
        return trail

    def _children(self, part: Part) -> Sequence[Part]:
        """A repeat's pages; or the children, in chunks when they are too many."""
        children = part.children
        if part.kind == "repeat":
            size = max(ROLLED_NODES // len(children[0]), 1)
        else:
            size = -(-len(children) // _CHUNKS) if len(children) > MOST_NODES else 1
        if size == 1:
            return children
        pieces = (children[start : start + size] for start in range(0, len(children), size))
        return [Part("round", piece[0].start, piece[-1].stop, -1, piece) for piece in pieces]

    def _opened(self, root: Part) -> set[Key]:
        """Breadth first, the parts that are drawn open."""
        opened, queue, nodes = set(), [root], 1
        for part in queue:
            children = [part.children[0]] if part.kind == "repeat" else self._children(part)
            limit = ROLLED_NODES if part.kind == "repeat" else MOST_NODES
            wanted = _rolled_size(part) if part.kind == "repeat" else len(children)
            if part is root or (part.kind != "task" and not _is_row(part) and nodes + wanted - 1 <= limit):
                opened.add(_key(part))
                nodes += len(children) - 1
                queue += children
        return opened

    def _draw_unfolded(self, diagram: Diagram, part: Part, box: int) -> None:
        if part.kind == "task":
            self._add(diagram, _task_node(self._program.tasks[part.start], box), [part.start])
        box = self._scope_box(diagram, part, box)
        for child in part.children:
            self._draw_unfolded(diagram, child, box)

    def _draw_folded(
        self, diagram: Diagram, part: Part, path: Path, box: int, rounds: np.ndarray, opened: set[Key]
    ) -> None:
        """`rounds` holds the distance from this part to each of the parts that it stands for."""
        inside = (*path, 0) if part.kind == "repeat" else path
        if _key(part) not in opened:
            task, members = (
                self._program.tasks[part.start],
                (rounds[:, None] + np.arange(part.start, part.stop)).ravel(),
            )
            if len(members) == 1 and part.kind == "task":
                node = _task_node(task, box)
            elif part.kind == "task":
                node = Node(task.name, f"× {len(members):,}", task.kind, box)
            else:
                shape = task.kind if _is_row(part) else "folded"
                node = Node(self._title(part), count(len(members), "task"), shape, box, path=inside)
            self._add(diagram, node, members)
        elif part.kind == "repeat":
            diagram.boxes.append(Box(self._title(part), "repeat", box, inside))
            rounds = (rounds[:, None] + np.arange(0, len(part), len(part.children[0]))).ravel()
            first = inside if self._children(part)[0] is part.children[0] else (*inside, 0)
            self._draw_folded(diagram, part.children[0], first, len(diagram.boxes) - 1, rounds, opened)
        else:
            box = self._scope_box(diagram, part, box)
            for position, child in enumerate(self._children(part)):
                self._draw_folded(diagram, child, (*path, position), box, rounds, opened)

    def _scope_box(self, diagram: Diagram, part: Part, box: int) -> int:
        if part.kind != "scope" or not part.scope:
            return box
        diagram.boxes.append(
            Box(self._title(part), "manual" if self._program.scopes[part.scope].manual else "scope", box)
        )
        return len(diagram.boxes) - 1

    def _title(self, part: Part) -> str:
        tasks = self._program.tasks
        if part.kind == "scope":
            scope = self._program.scopes[part.scope]
            return f"{'manual ' if scope.manual else ''}scope{' (inferred)' if scope.inferred else ''}"
        if part.kind != "repeat":
            return f"{id_label(tasks[part.start].id)} … {id_label(tasks[part.stop - 1].id)}"
        first, second = part.children[:2]
        chained = any(
            first.start <= p < first.stop for task in tasks[second.start : second.stop] for p in task.producers
        )
        noun = (
            tasks[part.start].kernel_name
            if len(first) == 1
            else "branch"
            if not chained
            else "layer"
            if len(first) >= 8
            else "step"
        )
        return f"{len(part.children):,} × {noun}"

    @staticmethod
    def _add(diagram: Diagram, node: Node, tasks: Sequence[int] | np.ndarray) -> None:
        diagram.node_of[tasks] = len(diagram.nodes)
        diagram.nodes.append(node)

    def _linked(self, diagram: Diagram) -> Diagram:
        program, node_of = self._program, diagram.node_of.tolist()
        links: dict[tuple[int, int], Link] = {}
        for task in np.flatnonzero(diagram.node_of >= 0).tolist():
            for edge in program.tasks[task].edges:
                ends = node_of[edge.pred], node_of[task]
                if ends[0] >= 0 and ends not in links and not (ends[0] == ends[1] and diagram.nodes[ends[0]].path):
                    view = (
                        program.tasks[task].args[edge.arg].view
                        if 0 <= edge.arg < len(program.tasks[task].args)
                        else None
                    )
                    name = program.buffers[view.buffer].name if view else None
                    links[ends] = Link(*ends, edge.source, (edge.pred, task), name or "")
        diagram.links = list(links.values())
        if len(links) > _LABELLED_LINKS:
            for link in diagram.links:
                link.label = ""
        drawn = set()
        for earlier, later, finding in self._missing:
            tail, head = node_of[earlier], node_of[later]
            if tail == head >= 0:
                diagram.nodes[tail].flagged = True
            elif min(tail, head) >= 0 and (tail, head) not in drawn:
                drawn.add((tail, head))
                diagram.links.append(Link(tail, head, "missing", (earlier, later), "missing", finding))
        return diagram


def _task_node(task: TaskRecord, box: int) -> Node:
    blocks = f" · {task.blocks:,} blocks" if task.blocks > 1 else ""
    return Node(task.name, id_label(task.id) + blocks, task.kind, box, task.index)


def _key(part: Part) -> Key:
    return part.symbol, part.start, part.stop


def _is_row(part: Part) -> bool:
    return part.kind == "repeat" and part.children[0].kind == "task"


def _rolled_size(part: Part) -> int:
    if part.kind == "task" or _is_row(part):
        return 1
    return sum(map(_rolled_size, part.children[:1] if part.kind == "repeat" else part.children))
