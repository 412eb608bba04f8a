"""Comparison: values beside golden ones, and the first wrong task."""

from collections.abc import Callable

from simpler_nb.analysis.values import verdict
from simpler_nb.analysis.values.difference import Difference
from simpler_nb.api.results.report import Printable
from simpler_nb.api.task import Catalog
from simpler_nb.render import comparison_text
from simpler_nb.render.json_result import Json, comparison_json
from simpler_nb.simulator.execution import Execution


class Mismatch:
    """The first wrong value.

    `cause` is "kernel", "input", "view", "race", "stale", "unwritten", "rounding" or "undecided".
    `task` wrote or was given the value (None if no task did), and `suspects` are the tasks that may be at fault.
    `tolerance` has the `rtol` and `atol` that were used, and where each came from.
    """

    def __init__(self, catalog: Catalog, blame: verdict.Blame) -> None:
        item = blame.item
        assert isinstance(item.outcome, Difference) and item.tolerance
        self.task = catalog.tasks[item.task] if item.task >= 0 else None
        self.arg = item.arg
        self.cause = blame.cause
        self.suspects = tuple(catalog.tasks[task] for task in blame.suspects)
        self.difference = item.outcome
        self.tolerance = item.tolerance
        self._text = "\n".join(comparison_text.mismatch_lines(catalog.program, blame))

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"<Mismatch at {self.task!r}, cause {self.cause}>"


class Comparison(Printable):
    """The result of `compare()`. `status` is "match", "mismatch" or "unknown".

    `first` is the first wrong value. `unchecked` lists what could not be compared.
    """

    def __init__(
        self, catalog: Catalog, result: verdict.Verdict, judge: Callable[[Execution], verdict.Verdict]
    ) -> None:
        self._catalog, self._result, self._judge = catalog, result, judge
        self.status = result.status
        self.ok = self.status == "match"
        self.unchecked = result.unchecked
        self.first = Mismatch(catalog, result.first) if result.first else None
        self.edge_changes, self.view_changes = result.edge_changes, result.view_changes

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return comparison_text.comparison_text(self._catalog.program, self._result)

    def __repr__(self) -> str:
        return f"<Comparison: {comparison_text.comparison_headline(self._catalog.program, self._result)}>"

    def _json(self) -> Json:
        return comparison_json(self._catalog.program, self._result)

    def _repr_html_(self) -> str:
        from simpler_nb.render.cards.comparison_card import comparison_card

        return comparison_card(self._catalog.program, self._result)
