"""The outcome of a comparison: each value that was looked at, and the first wrong task with its cause."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from simpler_nb.analysis.values.dataflow import Value
from simpler_nb.analysis.values.difference import Difference, Tolerance, wrong_elements
from simpler_nb.machine.dump import BEFORE, Unknown
from simpler_nb.program.dtypes import Array, Mask
from simpler_nb.program.geometry.view import View
from simpler_nb.program.records import Program
from simpler_nb.program.spelling import spell_view

FINAL = "final"  # a stage, beside the dump's two
Cause = Literal["kernel", "input", "race", "stale", "unwritten", "undecided"]
Source = Literal["golden", "submission order", "the other run", "reference function"]


class Item(Struct, eq=False):
    """One value to compare. For a FINAL one, `task` and `arg` are its last writer's (-1 if it has none)."""

    task: int
    arg: int
    stage: str
    view: View | None
    source: Source
    got: Callable[[], Value | Unknown]
    want: Callable[[], Array | Unknown]
    name: str | None = None
    outcome: Difference | Unknown = Unknown("it was not compared")

    def sides(self) -> tuple[Value, Array] | Unknown:
        got = self.got()
        if isinstance(got, Unknown):
            return got
        want = self.want()
        return want if isinstance(want, Unknown) else (got, want)

    def wrong(self, tolerance: Tolerance) -> Mask | None:
        """The wrong elements; None where the two sides cannot be laid over each other."""
        sides = self.sides()
        if isinstance(sides, Unknown) or sides[0].array.shape != sides[1].shape:
            return None
        return wrong_elements(sides[0].array, sides[1], tolerance, sides[0].known)

    def label(self, program: Program) -> str:
        subject = self.name or (spell_view(program, self.view) if self.view else f"argument {self.arg}")
        if self.stage == FINAL:
            return f"`{subject}`"
        return f"`{subject}` {'before' if self.stage == BEFORE else 'after'} {program.tasks[self.task].label}"

    def summary(self, program: Program) -> str:
        outcome = f"not known: {self.outcome.reason}" if isinstance(self.outcome, Unknown) else self.outcome
        return f"{self.label(program)}: {outcome}."


class Blame(Struct, frozen=True):
    item: Item
    cause: Cause
    explanation: str
    suspects: tuple[int, ...]


@dataclass
class Verdict:
    """`mismatches` are in submission order, which is a dependency order."""

    tolerance: Tolerance
    items: list[Item] = field(default_factory=list)
    mismatches: list[Item] = field(default_factory=list)
    first: Blame | None = None
    unchecked: list[str] = field(default_factory=list)
    complete: bool = True  # whether everything that was asked for could be seen
    edge_changes: list[str] = field(default_factory=list)

    @property
    def compared(self) -> int:
        return sum(item.outcome.compared for item in self.items if isinstance(item.outcome, Difference))

    @property
    def status(self) -> Literal["match", "mismatch", "unknown"]:
        if self.mismatches:
            return "mismatch"
        return "match" if self.complete and self.compared else "unknown"
