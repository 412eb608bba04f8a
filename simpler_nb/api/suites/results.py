"""Suite and CaseResult: what `snb.check` returns. They hold only text and numbers, so they can be pickled."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from simpler_nb.api.results.report import Printable
from simpler_nb.render.json_result import Json
from simpler_nb.render.report_text import Line, plain
from simpler_nb.support.text import count, listing

CaseStatus = Literal["failed", "unusable", "unverified", "passed", "left out"]
_WORDS: dict[CaseStatus, tuple[str, str]] = {  # the words and the style for each status, worst first
    "failed": ("failed", "error"),
    "unusable": ("could not be opened", "error"),
    "unverified": ("could not be verified", "warning"),
    "passed": ("passed", "good"),
    "left out": ("left out", "note"),
}


class CaseResult(Struct, frozen=True):
    """The result for one case, or for a file that gave none.

    `summary` is one line. `lines` is the text that the command prints, and `json` is what `--json` prints.
    """

    paths: tuple[str, ...]
    name: str
    status: CaseStatus
    summary: str
    lines: list[Line]
    json: Json
    has_warnings: bool = False

    @property
    def title(self) -> str:
        """The paths, followed by the name of the case if it has one."""
        return "::".join(filter(None, [" ".join(self.paths), self.name]))

    def __str__(self) -> str:
        return plain(self.lines)

    def __repr__(self) -> str:
        return f"<CaseResult {self.title}: {self.status}>"


def without_check(paths: Sequence[str], name: str, status: Literal["unusable", "left out"], reason: str) -> CaseResult:
    """Return the result for something that was not checked at all."""
    json = {"error" if status == "unusable" else "left_out": reason}
    return CaseResult(tuple(paths), name, status, reason.partition("\n")[0], [Line(reason)], json)


class Suite(Printable):
    """The results for all the `cases`. It is `ok` if at least one passed, and the rest were only left out."""

    def __init__(self, cases: Sequence[CaseResult]) -> None:
        self.cases = list(cases)
        present = {case.status for case in cases}
        self.status: CaseStatus = next((status for status in _WORDS if status in present), "left out")
        self.ok = self.status == "passed"

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return plain(self._lines())

    def __repr__(self) -> str:
        return f"<Suite: {self._headline}>"

    def _lines(self, verbose: bool = False) -> Iterator[Line]:
        """Show each case that needs attention in full, and then one line for every case."""
        for case in self.cases:
            if case.status != "left out" and (verbose or case.has_warnings or case.status != "passed"):
                yield from (Line(f"== {case.title}", style="label"), *case.lines, Line())
        yield from self._summary()

    def _summary(self) -> Iterator[Line]:
        for case in self.cases:
            words, style = _WORDS[case.status]
            yield Line(f"{words}: ", f"{case.title}: {case.summary}", style)
        yield Line(f"{self._headline}.", style=_WORDS[self.status][1])

    @property
    def _headline(self) -> str:
        tally = Counter(case.status for case in self.cases)
        parts = [f"{tally[status]:,} {words}" for status, (words, _) in _WORDS.items() if tally[status]]
        return f"{count(len(self.cases), 'case')}: {listing(parts, most=len(_WORDS))}"
