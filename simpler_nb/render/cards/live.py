"""A picture of a graph that follows later cells. In JupyterLab, "Create New View for Cell Output" docks it."""

from typing import Any

import ipywidgets

from simpler_nb.model.program import Program
from simpler_nb.render.cards.graph_card import graph_card
from simpler_nb.support.text import count

# The JupyterLab extension puts `data-saved` in place of these words when the picture stops following the graph.
_LIVE = '<span data-saved="Graph">Live graph</span>'


class LiveGraph(ipywidgets.HTML):  # type: ignore[misc]
    """A widget that shows a graph, and redraws it whenever a cell changes the graph."""

    def __init__(self, program: Program, stale_note: str) -> None:
        super().__init__()
        self._shown = program, stale_note
        self.value = self._card(range(0), is_live=not stale_note)

    def follow(self, program: Program, added: range, stale_note: str) -> bool:
        """Redraw the graph, and return whether the widget is still open. `stale_note` says why it is out of date."""
        if self.comm is not None and (program, stale_note) != self._shown:
            self._shown = program, stale_note
            self.value = self._card(added, is_live=not stale_note)
        return self.comm is not None

    def _card(self, added: range, is_live: bool) -> str:
        program, stale_note = self._shown
        sizes = f"{count(len(program.tasks), 'task')}, {count(len(program.edges), 'edge')}"
        return graph_card(program, f": {sizes}", (), added, stale_note, lead=_LIVE if is_live else "Graph")

    def __repr__(self) -> str:
        return "<LiveGraph>"

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, Any]:
        return {**super()._repr_mimebundle_(**kwargs), "text/html": self._card(range(0), is_live=False)}
