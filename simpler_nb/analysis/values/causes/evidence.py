"""Collects the evidence about the first wrong value: which values were right, and which tasks it was computed from."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.analysis.evidence import Check
from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.analysis.values.difference import Difference, wrong_elements
from simpler_nb.analysis.values.ignored import IgnoredDifferences, same_nan
from simpler_nb.analysis.values.matching import RunMatching
from simpler_nb.analysis.values.tolerance import Tolerance
from simpler_nb.analysis.values.verdict import FINAL, Cause, ComparedValue
from simpler_nb.model.dtypes import Array, Mask
from simpler_nb.model.dump import BEFORE, Dump, Unknown
from simpler_nb.model.geometry.elements import Canvas, fits_canvas
from simpler_nb.model.program import Use


class Candidate(Check, frozen=True):
    """A possible cause of a wrong value, other than the kernel.

    Its status is "failed" if the cause is proven, and "not checked" if it cannot be ruled out. `next_step` tells the
    user what to record in order to decide.
    """

    cause: Cause = "undecided"
    suspects: tuple[int, ...] = ()
    next_step: str = ""
    is_limit: bool = False  # whether it stands for what a search left out


def shown(cause: Cause, text: str, suspects: Iterable[int]) -> Candidate:
    """Make a candidate that the evidence proves."""
    return Candidate("failed", text, cause, tuple(suspects))


def possible(text: str, suspects: Iterable[int], next_step: str) -> Candidate:
    """Make a candidate that the evidence neither proves nor rules out."""
    return Candidate("not checked", text, "undecided", tuple(suspects), next_step)


def search_limit(text: str) -> Candidate:
    """Make a candidate that stands for the causes that a search had no time to examine."""
    return Candidate(
        "not checked", text, next_step="Fix the races that `check` reports, and compare again.", is_limit=True
    )


class Judged:
    """The task inputs and outputs that were found to be right. `cleared` has the tasks that agree with a reference
    function.
    """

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
        """Return these tasks, and all the tasks that could have passed them a wrong value."""
        return self._flow.upstream_tasks(tasks, self.outputs, self._not_fed)

    def _right_writers(self, item: ComparedValue) -> Iterable[Use]:
        """Yield the writers whose whole output is still there at the end of the run, and is right."""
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
    """Everything that is known about the first wrong value."""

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
        """The tolerance that the wrong value was compared with."""
        assert self.item.tolerance is not None  # a mismatch has been measured
        return self.item.tolerance

    @cached_property
    def wrong(self) -> Mask | None:
        return self.item.wrong()

    @property
    def all_not_finite(self) -> bool:
        """Whether every wrong element is NaN or infinite."""
        outcome = self.item.outcome
        return isinstance(outcome, Difference) and outcome.not_finite == outcome.wrong

    @cached_property
    def on_its_own(self) -> bool:
        """Whether a reference function tested this task on its actual inputs, so that no other task can be at fault."""
        return self.item.source == "reference function" and not same_nan(self.item)

    @cached_property
    def writers(self) -> list[Use]:
        """The tasks that wrote the wrong elements. For a wrong input, it is the task that was given the input."""
        item = self.item
        return (
            self.flow.responsible(item.view, self.wrong)
            if item.stage == FINAL and item.view
            else [(item.task, item.arg)]
        )

    @cached_property
    def upstream_tasks(self) -> set[int]:
        """The tasks that the wrong elements were computed from, leaving out those whose outputs are right."""
        item = self.item
        if self.on_its_own:
            return {item.task}
        if item.stage == BEFORE:
            sources = self.flow.sources(item.task, item.view) if item.view else []
            return {item.task} | self.judged.upstream_tasks(use[0] for use in sources if use not in self.judged.outputs)
        return self.judged.upstream_tasks(task for task, _ in self.writers)

    @cached_property
    def schedule_matters(self) -> bool | None:
        """Whether submission order gives a different value than this run did.

        It is None if the kernels cannot be run.
        """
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
        """Return whether another run of the Program has different values in the wrong elements, or None if that is not
        known.
        """
        sides, other = self.item.sides(), self.item.value_in(dump)
        if isinstance(sides, Unknown) or other is None or other.shape != sides[0].array.shape:
            return None
        tolerance = replace(self.tolerance, nan_matches=True)
        return bool(wrong_elements(sides[0].array, other, tolerance, self.wrong).any())

    def label(self, task: int) -> str:
        """Name a task for a message."""
        return self.flow.program.tasks[task].label
