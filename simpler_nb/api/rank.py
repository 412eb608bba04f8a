"""Rank: one chip's part of a program for several chips."""

from collections.abc import Mapping

from simpler_nb.api.graph import Graph
from simpler_nb.api.task import Edge, Task
from simpler_nb.model.dtypes import Array
from simpler_nb.support.text import count


class Rank:
    """What one chip does in a scene. The scene's own graph checks and runs all the chips together."""

    def __init__(self, chip: int, graph: Graph, golden: Mapping[str, Array]) -> None:
        self.chip, self._graph, self._golden = chip, graph, golden

    @property
    def tasks(self) -> list[Task]:
        """The chip's tasks, in submission order."""
        return [task for task in self._graph.tasks if task._record.chip == self.chip]

    @property
    def edges(self) -> list[Edge]:
        """The edges that end at the chip's tasks."""
        return [edge for edge in self._graph.edges if edge.succ._record.chip == self.chip]

    @property
    def golden(self) -> dict[str, Array]:
        """The expected values of the outputs that the chip's tasks write, or write a part of."""
        args = (arg for task in self.tasks for arg in task._record.args if arg.tag.writes)
        names = {self._graph._catalog.program.buffers[arg.view.buffer].name for arg in args if arg.view}
        return {name: value for name, value in self._golden.items() if name in names}

    def __repr__(self) -> str:
        return f"<Rank {self.chip}: {count(len(self.tasks), 'task')}, {count(len(self.edges), 'edge')}>"
