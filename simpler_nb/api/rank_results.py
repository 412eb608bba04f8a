"""What `check()` and `compare()` give for a run on several chips: each rank's own result, and a verdict on them all."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from simpler_nb.analysis.evidence import Check, not_checked, overall_status
from simpler_nb.analysis.findings.diagnostic import SEVERITIES, Severity
from simpler_nb.analysis.values.verdict import Verdict
from simpler_nb.api.results.comparison import Comparison
from simpler_nb.api.results.report import Group, Printable, Report
from simpler_nb.api.run import Run
from simpler_nb.render import markup
from simpler_nb.render.json_result import Json, group_json
from simpler_nb.render.report_text import Line, groups_lines, plain
from simpler_nb.support.lazy import chained
from simpler_nb.support.text import count, listing

BETWEEN_CHIPS = "Edges between chips are not recorded, so races and deadlocks between chips are not checked."


class RankReport(Printable):
    """Like a Report. A group that several ranks have is told once, and `by_rank` has each rank's own Report."""

    def __init__(self, by_rank: dict[str, Report[Run]], differences: list[str], gaps: Sequence[str]) -> None:
        self.by_rank, self._differences, self._gaps = by_rank, differences, gaps
        self._alike: dict[tuple[Severity, str], dict[str, Group[Run]]] = {}
        for rank, report in by_rank.items():
            for group in report.groups:
                self._alike.setdefault((group.severity, group.key), {})[rank] = group
        self._alike = dict(sorted(self._alike.items(), key=lambda item: SEVERITIES.index(item[0][0])))
        self.groups = [next(iter(groups.values())) for groups in self._alike.values()]
        self.findings = chained([group.findings for groups in self._alike.values() for group in groups.values()])
        of_ranks = by_reason({rank: report.unchecked for rank, report in by_rank.items()})
        self.unchecked = [*gaps, BETWEEN_CHIPS, *of_ranks]
        self.ok = all(by_rank.values()) and not gaps

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return f"<Report: {self._headline}>"

    def __str__(self) -> str:
        return plain(self._lines())

    def _lines(self, brief: bool = False, most: int | None = None) -> Iterator[Line]:
        groups = [
            (group._report._catalog.program, group._record, f"On {listing(list(ranks), most=8)}:")
            for ranks, group in zip(self._alike.values(), self.groups, strict=True)
            if not brief or group.severity != "note"
        ]
        yield from groups_lines(groups, brief)
        yield Line(f"{self._headline}.", style="good" if self.ok else "error")
        yield from (Line("  Compared: ", line, "label") for line in self._differences)
        yield from (Line("  Not checked: ", line, "label") for line in self.unchecked)

    def _repr_html_(self) -> str:
        groups = zip(self._alike.values(), self.groups, strict=True)
        body = "".join(
            f"<p>On {markup.prose(listing(list(ranks), most=8))}:</p>{group._repr_html_()}" for ranks, group in groups
        )
        return markup.card(self._headline, self._differences, body, "plain" if self.ok else "error", self.unchecked)

    @property
    def _used_keys(self) -> list[str]:
        return sorted({key for report in self.by_rank.values() for key in report._used_keys})

    def _without_unused(self, keys: set[str]) -> "RankReport":
        by_rank = {rank: report._without_unused(keys) for rank, report in self.by_rank.items()}
        return RankReport(by_rank, self._differences, self._gaps)

    def _json(self) -> Json:
        groups = [
            group_json(group._report._catalog.program, group._record) | {"ranks": list(ranks)}
            for ranks, group in zip(self._alike.values(), self.groups, strict=True)
        ]
        assumptions = by_reason({rank: report._record.assumptions for rank, report in self.by_rank.items()})
        return {"ok": self.ok, "groups": groups, "assumptions": assumptions, "unchecked": self.unchecked}

    @property
    def _headline(self) -> str:
        failing = [rank for rank, report in self.by_rank.items() if any(g.severity == "error" for g in report.groups)]
        if failing:
            return f"Errors on {listing(failing, most=8)}, of {count(len(self.by_rank), 'rank')}"
        if blind := [rank for rank, report in self.by_rank.items() if not report.ok]:
            return f"Nothing could be verified on {listing(blind)}"
        if self._gaps:
            return "A part of the run could not be checked"
        return f"No error found inside any of the {count(len(self.by_rank), 'rank')}"


class RankComparison(Printable):
    """Like a Comparison, with the worst status of `by_rank`, and the `first` mismatch of the lowest rank."""

    def __init__(self, by_rank: dict[str, Comparison], against: str, gaps: Sequence[str]) -> None:
        self.by_rank, self._lead = by_rank, [against, *gaps]
        of_ranks = [Check(overall_status(each._result.checks), rank) for rank, each in by_rank.items()]
        self.status = Verdict([*not_checked(*gaps), *of_ranks]).status
        self.ok = self.status == "match"
        self.first = next(filter(None, (comparison.first for comparison in by_rank.values())), None)
        self.unchecked = [*gaps, *by_reason({rank: comparison.unchecked for rank, comparison in by_rank.items()})]
        self.edge_changes = by_reason({rank: comparison.edge_changes for rank, comparison in by_rank.items()})
        self.view_changes = by_reason({rank: comparison.view_changes for rank, comparison in by_rank.items()})

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return f"<{self._headline}>"

    def __str__(self) -> str:
        each = (f"{rank}: {comparison}" for rank, comparison in self.by_rank.items())
        return "\n\n".join(["\n".join(self._lead), *each, f"As a whole: {self.status}."])

    def _repr_html_(self) -> str:
        body = "".join(f"<p>{markup.prose(rank)}:</p>{each._repr_html_()}" for rank, each in self.by_rank.items())
        return markup.card(self._headline, self._lead, body, markup.TONE_OF_STATUS[self.status])

    def _json(self) -> Json:
        firsts = (each._json()["first"] | {"rank": rank} for rank, each in self.by_rank.items() if each.first)
        lists = {"edge_changes": self.edge_changes, "view_changes": self.view_changes, "unchecked": self.unchecked}
        return {"status": self.status, "ok": self.ok, "first": next(firsts, None)} | lists

    @property
    def _headline(self) -> str:
        return f"Comparison of {count(len(self.by_rank), 'rank')}: {self.status}"


def by_reason(lines: Mapping[str, Iterable[str]]) -> list[str]:
    """Give each line once, preceded by its ranks unless all ranks have it."""
    ranks: dict[str, list[str]] = {}
    for rank, of_rank in lines.items():
        for line in of_rank:
            ranks.setdefault(line, []).append(rank)
    return [line if len(on) == len(lines) else f"{listing(on)}: {line}" for line, on in ranks.items()]
