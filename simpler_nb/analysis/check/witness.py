"""Evidence that a hazard is real: a legal schedule in which it strikes, or a dump in which it has."""

import warnings

from msgspec import Struct

from simpler_nb.analysis.check.findings import FindingRecord
from simpler_nb.analysis.timing.sizing import roomy_machine
from simpler_nb.analysis.values.compare import compare
from simpler_nb.analysis.values.difference import Tolerance, difference
from simpler_nb.analysis.values.verdict import Item, Verdict
from simpler_nb.machine.dump import AFTER, BEFORE, Unknown
from simpler_nb.machine.execution import Execution, Settings, execute
from simpler_nb.machine.reference import Reference
from simpler_nb.machine.trace import State
from simpler_nb.program.records import Program


class Witness(Struct, frozen=True):
    """`step`, `task` and `arg` say where to look."""

    execution: Execution
    wrong: bool
    verdict: str
    step: int
    task: int
    arg: int = -1
    comparison: Verdict | None = None


def witness(program: Program, finding: FindingRecord, reference: Reference | None) -> Witness:
    settings = finding.schedule() if finding.schedule else Settings(roomy_machine(program))
    with warnings.catch_warnings(action="ignore"):  # numpy complains about poison
        execution = execute(program, settings, reference)
        comparison = None if not program.known.kernels else compare(execution, None, {}, Tolerance())
    trace, last = execution.trace, finding.tasks[-1] if finding.tasks else 0

    def at(wrong: bool, verdict: str, task: int, arg: int = -1) -> Witness:
        step = min(trace.step_of(task, State.COMPLETED), len(trace)) if program.tasks else len(trace)
        return Witness(execution, wrong, verdict, step, task, arg, comparison)

    if comparison is None:
        return at(
            False, "This order is modelled, and the edges allow it. A capture has no kernels, so no values.", last
        )
    if failure := execution.failure:
        kernel_broke = failure.code is None and execution.reference is not None and not _fails_anyway(execution)
        return at(kernel_broke, f"This schedule stops early: {failure.message}", failure.task)
    if execution.notes:
        return at(True, execution.notes[0], last)
    users = {*finding.tasks, *(task for task, _ in program.uses.get(finding.buffer or 0, ()))}
    anywhere = finding.kind in ("use_after_scope", "unretained")  # a stale write lands in another buffer
    for mismatch in comparison.mismatches:
        if (anywhere or mismatch.task in users) and (finding.schedule is None or _differs_in_bits(mismatch)):
            task = max([mismatch.task, *finding.tasks], key=lambda t: trace.step_of(t, State.COMPLETED))
            struck = at(True, f"The hazard strikes: {mismatch.summary(program)}", task)
            return Witness(execution, True, struck.verdict, struck.step, mismatch.task, mismatch.arg, comparison)
    return at(False, "No wrong value results from this order, with these inputs.", last)


def _differs_in_bits(item: Item) -> bool:
    """NaN never matches, but one that every order produces proves nothing."""
    sides = item.sides()
    return isinstance(sides, Unknown) or sides[0].array.tobytes() != sides[1].tobytes()


def _fails_anyway(execution: Execution) -> bool:
    return execution.reference is not None and execution.reference.observations.failure is not None


def dump_shows_race(capture: Execution, finding: FindingRecord) -> str:
    """A reader did not see what the only writer of its view wrote. With other writers, nothing follows."""
    program, dump = capture.program, capture.dump
    if finding.kind != "raw" or finding.buffer is None or dump.distrust:
        return ""
    uses = program.uses[finding.buffer]
    writes = [(task, arg) for task, arg in uses if program.tasks[task].args[arg].tag.writes]
    if len(writes) != 1:
        return ""
    for task, arg in uses:
        if task == finding.tasks[1] and program.view_of(task, arg) == program.view_of(*writes[0]):
            saw, wrote = dump.array(task, arg, BEFORE), dump.array(*writes[0], AFTER)
            if not isinstance(saw, Unknown) and not isinstance(wrote, Unknown) and saw.shape == wrote.shape:
                differs = difference(saw, wrote, Tolerance(nan_matches=True)).wrong
                return "The dump shows that the reader did not see what was written." if differs else ""
    return ""
