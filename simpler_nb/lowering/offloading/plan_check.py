"""Checks a plan as it stands, knowing nothing of how it was made: races, stale reads, sides and promised order."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby

from simpler_nb.analysis.check.findings import Details, FindingRecord, Fix, GroupRecord, ReportRecord, Site
from simpler_nb.analysis.ordering.hazards import Conflict, find_conflicts
from simpler_nb.lowering.offloading.freshness import Freshness
from simpler_nb.lowering.offloading.plan_program import PlanProgram
from simpler_nb.lowering.offloading.planning import HOST, Schedule
from simpler_nb.machine.execution import Settings
from simpler_nb.program.geometry.elements import spell_view
from simpler_nb.program.geometry.view import View
from simpler_nb.program.reachability import closure
from simpler_nb.program.records import Program, TaskRecord
from simpler_nb.program.text import count
from simpler_nb.tile.sync.checker import VERBS
from simpler_nb.tile.sync.findings import overtaking

_ASSUMPTION = "A step touches what its views declare, and a tile kernel only the arguments that it loads or stores."


def check_plan(schedule: Schedule, plan: PlanProgram) -> ReportRecord:
    races = list(_races(plan.program))
    findings = [*races, *_wrong_sides(schedule, plan), *_stale_reads(schedule, plan)]
    racing = {finding.tasks for finding in races}
    findings += [finding for finding in _broken_promises(schedule, plan.program) if finding.tasks not in racing]

    def key(finding: FindingRecord) -> str:
        return f"{finding.kind}:{'order' if finding.buffer is None else plan.program.buffer_name(finding.buffer)}"

    first = {key(finding): rank for rank, finding in reversed(list(enumerate(findings)))}
    groups = [
        GroupRecord(name, "error", list(alike), rank=(first[name],))
        for name, alike in groupby(sorted(findings, key=key), key)
    ]
    return ReportRecord(plan.program, groups, assumptions=[_ASSUMPTION])


def _site(program: Program, task: TaskRecord, does: str, view: View | None = None) -> Site:
    what = f" {spell_view(program, view)}" if view else ""
    return Site(f"{task.label} on {program.lanes[task.lane]}", task.source, does + what, view)


def _unordered(
    program: Program, headline: str, sites: tuple[Site, Site], first: TaskRecord, second: TaskRecord
) -> Details:
    waiter = "the host" if second.lane == HOST else program.lanes[second.lane]
    rule = (
        f"Work on {program.lanes[first.lane]} runs whenever the device gets to it, and {waiter} does not wait for it."
    )
    fix = f"Record an event after {first.label}, and make {waiter} wait for it before {second.label}."
    return Details(headline, rule, sites, (Fix(fix),))


def _races(program: Program) -> Iterator[FindingRecord]:
    def describe(conflict: Conflict, earlier: int) -> Details:
        first, second, (did, does) = program.tasks[earlier], program.tasks[conflict.later], VERBS[conflict.kind]
        name = program.buffer_name(conflict.view.buffer)
        headline = f"Unordered {conflict.kind.upper()} on `{name}`: {first.label} and {second.label}"
        sites = _site(program, first, did, conflict.earlier_view), _site(program, second, does, conflict.view)
        return _unordered(program, headline, sites, first, second)

    for conflict in find_conflicts(program):
        for task in conflict.earlier:
            pair, details = (task, conflict.later), partial(describe, conflict, task)
            yield FindingRecord(conflict.kind, "error", pair, conflict.view.buffer, details, partial(overtaking, *pair))


def _broken_promises(schedule: Schedule, program: Program) -> Iterator[FindingRecord]:
    """The user's own edges, and the exit's wait for the last step of every stream."""
    last = len(program.tasks) - 1
    ends = {task.lane: task.index for task in program.tasks[:last]}
    for earlier, later in (*schedule.promises, *((end, last) for end in ends.values())):
        first, second = program.tasks[earlier], program.tasks[later]
        if first.lane not in (HOST, second.lane) and earlier not in closure(program, second.producers, earlier):
            reason = "ends the program" if later == last else "was submitted with after="
            sites = _site(program, first, "may still be running"), _site(program, second, reason)
            details = partial(
                _unordered, program, f"{second.label} does not wait for {first.label}", sites, first, second
            )
            yield FindingRecord(
                "missing", "error", (earlier, later), None, details, partial(overtaking, earlier, later)
            )


def _wrong_sides(schedule: Schedule, plan: PlanProgram) -> Iterator[FindingRecord]:
    program, twins = plan.program, set(plan.twins.values())
    for step, task in zip(schedule.steps, program.tasks, strict=True):
        for arg in () if step.atoms else task.args:
            if arg.view and (arg.view.buffer in twins) == (task.lane == HOST):
                headline = f"{task.label} touches the other side's memory"
                sites = (_site(program, task, "uses", arg.view),)
                details = partial(Details, headline, "Only a copy can reach both sides.", sites)
                yield FindingRecord("wrong_side", "error", (task.index,), arg.view.buffer, details)


def _stale_reads(schedule: Schedule, plan: PlanProgram) -> Iterator[FindingRecord]:
    program, freshness = plan.program, Freshness(schedule, plan)
    for task in program.tasks:
        for arg in task.args if freshness.moves_data(task.index) else ():
            if arg.view and arg.tag.reads and (sides := freshness.sides(arg.view)) and sides[0].any():
                name = program.buffer_name(arg.view.buffer)
                headline = f"{task.label} reads {count(int(sides[0].sum()), 'stale element')} of `{name}`"
                rule = "The other side wrote them last, and no copy has brought them over."
                sites = (_site(program, task, "reads", arg.view),)
                details = partial(Details, headline, rule, sites, (Fix("Copy them first."),))
                yield FindingRecord("stale", "error", (task.index,), arg.view.buffer, details, Settings)
        freshness.complete(task.index)
