"""Puts the calls of one kernel to the lane checker: as they are, or as they would be after an edit to the source."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from simpler_nb.analysis.pipes.hazards import Hazard
from simpler_nb.lanes.checker import LaneChecker, LaneOp
from simpler_nb.machine.chips import ISSUER, OVERLAPPING
from simpler_nb.machine.patterns import Channel, Pattern, Step, StepKind
from simpler_nb.program.reachability import Link
from simpler_nb.program.records import SourceLine

END = Step("work", "the kernel's end", ISSUER, None)


class Edit(Struct, frozen=True):
    """It applies each time that its line runs. With no `new` steps, "instead" deletes the `old` one."""

    where: Literal["before", "after", "instead"]
    line: SourceLine
    new: tuple[Step, ...]
    old: Step | None = None


class Loose(Struct, frozen=True):
    """A set or a wait with no partner. Its position is -1 if an edit put it there."""

    position: int
    problem: Literal["no set", "repeated", "left over"]


Fault = tuple[int, Hazard | Loose]  # with the number of its pattern


def flag(kind: StepKind, channel: Channel) -> Step:
    return Step(kind, f"{kind}_flag", channel[1] if kind == "wait" else channel[0], None, channel)


def step_at(pattern: Pattern, position: int) -> Step:
    return pattern.steps[position] if position < len(pattern.steps) else END


class Ordering:
    """The calls follow one another, with all pipes drained in between. `origins` has the pattern and step of each op.

    Every instruction may overlap later ones of its pipe, but for a scalar load, whose value the issuer needs.
    """

    def __init__(
        self, patterns: Sequence[Pattern], hazards: Sequence[Sequence[Hazard]], edits: Sequence[Edit] = ()
    ) -> None:
        self._patterns = patterns
        self.origins: list[tuple[int, int]] = []
        self.overlapping: set[int] = set()
        self.needs: dict[Link, Fault] = {}
        ops: list[LaneOp] = []
        for number, pattern in enumerate(patterns):
            op_of = {}
            for position, step in _edited((*pattern.steps, END), edits):
                op_of[position] = len(ops)
                if step.kind == "work" and (step.pipe != ISSUER or _writes(step)):
                    self.overlapping.add(len(ops))
                self.origins.append((number, position))
                drains = step.pipe == "ALL"
                channel = step.channel and (number, step.channel)
                ops.append(LaneOp(ISSUER, "drain") if drains else LaneOp(step.pipe, step.kind, channel))
            self.needs.update({(op_of[h.producer], op_of[h.consumer]): (number, h) for h in hazards[number]})
            self.origins.append((number, -1))
            ops.append(LaneOp(ISSUER, "drain"))
        self.checker = LaneChecker(ops, ISSUER)

    def faults(self) -> dict[Fault, None]:
        """Flags with no partner first, and then hazards: by their consumers, and the nearest producer first."""
        found: dict[Fault, None] = {}
        for stray in sorted(self.checker.strays):
            number, position = self.origins[stray.position]
            if stray.problem != "left over" or self._patterns[number].whole:
                found[number, Loose(position, stray.problem)] = None
        unmet = self.checker.unmet([link for link, need in self.needs.items() if self._binds(need)], self.overlapping)
        return found | {self.needs[link]: None for link in sorted(unmet, key=lambda link: (link[1], -link[0]))}

    def _binds(self, need: Fault) -> bool:
        """A pipe is taken to finish its own instructions in order, unless its target lists it as overlapping."""
        pattern, hazard = self._patterns[need[0]], need[1]
        assert isinstance(hazard, Hazard)
        pipe = pattern.steps[hazard.producer].pipe
        if pipe != step_at(pattern, hazard.consumer).pipe:
            return True
        return pipe in OVERLAPPING[pattern.chip] and hazard.is_certain


def _writes(step: Step) -> bool:
    return step.stores or any(tile.role != "read" for tile in step.tiles)


def _edited(steps: Sequence[Step], edits: Sequence[Edit]) -> Iterator[tuple[int, Step]]:
    if not edits:
        yield from enumerate(steps)
        return
    for run in _runs_of_lines(steps):
        here = [edit for edit in edits if edit.line == steps[run[0]].source]
        yield from ((-1, new) for edit in here if edit.where == "before" for new in edit.new)
        for position in run:
            step = steps[position]
            swap = next((e for e in here if e.old and not step.implied and e.old.kind == step.kind), None)
            yield from ((position, each) for each in (swap.new if swap else (step,)))
        yield from ((-1, new) for edit in here if edit.where == "after" for new in edit.new)


def _runs_of_lines(steps: Sequence[Step]) -> Iterator[range]:
    """The steps of each time that a line runs. It runs again when one of its steps comes round again."""
    start, seen = 0, set[tuple[str, ...]]()
    for position, step in enumerate(steps):
        if step.source != steps[start].source or (step.name, step.kind, step.pipe, step.tensor) in seen:
            yield range(start, position)
            start, seen = position, set()
        seen.add((step.name, step.kind, step.pipe, step.tensor))
    yield range(start, len(steps))
