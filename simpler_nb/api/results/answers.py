"""Small results: why two tasks are ordered, and the critical path."""

from typing import Self

from simpler_nb.analysis.timing.critical_path import LongestPath
from simpler_nb.api.task import Catalog, TaskName
from simpler_nb.render import markup
from simpler_nb.support.text import count


class Explanation(str):
    """Text, with `ordered` saying whether the earlier task must complete before the later one starts."""

    ordered: bool

    @classmethod
    def of(cls, ordered: bool, lines: list[str]) -> Self:
        """Join these lines into an Explanation."""
        explanation = cls("\n".join(lines))
        explanation.ordered = ordered
        return explanation

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        headline, *reasons = self.split("\n")
        return markup.card(headline, reasons)


class CriticalPath:
    """The longest chain of tasks. Times are in microseconds if `measured`, and in modelled ticks otherwise."""

    def __init__(self, catalog: Catalog, timing: LongestPath) -> None:
        self._catalog, self._timing = catalog, timing
        self.tasks = tuple(catalog.tasks[task] for task in timing.path)
        self.length = timing.length
        self.measured = timing.measured

    def slack(self, task: TaskName) -> float:
        """How much later the task could finish without making the whole longer."""
        return self._timing.slack[self._catalog.index(task)]

    def __repr__(self) -> str:
        return f"<{self._headline}>"

    @property
    def _headline(self) -> str:
        unit = "µs, measured" if self.measured else "modelled ticks"
        return f"Critical path: {count(len(self.tasks), 'task')}, {self.length:g} {unit}"

    def _repr_html_(self) -> str:
        timing, on_path = self._timing, set(self._timing.path)
        rows = (
            (
                task.label,
                f"{timing.start[task.index]:g}",
                f"{timing.slack[task.index]:g}",
                "●" if task.index in on_path else "",
            )
            for task in self._catalog.program.tasks
        )
        table = markup.table(("Task", "Earliest start", "Slack", "On the path"), rows, len(timing.start))
        return markup.card(self._headline, body=table)
