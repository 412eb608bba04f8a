"""The evidence about the first wrong value: what was judged right, and which tasks feed the wrong elements."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.analysis.evidence import Check
from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.analysis.values.difference import Difference, Tolerance, wrong_elements
from simpler_nb.analysis.values.ignored import IgnoredDifferences, same_nan
from simpler_nb.analysis.values.matching import RunMatching
from simpler_nb.analysis.values.verdict import FINAL, Cause, ComparedValue
from simpler_nb.model.dtypes import Array, Mask
from simpler_nb.model.dump import BEFORE, Dump, Unknown
from simpler_nb.model.geometry.elements import Canvas, fits_canvas
from simpler_nb.model.program import Use


class Candidate(Check, frozen=True):
    """Something other than the kernel that explains a wrong value ("failed") or that might ("not checked").

    `next_step` is what to record to settle it.
    """

    cause: Cause = "undecided"
    suspects: tuple[int, ...] = ()
    next_step: str = ""
    is_limit: bool = False  # whether it stands for what a search left out


def shown(cause: Cause, text: str, suspects: Iterable[int]) -> Candidate:
    return Candidate("failed", text, cause, tuple(suspects))


def possible(text: str, suspects: Iterable[int], next_step: str) -> Candidate:
    return Candidate("not checked", text, "undecided", tuple(suspects), next_step)


def search_limit(text: str) -> Candidate:
    return Candidate(
        "not checked", text, next_step="Fix the races that check() reports, and compare again.", is_limit=True
    )


class Judged:
    """The outputs and the inputs that are right, and the tasks that a reference function has `cleared`."""

    def __init__(self, flow: Dataflow, items: list[ComparedValue], ignored: IgnoredDifferences) -> None:
        self._flow = flow
        by_reference = [item for item in items if item.source == "reference function"]
        self.cleared = {item.task for item in by_reference} - {
            item.task for item in by_reference if not (item.agrees or same_nan(item))
        }
        sources = {item.source for item in items} & {"golden", "the other run"} or {"submission order"}
        self.outputs, self.inputs, self.unseen_inputs = set[Use](), set[Use](), set[Use]()
        for item in (item for item in items if item.source in sources):
            if item.stage == FINAL:
                self.outputs.update(self._right_writers(item))
            elif item.agrees:
                (self.inputs if item.stage == BEFORE else self.outputs).add((item.task, item.arg))
            elif item.stage == BEFORE and isinstance(item.outcome, Unknown):
                self.unseen_inputs.add((item.task, item.arg))
        garbage = [
            item
            for item, why_ignored in ignored.reasons_to_ignore.items()
            if why_ignored == "garbage" and item.stage == BEFORE
        ]
        self._not_fed = self.inputs | {(item.task, item.arg) for item in garbage}

    def upstream_tasks(self, tasks: Iterable[int]) -> set[int]:
        return self._flow.upstream_tasks(tasks, self.outputs, self._not_fed)

    def _right_writers(self, item: ComparedValue) -> Iterable[Use]:
        """Those whose whole output is still there at the end, and right."""
        view, sides, wrong = item.view, item.sides(), item.wrong()
        if view is None or isinstance(sides, Unknown) or wrong is None:
            return
        writers = [(use, self._flow.program.view_of(*use)) for use in self._flow.writers(view)]
        parts = [view, *(part for _, part in writers)]
        if fits_canvas(*parts) and len({part.dtype.itemsize for part in parts}) == 1:
            right = Canvas(parts)
            right[view][...] = sides[0].known_mask & ~wrong
            for use, part in reversed(writers):
                where = ... if (wrote := self._flow.written(use)) is None else wrote
                if right[part][where].all():
                    yield use
                right[part][where] = False


class MismatchEvidence(Struct, frozen=True, dict=True):
    flow: Dataflow
    judged: Judged
    mismatches: list[ComparedValue]
    ignored: IgnoredDifferences
    matching: RunMatching | None
    golden_inputs: Sequence[Array]

    @property
    def item(self) -> ComparedValue:
        return self.mismatches[0]

    @property
    def tolerance(self) -> Tolerance:
        assert self.item.tolerance is not None  # a mismatch has been measured
        return self.item.tolerance

    @cached_property
    def wrong(self) -> Mask | None:
        return self.item.wrong()

    @property
    def all_not_finite(self) -> bool:
        outcome = self.item.outcome
        return isinstance(outcome, Difference) and outcome.not_finite == outcome.wrong

    @cached_property
    def on_its_own(self) -> bool:
        """Whether a reference function judges the task on the inputs that it had, so that no other comes into it."""
        return self.item.source == "reference function" and not same_nan(self.item)

    @cached_property
    def writers(self) -> list[Use]:
        """Of the wrong elements; for a wrong input, the task that was given it."""
        item = self.item
        return (
            self.flow.responsible(item.view, self.wrong)
            if item.stage == FINAL and item.view
            else [(item.task, item.arg)]
        )

    @cached_property
    def upstream_tasks(self) -> set[int]:
        item = self.item
        if self.on_its_own:
            return {item.task}
        if item.stage == BEFORE:
            sources = self.flow.sources(item.task, item.view) if item.view else []
            return {item.task} | self.judged.upstream_tasks(use[0] for use in sources if use not in self.judged.outputs)
        return self.judged.upstream_tasks(task for task, _ in self.writers)

    @cached_property
    def schedule_matters(self) -> bool | None:
        """Whether submission order gives another value than this run did; None where the kernels cannot be run."""
        backend = self.flow.backend
        return None if backend is None or self.on_its_own else self.differs_in(backend.reference().dump)

    @property
    def timing_may_matter(self) -> bool:
        """Whether a race or reused memory could explain the wrong value at all."""
        known = self.flow.program.known
        if not known.edges or (self.schedule_matters is False and self.matching is None):
            return False
        return not self.on_its_own or known.times or not known.order  # a modelled call is dumped as it happens

    def differs_in(self, dump: Dump) -> bool | None:
        """Whether another run of the Program has other values in the wrong elements; None if that is not known."""
        sides, other = self.item.sides(), self.item.value_in(dump)
        if isinstance(sides, Unknown) or other is None or other.shape != sides[0].array.shape:
            return None
        tolerance = replace(self.tolerance, nan_matches=True)
        return bool(wrong_elements(sides[0].array, other, tolerance, self.wrong).any())

    def label(self, task: int) -> str:
        return self.flow.program.tasks[task].label
