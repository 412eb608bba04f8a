"""Findings about whether the program runs to its end, and whether a run's timing fits its edges."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate

from simpler_nb.analysis.check.accesses import stop_finding
from simpler_nb.analysis.check.findings import Details, FindingRecord
from simpler_nb.analysis.check.stuck import stuck_findings
from simpler_nb.analysis.ordering.pairs import Site
from simpler_nb.analysis.timing.critical_path import contradicted_edges
from simpler_nb.analysis.timing.sizing import roomy_machine
from simpler_nb.machine.accesses import Accesses
from simpler_nb.machine.config import TENSORMAP_POOL, Profile
from simpler_nb.machine.execution import Execution, Failure, Settings, schedule
from simpler_nb.machine.native import KernelStop
from simpler_nb.machine.runtimes import runtime_of
from simpler_nb.program.inference import entries_added, entries_removed
from simpler_nb.program.records import Program


def run_findings(program: Program, accesses: Accesses, execution: Execution | None) -> Iterator[FindingRecord]:
    failure = execution.failure if execution else None
    if isinstance(accesses.failure, KernelStop):
        yield stop_finding(program, accesses.failure)
    elif accesses.failure:
        task = program.tasks[accesses.failure.task]
        sites = (Site(task.label, task.source, "fails in the reference run"),)
        details = partial(
            Details, str(accesses.failure), "g.run() shows the traceback, and run.replay(task) calls it again.", sites
        )
        yield FindingRecord("kernel_error", "error", (task.index,), None, details)
    if failure and (failure.account or failure.unfinished or failure.task < 0):
        yield from stuck_findings(execution)
    elif failure and not (failure.code is None and _is_explained(failure.task, accesses)):
        yield _stopped(program, "The run stopped", failure)
    elif failure := _fails_on_any_machine(program):
        yield _stopped(program, "No machine can run this graph", failure)
    for edge in contradicted_edges(program, execution.trace) if execution else ():
        yield FindingRecord("timing", "warning", edge[:2], None, partial(_describe_contradiction, program, *edge))


def _is_explained(task: int, accesses: Accesses) -> bool:
    failed = accesses.failure is not None and accesses.failure.task == task
    return failed or any(writer == task for writer, _ in accesses.input_writes)


def _fails_on_any_machine(program: Program) -> Failure | None:
    """Larger rings help with all but the runtime's fixed limits, so only a program that could meet one is scheduled."""
    if not program.known.kernels or program.lanes:
        return None
    together = any(task.sync_start for task in program.tasks)
    if together or runtime_of(program).builds_first or _most_entries(program) > TENSORMAP_POOL:
        return schedule(program, Settings(roomy_machine(program), profile=Profile.NONE)).failure
    return None


def _most_entries(program: Program) -> int:
    """No fewer than the TensorMap ever has to hold: an entry goes at the latest when it is covered."""
    return max(accumulate(entries_added(task) - len(entries_removed(task)) for task in program.tasks), default=0)


def _stopped(program: Program, opening: str, failure: Failure) -> FindingRecord:
    headline, *explanation = failure.message.split("\n")
    task = program.tasks[failure.task]
    quoted = task.source.text if task.source else None
    rule = " ".join(line for line in map(str.strip, explanation) if line != quoted) or "Nothing after it ran."
    sites = (Site("the orchestration" if task.fatal else task.label, task.source, "stops here"),) if task.source else ()
    details = partial(Details, f"{opening}: {headline}", rule, sites)
    return FindingRecord("fault", "error", (failure.task,), None, details)


def _describe_contradiction(program: Program, pred: int, succ: int, overlap: float) -> Details:
    first, last = program.tasks[pred], program.tasks[succ]
    rule = "Either the graph and the timing come from different programs, or the runtime did not honour the edge."
    sites = Site(first.label, None, "is the producer"), Site(last.label, None, f"starts {overlap:.3g} µs too early")
    return Details(f"The measured timing contradicts the edge from {first.label} to {last.label}", rule, sites)
