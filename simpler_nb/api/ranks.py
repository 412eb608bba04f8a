"""Ranks: the captures of one multi-chip run, opened as a whole."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simpler_nb.analysis import ranks as analysis
from simpler_nb.api.capture import Capture, open_capture
from simpler_nb.api.rank_results import BETWEEN_CHIPS, RankComparison, RankReport, by_reason
from simpler_nb.api.results.comparison import Comparison
from simpler_nb.api.results.timing import Timing
from simpler_nb.formats.files import BadFile
from simpler_nb.formats.locate import SeveralRanks
from simpler_nb.formats.upstream.log import SilentLog, read_log
from simpler_nb.render import markup
from simpler_nb.support.notices import notify
from simpler_nb.support.text import count, listing

if TYPE_CHECKING:
    from ipywidgets import Widget


class Ranks:
    """The captures of a run on several chips. Index it by a rank's number or name to get one Capture."""

    golden = None  # each rank has its own, which `compare` uses

    def __init__(self, name: str, ranks: dict[str, Capture], gaps: Sequence[str] = ()) -> None:
        """Hold the captures. `gaps` describes the parts of the run that have no Capture."""
        self._name, self.ranks, self._gaps = name, ranks, gaps
        self.notes = [BETWEEN_CHIPS, *by_reason({rank: capture.notes for rank, capture in ranks.items()})]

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
        """Check each rank, and say how the ranks' graphs differ."""
        keys = [acknowledge] if isinstance(acknowledge, str) else list(acknowledge)
        by_rank = {rank: capture.check(values, keys) for rank, capture in self.ranks.items()}
        return RankReport(by_rank, self._differences, self._gaps)

    def compare(self, golden: Any = None, **options: Any) -> RankComparison:
        """Compare each rank with `golden`, or with the same rank of another run.

        Without `golden`, each rank is compared with its own golden file. If no rank has one, they are compared with the
        first rank.
        """
        (first, model), *others = self.ranks.items()
        gaps = list(self._gaps)
        if isinstance(golden, Ranks):
            goldens: dict[str, Any] = {rank: golden[rank] for rank in self.ranks if rank in golden.ranks}
            against = "Each rank is compared with the same rank of the other run."
            gaps += [f"In the other run: {gap}" for gap in golden._gaps]
            for run, ranks in (("this", self.ranks), ("the other", golden.ranks)):
                if alone := listing([rank for rank in ranks if rank not in goldens], most=8):
                    gaps.append(f"Only {run} run has {alone}.")
        elif golden is not None or options.get("reference"):
            goldens, against = dict.fromkeys(self.ranks, golden), "Each rank is compared with the same expected values."
        elif any(capture._golden_file for capture in self.ranks.values()):
            goldens = dict.fromkeys(self.ranks)
            against = "Each rank is compared with the golden file in its folder, or in the parent folder."
        else:
            goldens = {rank: model for rank, _ in others}
            against = (
                f"Each rank is compared with {first}. "
                "Ranks that work on different parts of the data are expected to differ."
            )
            gaps.append("There are no golden values, so ranks that agree may all be wrong in the same way.")
        by_rank = {rank: self[rank].compare(each, **options) for rank, each in goldens.items()}
        return RankComparison(by_rank, against, gaps)

    def timing(self) -> dict[str, Timing]:
        """Return each rank's timing, slowest first. A wait for another chip counts as time in the waiting kernel."""
        timings, refusals = {}, []
        for rank, capture in self.ranks.items():
            try:
                timings[rank] = capture.timing()
            except ValueError as error:
                refusals.append(f"{rank}: {error}")
        if not timings:
            raise ValueError(refusals[0])
        for refusal in refusals:
            notify(refusal)
        return dict(sorted(timings.items(), key=lambda item: -item[1].makespan))

    def debug(self, golden: Any = None, *, rtol: float | None = None, atol: float | None = None) -> "Widget":
        """The debugger, with a menu of ranks that starts on the first one that has an error or a wrong value."""
        from simpler_nb.render.debugger.picker import picker

        shown = self._comparisons_to_show(golden, rtol, atol)
        return picker(list(self.ranks), self._first_to_show(shown), lambda rank: self[rank].debug(shown[rank]))

    def to_html(
        self,
        path: str | PathLike[str],
        golden: Any = None,
        max_tensor_bytes: int = 8 << 20,
        *,
        step: int | None = None,
        title: str | None = None,
    ) -> Path:
        """Write one file with every rank's debugger. The ranks share `max_tensor_bytes`.

        The page opens on the first rank that has an error or a wrong value, and `step` is a step of that rank.
        """
        from simpler_nb.render.debugger.export import write_ranks

        shown = self._comparisons_to_show(golden, None, None)
        sessions = {rank: capture._session(shown[rank]) for rank, capture in self.ranks.items()}
        first, remarks = self._first_to_show(shown), " ".join([*self._gaps, *self._differences, BETWEEN_CHIPS])
        return write_ranks(
            sessions, first, remarks, Path(path).expanduser(), max_tensor_bytes, step, title or self._name
        )

    def __repr__(self) -> str:
        return f"<{self._headline}>"

    @property
    def _headline(self) -> str:
        return f"Captures {self._name}: {count(len(self.ranks), 'rank')}"

    def _repr_html_(self) -> str:
        rows = ((rank, capture._contents) for rank, capture in self.ranks.items())
        return markup.card(
            self._headline,
            [*self._gaps, *self._differences],
            markup.table(("Rank", "Capture"), rows, len(self.ranks)),
            after=self.notes,
        )

    @cached_property
    def _differences(self) -> list[str]:
        return list(analysis.differences({rank: capture._execution for rank, capture in self.ranks.items()}))

    def _comparisons_to_show(self, golden: Any, rtol: float | None, atol: float | None) -> dict[str, Comparison | None]:
        return {
            rank: each._comparison_to_show(_for_rank(golden, rank), rtol, atol) for rank, each in self.ranks.items()
        }

    def _first_to_show(self, comparisons: Mapping[str, Comparison | None]) -> str:
        wrong = (rank for rank, each in comparisons.items() if each is not None and each.status == "mismatch")
        failing = (rank for rank, capture in self.ranks.items() if not capture.check())
        return next(chain(wrong, failing, self.ranks))


def open_ranks(name: str, found: SeveralRanks) -> Ranks:
    """A rank that cannot be read does not keep the others shut."""
    ranks, gaps = {}, []
    for rank, folder in found.ranks.items():
        try:
            if not set(folder.kinds) - {"golden", "names"}:
                raise BadFile("Its folder has neither a capture nor a log.")
            ranks[rank] = open_capture([folder])
        except BadFile as error:
            gaps.append(f"{rank} could not be read. {error}")
    if not ranks:
        raise BadFile(" ".join(gaps))
    if found.missing:
        gaps.append(f"There is no folder for {listing(found.missing, most=8)}, so that part of the run is not checked.")
    for log in found.loose_logs:
        try:
            read_log([log])
            gaps.append(
                f"{log.name} reports a failure, but is not in any rank's folder. "
                "Open it together with the capture of its rank."
            )
        except BadFile as error:
            gaps += [] if isinstance(error, SilentLog) else [str(error)]
    for gap in gaps:
        notify(gap)
    return Ranks(name, ranks, gaps)


def _for_rank(golden: Any, rank: str) -> Any:
    if isinstance(golden, RankComparison):
        return golden.by_rank.get(rank)
    return golden.ranks.get(rank) if isinstance(golden, Ranks) else golden
