"""Checks the answer to an exercise and, when it is wrong, gives a hint and a debugger on where it goes wrong."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from simpler_nb.api.capture import Capture
from simpler_nb.api.graph import Graph
from simpler_nb.api.run import Fault, KernelError, Run
from simpler_nb.model.program import HostAccess, TaskRecord
from simpler_nb.render import markup
from simpler_nb.simulator.machine import Machine
from simpler_nb.support.text import listing

if TYPE_CHECKING:
    from simpler_nb.render.debugger.widget import Debugger
if TYPE_CHECKING:
    from simpler_nb.render.debugger.widget import Debugger


@dataclass(frozen=True)
class Grade:
    passed: bool
    reason: str
    _evidence: Callable[[], "Debugger"] | None = None
    hint: str = ""
    _error: Fault | KernelError | None = None  # that stopped the run

    def __repr__(self) -> str:
        hint = f"\nHint: {self.hint}" if self.hint else ""
        return f"{'Correct' if self.passed else 'Not yet'}. {self.reason}{hint}"

    def _ipython_display_(self) -> None:
        """The debugger comes folded, or on a laptop it would push the verdict out of view."""
        from IPython.display import display

        headline, *lines = repr(self).split("\n")
        html = markup.card(headline, lines, tone="good" if self.passed else "error")
        display({"text/plain": repr(self), "text/html": html}, raw=True)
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
    """A graph must run, be free of errors and warnings, and give the golden values.

    `require` maps further demands, in words, to whether they are met. A capture is graded by those alone.
    """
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
    checked = (
        ["it runs, `check()` finds nothing wrong" + (", the values match" if golden else "")]
        if isinstance(run, Run)
        else []
    )
    return Grade(True, f"Checked: {'; '.join([*checked, *(require or {})])}.")


def _flaw(graph: Graph, run: Run, golden: Mapping[Any, Any] | None) -> Grade | None:
    report = graph.check()
    if report.groups and report.groups[0].severity != "note":
        finding = report.findings[0]
        shown = finding.witness if finding._record.has_schedule else lambda: run
        return Grade(False, f"{finding._message.headline}.\n{finding._message.why}", lambda: shown().debug(golden))
    comparison = run.compare(golden, rtol=1e-4, atol=1e-4) if golden else None
    if comparison is None or comparison.ok:
        return None
    reason = str(comparison.first) if comparison.first else " ".join(comparison.unchecked)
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
    """Without a hint of its own, it gets the exercise's."""

    reason: str
    hint: str = ""
    evidence: Callable[[], "Debugger"] | None = None


def demand(met: object, reason: str, hint: str = "", graph: Graph | None = None) -> None:
    if not met:
        raise NotYet(reason, hint, graph.debug if graph else None)


def kept_tasks(graph: Graph, *kernels: str) -> list[TaskRecord]:
    """The tasks that run a kernel. They must be the exercise's own, and be ordered by their tags alone."""
    program = graph._catalog.program
    tasks = [task for task in program.tasks if task.kind != "alloc"]
    demand(
        sorted(task.kernel_name for task in tasks) == sorted(kernels) and all(task.blocks == 1 for task in tasks),
        f"The tasks run {listing([task.kernel_name for task in tasks], most=8) or 'nothing'}.",
        f"Keep the exercise's {len(kernels)} tasks: {listing(list(kernels), most=8)}.",
    )
    demand(
        not any(edge.source == "explicit" for edge in program.edges),
        "`after=` makes an edge by hand.",
        "Take it out: here the tags can make every edge.",
    )
    demand(
        not any(task.manual or any(arg.manual_dep for arg in task.args) for task in tasks),
        "That turns the TensorMap off.",
        "Leave it on, and tell it the truth about each argument.",
    )
    demand(
        not any(isinstance(op, HostAccess) for op in program.ops),
        "`g.read` and `g.write` stop the orchestrator until the tasks before them are done.",
        "Take them out, and leave the work to the tasks.",
    )
    return tasks


def buffer_of(task: TaskRecord, position: int) -> int:
    view = task.args[position].view
    return view.buffer if view else -1
