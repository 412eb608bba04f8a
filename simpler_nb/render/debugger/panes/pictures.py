"""The pictures of the graph that the debugger asks for, with the edges that its findings say are missing."""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

import numpy as np

from simpler_nb.analysis.findings.diagnostic import GroupRecord
from simpler_nb.model.program import Program
from simpler_nb.model.reachability import Link
from simpler_nb.render.debugger.requests import AskGraph, AskNear
from simpler_nb.render.graph.diagram import Diagram
from simpler_nb.render.graph.drawing import legend_svg, svg_of
from simpler_nb.render.graph.folding import Folding
from simpler_nb.render.graph.layout import PANE, lay_out_ahead
from simpler_nb.render.messages import Picture

_MISSING_EDGES_DRAWN = {"error": 6, "warning": 1, "note": 0}  # for each group
_RACES = ("raw", "war", "waw", "missing")


class Pictures:
    """Answers the requests of the Graph pane."""

    def __init__(self, program: Program, groups: Sequence[GroupRecord], signals: Collection[Link] = ()) -> None:
        self._program = program
        self.folding = Folding(program, list(_missing_edges(groups)), signals)
        self._diagram = lru_cache(256)(self._draw)

    def picture(self, request: AskGraph | AskNear) -> Picture:
        """Draw the part of the graph that is asked for."""
        diagram = self._diagram(request)
        tasks = np.flatnonzero(diagram.node_of >= 0).astype(np.int32)
        crumbs = self.folding.parts.crumbs(request.path) if isinstance(request, AskGraph) else []
        svg, legend = svg_of(diagram, room=PANE), legend_svg(diagram, cores=not self._program.lanes)
        return Picture(svg, legend, tasks, diagram.node_of[tasks], crumbs, diagram.hides_allocs)

    def prepare(self, requests: Sequence[AskGraph | AskNear]) -> None:
        """Lay out all these pictures in one go, so that `picture` is quick for each."""
        lay_out_ahead(map(self._diagram, requests), PANE)

    def opened_from(self, request: AskGraph) -> list[AskGraph]:
        """List the pictures that a click in this one can open."""
        diagram = self._diagram(request)
        paths = [node.path for node in diagram.nodes] + [box.path for box in diagram.boxes]
        return [AskGraph(path, request.allocs) for path in paths if path is not None]

    def _draw(self, request: AskGraph | AskNear) -> Diagram:
        if isinstance(request, AskGraph):
            return self.folding.view(request.path, request.allocs)
        return self.folding.neighbourhood(request.tasks, request.allocs)


def _missing_edges(groups: Sequence[GroupRecord]) -> Iterator[tuple[int, int, int]]:
    for number, group in enumerate(groups):
        for finding in group.findings[: _MISSING_EDGES_DRAWN[group.severity]]:
            if finding.kind in _RACES and len(finding.tasks) > 1:
                yield finding.tasks[0], finding.tasks[1], number
            elif finding.tasks:
                yield finding.tasks[-1], finding.tasks[-1], number
