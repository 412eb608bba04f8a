"""What a Graph, a Run and a Capture can all be asked."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from simpler_nb.analysis.ordering.why import why
from simpler_nb.analysis.timing.critical_path import timing_of
from simpler_nb.analysis.timing.sizing import as_orchestrated, sizing_assumptions, smallest_machine
from simpler_nb.api.results.answers import CriticalPath, Explanation
from simpler_nb.api.task import Catalog, Edge, Task, TaskName
from simpler_nb.model.trace import Trace
from simpler_nb.simulator.machine import Machine
from simpler_nb.support.notices import notify
from simpler_nb.support.text import listing


class Subject(ABC):
    """The base of Graph, Run and Capture, with the questions that need only the tasks and their edges."""

    @property
    @abstractmethod
    def _catalog(self) -> Catalog: ...

    @property
    def _measured_trace(self) -> Trace | None:
        return None

    @property
    @abstractmethod
    def _own_machine(self) -> Machine: ...

    @property
    def tasks(self) -> Sequence[Task]:
        """The tasks, in submission order."""
        return self._catalog.outer_tasks

    @property
    def edges(self) -> tuple[Edge, ...]:
        """The edges, one for each row of deps.json. An edge is listed even if its producer had already finished."""
        return self._catalog.edges

    def why(self, a: TaskName, b: TaskName) -> Explanation:
        """Explain why two tasks are ordered, or why they are not. Name each by its handle, its name or its id."""
        catalog = self._catalog
        return Explanation.of(*why(catalog.program, catalog.index(a), catalog.index(b)))

    def critical_path(self) -> CriticalPath:
        """The longest chain of tasks, with cores to spare, and each task's slack."""
        return CriticalPath(self._catalog, timing_of(self._catalog.program, self._measured_trace))

    def smallest_machine(self, machine: Machine | None = None, per_ring: bool = False) -> Machine:
        """The smallest window and heap, and a dep pool, with which every schedule runs to its end.

        With `per_ring`, each ring gets a size of its own. For a capture, a warning says what had to be assumed.
        """
        program = self._catalog.program
        if program.lanes or not (program.known.edges and program.known.scopes):
            raise ValueError(
                "Finding ring sizes needs the edges and the scopes. "
                "Record them with --enable-dep-gen and --enable-scope-stats."
            )
        if machine is not None and not isinstance(machine, Machine):
            raise TypeError(f"machine must be a snb.Machine(...), not {type(machine).__name__}.")
        smallest = smallest_machine(as_orchestrated(program), machine or self._own_machine, bool(per_ring))
        if smallest is None:
            raise ValueError("No ring sizes let this graph run. g.run() says what stops it.")
        if assumed := sizing_assumptions(program):
            notify(f"These sizes assume that {listing(assumed)}.")
        return smallest

    def to_dot(self) -> str:
        """The whole graph, unfolded, as Graphviz source."""
        from simpler_nb.render.cards.graph_card import whole_dot

        return whole_dot(self._catalog.program)

    def to_svg(self) -> str:
        """The picture that a notebook shows, as plain SVG that any program can draw. A large graph is folded."""
        from simpler_nb.render.cards.graph_card import graph_svg

        return graph_svg(self._catalog.program)
