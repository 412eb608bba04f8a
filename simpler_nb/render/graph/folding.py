"""Chooses what to draw of a graph, so that a picture never holds more than a reader can take in.

A scope is a box. A loop is a box around one iteration, or a single node to open if even that is too much. In a large
graph, the edges from alloc tasks are drawn only on request.
"""

from collections.abc import Collection, Sequence

import numpy as np

from simpler_nb.analysis.ordering.outline import Section, unnumbered
from simpler_nb.model.dtypes import Array
from simpler_nb.model.ids import id_label
from simpler_nb.model.program import EdgeRecord, Program, TaskRecord
from simpler_nb.model.reachability import Link
from simpler_nb.render.graph.diagram import Arrow, Box, Diagram, Node, Path
from simpler_nb.render.graph.parts import MOST_NODES, UNFOLDED_TASKS, Parts
from simpler_nb.support.text import count

ROLLED_NODES = 24  # a repeat shows its round only while the view stays this small
NEIGHBOURS = 8  # on each side of a task
_LABELLED_LINKS = 24
MissingEdges = Sequence[tuple[int, int, int]]  # (earlier task, later task, finding)


class Folding:
    """Makes diagrams of one Program. `missing` has the edges that findings say it lacks.

    `signals` has each task that sends a signal, with a task that waits for it.
    """

    def __init__(self, program: Program, missing: MissingEdges = (), signals: Collection[Link] = ()) -> None:
        self._program, self._missing, self._signals = program, missing, signals
        self.parts = Parts(program)
        self.shows_allocs = len(program.tasks) <= UNFOLDED_TASKS

    def view(self, path: Path = (), allocs: bool | None = None) -> Diagram:
        """Make the diagram of the part at this path."""
        part, diagram = self.parts.trail(path)[-1], self._blank()
        if len(part) <= UNFOLDED_TASKS:
            self._draw_unfolded(diagram, part, -1)
        else:
            self._draw_folded(diagram, part, path, -1, np.zeros(1, int), self._opened(part))
        return self._linked(diagram, self.shows_allocs if allocs is None else allocs, ())

    def neighbourhood(self, centres: Sequence[int], allocs: bool) -> Diagram:
        """Make a diagram of these tasks with their producers and consumers, and their neighbours too if few."""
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
            _add(diagram, _task_node(program.tasks[task], -1), [task])
        for crowd, noun in crowds:
            if crowd := [task for task in crowd if task not in shown]:
                _add(diagram, Node(count(len(crowd), f"more {noun}"), program.tasks[crowd[0]].name, "folded"), crowd)
        return self._linked(diagram, allocs, centres)

    def _blank(self) -> Diagram:
        return Diagram(np.full(len(self._program.tasks), -1, np.int16))

    def _opened(self, root: Section) -> set[Section]:
        """Choose the parts to draw open, outermost first, while there is room."""
        opened, queue, nodes = set(), [root], 1
        for part in queue:
            children = [part.children[0]] if part.kind == "repeat" else self.parts.children(part)
            limit = ROLLED_NODES if part.kind == "repeat" else MOST_NODES
            wanted = _rolled_size(part) if part.kind == "repeat" else len(children)
            if part is root or (part.kind != "task" and not _is_row(part) and nodes + wanted - 1 <= limit):
                opened.add(part)
                nodes += len(children) - 1
                queue += children
        return opened

    def _draw_unfolded(self, diagram: Diagram, part: Section, box: int) -> None:
        if part.kind == "task":
            _add(diagram, _task_node(self._program.tasks[part.start], box), [part.start])
        box = self._scope_box(diagram, part, box)
        for child in part.children:
            self._draw_unfolded(diagram, child, box)

    def _draw_folded(
        self, diagram: Diagram, part: Section, path: Path, box: int, rounds: Array, opened: set[Section]
    ) -> None:
        """Draw a part that stands for several alike. `rounds` has the distance in tasks to each of them."""
        inside = (*path, 0) if part.kind == "repeat" else path
        if part not in opened:
            members = (rounds[:, None] + np.arange(part.start, part.stop)).ravel()
            _add(diagram, self._node(part, members, inside, box), members)
        elif part.kind == "repeat":
            diagram.boxes.append(Box(self.parts.title(part), "repeat", box, inside))
            rounds = (rounds[:, None] + np.arange(0, len(part), len(part.children[0]))).ravel()
            first = inside if self.parts.children(part)[0] is part.children[0] else (*inside, 0)
            self._draw_folded(diagram, part.children[0], first, len(diagram.boxes) - 1, rounds, opened)
        else:
            children, whole = self.parts.children(part), not diagram.nodes and part.stop == len(self._program.tasks)
            box = (
                box
                if (len(children) == 1 and part.kind != "dispatch") or whole
                else self._scope_box(diagram, part, box)
            )
            for position, child in enumerate(children):
                self._draw_folded(diagram, child, (*path, position), box, rounds, opened)

    def _node(self, part: Section, members: Array, inside: Path, box: int) -> Node:
        task = self._program.tasks[part.start]
        if len(members) == 1:
            return _task_node(task, box)
        if part.kind == "task":
            alike = all(self._program.tasks[member].name == task.name for member in members.tolist())
            return Node(task.name if alike else unnumbered(task), f"× {len(members):,}", task.kind, box)
        shape = task.kind if _is_row(part) else "folded"
        return Node(self.parts.title(part), count(len(members), "task"), shape, box, path=inside)

    def _scope_box(self, diagram: Diagram, part: Section, box: int) -> int:
        if part.kind == "dispatch":  # all the dispatches of a chip share one box
            if (own := Box(self.parts.title(part), "chip", box)) not in diagram.boxes:
                diagram.boxes.append(own)
            return diagram.boxes.index(own)
        if part.kind != "scope" or not part.scope:
            return box
        manual = self._program.scopes[part.scope].manual
        diagram.boxes.append(Box(self.parts.title(part), "manual" if manual else "scope", box))
        return len(diagram.boxes) - 1

    def _linked(self, diagram: Diagram, allocs: bool, centres: Sequence[int]) -> Diagram:
        tasks, node_of = self._program.tasks, diagram.node_of.tolist()
        links: dict[tuple[int, int], Arrow] = {}
        for task in np.flatnonzero(diagram.node_of >= 0).tolist():
            for edge in tasks[task].edges:
                ends = node_of[edge.pred], node_of[task]
                if ends[0] < 0 or ends in links or (ends[0] == ends[1] and diagram.nodes[ends[0]].path):
                    continue
                if allocs or edge.source != "creator" or tasks[edge.pred].kind != "alloc" or edge.pred in centres:
                    links[ends] = Arrow(*ends, edge.source, (edge.pred, task), self._tensor_name(edge))
                else:
                    diagram.hides_allocs = True
        diagram.links = list(links.values())
        if len(links) > _LABELLED_LINKS:
            for link in diagram.links:
                link.label = ""
        for pair in self._signals:
            ends = node_of[pair[0]], node_of[pair[1]]
            if min(ends) >= 0 and ends[0] != ends[1] and ends not in links:
                links[ends] = Arrow(*ends, "signal", pair)
                diagram.links.append(links[ends])
        self._add_missing(diagram)
        return diagram if allocs else _without_loose_allocs(diagram, {node_of[task] for task in centres})

    def _tensor_name(self, edge: EdgeRecord) -> str:
        args = self._program.tasks[edge.succ].args
        view = args[edge.arg].view if 0 <= edge.arg < len(args) else None
        return (self._program.buffers[view.buffer].name if view else None) or ""

    def _add_missing(self, diagram: Diagram) -> None:
        drawn = set()
        for earlier, later, finding in self._missing:
            tail, head = int(diagram.node_of[earlier]), int(diagram.node_of[later])
            if tail == head >= 0:
                diagram.nodes[tail].flagged = True
            elif min(tail, head) >= 0 and (tail, head) not in drawn:
                drawn.add((tail, head))
                diagram.links.append(Arrow(tail, head, "missing", (earlier, later), "missing", finding))


