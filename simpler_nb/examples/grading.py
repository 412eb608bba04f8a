"""Grades the answer to an exercise. A wrong answer gets a hint, and a debugger that shows where it goes wrong."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from simpler_nb.api.capture import Capture
from simpler_nb.api.graph import Graph
from simpler_nb.api.results.comparison import Comparison
from simpler_nb.api.results.report import Report
from simpler_nb.api.run import Fault, KernelError, Run
from simpler_nb.render import markup
from simpler_nb.simulator.machine import Machine

if TYPE_CHECKING:
    from simpler_nb.render.debugger.widget import Debugger

PASSED = "simpler_nb.passed"  # the key in the metadata of a verdict's output


@dataclass(frozen=True)
class Grade:
    """The verdict on an answer: whether it `passed`, the `reason`, and a `hint` if it did not pass."""

    passed: bool
    reason: str
    _evidence: Callable[[], "Debugger"] | None = None
    hint: str = ""
    _error: Fault | KernelError | None = None  # the error that stopped the run

    def __repr__(self) -> str:
        hint = f"\nHint: {self.hint}" if self.hint else ""
        return f"{'Correct' if self.passed else 'Not yet'}. {self.reason}{hint}"

    def _ipython_display_(self) -> None:
        """Show the verdict in a notebook. The debugger starts folded, so that the verdict stays in view."""
        from IPython.display import display

        headline, *lines = repr(self).split("\n")
        html = markup.card(headline, lines, tone="good" if self.passed else "error")
        display({"text/plain": repr(self), "text/html": html}, metadata={PASSED: self.passed}, raw=True)
        if self._evidence:
            debugger = self._evidence()
            debugger._folded_under = "See it in the debugger"
            display(debugger)


def grade(
    subject: Graph | Capture,
    golden: Mapping[Any, Any] | None = None,
    machine: Machine | None = None,
    require: Mapping[str, bool] | None = None,
    hint: str = "",
) -> Grade:
    """Grade a graph or a capture.

    A graph passes if it runs, has no errors or warnings, and gives the golden values. `require` adds conditions: it
    maps the description of each to whether it is met. A capture is graded only on those conditions.
    """
    _check_requirements({} if require is None else require)
    run: Run | Capture
    if isinstance(subject, Capture):
        run = subject
    else:
        try:
            run = subject.run(machine)
        except (Fault, KernelError) as error:
            assert error.run is not None
            stopped, reason = error.run, str(error).partition("\n")[0]
            return Grade(
                False, f"The run stops before its end.\n{reason}", lambda: _at_the_end(stopped, None), hint, error
            )
        if failed := _flaw(subject, run, golden):
            return replace(failed, hint=hint)
    if unmet := [demand for demand, met in (require or {}).items() if not met]:
        return Grade(False, f"Required, but not yet true: {'; '.join(unmet)}.", lambda: run.debug(golden), hint)
    sentences = []
    if isinstance(run, Run):
        sentences.append("It runs, and `check()` finds nothing wrong.")
        sentences += ["The values match."] if golden else []
    if require:
        sentences.append(f"As required: {'; '.join(require)}.")
    return Grade(True, " ".join(sentences))


def _check_requirements(require: object) -> None:
    """Refuse a `require` that would pass or fail whatever the learner wrote."""
    form = 'as in require={"no task waits for another": not g.edges}'
    if not isinstance(require, Mapping):
        raise TypeError(f"require must be a dict, {form}. It is a {type(require).__name__}.")
    for description, met in require.items():
        if not isinstance(description, str) or not isinstance(met, bool | np.bool_ | Report | Comparison):
            raise TypeError(
                f"require must map each description to True or False, {form}. "
                f"It maps {description!r} to a {type(met).__name__}."
            )


def _flaw(graph: Graph, run: Run, golden: Mapping[Any, Any] | None) -> Grade | None:
    report = graph.check()
    if report.groups and report.groups[0].severity != "note":
        finding = report.findings[0]
        shown = finding.witness if finding._record.has_schedule else lambda: run
        return Grade(False, f"{finding._message.headline}.\n{finding._message.why}", lambda: shown().debug(golden))
    comparison = run.compare(golden, rtol=1e-4, atol=1e-4) if golden else None
    if comparison is None or comparison.ok:
        return None
    reason = " ".join(comparison.unchecked)
    if blame := comparison._result.first:
        reason = f"{blame.item.summary(run._catalog.program, with_tolerance=False)}\n{blame.explanation}"
    return Grade(
        False, reason, lambda: _at_the_end(run, comparison, comparison.first.task if comparison.first else None)
    )


def _at_the_end(run: Run | Capture, golden: object, task: object = None) -> "Debugger":
    debugger = run.debug(golden)
    debugger.seek(debugger.steps)
    if task:
        debugger.select(task)
    return debugger


@dataclass
class NotYet(Exception):
    """Raised inside an exercise's check when the answer is wrong. If `hint` is empty, the exercise's hint is used."""

    reason: str
    hint: str = ""
    evidence: Callable[[], "Debugger"] | None = None


def demand(met: object, reason: str, hint: str = "", graph: Graph | None = None) -> None:
    """Raise NotYet with this reason and hint unless `met` is true. `graph` is offered in the debugger."""
    if not met:
        raise NotYet(reason, hint, graph.debug if graph else None)
