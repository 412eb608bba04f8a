"""The comparison's own items, numbered, and found by where they apply. Nothing here judges a value."""

from functools import lru_cache

import numpy as np
from msgspec import Struct

from simpler_nb.analysis.values.dataflow import Value
from simpler_nb.analysis.values.difference import Difference
from simpler_nb.analysis.values.verdict import FINAL, ComparedValue, Verdict
from simpler_nb.model.dtypes import Array, Mask
from simpler_nb.model.dump import Unknown
from simpler_nb.model.geometry.elements import Canvas, fits_canvas, shares_element, span
from simpler_nb.model.geometry.view import View
from simpler_nb.model.program import Program
from simpler_nb.render.messages import Moment


class Sides(Struct, frozen=True):
    """A value, its expected value, and a mask of the elements that differ."""

    got: Value
    want: Array
    wrong: Mask


class Compared:
    """Numbers the compared values, so that the browser can ask for them.

    `of_witness` is a witness's comparison with submission order, if the run is a witness.
    """

    def __init__(self, program: Program, comparison: Verdict | None, of_witness: Verdict | None) -> None:
        self._program = program
        self.items: list[ComparedValue] = []
        self._numbers: dict[int, int] = {}  # by the item's id
        self._of_argument: dict[tuple[int, int, str], int] = {}
        self._finals: dict[int, list[int]] = {}  # by buffer
        self._ignored: set[tuple[int, int, str]] = set()
        self.has_golden = comparison is not None and any(item.source != "submission order" for item in comparison.items)
        self.sides, self._painted = lru_cache(4)(self._load), lru_cache(2)(self._paint)
        for verdict in filter(None, (comparison, of_witness)):  # what differs comes first, and so is what is shown
            self._add(verdict.mismatches)
            self._add([verdict.first.item] if verdict.first else [])  # if new, it is from submission order
        if comparison:
            fitting = [item for item in comparison.items if (item.source != "submission order") == self.has_golden]
            self._add([item for item in fitting if not item.differs])
            self._ignored = {(item.task, item.arg, item.stage) for item in fitting if id(item) not in self._numbers}

    def is_ignored(self, task: int, arg: int, stage: str) -> bool:
        """Whether this value differs, but the comparison ignores the difference because it proves nothing."""
        return (task, arg, stage) in self._ignored

    def moment_of(self, item: ComparedValue) -> Moment:
        """Return the Moment that names this compared value."""
        return self.moment(self._numbers[id(item)])

    def moment(self, number: int) -> Moment:
        """Return the Moment that names the compared value with this number."""
        item = self.items[number]
        own = self._of_argument.get((item.task, item.arg, item.stage)) is not None or item.stage == FINAL
        return Moment(item.task, item.arg if own else -1, item.stage, 0, number)

    def of_argument(self, task: int, arg: int, stage: str) -> int:
        """Return the number of the compared value for this argument at this stage, or -1."""
        return self._of_argument.get((task, arg, stage), -1)

    def finals(self, view: View) -> list[int]:
        """The final values that have an element of this view."""
        numbers = self._finals.get(view.buffer, ())
        return [number for number in numbers if (whole := self.items[number].view) and shares_element(whole, view)]

    def final_holding(self, view: View) -> int:
        """Return the number of a compared final value that contains this whole view, or -1."""
        for number in self.finals(view):
            item = self.items[number]
            if item.view and isinstance(item.outcome, Difference) and _holds(item.view, view):
                return number
        return -1

    def part(self, number: int, view: View) -> Sides | Unknown:
        """The item's sides under a view that it holds."""
        painted = self._painted(number)
        if isinstance(painted, Unknown):
            return painted
        gaps, (got, known, want, wrong) = painted[0], (canvas[view] for canvas in painted[1])
        return Sides(Value(got, None if known.all() else known, gaps), want, wrong)

    def _add(self, items: list[ComparedValue]) -> None:
        for item in items:
            if id(item) in self._numbers:
                continue
            number = self._numbers[id(item)] = self._number_for(item)
            if number < len(self.items):
                continue
            self.items.append(item)
            args = self._program.tasks[item.task].args if item.task >= 0 else ()
            if item.stage == FINAL and item.view:
                self._finals.setdefault(item.view.buffer, []).append(number)
            elif 0 <= item.arg < len(args) and args[item.arg].view == item.view:
                self._of_argument.setdefault((item.task, item.arg, item.stage), number)

    def _number_for(self, item: ComparedValue) -> int:
        """Return a new number, or that of a golden value which differs in the same way, and is better to show."""
        others = self._finals.get(item.view.buffer, ()) if item.view and item.stage == FINAL else ()
        matching = (n for n in others if (self.items[n].view, self.items[n].outcome) == (item.view, item.outcome))
        return next(matching, len(self.items)) if item.source == "submission order" else len(self.items)

    def _load(self, number: int) -> Sides | Unknown:
        item = self.items[number]
        sides = item.outcome if isinstance(item.outcome, Unknown) else item.sides()
        if isinstance(sides, Unknown):
            return sides
        wrong = item.wrong() if item.differs else np.zeros(sides[1].shape, bool)
        if wrong is None:
            return Unknown(f"it has shape {sides[0].array.shape}, and not {sides[1].shape}")
        return Sides(*sides, wrong)

    def _paint(self, number: int) -> tuple[str, list[Canvas]] | Unknown:
        sides, view = self.sides(number), self.items[number].view
        if isinstance(sides, Unknown) or view is None:
            return sides if isinstance(sides, Unknown) else Unknown("it has no view")
        layers = (
            sides.got.array,
            np.asarray(True if sides.got.known is None else sides.got.known),
            sides.want,
            sides.wrong,
        )
        canvases = [Canvas([view], layer.dtype) for layer in layers]
        for canvas, layer in zip(canvases, layers, strict=True):
            canvas[view][...] = layer
        return sides.got.gaps, canvases


def _holds(whole: View, part: View) -> bool:
    if whole == part:
        return True
    if whole.dtype != part.dtype or span([whole, part]) != span([whole]) or not fits_canvas(whole):
        return False
    if whole.extent == whole.size:
        return True
    canvas = Canvas([whole])
    canvas[whole][...] = True
    return bool(canvas[part].all())
