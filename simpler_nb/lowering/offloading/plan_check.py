"""Checks a plan as it stands, knowing nothing of how it was made: races, stale reads, sides and promised order."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import groupby

from simpler_nb.analysis.check.findings import FindingRecord, keyed, worded
from simpler_nb.analysis.evidence import Obligation
from simpler_nb.analysis.findings.report import ReportRecord
from simpler_nb.lanes.checker import LaneChecker, LaneOp, overtaking
from simpler_nb.lanes.history import VERBS, HazardKind, History
from simpler_nb.lowering.offloading.freshness import Freshness
from simpler_nb.lowering.offloading.plan_program import PlanProgram
from simpler_nb.lowering.offloading.planning import HOST, Schedule
from simpler_nb.machine.execution import Settings
from simpler_nb.program.geometry.atoms import Atoms
from simpler_nb.program.geometry.view import View
from simpler_nb.program.message import Fix, Location, Message
from simpler_nb.program.reachability import Link
from simpler_nb.program.records import Program, Tag, TaskRecord
from simpler_nb.program.spelling import spell_view
from simpler_nb.program.text import count

_ASSUMPTION = "A step touches what its views declare, and a tile kernel only the arguments that it loads or stores."
_Touch = tuple[int, View]  # a step, and a view that it uses


def check_plan(schedule: Schedule, plan: PlanProgram) -> ReportRecord:
    unordered = list(_unordered_steps(schedule, plan.program))
    findings = [finding for finding in unordered if finding.kind != "missing"]
    findings += [*_wrong_sides(schedule, plan), *_stale_reads(schedule, plan)]
    findings += [finding for finding in unordered if finding.kind == "missing"]

    def key(finding: FindingRecord) -> str:
        return f"{finding.kind}:{'order' if finding.buffer is None else plan.program.buffer_name(finding.buffer)}"

    first = {key(finding): rank for rank, finding in reversed(list(enumerate(findings)))}
    groups = [
        keyed(name, "error", list(alike), rank=(first[name],))
        for name, alike in groupby(sorted(findings, key=key), key)
    ]
    return ReportRecord(plan.program, groups, [Obligation("held", "Every other step is in order.")], [_ASSUMPTION])


def _site(program: Program, task: TaskRecord, does: str, view: View | None = None) -> Location:
    what = f" {spell_view(program, view)}" if view else ""
    return Location(f"{task.label} on {program.lanes[task.place.lane]}", task.source, does + what, view)


def _unordered(
    program: Program, headline: str, sites: tuple[Location, Location], first: TaskRecord, second: TaskRecord
) -> Message:
    waiter = "the host" if second.place.lane == HOST else program.lanes[second.place.lane]
    stream = program.lanes[first.place.lane]
    rule = f"Work on {stream} runs whenever the device gets to it, and {waiter} does not wait for it."
    fix = f"Record an event after {first.label}, and make {waiter} wait for it before {second.label}."
    return Message(headline, rule, sites, (Fix(fix),))


def _unordered_steps(schedule: Schedule, program: Program) -> Iterator[FindingRecord]:
    """Hazards, then the order owed without one: the user's own edges, and the exit's wait for every stream."""
    last, hazards = len(program.tasks) - 1, _hazards(program)
    ends = {task.place.lane: task.index for task in program.tasks[:last]}
    promises = [*schedule.promises, *((end, last) for end in ends.values())]
    unmet = _unmet(schedule, program, [*((earlier[0], later[0]) for _, earlier, later in hazards), *promises])
    racing = set()
    for kind, (earlier, first_view), (later, second_view) in hazards:
        if (earlier, later) in unmet:
            first, second, (did, does) = program.tasks[earlier], program.tasks[later], VERBS[kind]
            name = program.buffer_name(second_view.buffer)
            headline = f"Unordered {kind.upper()} on `{name}`: {first.label} and {second.label}"
            sites = _site(program, first, did, first_view), _site(program, second, does, second_view)
            details, pair = partial(_unordered, program, headline, sites, first, second), (earlier, later)
            racing.add(pair)
            yield worded(kind, "error", pair, second_view.buffer, details, partial(overtaking, *pair))
    for pair in sorted(unmet - racing):
        first, second = (program.tasks[task] for task in pair)
        reason = "ends the program" if second.index == last else "was submitted with after="
        sites = _site(program, first, "may still be running"), _site(program, second, reason)
        details = partial(_unordered, program, f"{second.label} does not wait for {first.label}", sites, first, second)
        yield worded("missing", "error", pair, None, details, partial(overtaking, *pair))


def _hazards(program: Program) -> list[tuple[HazardKind, _Touch, _Touch]]:
    found: dict[tuple[HazardKind, _Touch, _Touch], None] = {}
    for uses in program.uses.values():
        atoms, history = Atoms(program.view_of(*use) for use in uses), History[_Touch]()
        for task, position in uses:
            tag, view = program.tasks[task].args[position].tag, program.view_of(task, position)
            for kind, earlier in history.access(
                (task, view), atoms.of[view] if tag is not Tag.NO_DEP else (), tag.writes
            ):
                if earlier[0] != task:
                    found[kind, earlier, (task, view)] = None
    return sorted(found, key=lambda hazard: (hazard[2][0], -hazard[1][0]))


def _unmet(schedule: Schedule, program: Program, needs: list[Link]) -> set[Link]:
    """An event is a flag: its record is the set."""
    sets, waits = defaultdict[int, list[Link]](list), defaultdict[int, list[Link]](list)
    for link in schedule.waits:
        sets[link[0]].append(link)
        waits[link[1]].append(link)
    ops, position = list[LaneOp](), list[int]()
    for task in program.tasks:
        lane = program.lanes[task.place.lane]
        ops += [LaneOp(lane, "wait", link) for link in waits[task.index]]
        position.append(len(ops))
        ops += [LaneOp(lane), *(LaneOp(lane, "set", link) for link in sets[task.index])]
    unmet = LaneChecker(ops, program.lanes[HOST]).unmet([(position[first], position[last]) for first, last in needs])
    return {(first, last) for first, last in needs if (position[first], position[last]) in unmet}


def _wrong_sides(schedule: Schedule, plan: PlanProgram) -> Iterator[FindingRecord]:
    program, twins = plan.program, set(plan.twins.values())
    for step, task in zip(schedule.steps, program.tasks, strict=True):
        for arg in () if step.atoms else task.args:
            if arg.view and (arg.view.buffer in twins) == (task.place.lane == HOST):
                headline = f"{task.label} touches the other side's memory"
                sites = (_site(program, task, "uses", arg.view),)
                details = partial(Message, headline, "Only a copy can reach both sides.", sites)
                yield worded("wrong_side", "error", (task.index,), arg.view.buffer, details)


def _stale_reads(schedule: Schedule, plan: PlanProgram) -> Iterator[FindingRecord]:
    program, freshness = plan.program, Freshness(schedule, plan)
    for task in program.tasks:
        for arg in task.args if freshness.moves_data(task.index) else ():
            if arg.view and arg.tag.reads and (sides := freshness.sides(arg.view)) and sides[0].any():
                name = program.buffer_name(arg.view.buffer)
                headline = f"{task.label} reads {count(int(sides[0].sum()), 'stale element')} of `{name}`"
                rule = "The other side wrote them last, and no copy has brought them over."
                sites = (_site(program, task, "reads", arg.view),)
                details = partial(Message, headline, rule, sites, (Fix("Copy them first."),))
                yield worded("stale", "error", (task.index,), arg.view.buffer, details, Settings)
        freshness.complete(task.index)
