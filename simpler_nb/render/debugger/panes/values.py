"""One moment's value for the tensor pane. A golden value, and what differs from it, come from the comparison alone."""

import math
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice

import numpy as np
from msgspec.structs import replace

from simpler_nb.analysis.values.dataflow import Dataflow, Value
from simpler_nb.analysis.values.difference import Difference
from simpler_nb.analysis.values.verdict import FINAL
from simpler_nb.model.dtypes import Array, dtype_label
from simpler_nb.model.dump import AFTER, BEFORE, Unknown
from simpler_nb.model.geometry.view import View
from simpler_nb.model.labels import format_view
from simpler_nb.model.trace import NEVER
from simpler_nb.render.cards.comparison_card import golden_title
from simpler_nb.render.cards.planes import Planes
from simpler_nb.render.debugger.panes.compared import Compared, Sides
from simpler_nb.render.debugger.panes.moments import AHEAD, AT_STEP, Moments
from simpler_nb.render.messages import Cut, Moment, Plane, TensorValue
from simpler_nb.support.text import count

MOST_CELLS = 256
MOST_SHOWN_ELEMENTS = 1 << 26
_REDUCED_CELLS = 128
_SMALL_TENSOR = 4096  # elements; such a tensor is sent with all of its planes
_MOST_PLANES = 64
_CLOSE_UP = 32  # elements on each side of a mismatch
Shown = tuple[TensorValue, Planes | None]


