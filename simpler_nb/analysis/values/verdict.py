"""The outcome of a comparison: each value that was compared, the verdict, and the first wrong task."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.analysis.evidence import Check, overall_status, reasons_not_checked
from simpler_nb.analysis.values.dataflow import Value
from simpler_nb.analysis.values.difference import Difference, difference, wrong_elements
from simpler_nb.analysis.values.tolerance import Tolerance, ToleranceRule
from simpler_nb.model.dtypes import Array, Mask
from simpler_nb.model.dump import BEFORE, Dump, Unknown
from simpler_nb.model.geometry.view import View
from simpler_nb.model.labels import format_region, format_view
from simpler_nb.model.message import Location
from simpler_nb.model.program import Program

_MOST_SUSPECTS = 6
FINAL = "final"  # a stage, beside the dump's two
Cause = Literal["kernel", "input", "view", "race", "stale", "unwritten", "rounding", "undecided"]
Source = Literal["golden", "submission order", "the other run", "reference function"]
Status = Literal["match", "mismatch", "unknown"]


def status_of(checks: Iterable[Check]) -> Status:
    """Return "mismatch" if any check failed, "match" if all passed, and otherwise "unknown"."""
    status = overall_status(checks)
    return "match" if status == "passed" else "mismatch" if status == "failed" else "unknown"


class ComparedValue(Struct, frozen=True, eq=False):
    """One value of a run, paired with its expected value.

    For a final value, `task` and `arg` name its last writer, and are -1 if it has none. `expected_anyway` marks
    elements that no task writes although a value is expected there. They count as wrong.
    """

    task: int
    arg: int
    stage: str
    view: View | None
    source: Source
    got: Callable[[], Value | Unknown]
    want: Callable[[], Array | Unknown]
    name: str | None = None
    expected_anyway: Mask | None = None
    outcome: Difference | Unknown = Unknown("it was not compared")
    tolerance: Tolerance | None = None  # the one that gave the outcome

    def sides(self) -> tuple[Value, Array] | Unknown:
        """Load the run's value and the expected value, or say why one of them is not known."""
        got = self.got()
        if isinstance(got, Unknown):
            return got
        want = self.want()
        return want if isinstance(want, Unknown) else (got, want)

    def measured(self, rule: ToleranceRule) -> "ComparedValue":
        """Return this item with the outcome of comparing its two sides."""
        sides = self.sides()
        if isinstance(sides, Unknown):
            return replace(self, outcome=sides)
        (got, want), size = sides, sides[0].array.size
        tolerance = rule.applied_to(got.array, want)
        if (self.source, self.stage) == ("the other run", BEFORE):  # both runs may be given the same NaN
            tolerance = replace(tolerance, nan_matches=True)
        item = replace(self, tolerance=tolerance)
        if got.array.shape != want.shape:
            return replace(
                item, outcome=Difference(size, size, where=f"its shape is {got.array.shape}, not {want.shape}")
            )
        found = difference(got.array, want, tolerance, got.known)
        if self.expected_anyway is not None and (wrong := item.wrong()) is not None:
            expected_anyway = int(wrong.sum()) - found.wrong
            counts = found.compared + expected_anyway, found.wrong + expected_anyway, found.left_out - expected_anyway
            found = replace(found, compared=counts[0], wrong=counts[1], left_out=counts[2], where=format_region(wrong))
        return replace(item, outcome=found)

    def wrong(self) -> Mask | None:
        """Return a mask of the wrong elements. Return None if a side is not known or the shapes differ."""
        sides = self.sides()
        if isinstance(sides, Unknown) or self.tolerance is None or sides[0].array.shape != sides[1].shape:
            return None
        wrong = wrong_elements(sides[0].array, sides[1], self.tolerance, sides[0].known)
        return wrong if self.expected_anyway is None else wrong | self.expected_anyway

    def value_in(self, dump: Dump) -> Array | None:
        """Return the same value as another run of the same Program has it, or None if that is not known."""
        found = (
            dump.final(self.view) if self.stage == FINAL and self.view else dump.array(self.task, self.arg, self.stage)
        )
        return None if isinstance(found, Unknown) else found

    def agrees_in(self, dump: Dump) -> bool:
        """Whether this value is within its tolerance in another run of the same Program."""
        sides, other = self.sides(), self.value_in(dump)
        if isinstance(sides, Unknown) or other is None or self.tolerance is None or other.shape != sides[1].shape:
            return False
        return not wrong_elements(other, sides[1], self.tolerance, sides[0].known).any()

    @property
    def is_final_golden(self) -> bool:
        """Whether this is an output of the program that was compared with its golden value."""
        return (self.source, self.stage) == ("golden", FINAL) and (self.agrees or self.differs)

    @property
    def differs(self) -> bool:
        return isinstance(self.outcome, Difference) and self.outcome.wrong > 0

    @property
    def agrees(self) -> bool:
        return isinstance(self.outcome, Difference) and self.outcome.compared > 0 and not self.outcome.wrong

    def label(self, program: Program) -> str:
        """Name the value for a message."""
        subject = self.name or (format_view(program, self.view) if self.view else f"argument {self.arg}")
        if self.stage == FINAL:
            return f"`{subject}`"
        return f"`{subject}` {'before' if self.stage == BEFORE else 'after'} {program.tasks[self.task].label}"

    def summary(self, program: Program, with_tolerance: bool = True) -> str:
        """Say how the value differs from the expected one."""
        if isinstance(self.outcome, Unknown):
            return f"{self.label(program)} was not compared, because {self.outcome.reason}."
        summary = self.outcome.summary(self.label(program))
        return f"{summary} Tolerance: {self.tolerance}." if self.differs and with_tolerance else summary


