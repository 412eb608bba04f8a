"""A picture of a graph that follows later cells. In JupyterLab, "Create New View for Cell Output" docks it."""

from typing import Any

import ipywidgets

from simpler_nb.model.program import Program
from simpler_nb.render.cards.graph_card import graph_card
from simpler_nb.support.text import count


class LiveGraph(ipywidgets.HTML):  # type: ignore[misc]
    """A widget that shows a graph, and redraws it whenever a cell changes the graph."""

    def __init__(self, program: Program, stale_note: str) -> None:
        super().__init__()
        self._shown: tuple[Program, str] | None = None
        self.follow(program, range(0), stale_note)

    def follow(self, program: Program, added: range, stale_note: str) -> bool:
        """Redraw the graph, and return whether the widget is still open. `stale_note` says why it is out of date."""
        if self.comm is not None and (program, stale_note) != self._shown:
            self._shown = program, stale_note
            sizes = f"{count(len(program.tasks), 'task')}, {count(len(program.edges), 'edge')}"
            self.value = graph_card(
                program, f"{'Graph' if stale_note else 'Live graph'}: {sizes}", highlight=added, stale_note=stale_note
            )
        return self.comm is not None

    def __repr__(self) -> str:
        return "<LiveGraph>"

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, Any]:
        return {**super()._repr_mimebundle_(**kwargs), "text/html": self.value}
