"""Finds the differences between two runs that prove nothing, so that two correct runs do not mismatch.

Memory that no task has written yet holds different leftover bytes in every real run. If unordered tasks write a view,
its dump shows whichever of them had run by then. A NaN that both runs hold in a temporary may be padding that is masked
later.
"""

from typing import Literal

import numpy as np
from msgspec import Struct

from simpler_nb.analysis.values.dataflow import NOT_ITS_OWN, Dataflow
from simpler_nb.analysis.values.matching import RunMatching
from simpler_nb.analysis.values.verdict import FINAL, ComparedValue
from simpler_nb.model.dtypes import Array, Mask, is_poison, widen
from simpler_nb.model.dump import AFTER, BEFORE, Unknown
from simpler_nb.model.geometry.elements import Canvas, fits_canvas
from simpler_nb.model.geometry.view import EXTERNAL
from simpler_nb.model.program import Program, Tag

IgnoreReason = Literal["garbage", "order", "unrecorded", "padding", "nan"]
"""The last two hold only while the difference reaches no other wrong value."""


class IgnoredDifferences(Struct, frozen=True):
    """The differences to ignore, each with its reason.

    `lingering` lists the buffers that still differ at the end, in elements that no task changed.
    """

    reasons_to_ignore: dict[ComparedValue, IgnoreReason]
    lingering: list[int] = []


def ignored_differences(flow: Dataflow, items: list[ComparedValue], matching: RunMatching | None) -> IgnoredDifferences:
    """Decide which differences to ignore. The `items` must already be compared, and be in submission order."""
    reasons_to_ignore: dict[ComparedValue, IgnoreReason] = {}
    differing = [item for item in items if item.differs and item.source != "golden"]
    for item in differing:
        if why_ignored := _plain_reason(flow, item):
            reasons_to_ignore[item] = why_ignored
    if (
        matching is None
        or not differing
        or (flow.program.known.orchestration and matching.theirs.program.known.orchestration)
    ):
        return IgnoredDifferences(reasons_to_ignore)
    garbage = _Garbage(matching, {item.view.buffer for item in differing if item.view})
    for item in items:
        if item.source == "the other run" and (why_ignored := garbage.why_ignored(item)):
            reasons_to_ignore[item] = why_ignored
    return IgnoredDifferences(reasons_to_ignore, garbage.lingering())


def _plain_reason(flow: Dataflow, item: ComparedValue) -> IgnoreReason | None:
    sides, wrong = item.sides(), item.wrong()
    if item.view is None or isinstance(sides, Unknown) or wrong is None:
        return None
    if item.stage != FINAL and item.source != "reference function":
        conflicts = flow.races_on(item.task, item.view)
        races = [each.kind for each in conflicts if sides[0].gaps != NOT_ITS_OWN or flow.is_real(each, item.task)]
        if "waw" in races or (races and item.stage == BEFORE):
            return "order"
    if item.stage == BEFORE and (is_poison(sides[0].array) | is_poison(sides[1]))[wrong].all():
        return "garbage"
    return "nan" if not is_result(flow.program, item.view.buffer) and same_nan(item) else None


def is_result(program: Program, buffer: int) -> bool:
    """Return whether a buffer is a result: an external tensor, or an output that no later task reads."""
    tags = (program.tasks[task].args[position].tag for task, position in program.uses.get(buffer, ())[-1:])
    return program.buffers[buffer].owner == EXTERNAL or all(tag is not Tag.INPUT for tag in tags)


def same_nan(item: ComparedValue) -> bool:
    """Return whether both sides are NaN in every element that differs."""
    sides, wrong = item.sides(), item.wrong()
    if isinstance(sides, Unknown) or wrong is None:
        return False
    return bool((np.isnan(widen(sides[0].array[wrong])) & np.isnan(widen(sides[1][wrong]))).all())


def looks_like_garbage(values: Array) -> bool:
    """Return whether floats look like leftover bytes, which are often not finite, or extremely large or small."""
    size = np.abs(widen(values))
    return values.dtype.kind not in "iub" and bool((~(size < 1e25) | ((size > 0) & (size < 1e-30))).any())


class _Garbage:
    """Tracks, record by record, which elements have never been seen written. A capture has no poison to show this."""

    def __init__(self, matching: RunMatching, buffers: set[int]) -> None:
        self._matching, self._flow = matching, matching.ours
        own = (matching.ours.program.buffers[buffer] for buffer in buffers)
        wholes = [
            b.whole for b in own if fits_canvas(b.whole) and (b.owner != EXTERNAL or matching.ours.writers(b.whole))
        ]
        self._why_unsure: dict[int, IgnoreReason] = {}  # by buffer: why its unwritten elements may have been written
        self._moved = {(move.task, move.arg) for move in matching.moves if move.writes}
        self._written = {whole.buffer: Canvas([whole]) for whole in wholes}
        self._differing = {whole.buffer: Canvas([whole]) for whole in wholes}

    def why_ignored(self, item: ComparedValue) -> IgnoreReason | None:
        view, wrong = item.view, item.wrong() if item.differs else None
        if view is None or (item.differs and (wrong is None or wrong.shape != view.shape)):
            return None
        buffer = self._flow.program.buffers[view.buffer]
        inside = view.dtype.itemsize == buffer.dtype.itemsize and view.offset + view.extent <= buffer.size
        if view.buffer not in self._written or not inside:
            return None
        written, first_sight = self._written[view.buffer][view], False
        if (item.task, item.arg) in self._moved and item.stage != FINAL:  # two places, so only a change compares
            written = np.zeros(view.shape, bool)
        if item.stage == AFTER:
            sides = (self._flow, item.task), (self._matching.theirs, self._matching.tasks[item.task])
            if any(flow.execution.dump.find(task, item.arg, BEFORE) for flow, task in sides):
                changes = (flow.changed(task, item.arg) for flow, task in sides)
                seen = [changed for changed in changes if changed is not None and changed.shape == view.shape]
                for changed in seen:
                    written |= changed
                if len(seen) < len(sides) and not written.all():
                    self._why_unsure.setdefault(view.buffer, "unrecorded")
            elif wrong is not None and self._may_be_padding(item, wrong):
                written |= ~wrong
                first_sight = True
            else:
                written[...] = True
        if wrong is None:
            return None
        self._differing[view.buffer][view][wrong] |= (item.task, item.arg) not in self._moved
        if (wrong & written).any() or item.expected_anyway is not None:
            return None
        if item.stage == BEFORE and (moved := self._flow.deviation(item.task, item.arg)) is not None and moved.any():
            return None  # garbage stays as it is
        if first_sight:
            self._why_unsure[view.buffer] = "padding"
        return self._why_unsure.get(view.buffer, "garbage")

    def lingering(self) -> list[int]:
        external = (buffer for buffer in self._written if self._flow.program.buffers[buffer].owner == EXTERNAL)
        return sorted(
            buffer for buffer in external if (self._differing[buffer].cells & ~self._written[buffer].cells).any()
        )

    def _may_be_padding(self, item: ComparedValue, wrong: Mask) -> bool:
        """Return whether only a part of a temporary differs, and its readers were given exactly what was dumped."""
        program = self._flow.program
        assert item.view is not None
        if wrong.all() or is_result(program, item.view.buffer):
            return False
        readers = (use for use in program.uses[item.view.buffer] if use[0] > item.task)
        return not any(moved is not None and moved.any() for moved in (self._flow.deviation(*use) for use in readers))
