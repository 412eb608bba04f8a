"""A Program's outline as the parts that a reader opens one by one, each named by its path from the whole graph.

A repeat opens a page at a time, and a long list of parts is cut into a few chunks.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise

from simpler_nb.analysis.ordering.outline import Section, outline, unnumbered
from simpler_nb.model.ids import id_label
from simpler_nb.model.program import Program
from simpler_nb.render.graph.diagram import Path
from simpler_nb.render.messages import Crumb, Pager

UNFOLDED_TASKS = 48  # up to this many, every task is drawn
MOST_NODES = 72
_PAGE_TASKS = 24  # short rounds share a page
_SHORTEST_LAYER = 2
_CHUNKS = 8


class Parts:
    """The tree of parts of one Program. A path lists which child to take at each level."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._children: dict[Section, Sequence[Section]] = {}

    @cached_property
    def root(self) -> Section:
        return outline(self._program)

    @cached_property
    def _outermost(self) -> dict[Section, Path]:
        """The repeats that lie in no other. A row of single tasks does not count."""

        def search(part: Section, path: Path) -> Iterator[tuple[Section, Path]]:
            if part.kind == "repeat":
                if len(part.children[0]) >= _SHORTEST_LAYER:
                    yield part, path
            else:
                for position, child in enumerate(self.children(part)):
                    yield from search(child, (*path, position))

        return dict(search(self.root, ())) if len(self._program.tasks) > UNFOLDED_TASKS else {}

    @property
    def layers(self) -> list[Pager]:
        return [self._pager(part, path) for part, path in self._outermost.items()]

    def trail(self, path: Path) -> list[Section]:
        """List the parts from the whole graph down to this path."""
        trail = [self.root]
        for position in path:
            trail.append(self.children(trail[-1])[position])
        return trail

    def crumbs(self, path: Path) -> list[Crumb]:
        """The pages of repeats on the way to a part, and the part itself."""
        crumbs = []
        for depth, (parent, part) in enumerate(pairwise(self.trail(path)), 1):
            if parent.kind == "repeat":
                crumbs.append(Crumb(self.title(parent), path[:depth], self._pager(parent, path[: depth - 1])))
            elif depth == len(path):
                crumbs.append(Crumb(self.title(part), path))
        return crumbs

    def children(self, part: Section) -> Sequence[Section]:
        """List the parts that this one opens into."""
        if part not in self._children:
            size, children = self._grouped(part), part.children
            pieces = (children[start : start + size] for start in range(0, len(children), size))
            grouped = (Section("round", piece[0].start, piece[-1].stop, -1, piece) for piece in pieces)
            self._children[part] = children if size == 1 else list(grouped)
        return self._children[part]

    def title(self, part: Section) -> str:
        """Return a part's title, such as "40 × layer"."""
        tasks = self._program.tasks
        if part.kind == "scope":
            scope = self._program.scopes[part.scope]
            return f"{'manual ' if scope.manual else ''}scope{' (inferred)' if scope.inferred else ''}"
        if part.kind == "dispatch":
            return f"chip {self._program.dispatches[part.scope].chip}"
        if part.kind == "repeat":
            return f"{len(part.children):,} × {self._noun(part)}"
        return f"{id_label(tasks[part.start].id)} … {id_label(tasks[part.stop - 1].id)}"

    def _grouped(self, part: Section) -> int:
        """How many of its children go together."""
        if part.kind != "repeat":
            return -(-len(part.children) // _CHUNKS) if len(part.children) > MOST_NODES else 1
        return 1 if part in self._outermost else max(_PAGE_TASKS // len(part.children[0]), 1)

    def _pager(self, part: Section, path: Path) -> Pager:
        length = len(part.children[0])
        return Pager(self._noun(part), path, part.start, length, len(part.children), self._grouped(part))

    def _noun(self, repeat: Section) -> str:
        tasks, (first, second) = self._program.tasks, repeat.children[:2]
        if len(first) == 1:
            return unnumbered(tasks[first.start])
        producers = (producer for task in tasks[second.start : second.stop] for producer in task.producers)
        if not any(first.start <= producer < first.stop for producer in producers):
            return "branch"
        return "layer" if repeat in self._outermost else "round"
