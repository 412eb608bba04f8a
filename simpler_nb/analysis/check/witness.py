"""Evidence that a hazard is real: a legal schedule in which it strikes, or a dump in which it has."""

import warnings
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.analysis.check.findings import Details, FindingRecord, GroupRecord
from simpler_nb.analysis.check.pipe_findings import PIPE_KINDS
from simpler_nb.analysis.timing.sizing import roomy_machine
from simpler_nb.analysis.values.compare import compare
from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.analysis.values.tolerance import BY_TYPE, EXACT
from simpler_nb.analysis.values.verdict import FINAL, Item, Verdict
from simpler_nb.machine.backend import Backend, execute
from simpler_nb.machine.execution import Execution, Settings
from simpler_nb.machine.trace import State
from simpler_nb.program.lazy import chained, mapped
from simpler_nb.program.records import Program

_WITNESS_EFFORT = 20_000  # tasks run to try one group's warnings
_MOST_WITNESSES = 32  # for one group


class Witness(Struct, frozen=True):
    """`step`, `task` and `arg` say where to look, and `item` is the value that differs there."""

    execution: Execution
    wrong: bool
    verdict: str
    step: int
    task: int
    arg: int = -1
    comparison: Verdict | None = None
    item: Item | None = None
    finding: FindingRecord | None = None


def witness(program: Program, finding: FindingRecord, backend: Backend | None) -> Witness:
    settings = finding.schedule() if finding.schedule else Settings(roomy_machine(program))
    with warnings.catch_warnings(action="ignore"):  # numpy complains about poison
        execution = execute(program, settings, backend)
        comparison = (
            None
            if not program.known.kernels
            else compare(execution, None, {}, EXACT if finding.schedule else BY_TYPE, backend)
        )
    trace, last = execution.trace, finding.tasks[-1] if finding.tasks else 0

    def at(wrong: bool, verdict: str, task: int, arg: int = -1) -> Witness:
        step = min(trace.step_of(task, State.COMPLETED), len(trace)) if program.tasks else len(trace)
        return Witness(execution, wrong, verdict, step, task, arg, comparison, None, finding)

    if finding.kind in PIPE_KINDS and not program.lanes:
        verdict = "A CPU runs a kernel's instructions one by one, so no run shows this."
        return at(False, f"{verdict} Step into {program.tasks[last].label} to see its pipes.", last)
    if comparison is None and program.lanes:
        return at(False, "This order is modelled, and the flags allow it.", last)
    if comparison is None:
        return at(
            False, "This order is modelled, and the edges allow it. A capture has no kernels, so no values.", last
        )
    if failure := execution.failure:
        kernel_broke = failure.code is None and backend is not None and backend.observe().failure is None
        return at(kernel_broke, f"This schedule stops early: {failure.message}", failure.task)
    if execution.notes:
        return at(True, execution.notes[0], last)
    first = comparison.first
    users = {*finding.tasks, *(task for task, _ in program.uses.get(finding.buffer or 0, ()))}
    anywhere = finding.kind in ("use_after_scope", "unretained")  # a stale write lands in another buffer
    if finding.schedule and first and first.cause == "kernel":
        return at(False, f"This order shows nothing. {first.explanation}", last)
    if anywhere and first and first.cause == "race" and not _sees_other_bytes(execution, backend, finding):
        return at(False, f"This order shows a race instead. {first.explanation}", last)
    traced = first.item if first and first.cause == "race" and set(first.suspects) == set(finding.tasks) else None
    for item in comparison.mismatches:
        if item.task >= 0 and (anywhere or item.task in users or item is traced):
            writers = [task for task, _ in program.uses[item.view.buffer]] if item.stage == FINAL and item.view else []
            step = min(
                max(trace.step_of(t, State.COMPLETED) for t in (item.task, *finding.tasks, *writers)), len(trace)
            )
            verdict = f"The hazard strikes: {item.summary(program)}"
            return Witness(execution, True, verdict, step, item.task, item.arg, comparison, item, finding)
    if first:
        return at(False, f"No wrong value is traced to this. Another is wrong: {first.item.summary(program)}", last)
    return at(False, "No wrong value results from this order, with these inputs.", last)


def _sees_other_bytes(execution: Execution, backend: Backend | None, finding: FindingRecord) -> bool:
    """Whether the late user of a buffer found something else there than its writers left."""
    flow = Dataflow(execution, backend)
    uses = execution.program.uses.get(-1 if finding.buffer is None else finding.buffer, ())
    deviations = (flow.deviation(*use) for use in uses if use[0] in finding.tasks[1:])
    return any(moved is not None and moved.any() for moved in deviations)


def weighed(program: Program, group: GroupRecord, backend: Backend | None, flow: Dataflow | None) -> GroupRecord:
    """A warning becomes an error, and leads its group, when a witness or the dump shows a wrong value."""
    by_witness = backend is not None and backend.observe().failure is None and group.findings[0].schedule
    if not by_witness and (flow is None or program.known.kernels or not program.known.values):
        return group
    tries = min(max(_WITNESS_EFFORT // len(program.tasks), 1), _MOST_WITNESSES)
    for position, finding in enumerate(group.findings[:tries]):
        if by_witness:
            proof = "A witness run shows a wrong value." if witness(program, finding, backend).wrong else ""
        else:
            proof = _dump_shows_race(flow, finding) if flow else ""
        if proof:
            proven = replace(finding, severity="error", describe=partial(_with_proof, finding, proof))
            others = mapped(range(len(group.findings) - 1), lambda at: group.findings[at + (at >= position)])  # noqa: B023
            return replace(group, severity="error", findings=chained([[proven], others]))
    return replace(group, untried=max(len(group.findings) - tries, 0) if group.findings[0].schedule else 0)


def _with_proof(finding: FindingRecord, proof: str) -> Details:
    details = finding.describe()
    return replace(details, rule=f"{details.rule.removesuffix(' Not proven safe.')} {proof}")


def _dump_shows_race(flow: Dataflow, finding: FindingRecord) -> str:
    """A reader did not see what the only writer of its view wrote. With other writers, nothing follows."""
    program = flow.program
    if finding.kind != "raw" or finding.buffer is None or flow.execution.dump.distrust:
        return ""
    writers = flow.writers(program.buffers[finding.buffer].whole)
    for task, arg in program.uses[finding.buffer] if len(writers) == 1 else ():
        if task == finding.tasks[1] and program.view_of(task, arg) == program.view_of(*writers[0]):
            missed = flow.deviation(task, arg)
            return (
                "The dump shows that the reader did not see what was written."
                if missed is not None and missed.any()
                else ""
            )
    return ""
