"""Checks a plan for races, stale reads and missing waits, independently of how the plan was made."""

from collections import defaultdict
from collections.abc import Iterator

from simpler_nb.analysis.evidence import Check
from simpler_nb.analysis.findings.diagnostic import Diagnostic, GroupRecord
from simpler_nb.analysis.findings.report import ReportRecord
from simpler_nb.analysis.rules.streams import Stale, UnorderedSteps
from simpler_nb.analysis.sync.hazards import Hazard, History
from simpler_nb.analysis.sync.ordering import Ordering, flag
from simpler_nb.codegen.offload.freshness import Freshness
from simpler_nb.codegen.offload.plan_program import PlanProgram
from simpler_nb.codegen.offload.planning import HOST, Schedule
from simpler_nb.model.geometry.atoms import Atoms
from simpler_nb.model.geometry.view import View
from simpler_nb.model.instructions import InstructionTrace, Step
from simpler_nb.model.program import Program, Tag
from simpler_nb.targets.chips import ISSUER

_ASSUMPTION = (
    "Each step is assumed to access the views that it declares. "
    "A tile kernel accesses only the arguments that it loads or stores."
)


def check_plan(schedule: Schedule, plan: PlanProgram) -> ReportRecord:
    """Return the plan's findings: first races, then stale reads, then missing waits that cause no race.

    A wait without a race is required for each edge that the user gave with `after=`, and before the exit.
    """
    program, last = plan.program, len(plan.program.tasks) - 1
    ends = {task.place.lane: task.index for task in program.tasks[:last]}
    promises = sorted({*schedule.promises, *((end, last) for end in ends.values())})
    races = _hazards(program)
    unmet = _unmet(schedule, program, {*(race.tasks for race in races), *promises})
    races = [race for race in races if race.tasks in unmet]
    unmet -= {race.tasks for race in races}
    broken = [UnorderedSteps(severity="error", tasks=pair) for pair in promises if pair in unmet]
    by_name = defaultdict[tuple[str, str], list[Diagnostic]](list)
    for finding in (*races, *_stale_reads(schedule, plan), *broken):
        subject = "order" if finding.buffer is None else program.buffer_name(finding.buffer)
        by_name[finding.kind, subject].append(finding)
    groups = [GroupRecord(name, "error", findings) for name, findings in by_name.items()]
    return ReportRecord(program, groups, [Check("passed", "the order of the steps")], [_ASSUMPTION])


def _hazards(program: Program) -> list[UnorderedSteps]:
    """Return a candidate race for each pair of steps that share data, where at least one of them writes."""
    found = []
    for buffer, uses in program.uses.items():
        atoms, history = Atoms(program.view_of(*use) for use in uses), History[tuple[int, View]]()
        for task, position in uses:
            tag, view = program.tasks[task].args[position].tag, program.view_of(task, position)
            touched = () if tag is Tag.NO_DEP else atoms.of[view]
            found += [
                UnorderedSteps(
                    severity="error", tasks=(earlier, task), buffer=buffer, hazard=kind, views=(theirs, view)
                )
                for kind, (earlier, theirs) in dict.fromkeys(history.access((task, view), touched, tag.writes))
                if earlier != task
            ]
    return sorted(found, key=lambda race: (race.tasks[1], -race.tasks[0]))


def _unmet(schedule: Schedule, program: Program, needs: set[tuple[int, ...]]) -> set[tuple[int, ...]]:
    """Return the pairs of steps in `needs` that the plan does not order.

    This uses the pipe checker, with each stream as a pipe, each event as a flag, and the host as the issuing pipe.
    """
    pipes = [ISSUER if task.place.lane == HOST else program.lanes[task.place.lane] for task in program.tasks]
    sets, waits = defaultdict[int, list[Step]](list), defaultdict[int, list[Step]](list)
    for event, (producer, consumer) in enumerate(schedule.waits):
        channel = pipes[producer], pipes[consumer], event
        sets[producer].append(flag("set", channel))
        waits[consumer].append(flag("wait", channel))
    steps, position = list[Step](), list[int]()
    for task in program.tasks:
        steps += waits[task.index]
        position.append(len(steps))
        steps += [Step("work", task.name, pipes[task.index], task.source), *sets[task.index]]
    hazards = {Hazard(position[first], position[second], "raw"): (first, second) for first, second in needs}
    return {
        hazards[each]
        for each in Ordering(InstructionTrace("the plan", "streams", tuple(steps)), list(hazards)).exposed()
    }


def _stale_reads(schedule: Schedule, plan: PlanProgram) -> Iterator[Stale]:
    freshness = Freshness(schedule, plan)
    for task in (task for task in plan.program.tasks if freshness.moves_data(task.index)):
        for view in (arg.view for arg in task.args if arg.view and arg.tag.reads):
            if (sides := freshness.sides(view)) and (stale := int(sides[0].sum())):
                yield Stale(severity="error", tasks=(task.index,), buffer=view.buffer, view=view, elements=stale)
        freshness.complete(task.index)
