"""A witness: a run, in an order that the edges allow, that tries to turn a finding into a wrong value."""

import warnings

from msgspec import Struct

from simpler_nb.analysis.findings.diagnostic import Diagnostic
from simpler_nb.analysis.timing.sizing import roomy_machine
from simpler_nb.analysis.values.compare import compare
from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.analysis.values.tolerance import BY_TYPE, EXACT, ToleranceRule
from simpler_nb.analysis.values.verdict import FINAL, ComparedValue, Verdict
from simpler_nb.backends.backend import Backend, execute
from simpler_nb.model.errors import TIMEOUT
from simpler_nb.model.program import Program
from simpler_nb.model.trace import State
from simpler_nb.simulator.execution import Execution, Settings, schedule


class Witness(Struct, frozen=True):
    """A run that was meant to show a finding, and what came of it.

    `wrong` says whether it gave a wrong value. `step`, `task` and `arg` say where to look, and `item` is the value that
    differs.
    """

    execution: Execution
    wrong: bool
    verdict: str
    step: int
    task: int
    arg: int = -1
    comparison: Verdict | None = None
    item: ComparedValue | None = None
    finding: Diagnostic | None = None


def run_and_compare(
    program: Program, settings: Settings, backend: Backend | None, tolerance: ToleranceRule = EXACT
) -> tuple[Execution, Verdict | None]:
    """Run in the given order, and compare with submission order. Without a Backend there are no values to compare."""
    with warnings.catch_warnings(action="ignore"):  # numpy complains about poison
        execution = execute(program, settings, backend)
        return execution, compare(execution, None, {}, tolerance, backend) if backend else None


def witness(program: Program, finding: Diagnostic, backend: Backend | None) -> Witness:
    """Run the program in the order that is most likely to turn the finding into a wrong value."""
    if finding.has_schedule and backend is None and (executor := finding.dry_executor()):
        execution, comparison = schedule(program, finding.schedule(program), executor), None
    elif finding.has_schedule:
        execution, comparison = run_and_compare(program, finding.schedule(program), backend)
    else:
        execution, comparison = run_and_compare(program, Settings(roomy_machine(program)), backend, BY_TYPE)
    trace, last = execution.trace, finding.tasks[-1] if finding.tasks else 0

    def at(wrong: bool, verdict: str, task: int, arg: int = -1) -> Witness:
        step = min(trace.step_of(task, State.COMPLETED), len(trace)) if program.tasks else len(trace)
        return Witness(execution, wrong, verdict, step, task, arg, comparison, None, finding)

    if finding.is_inside_kernel and not program.lanes:
        verdict = "A CPU runs a kernel's instructions one by one, so no run shows this."
        return at(False, f"{verdict} Step into {program.tasks[last].label} to see its pipes.", last)
    if comparison is None and program.lanes:
        return at(False, "This order comes from the model. The kernel's flags allow it.", last)
    if comparison is None:
        return at(
            False,
            "This order comes from the model, and the edges allow it. "
            "It shows no values, because a capture has no kernels to run.",
            last,
        )
    if failure := execution.failure:
        kernel_broke = failure.code in (None, TIMEOUT) and backend is not None and backend.observe().failure is None
        return at(kernel_broke, f"This schedule stops early: {failure.message}", failure.task)
    if execution.notes:
        return at(True, execution.notes[0], last)
    first = comparison.first
    users = {*finding.tasks, *(task for task, _ in program.uses.get(finding.buffer or 0, ()))}
    anywhere = finding.kind in ("use_after_scope", "unretained")  # a stale write lands in another buffer
    if finding.has_schedule and first and first.cause == "kernel" and not execution.settings.policy.slow_calls:
        return at(False, f"This schedule did not reproduce the problem. {first.explanation}", last)
    if anywhere and first and first.cause == "race" and not _sees_other_bytes(execution, backend, finding):
        return at(False, f"This schedule reproduced a race instead. {first.explanation}", last)
    traced = first.item if first and first.cause == "race" and set(first.suspects) == set(finding.tasks) else None
    for item in comparison.mismatches:
        if item.task >= 0 and (
            anywhere or execution.settings.policy.slow_calls or item.task in users or item is traced
        ):
            writers = [task for task, _ in program.uses[item.view.buffer]] if item.stage == FINAL and item.view else []
            step = min(
                max(trace.step_of(t, State.COMPLETED) for t in (item.task, *finding.tasks, *writers)), len(trace)
            )
            verdict = f"This schedule reproduces the problem. {item.summary(program)}"
            return Witness(execution, True, verdict, step, item.task, item.arg, comparison, item, finding)
    if first:
        return at(
            False,
            "This schedule did not reproduce the problem, but it gave an unrelated mismatch. "
            f"{first.item.summary(program)}",
            last,
        )
    return at(False, "With these inputs, this schedule gives no wrong value.", last)


def _sees_other_bytes(execution: Execution, backend: Backend | None, finding: Diagnostic) -> bool:
    """Whether the late user of a buffer found something else there than its writers left."""
    flow = Dataflow(execution, backend)
    uses = execution.program.uses.get(-1 if finding.buffer is None else finding.buffer, ())
    deviations = (flow.deviation(*use) for use in uses if use[0] in finding.tasks[1:])
    return any(moved is not None and moved.any() for moved in deviations)
