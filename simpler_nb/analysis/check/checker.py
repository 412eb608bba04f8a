"""Runs every check on a Program, weighs the evidence, and says what could not be seen."""

from collections.abc import Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from simpler_nb.analysis.check.false_edges import false_edge_groups
from simpler_nb.analysis.check.findings import Details, FindingRecord, GroupRecord, ReportRecord
from simpler_nb.analysis.check.kernel_faults import kernel_findings
from simpler_nb.analysis.check.lifetime import lifetime_findings
from simpler_nb.analysis.check.races import race_groups
from simpler_nb.analysis.check.roles import Roles
from simpler_nb.analysis.check.unwritten import coverage_findings
from simpler_nb.analysis.check.witness import dump_shows_race, witness
from simpler_nb.analysis.ordering.hazards import find_conflicts
from simpler_nb.analysis.ordering.pairs import Site
from simpler_nb.analysis.timing.critical_path import contradicted_edges
from simpler_nb.machine.execution import Execution
from simpler_nb.machine.observation import Observations
from simpler_nb.machine.reference import Reference
from simpler_nb.program.collector import collector_paused
from simpler_nb.program.lazy import chained, mapped
from simpler_nb.program.records import Program, Tag
from simpler_nb.program.text import count, listing

_WITNESS_EFFORT = 20_000  # tasks run to try one group's warnings
_MOST_WITNESSES = 16  # for one group


def check(program: Program, reference: Reference | None, capture: Execution | None = None) -> ReportRecord:
    """With a `reference`, the kernels are run; without, only the declared views count."""
    if not program.known.edges:
        unchecked = [*_damage(capture), "Without a readable deps.json, no edge or race was checked."]
        return ReportRecord(program, [], unchecked, verified=False)
    observed = reference.observations if reference else None
    with collector_paused():
        roles, conflicts = Roles(program), find_conflicts(program, observed)
        findings = [
            *kernel_findings(program, observed, conflicts),
            *lifetime_findings(program, capture is not None and capture.heap_reused),
            *coverage_findings(program, observed),
            *(_recorded_findings(capture) if capture else ()),
        ]
        groups = [
            *roles.group(findings),
            *race_groups(program, conflicts, observed, roles),
            *false_edge_groups(program, observed, roles),
        ]
    for group in groups:
        if group.severity == "warning":
            _look_for_wrong_values(program, group, reference, capture)
    unchecked = [*_damage(capture), *_unchecked(program, observed)]
    verified = program.known.kernels or any(arg.view for task in program.tasks for arg in task.args)
    return ReportRecord(program, groups, unchecked, _assumptions(observed), verified=verified)


def _look_for_wrong_values(
    program: Program, group: GroupRecord, reference: Reference | None, capture: Execution | None
) -> None:
    """A warning becomes an error, and leads its group, when a witness or the dump shows a wrong value."""
    tries = min(max(_WITNESS_EFFORT // len(program.tasks), 1), _MOST_WITNESSES)
    for position, finding in enumerate(group.findings[:tries]):
        if reference and finding.schedule and reference.observations.failure is None:
            proof = "A witness run shows a wrong value." if witness(program, finding, reference).wrong else ""
        else:
            proof = dump_shows_race(capture, finding) if capture else ""
        if proof:
            proven = replace(finding, severity="error", describe=partial(_with_proof, finding, proof))
            group.severity, group.findings = "error", _led_by(proven, group.findings, position)
            return


def _led_by(proven: FindingRecord, findings: Sequence[FindingRecord], position: int) -> Sequence[FindingRecord]:
    others = mapped(range(len(findings) - 1), lambda at: findings[at + (at >= position)])
    return chained([[proven], others])


def _with_proof(finding: FindingRecord, proof: str) -> Details:
    details = finding.describe()
    return replace(details, rule=details.rule.replace("Not proven safe.", proof))


def _recorded_findings(capture: Execution) -> Iterator[FindingRecord]:
    def describe(pred: int, succ: int, overlap: float) -> Details:
        first, last = capture.program.tasks[pred], capture.program.tasks[succ]
        rule = "Either the graph and the timing come from different programs, or the runtime did not honour the edge."
        sites = (
            Site(first.label, None, "is the producer"),
            Site(last.label, None, f"starts {overlap:.3g} µs too early"),
        )
        return Details(f"The measured timing contradicts the edge from {first.label} to {last.label}", rule, sites)

    if failure := capture.failure:
        headline, *explanation = failure.message.split("\n")
        details = Details(f"The saved run stopped: {headline}", " ".join(line.strip() for line in explanation))
        yield FindingRecord("fault", "error", (failure.task,), None, lambda: details)
    for edge in contradicted_edges(capture.program, capture.trace):
        yield FindingRecord("timing", "warning", edge[:2], None, partial(describe, *edge))


def _damage(capture: Execution | None) -> list[str]:
    return [*capture.damage, *filter(None, [capture.dump.distrust])] if capture else []


def _unchecked(program: Program, observed: Observations | None) -> Iterator[str]:
    kernel_tasks = [task for task in program.tasks if task.runs_kernel]
    no_deps = [(task, at) for task in kernel_tasks for at, arg in enumerate(task.args) if arg.tag is Tag.NO_DEP]
    if no_deps:
        where = listing([f"argument {position} of {task.label}" for task, position in no_deps])
        yield f"NoDep declares no access, so {'reads' if observed else 'reads and writes'} are unseen for {where}."
    if observed and (unseen := [task.label for task in kernel_tasks if task.index not in observed.ran]):
        yield f"The reference run did not execute {listing(unseen)}, so only declared views count there."
    if observed and (wide := [task.label for task in kernel_tasks if task.blocks > 1 or task.kind == "mix"]):
        yield f"One block or lane reading what another writes is unseen in {listing(wide)}; explore() can show it."
    if not program.known.orchestration:
        if unknown := sum(arg.view is None for task in kernel_tasks for arg in task.args):
            yield f"The files tie no buffer to {count(unknown, 'argument')}; an output that nobody uses has none."
        yield "A capture does not record predicates, initial values, or reads and writes by the orchestration."
        yield "Without the kernels, reads of unwritten memory and races between blocks cannot be seen."
        if not program.known.scopes:
            yield "Without scope statistics, use after scope cannot be seen."
    elif observed is None:
        yield "No kernel was run, so partial writes, writes to Inputs and races between blocks are unseen."


def _assumptions(observed: Observations | None) -> list[str]:
    if observed is None:
        return [
            "It trusts the tags: a kernel writes all of its outputs and none of its Inputs, and reads all the rest."
        ]
    return [
        "Writes are those seen in one run in submission order, on these inputs.",
        "For reads it trusts the tags: a kernel reads all of each Input and InOut, and no Output.",
    ]
