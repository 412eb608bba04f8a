"""Ranks: the captures of one multi-chip run, opened as a whole."""

import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simpler_nb.analysis import ranks as analysis
from simpler_nb.analysis.check.findings import SEVERITIES, Severity
from simpler_nb.api.capture import Capture, open_capture
from simpler_nb.api.comparison import Comparison
from simpler_nb.api.report import Group, Printable, Report
from simpler_nb.api.run import Run
from simpler_nb.api.timing import Timing
from simpler_nb.display import markup
from simpler_nb.formats.files import BadFile
from simpler_nb.formats.locate import SeveralRanks
from simpler_nb.formats.upstream.log import SilentLog, read_log
from simpler_nb.program.lazy import chained
from simpler_nb.program.text import count, listing

if TYPE_CHECKING:
    from ipywidgets import Widget

BETWEEN_CHIPS = "Edges between chips are not recorded, so races and deadlocks between ranks are not checked."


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
        of_ranks = _by_reason({rank: report.unchecked for rank, report in by_rank.items()})
        self.unchecked = [*gaps, BETWEEN_CHIPS, *of_ranks]
        self.ok = all(by_rank.values()) and not gaps

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return f"<Report: {self._headline}>"

    def __str__(self) -> str:
        groups = [
            f"On {listing(list(ranks), most=8)}:\n{group}"
            for ranks, group in zip(self._alike.values(), self.groups, strict=True)
        ]
        ending = [f"{self._headline}.", *(f"  compared: {line}" for line in self._differences)]
        return "\n\n".join([*groups, "\n".join([*ending, *(f"  unchecked: {line}" for line in self.unchecked)])])

    def _repr_html_(self) -> str:
        groups = zip(self._alike.values(), self.groups, strict=True)
        body = "".join(
            f"<p>On {markup.prose(listing(list(ranks), most=8))}:</p>{group._repr_html_()}" for ranks, group in groups
        )
        return markup.card(self._headline, self._differences, body, "plain" if self.ok else "error", self.unchecked)

    def _ranks_of(self, group: Group[Run]) -> list[str]:
        return list(self._alike[group.severity, group.key])

    @property
    def _headline(self) -> str:
        failing = [rank for rank, report in self.by_rank.items() if any(g.severity == "error" for g in report.groups)]
        if failing:
            return f"Errors on {listing(failing, most=8)}, of {count(len(self.by_rank), 'rank')}"
        if blind := [rank for rank, report in self.by_rank.items() if not report.ok]:
            return f"Nothing could be verified on {listing(blind)}"
        if self._gaps:
            return "A part of the run could not be checked"
        return f"No error found within any of {count(len(self.by_rank), 'rank')}"


class RankComparison(Printable):
    """Like a Comparison, with the worst status of `by_rank`, and the `first` mismatch of the lowest rank."""

    def __init__(self, by_rank: dict[str, Comparison], against: str, gaps: Sequence[str]) -> None:
        self.by_rank, self._lead = by_rank, [against, *gaps]
        statuses = {comparison.status for comparison in by_rank.values()}
        statuses |= {"unknown"} if gaps or not by_rank else set()
        self.status = next(status for status in ("mismatch", "unknown", "match") if status in statuses)
        self.ok = self.status == "match"
        self.first = next(filter(None, (comparison.first for comparison in by_rank.values())), None)
        self.unchecked = [*gaps, *_by_reason({rank: comparison.unchecked for rank, comparison in by_rank.items()})]
        self.edge_changes = _by_reason({rank: comparison.edge_changes for rank, comparison in by_rank.items()})
        self.view_changes = _by_reason({rank: comparison.view_changes for rank, comparison in by_rank.items()})

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return f"<Comparison of {count(len(self.by_rank), 'rank')}: {self.status}>"

    def __str__(self) -> str:
        each = (f"{rank}: {comparison}" for rank, comparison in self.by_rank.items())
        return "\n\n".join(["\n".join(self._lead), *each, f"As a whole: {self.status}."])

    def _repr_html_(self) -> str:
        body = "".join(f"<p>{markup.prose(rank)}:</p>{each._repr_html_()}" for rank, each in self.by_rank.items())
        return markup.card(repr(self)[1:-1], self._lead, body)