class Blame(Struct, frozen=True):
    """The first wrong value with its cause, an explanation, and the tasks that may be at fault."""

    item: ComparedValue
    cause: Cause
    explanation: str
    suspects: tuple[int, ...]
    in_kernels: tuple[Location, ...] = ()  # the lines of real kernels that explain the value
    unchecked: tuple[str, ...] = ()  # what the search for the cause left out

    def locations(self, program: Program) -> tuple[Location, ...]:
        """List the source lines to look at: those in kernels, and the lines that submit the first suspects."""
        tasks = [program.tasks[task] for task in self.suspects[:_MOST_SUSPECTS]]
        first_at = {task.source: task.label for task in reversed(tasks) if task.source}
        submitted = [Location(label, source, "is submitted here") for source, label in reversed(first_at.items())]
        return *self.in_kernels, *submitted


class Verdict(Struct, frozen=True, eq=False, dict=True):
    """The whole result of a comparison.

    `mismatches` are in submission order. `remarks` describe differences that were ignored because they prove nothing.
    """

    checks: list[Check]
    items: list[ComparedValue] = []
    mismatches: list[ComparedValue] = []
    first: Blame | None = None
    remarks: list[str] = []
    edge_changes: list[str] = []
    view_changes: list[str] = []
    origin: str = ""  # whether a mismatch comes from the program or from its compiler, if that is known

    @cached_property
    def compared(self) -> int:
        return sum(item.outcome.compared for item in self.items if isinstance(item.outcome, Difference))

    @cached_property
    def widest_limits(self) -> tuple[float, float]:
        """The largest rtol and the largest atol that any value was compared with."""
        used = [item.tolerance for item in self.items if item.tolerance]
        return max((each.rtol for each in used), default=0), max((each.atol for each in used), default=0)

    @property
    def status(self) -> Status:
        return status_of(self.checks)

    @property
    def unchecked(self) -> list[str]:
        """Sentences on everything that was not compared."""
        lines = [*reasons_not_checked(self.checks), *self.remarks]
        return lines or ([] if self.compared else ["There was no element to compare."])
