"""The checker's problems as the findings of an ordinary Report, whose tasks are the executions of ops."""

from functools import partial

from simpler_nb.analysis.check.findings import keyed, worded
from simpler_nb.analysis.evidence import Obligation
from simpler_nb.analysis.findings.diagnostic import Severity
from simpler_nb.analysis.findings.report import ReportRecord
from simpler_nb.lanes.checker import overtaking
from simpler_nb.program.message import Fix, Location, Message
from simpler_nb.tile.sync.timeline import PipeProgram

_SEVERITIES: dict[str, Severity] = {"redundant": "warning", "overhang": "note"}
_ASSUMPTIONS = {
    "a2a3": "Each pipe finishes an op before it starts its next one, but for the vector pipe.",
    "a5": "Each pipe finishes an op before it starts its next one.",
    "cuda": "A block has 128 threads, and element e of a tile belongs to thread e mod 128.",
}


def report_of(pipes: PipeProgram) -> ReportRecord:
    groups = []
    for rank, problem in enumerate(pipes.problems):
        severity = _SEVERITIES.get(problem.kind, "error")
        tasks = tuple(pipes.task_of[position] for position in problem.positions if position in pipes.task_of)
        buffer = pipes.buffer_of(problem.hazard) if problem.hazard else None
        sites = tuple(Location(*site) for site in problem.sites)
        details = partial(Message, problem.headline, problem.rule, sites, (Fix(problem.fix),))
        schedule = partial(overtaking, *tasks) if problem.hazard else None
        finding = worded(problem.kind, severity, tasks, buffer, details, schedule)
        key = ":".join([problem.kind, *(f"{who.split('`')[1]}@{source.line}" for who, source, _ in problem.sites)])
        key += f":{pipes.routine.names[problem.hazard.storage]}" if problem.hazard else ""
        groups.append(keyed(key, severity, [finding], problem.times, rank=(rank,)))
    return ReportRecord(
        pipes.program, groups, [Obligation("held", "Every other hazard is ordered.")], [_ASSUMPTIONS[pipes.target]]
    )