class Values:
    """Answers the requests of the tensor pane."""

    def __init__(self, flow: Dataflow, compared: Compared, moments: Moments) -> None:
        self._flow, self._compared, self._moments = flow, compared, moments
        self._program, self._trace = flow.program, flow.execution.trace
        self._shown = lru_cache(1)(self._show)

    def value(self, moment: Moment) -> TensorValue:
        """Describe a value, with the cuts through it that are shown first."""
        value, planes = self._shown(moment)
        if planes is None:
            return value
        mismatches = planes.first_and_worst
        wanted = [planes.through(), *map(planes.through, mismatches), *_other_cuts(planes)]
        cut = [_cut(planes, whole) for whole in dict.fromkeys(wanted)]
        if cut[0].rows is not None:
            cut += [_cut(planes, planes.through(index, _CLOSE_UP)) for index in dict.fromkeys(mismatches)]
        first, worst = mismatches or (None, None)
        value = replace(value, shape=planes.shape, wrap=planes.wrap, first=first, worst=worst, planes=tuple(cut))
        return replace(value, whole=self._whole_tensor(moment))

    def cut(self, moment: Moment, cut: Cut) -> Plane:
        """Return one cut through a value."""
        value, planes = self._shown(moment)
        if planes is None:
            raise LookupError(value.summary)
        return _cut(planes, cut)

    def _show(self, moment: Moment) -> Shown:
        view = self._view(moment)
        if view is not None and view.size > MOST_SHOWN_ELEMENTS:
            return TensorValue(f"It has more than the {MOST_SHOWN_ELEMENTS:,} elements that can be shown."), None
        sides = self._sides(moment, view) if moment.item >= 0 else None
        if isinstance(sides, Sides) and moment.stage != AHEAD:
            return self._judged(moment, view, sides)
        now = self._moments.before_writing(moment.task, moment.arg) if moment.stage == AHEAD else moment
        got = self._dumped(now, view)
        if isinstance(got, Unknown) or not got.array.size:
            return TensorValue(
                f"This value is not known: {got.reason}." if isinstance(got, Unknown) else "It is empty."
            ), None
        writers, summary = self._writers(now, view, got), self._subject(now, view)
        if got.known is not None:
            summary += f" Some cells are empty, because {got.gaps}."
        if isinstance(sides, Sides) and sides.want.shape == got.array.shape:
            remark = f"Not compared until {self._program.tasks[moment.task].label} has written it."
            title = golden_title(self._compared.items[moment.item])
            return TensorValue(summary, golden=title, remark=remark, gaps=got.gaps), Planes(
                got, Value(sides.want), None, writers
            )
        remark = (
            f"Not compared, because {sides.reason}."
            if isinstance(sides, Unknown)
            else self._why_not_compared(now, view)
        )
        return TensorValue(summary, remark=remark, gaps=got.gaps), Planes(got, writers=writers)

    def _judged(self, moment: Moment, view: View | None, sides: Sides) -> Shown:
        item, wrong = self._compared.items[moment.item], int(sides.wrong.sum())
        assert isinstance(item.outcome, Difference)
        summary, seen = item.summary(self._program), item.outcome.compared
        if view is not None and view != item.view:
            seen = view.size if sides.got.known is None else int(sides.got.known.sum())
            part = f"`{format_view(self._program, view)}` is a part of the final {item.label(self._program)}"
            outcome = f"{wrong:,} of its {count(seen, 'element')} differ" if wrong else "None of its elements differs"
            summary = f"{part}. {outcome}."
        if item.source == "submission order" and not wrong:
            summary += " This is a comparison with submission order, as no golden value was given."
        golden = seen and item.source != "submission order"
        value = TensorValue(summary, "error" if wrong else "good" if golden else "plain", golden=golden_title(item))
        got, want, flags = (np.atleast_1d(array) for array in (sides.got.array, sides.want, sides.wrong))
        planes = Planes(replace(sides.got, array=got), Value(want), flags, self._writers(moment, view, sides.got))
        return replace(value, judged=True, gaps=sides.got.gaps), planes if got.size else None

    def _view(self, moment: Moment) -> View | None:
        if moment.item >= 0 and moment.stage not in (AT_STEP, AHEAD):
            return self._compared.items[moment.item].view
        return self._program.tasks[moment.task].args[moment.arg].view

    def _whole_tensor(self, moment: Moment) -> str:
        """Name the tensor that is shown, if it is not just the view that the argument was given."""
        view = self._view(moment)
        args = self._program.tasks[moment.task].args if moment.task >= 0 else ()
        if view is None or (0 <= moment.arg < len(args) and args[moment.arg].view == view):
            return ""
        return f"{format_view(self._program, view)}: {dtype_label(view.dtype)}{list(view.shape)}"

    def _sides(self, moment: Moment, view: View | None) -> Sides | Unknown:
        whole = view is None or view == self._compared.items[moment.item].view
        return self._compared.sides(moment.item) if whole or view is None else self._compared.part(moment.item, view)

    def _dumped(self, moment: Moment, view: View | None) -> Value | Unknown:
        if moment.stage in (BEFORE, AFTER) and moment.item < 0:
            return self._flow.record(moment.task, moment.arg, moment.stage)
        if moment.stage != AT_STEP or view is None:
            return self._compared.items[moment.item].got()
        self._moments.count_rebuilding(view)
        got = self._flow.at_step(view, moment.step)
        unseen = isinstance(got, Value) and got.known is not None and not got.known.any()
        if isinstance(got, Value) and unseen and not self._program.known.orchestration:
            return Unknown(got.gaps.replace("them", "it"))
        return got

    def _writers(self, moment: Moment, view: View | None, got: Value) -> Array | int:
        if view is None or view.shape != got.array.shape:
            return moment.task if moment.stage == AFTER else -1
        if moment.stage in (BEFORE, AFTER):
            return self._moments.writers(view, self._moments.recorded_at(moment.task, moment.stage))
        return self._moments.writers(view, NEVER if moment.stage == FINAL else moment.step)

    def _subject(self, moment: Moment, view: View | None) -> str:
        name = f"`{format_view(self._program, view)}`" if view else f"Argument {moment.arg}"
        if moment.stage in (BEFORE, AFTER):
            label = self._program.tasks[moment.task].label
            if moment.stage == BEFORE and self._moments.changes_before_reading(moment.task, moment.arg):
                return f"{name} as {label} read it. Another task wrote it after {label} was dispatched."
            return f"{name} {'before' if moment.stage == BEFORE else 'after'} {label}."
        if moment.stage == FINAL:
            return f"{name} in the end."
        return f"{name} since step {moment.step:,}." if moment.step else f"{name} before any task has written it."

    def _why_not_compared(self, moment: Moment, view: View | None) -> str:
        if self._compared.is_ignored(moment.task, moment.arg, moment.stage):
            return "This value was not compared. The Findings tab says why."
        if view is not None and self._compared.finals(view):
            whose = "golden value" if self._compared.has_golden else "comparison"
            return (
                f"There is no {whose} for this tensor at this step. Choose the stage Final to compare its final value."
            )
        return "There is no golden value for it."


def _other_cuts(planes: Planes) -> Iterable[Cut]:
    """Choose the other planes to send with a small tensor, so that an exported page can turn to them."""
    if len(planes.shape) < 3 or math.prod(planes.shape) > _SMALL_TENSOR:
        return ()
    is_tiny = math.prod(planes.shape) <= _SMALL_TENSOR // 8  # then also the planes along the other axes
    along_last_axes = math.prod(planes.shape[:-2])
    return islice(planes.all_cuts(), _MOST_PLANES if is_tiny else min(along_last_axes, _MOST_PLANES))


def _cut(planes: Planes, cut: Cut) -> Plane:
    plane = planes.cut(cut, MOST_CELLS)
    return plane if plane.rows is None else planes.cut(cut, _REDUCED_CELLS)
