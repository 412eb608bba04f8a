"""Applies every rule that the available data supports, and lists what could not be checked, with the reasons."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from simpler_nb.analysis.check.demotions import with_evidence
from simpler_nb.analysis.check.proofs import with_proofs
from simpler_nb.analysis.evidence import Check, not_checked
from simpler_nb.analysis.findings.facts import Facts
from simpler_nb.analysis.findings.report import ReportRecord
from simpler_nb.analysis.rules.failures import RunFault, Unfinished
from simpler_nb.analysis.rules.kernel.cache import cache_checks
from simpler_nb.analysis.rules.outputs import WrongOutput
from simpler_nb.analysis.rules.pipes import ASSUMPTION, pipe_checks
from simpler_nb.analysis.rules.races import ReadAfterWrite
from simpler_nb.analysis.rules.registry import RULES
from simpler_nb.analysis.rules.signals.common import signal_checks
from simpler_nb.analysis.timing.sizing import roomy_machine
from simpler_nb.model.program import Tag
from simpler_nb.simulator.machine import Machine
from simpler_nb.support.text import count, listing

_OTHER_CHIPS = (
    "The run had several chips, and these files have the tasks of only one. To check all chips and the signals between "
    "them, check the test or the script itself."
)


def check(facts: Facts, acknowledge: Iterable[str] = ()) -> ReportRecord:
    """Wrong outputs are a symptom, so they are reported only if no error is left that could be their cause."""
    program = facts.program
    if program.known.edges:
        skipped = {WrongOutput.name, *(name for doubt in program.target.doubts for name in doubt.rules)}
        groups = [group for name, rule in RULES.items() if name not in skipped for group in rule.groups(facts)]
        groups, doubts = with_evidence(facts, with_proofs(facts, groups))
        report = ReportRecord(program, groups, [*_damage(facts), *_surveyed(facts), *doubts], _assumptions(facts))
    else:
        no_edges = not_checked("There is no readable deps.json, so no edge or race was checked.")
        report = ReportRecord(
            program, [*RunFault.groups(facts), *Unfinished.groups(facts)], [*_damage(facts), *no_edges]
        )
    report = report.acknowledging(acknowledge)
    if report.tally["error"]:
        return report
    unknown = facts.outputs.unchecked if facts.outputs and facts.outputs.status == "unknown" else []
    surveyed = [*report.surveyed, *not_checked(*unknown)]
    if facts.outputs and facts.outputs.status == "match":
        surveyed.append(Check("passed", "the outputs against their golden values"))
    return replace(report, found=[*report.found, *WrongOutput.groups(facts)], surveyed=surveyed)


def _damage(facts: Facts) -> list[Check]:
    if facts.execution is None:
        return []
    other_chips = "" if facts.program.known.all_chips else _OTHER_CHIPS
    return not_checked(*filter(None, [other_chips, *facts.execution.damage, facts.execution.dump.distrust]))


def _assumptions(facts: Facts) -> list[str]:
    if not facts.kernels_ran:
        return ["The tags are right: a kernel writes all of its outputs and none of its Inputs, and reads the rest."]
    if "probed" in facts.accesses.ran.values():
        lines = [
            "In every schedule, each kernel writes the same elements as it did when the tasks ran one by one.",
            "Each kernel reads all of its Input and InOut arguments, and no Output.",
        ]
    else:
        lines = ["Each kernel reads and writes what it did in one run, with these inputs and in submission order."]
    if "recorded" in facts.accesses.ran.values():
        lines.append("No load through a pointer sees an old value in the data cache, and no `dsb` is missing.")
    return [*lines, ASSUMPTION] if facts.accesses.call_traces.calls else lines


def _surveyed(facts: Facts) -> Iterator[Check]:
    """What holds apart from the findings, and what could not be seen."""
    program, known = facts.program, facts.program.known
    for doubt in program.target.doubts:
        skipped = f" So these rules were not applied: {', '.join(doubt.rules)}." if doubt.rules else ""
        yield from not_checked(doubt.reason + skipped)
    has_views = known.orchestration or any(arg.view for task in program.tasks for arg in task.args)
    if has_views and not any(ReadAfterWrite.name in doubt.rules for doubt in program.target.doubts):
        yield Check("passed", "races between tasks")
        if known.scopes:
            yield Check("passed", "use of memory after its scope")
        if facts.kernels_ran:
            yield Check("passed", "what the kernels write")
    if not known.orchestration:
        outer = (task for task in program.tasks if task.runs_kernel and not task.is_node)
        if unknown := sum(arg.view is None for task in outer for arg in task.args):
            yield from not_checked(
                f"The files do not say which buffer {count(unknown, 'argument')} used. That is normal for an output "
                "that no task reads."
            )
        yield from not_checked(
            "A capture does not record predicates, initial values, or reads and writes by the orchestration."
        )
        if program.has_nodes:
            yield from not_checked(
                "Races among the tasks inside one rt_submit_graph call were not checked, because an output "
                "folder does not list their edges."
            )
    if not known.scopes:
        yield from not_checked("There are no scope statistics, so use after scope was not checked.")
    if facts.machine is None and facts.execution is None and roomy_machine(program) != Machine():
        yield from not_checked(
            "The graph may need more cores or larger rings than the default machine has. Run it to see."
        )
    yield from _unseen_in_kernels(facts) if facts.kernels_ran else _unseen_without_kernels(facts)


def _unseen_without_kernels(facts: Facts) -> Iterator[Check]:
    no_deps = [
        f"argument {position} of {task.label}"
        for task in facts.program.tasks
        for position, arg in enumerate(task.args)
        if arg.tag is Tag.NO_DEP and task.runs_kernel
    ]
    if no_deps:
        yield from not_checked(
            f"NoDep declares no access, so reads and writes were not checked for {listing(no_deps)}."
        )
    partial = "partial writes" if facts.program.known.orchestration else "reads of unwritten memory"
    yield from not_checked(
        f"No kernel was run, so {partial}, writes to Inputs and races between blocks were not checked."
    )


def _unseen_in_kernels(facts: Facts) -> Iterator[Check]:
    accesses, tasks = facts.accesses, facts.program.tasks
    yield from pipe_checks(accesses.call_traces)
    yield from cache_checks(accesses)
    yield from signal_checks(facts)
    if skipped := listing([task.label for task in tasks if task.runs_kernel and task.index not in accesses.ran]):
        yield from not_checked(
            f"{skipped} did not run in submission order, so only the declared views were checked there."
        )
    if unwatched := listing([tasks[task].label for task in sorted(accesses.blocks_unseen)]):
        yield from not_checked(
            f"The blocks of {unwatched} give the same results in reverse order, but what each block reads could not "
            "be recorded."
        )
    if signalling := listing([tasks[task].label for task in sorted(accesses.signalling)]):
        yield from not_checked(
            f"The calls of {signalling} share memory and wait for each other, so races among them were not checked."
        )
