"""Findings about a real run that did not end: what its log tells, and the tasks that were left on their cores."""

from collections.abc import Iterator
from functools import partial

from simpler_nb.analysis.check.findings import Details, FindingRecord, Fix
from simpler_nb.analysis.ordering.pairs import Site
from simpler_nb.machine.execution import Account, Execution
from simpler_nb.machine.stopping import waiting_for
from simpler_nb.machine.trace import NEVER, State
from simpler_nb.program.text import count, listing

_MOST_WAITING = 6


def stuck_findings(execution: Execution | None) -> Iterator[FindingRecord]:
    if execution is None or (failure := execution.failure) is None:
        return
    if failure.account:
        yield FindingRecord("fault", "error", failure.account.tasks, None, partial(_describe_account, failure.account))
    for task in failure.unfinished:
        yield FindingRecord("unfinished", "error", (task,), None, partial(_describe_unfinished, execution, task))


def _describe_account(account: Account) -> Details:
    sites = tuple(Site(party.who, party.source, party.does) for party in account.parties)
    return Details(account.headline, account.why, sites, tuple(map(Fix, account.advice)))


def _describe_unfinished(execution: Execution, index: int) -> Details:
    tasks, trace = execution.program.tasks, execution.trace
    task, behind = tasks[index], sorted(waiting_for(execution.program, [index]))
    sites = [Site(task.label, task.source, "is dispatched, and never ends")]
    for other in (tasks[at] for at in behind[:_MOST_WAITING]):
        awaited = [tasks[at].label for at in other.producers if trace.step_of(at, State.COMPLETED) == NEVER]
        sites.append(Site(other.label, other.source, f"never starts: it waits for {listing(awaited)}"))
    evidence = "The log has it on a core." if execution.logged else "The files show its start, and not its end."
    rule = f"{evidence} Whatever is dumped of its outputs is partial, and is not compared."
    rule += f" {count(len(behind), 'task')} in all wait for it." if len(behind) > _MOST_WAITING else ""
    fix = Fix(
        f"Look in `{task.kernel_name}` for a loop or a wait that may not end. Checking the scene runs the kernel here, "
        "and gives the line."
    )
    return Details(f"{task.label} started and never ended", rule, tuple(sites), (fix,))
