"""What a Graph, a Run and a Capture can all be asked."""

from abc import ABC, abstractmethod

from simpler_nb.analysis.ordering.why import why
from simpler_nb.analysis.timing.critical_path import timing_of
from simpler_nb.api.answers import CriticalPath, Explanation
from simpler_nb.api.task import Catalog, Edge, Task, TaskName
from simpler_nb.machine.trace import Trace


class Subject(ABC):
    @property
    @abstractmethod
    def _catalog(self) -> Catalog: ...

    @property
    def _measured_trace(self) -> Trace | None:
        return None

    @property
    def tasks(self) -> tuple[Task, ...]:
        """In submission order."""
        return self._catalog.tasks

    @property
    def edges(self) -> tuple[Edge, ...]:
        """One for each row of deps.json: the logical graph, whatever a live run could drop."""
        return self._catalog.edges

    def why(self, a: TaskName, b: TaskName) -> Explanation:
        """Why these tasks are ordered, or why not. Name each by its handle, its name or its id."""
        catalog = self._catalog
        return Explanation.of(*why(catalog.program, catalog.index(a), catalog.index(b)))

    def critical_path(self) -> CriticalPath:
        """The longest chain of tasks, with cores to spare, and each task's slack."""
        return CriticalPath(self._catalog, timing_of(self._catalog.program, self._measured_trace))

    def to_dot(self) -> str:
        """The whole graph, unfolded, as Graphviz source."""
        from simpler_nb.display.cards.graph_card import whole_dot

        return whole_dot(self._catalog.program)

    def to_svg(self) -> str:
        """The picture that a notebook shows; a large graph is folded."""
        from simpler_nb.display.cards.graph_card import graph_svg

        return graph_svg(self._catalog.program)