def _add(diagram: Diagram, node: Node, tasks: Sequence[int] | Array) -> None:
    diagram.node_of[tasks] = len(diagram.nodes)
    diagram.nodes.append(node)


def _without_loose_allocs(diagram: Diagram, wanted: set[int]) -> Diagram:
    linked = wanted | {end for link in diagram.links for end in (link.tail, link.head)}
    kept = [number for number, node in enumerate(diagram.nodes) if node.shape != "alloc" or number in linked]
    if not kept:
        return diagram
    renumbered = np.full(len(diagram.nodes) + 1, -1, np.int16)
    renumbered[kept] = np.arange(len(kept))
    diagram.hides_allocs |= len(kept) < len(diagram.nodes)
    diagram.nodes, diagram.node_of = [diagram.nodes[number] for number in kept], renumbered[diagram.node_of]
    for link in diagram.links:
        link.tail, link.head = int(renumbered[link.tail]), int(renumbered[link.head])
    return diagram


def _task_node(task: TaskRecord, box: int) -> Node:
    blocks = f" · {task.blocks:,} blocks" if task.blocks > 1 else ""
    return Node(task.name, id_label(task.id) + blocks, task.kind, box, task.index)


def _is_row(part: Section) -> bool:
    return part.kind == "repeat" and len(part.children[0]) == 1


def _rolled_size(part: Section) -> int:
    if part.kind == "task" or _is_row(part):
        return 1
    return sum(map(_rolled_size, part.children[:1] if part.kind == "repeat" else part.children))
