"""Report, Group and Finding: what `check()` returns."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Generic, TypeVar

from simpler_nb.analysis.findings import diagnostic
from simpler_nb.analysis.findings.report import ReportRecord
from simpler_nb.api.task import Catalog
from simpler_nb.model.message import Message
from simpler_nb.render import report_text
from simpler_nb.render.json_result import Json, report_json
from simpler_nb.support.lazy import chained, mapped
from simpler_nb.support.text import count

Witnessed = TypeVar("Witnessed")  # a Run, which itself makes Reports and so cannot be named here


class Printable:
    """Makes IPython in a terminal show an object's full text, in place of its short repr."""

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


class Finding(Printable, Generic[Witnessed]):
    """One problem that `check()` found. `severity` is "error", "warning" or "note"."""

    def __init__(self, report: "Report[Witnessed]", record: diagnostic.Diagnostic) -> None:
        self._report, self._record = report, record
        self.kind, self.severity = record.kind, record.severity
        self.tasks = tuple([report._catalog.tasks[task] for task in record.tasks])

    @cached_property
    def _message(self) -> Message:
        return self._record.message(self._report._catalog.program)

    @property
    def fix(self) -> str:
        """The changes that remove this finding, best first, in the language that the task was submitted in."""
        return report_text.fixes_text(self._message)

    def witness(self) -> Witnessed:
        """Run the graph in an order that may turn this finding into a wrong value. The run's debugger opens there."""
        return self._report._witness(self._record)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Finding) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> object:
        return self.kind, self.severity, self.tasks, self._record.buffer

    def __str__(self) -> str:
        return report_text.plain(report_text.finding_lines(self._record, self._message))

    def __repr__(self) -> str:
        return f"<Finding {self.severity}[{self.kind}]: {self._message.headline}>"

    def _repr_html_(self) -> str:
        from simpler_nb.render.cards.report_card import finding_card

        return finding_card(self._report._catalog.program, self._record)


class Group(Printable, Generic[Witnessed]):
    """Findings with one cause. `key` stays the same from run to run, for `check(acknowledge=[key])`."""

    def __init__(self, report: "Report[Witnessed]", record: diagnostic.GroupRecord) -> None:
        self._report, self._record = report, record
        self.key, self.severity = record.key, record.severity
        self.findings: Sequence[Finding[Witnessed]] = mapped(record.findings, lambda finding: Finding(report, finding))

    def __str__(self) -> str:
        return report_text.plain(report_text.group_lines(self._report._catalog.program, self._record))

    def __repr__(self) -> str:
        return f"<Group {self.key!r}: {self.severity}, {count(len(self.findings), 'finding')}>"

    def _repr_html_(self) -> str:
        from simpler_nb.render.cards.report_card import group_card

        return group_card(self._report._catalog.program, self._record)


class Report(Printable, Generic[Witnessed]):
    """The result of `check()`, with the worst groups of findings first.

    `ok` means that no error was found. `unchecked` lists what could not be checked.
    """

    def __init__(
        self, catalog: Catalog, record: ReportRecord, witness: Callable[[diagnostic.Diagnostic], Witnessed]
    ) -> None:
        self._catalog, self._record, self._witness = catalog, record, witness
        self.groups = [Group(self, group) for group in record.groups]
        self.findings: Sequence[Finding[Witnessed]] = chained([group.findings for group in self.groups])
        self.unchecked = record.unchecked
        self.ok = record.ok

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return report_text.plain(self._lines())

    def _lines(self, brief: bool = False, most: int | None = report_text.MOST_GROUPS) -> Iterator[report_text.Line]:
        return report_text.report_lines(self._record, brief, most)

    def __repr__(self) -> str:
        return f"<Report: {self._headline}>"

    @property
    def _headline(self) -> str:
        return report_text.report_headline(self._record)

    @property
    def _used_keys(self) -> list[str]:
        """The acknowledged keys that some group has."""
        return sorted({key for group in self._record.found for key in group.accepted_keys & self._record.keys})

    def _without_unused(self, keys: set[str]) -> "Report[Witnessed]":
        """Return this report with no complaint about those of these acknowledged keys that no group has."""
        kept = (self._record.keys - keys).union(self._used_keys)
        return (
            self
            if kept == self._record.keys
            else Report(self._catalog, self._record.acknowledging(kept), self._witness)
        )

    def _json(self) -> Json:
        return report_json(self._record)

    def _repr_html_(self) -> str:
        from simpler_nb.render.cards.report_card import report_card

        return report_card(self._record)