class Ranks:
    """`ranks` has each chip's Capture by name, and indexing by number or name gives one."""

    golden = None  # each rank has its own, which `compare` uses

    def __init__(self, name: str, ranks: dict[str, Capture], gaps: Sequence[str] = ()) -> None:
        """`gaps` tell of the parts of the run that no Capture stands for."""
        self._name, self.ranks, self._gaps = name, ranks, gaps
        self.notes = [BETWEEN_CHIPS, *_by_reason({rank: capture.notes for rank, capture in ranks.items()})]

    def __getitem__(self, rank: str | int) -> Capture:
        if (capture := self.ranks.get(rank if isinstance(rank, str) else f"rank{rank}")) is None:
            raise LookupError(f"There is no rank {rank!r}. The ranks are {listing(list(self.ranks), most=16)}.")
        return capture

    def __getattr__(self, name: str) -> Any:
        if hasattr(Capture, name) and not name.startswith("_"):
            raise AttributeError(
                f"This folder has a capture for each rank. Pick one: .ranks[{next(iter(self.ranks))!r}].{name}"
            )
        raise AttributeError(name)

    def check(self, values: bool = True, acknowledge: Iterable[str] = ()) -> RankReport:
        keys = [acknowledge] if isinstance(acknowledge, str) else list(acknowledge)
        by_rank = {rank: capture.check(values, keys) for rank, capture in self.ranks.items()}
        return RankReport(by_rank, self._differences, self._gaps)

    def compare(self, golden: Any = None, **options: Any) -> RankComparison:
        """Each rank against `golden`, or against the same rank of another run.

        With nothing given, against its own golden file where any has one, and otherwise against the first rank.
        """
        (first, model), *others = self.ranks.items()
        gaps = list(self._gaps)
        if isinstance(golden, Ranks):
            goldens: dict[str, Any] = {rank: golden[rank] for rank in self.ranks if rank in golden.ranks}
            against = "Each rank against the same one of the other run."
            gaps += [f"In the other run: {gap}" for gap in golden._gaps]
            for run, ranks in (("this", self.ranks), ("the other", golden.ranks)):
                if alone := listing([rank for rank in ranks if rank not in goldens], most=8):
                    gaps.append(f"Only {run} run has {alone}.")
        elif golden is not None or options.get("reference"):
            goldens, against = dict.fromkeys(self.ranks, golden), "Each rank against the same values."
        elif any(capture._golden_file for capture in self.ranks.values()):
            goldens = dict.fromkeys(self.ranks)
            against = "Each rank against the golden file in its folder, or above it."
        else:
            goldens = {rank: model for rank, _ in others}
            against = f"Each rank against {first}. Ranks that hold different shards of the data differ by design."
        by_rank = {rank: self[rank].compare(each, **options) for rank, each in goldens.items()}
        return RankComparison(by_rank, against, gaps)

    def timing(self) -> dict[str, Timing]:
        """Of each rank, the slowest first. A wait for another chip shows as time in the kernel that waits."""
        timings, refusals = {}, []
        for rank, capture in self.ranks.items():
            try:
                timings[rank] = capture.timing()
            except ValueError as error:
                refusals.append(f"{rank}: {error}")
        if not timings:
            raise ValueError(refusals[0])
        for refusal in refusals:
            warnings.warn(refusal, stacklevel=2)
        return dict(sorted(timings.items(), key=lambda item: -item[1].makespan))

    def debug(self, golden: Any = None, *, rtol: float | None = None, atol: float | None = None) -> "Widget":
        """The debugger, with a picker that starts on the first rank that has an error."""
        from simpler_nb.display.debugger.picker import picker

        return picker(
            list(self.ranks), self._worst, lambda rank: self[rank].debug(_for_rank(golden, rank), rtol=rtol, atol=atol)
        )

    def to_html(self, path: str | PathLike[str], golden: Any = None, max_tensor_bytes: int = 8 << 20) -> Path:
        """One file with every rank's page. They share `max_tensor_bytes`."""
        from simpler_nb.display.debugger.picker_page import write_picker_page

        with tempfile.TemporaryDirectory() as scratch:
            page, room = Path(scratch, "rank.html"), max_tensor_bytes // len(self.ranks)
            pages = {
                rank: self[rank].to_html(page, _for_rank(golden, rank), room).read_text("utf-8") for rank in self.ranks
            }
        notes = [*self._gaps, *self._differences, BETWEEN_CHIPS]
        return write_picker_page(Path(path).expanduser(), self._name, pages, self._worst, notes)

    def __repr__(self) -> str:
        return f"<Captures {self._name}: {count(len(self.ranks), 'rank')}>"

    def _repr_html_(self) -> str:
        rows = ((rank, repr(capture)[1:-1].partition(": ")[2]) for rank, capture in self.ranks.items())
        return markup.card(
            repr(self)[1:-1],
            [*self._gaps, *self._differences],
            markup.table(("Rank", "Capture"), rows, len(self.ranks)),
            after=self.notes,
        )

    @cached_property
    def _differences(self) -> list[str]:
        return list(analysis.differences({rank: capture._execution for rank, capture in self.ranks.items()}))

    @cached_property
    def _worst(self) -> str:
        return next((rank for rank, capture in self.ranks.items() if not capture.check()), next(iter(self.ranks)))


def open_ranks(name: str, found: SeveralRanks) -> Ranks:
    """A rank that cannot be read does not keep the others shut."""
    ranks, gaps = {}, []
    for rank, folder in found.ranks.items():
        try:
            if not set(folder.kinds) - {"golden", "names"}:
                raise BadFile("It left neither a capture nor a log.")
            ranks[rank] = open_capture([folder])
        except BadFile as error:
            gaps.append(f"{rank} is not read. {error}")
    if not ranks:
        raise BadFile(" ".join(gaps))
    for log in found.loose_logs:
        try:
            read_log([log])
            gaps.append(
                f"{log.name} tells of a failure, and is in no rank's folder. Open it beside its rank's capture."
            )
        except BadFile as error:
            gaps += [] if isinstance(error, SilentLog) else [str(error)]
    for gap in gaps:
        warnings.warn(gap, stacklevel=3)
    return Ranks(name, ranks, gaps)


def _for_rank(golden: Any, rank: str) -> Any:
    if isinstance(golden, RankComparison):
        return golden.by_rank.get(rank)
    return golden.ranks.get(rank) if isinstance(golden, Ranks) else golden


def _by_reason(lines: Mapping[str, Iterable[str]]) -> list[str]:
    """Each line once, with its ranks unless all have it."""
    ranks: dict[str, list[str]] = {}
    for rank, of_rank in lines.items():
        for line in of_rank:
            ranks.setdefault(line, []).append(rank)
    return [line if len(on) == len(lines) else f"{listing(on)}: {line}" for line, on in ranks.items()]
