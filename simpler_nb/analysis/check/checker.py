"""Looks for each kind of bug that what is known allows, and says of the others why they could not be seen."""

from collections.abc import Iterator

from simpler_nb.analysis.check.accesses import access_findings
from simpler_nb.analysis.check.block_waits import block_wait_findings
from simpler_nb.analysis.check.false_edges import false_edge_groups
from simpler_nb.analysis.check.findings import FindingRecord, ReportRecord
from simpler_nb.analysis.check.frozen import frozen_findings
from simpler_nb.analysis.check.kernel_faults import kernel_findings
from simpler_nb.analysis.check.lifetime import harmless_groups, lifetime_findings
from simpler_nb.analysis.check.pipe_findings import ASSUMPTION, pipe_groups, pipe_obligations
from simpler_nb.analysis.check.races import race_groups
from simpler_nb.analysis.check.roles import Roles
from simpler_nb.analysis.check.run_faults import run_findings
from simpler_nb.analysis.check.stuck import stuck_findings
from simpler_nb.analysis.check.unwritten import coverage_findings
from simpler_nb.analysis.check.witness import weighed
from simpler_nb.analysis.evidence import Obligation, unseen
from simpler_nb.analysis.ordering.hazards import find_conflicts
from simpler_nb.analysis.ordering.lifetimes import lifetimes_of
from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.machine.accesses import Accesses
from simpler_nb.machine.backend import Backend
from simpler_nb.machine.config import Machine
from simpler_nb.machine.execution import Execution
from simpler_nb.program.collector import collector_paused
from simpler_nb.program.records import Program, Tag
from simpler_nb.program.text import count, listing

_TRUSTS_TAGS = [
    "It trusts the tags: a kernel writes all of its outputs and none of its Inputs, and reads all the rest."
]
_TRUSTS_ONE_RUN = [
    "Writes are those seen in one run in submission order, on these inputs.",
    "For reads it trusts the tags: a kernel reads all of each Input and InOut, and no Output.",
]
_RECORDED = ["Reads and writes are those recorded in one run in submission order, on these inputs."]


def check(
    program: Program, backend: Backend | None, execution: Execution | None = None, machine: Machine | None = None
) -> ReportRecord:
    """With a `backend` the kernels are run. An `execution` adds its fault, its dump and its timing."""
    flow = Dataflow(execution, backend) if execution else None
    damage = unseen(*execution.damage, *filter(None, [execution.dump.distrust])) if execution else []
    if not program.known.edges:
        return ReportRecord(
            program,
            Roles(program).group(stuck_findings(execution)),
            [*damage, *unseen("Without a readable deps.json, no edge or race was checked.")],
        )
    if execution:
        writers = Dataflow(execution, backend)
        accesses, conflicts = writers.accesses, writers.conflicts
    else:
        accesses = backend.observe() if backend else Accesses(program)
        conflicts = find_conflicts(program, accesses)
    kernels_ran = bool(backend or accesses.ran or accesses.failure)
    with collector_paused():
        roles = Roles(program)
        lifetimes = lifetimes_of(program)
        findings = [
            *kernel_findings(program, accesses, conflicts),
            *access_findings(program, accesses),
            *block_wait_findings(
                program, accesses, machine or (execution.settings.machine if execution else Machine())
            ),
            *frozen_findings(program),
            *lifetime_findings(program, lifetimes.stale, execution is not None and execution.heap_reused),
            *coverage_findings(program, accesses, backend),
            *run_findings(program, accesses, execution),
        ]
        groups = [
            *roles.group(_sparing_signatures(findings)),
            *harmless_groups(program, lifetimes.harmless),
            *race_groups(program, conflicts, accesses, roles),
            *false_edge_groups(program, accesses, roles),
            *pipe_groups(program, accesses.patterns),
        ]
    groups = [weighed(program, group, backend, flow) if group.severity == "warning" else group for group in groups]
    surveyed = [*damage, *_surveyed(program, accesses, kernels_ran)]
    trusts = _TRUSTS_TAGS if not kernels_ran else _TRUSTS_ONE_RUN if "probed" in accesses.ran.values() else _RECORDED
    on_pipes = [ASSUMPTION] if accesses.patterns.calls else []
    return ReportRecord(program, groups, surveyed, [*trusts, *on_pipes])


def _sparing_signatures(findings: list[FindingRecord]) -> list[FindingRecord]:
    """Where a kernel shows that a tag is wrong, a signature that disagrees with the tag is not at fault."""
    mistagged = {finding.tasks for finding in findings if finding.kind in ("input_write", "undeclared_read")}
    return [finding for finding in findings if finding.kind != "signature" or finding.tasks not in mistagged]


def _surveyed(program: Program, accesses: Accesses, kernels_ran: bool) -> Iterator[Obligation]:
    known, kernel_tasks = program.known, [task for task in program.tasks if task.runs_kernel]
    has_gaps = any(arg.view is None or arg.tag is Tag.NO_DEP for task in program.tasks for arg in task.args)
    searched = kernel_tasks if has_gaps else []
    if known.orchestration or any(arg.view for task in program.tasks for arg in task.args):
        yield Obligation("held", "Every other pair of declared accesses is ordered, or shares no element.")
    if unknown := [arg.view is None for task in searched if not task.is_node for arg in task.args].count(True):
        yield from unseen(
            f"The files tie no buffer to {count(unknown, 'argument')}; an output that nobody uses has none."
        )
    if not known.orchestration:
        yield from unseen(
            "A capture does not record predicates, initial values, or reads and writes by the orchestration."
        )
    if program.has_nodes and not known.orchestration:
        yield from unseen("A capture has no edges among the nodes of a replayed graph, so races among them are unseen.")
    if not known.scopes:
        yield from unseen("Without scope statistics, use after scope cannot be seen.")
    if not kernels_ran:
        no_deps = [(task, at) for task in searched for at, arg in enumerate(task.args) if arg.tag is Tag.NO_DEP]
        if where := listing([f"argument {position} of {task.label}" for task, position in no_deps]):
            yield from unseen(f"NoDep declares no access, so reads and writes are unseen for {where}.")
        partial = "partial writes" if known.orchestration else "reads of unwritten memory"
        yield from unseen(f"No kernel was run, so {partial}, writes to Inputs and races between blocks are unseen.")
        return
    yield from pipe_obligations(accesses.patterns)
    if skipped := listing([task.label for task in kernel_tasks if task.index not in accesses.ran]):
        yield from unseen(f"The reference run did not execute {skipped}, so only declared views count there.")
    if wide := listing([program.tasks[task].label for task in sorted(accesses.blocks_unseen)]):
        yield from unseen(f"Reversing the calls of {wide} changed nothing, but what each reads could not be recorded.")
    if signalling := listing([program.tasks[task].label for task in sorted(accesses.signalling)]):
        yield from unseen(
            f"The calls of {signalling} share memory and wait for each other, so races among them are unseen."
        )
