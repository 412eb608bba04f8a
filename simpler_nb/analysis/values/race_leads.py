"""Looks for a race that reached a wrong value.

A race that merely exists is only a suspect. It is the cause when the order or the values show that it occurred.
"""

from collections.abc import Iterator
from functools import cache, partial
from itertools import islice
from typing import Literal

from msgspec.structs import replace

from simpler_nb.analysis.ordering.hazards import Conflict, recorded_meetings
from simpler_nb.analysis.ordering.pairs import RACE_NAMES, Pair, location_of, pair_of, rule_for
from simpler_nb.analysis.ordering.screening import HOST
from simpler_nb.analysis.values.case import Case, Lead, not_checked, possible, shown
from simpler_nb.analysis.values.occurred import deviates, race_occurred, ran_in_order
from simpler_nb.analysis.values.verdict import FINAL
from simpler_nb.analysis.values.writers import inputs_of
from simpler_nb.machine.dump import BEFORE
from simpler_nb.program.geometry.elements import shares_element
from simpler_nb.program.geometry.view import View
from simpler_nb.program.reachability import ancestors_of
from simpler_nb.program.records import Program, Tag
from simpler_nb.program.spelling import spell_view

_MOST_PAIRS = 200
_RECORD_ORDER = "Order the two and run again, or record the swimlane and a level 2 dump in one run."


def race_leads(case: Case) -> Iterator[Lead]:
    """Races between tasks that occurred come first, then those that may have, then races that no pair shows."""
    flow, program = case.flow, case.flow.program
    if not program.known.edges:
        yield possible("Without deps.json, its inputs' writers and races are not known.", (), "Record deps.json.")
    if not case.timing_may_matter:
        return
    meetings = cache(partial(recorded_meetings, flow.accesses))
    reaching = (
        (pair_of(program, conflict, task), conflict.opted_out)
        for conflict, task in _races_that_reach(case)
        if (met := meetings()) is None or met.get((conflict.later, conflict.arg), 0) >> task & 1
    )
    pairs = ((pair, opted_out) for pair, opted_out in reaching if not _is_harmless(case, pair))
    unproven = []
    for pair, opted_out in islice(pairs, _MOST_PAIRS):
        if _caused_the_difference(case, pair, opted_out):
            yield _lead_for(program, pair, is_cause=True)
        else:
            is_cause = bool(case.schedule_matters) and ran_in_order(flow.execution, pair) is not True
            unproven.append(_lead_for(program, pair, is_cause))
    yield from unproven
    if next(pairs, None):
        yield not_checked(f"More than {_MOST_PAIRS} races reach the first wrong value. The rest were not examined.")
    yield from _unordered_inside(case)


def _caused_the_difference(case: Case, pair: Pair, opted_out: bool) -> bool:
    """Whether the race went one way here, and the other way in the run or the order that gave the expected value."""
    flow, there = case.flow, _in_the_other_run(case, pair)
    if not flow.program.known.times and there == "reversed" and ran_in_order(flow.execution, pair):
        return True
    the_good_run_races_too = case.twins and opted_out and flow.program.known.times and there != "ordered by edges"
    return not the_good_run_races_too and race_occurred(flow, pair, opted_out)


def _lead_for(program: Program, pair: Pair, is_cause: bool) -> Lead:
    first, second = (location_of(program, access) for access in (pair.earlier, pair.later))
    text = f"Nothing orders {first.who}, which {first.does}, and {second.who}, which {second.does}: "
    text += f"a {RACE_NAMES[pair.kind]} race."
    tasks = [access.who for access in (pair.earlier, pair.later) if access.arg != HOST]
    return (
        shown("race", f"{text} {rule_for(program, pair)}", tasks) if is_cause else possible(text, tasks, _RECORD_ORDER)
    )


def _races_that_reach(case: Case) -> Iterator[tuple[Conflict, int]]:
    """A race harms its reader; between writers it harms both, and whoever looks at the elements afterwards."""
    flow, item, feeders = case.flow, case.item, case.feeders
    looked_at: dict[int, dict[View, int]] = {}  # by buffer, with the last task to look
    for index in sorted(feeders):
        task = flow.program.tasks[index]
        used = [view for _, view in inputs_of(task)] + [arg.view for arg in task.args if arg.view and arg.tag.writes]
        used += [view for at in range(len(task.args)) for view in flow.accesses.beyond.get((index, at), ())]
        for view in [item.view] if item.view and (index, item.stage) == (item.task, BEFORE) else used:
            looked_at.setdefault(view.buffer, {})[view] = index
    if item.view and item.stage == FINAL:
        looked_at.setdefault(item.view.buffer, {})[item.view] = len(flow.program.tasks)
    for buffer, views in looked_at.items():
        for conflict in flow.conflicts_by_buffer.get(buffer, ()):
            if conflict.kind == "raw":
                harmed = conflict.arg != HOST and conflict.later in feeders and conflict.view in views
                yield from ((conflict, task) for task in (conflict.earlier if harmed else ()))
            elif conflict.kind == "war":
                yield from ((conflict, t) for t in conflict.earlier if t in feeders and conflict.earlier_view in views)
            else:
                last = max((task for view, task in views.items() if shares_element(view, conflict.view)), default=-1)
                yield from ((conflict, task) for task in conflict.earlier if task <= last)


def _is_harmless(case: Case, pair: Pair) -> bool:
    """Whether the two tasks ran in the order that gave the expected value. On real cores, the dump must confirm it."""
    flow, in_order = case.flow, ran_in_order(case.flow.execution, pair)
    if not flow.program.known.times:
        return in_order == (_in_the_other_run(case, pair) != "reversed")
    return in_order is True and not deviates(flow, pair.earlier if pair.kind == "war" else pair.later)


def _in_the_other_run(case: Case, pair: Pair) -> Literal["ordered by edges", "reversed", "in order or unknown"]:
    twins = case.twins
    if twins is None or pair.later.arg < 0 or not {pair.earlier.who, pair.later.who} <= twins.tasks.keys():
        return "in order or unknown"
    earlier, later = (replace(access, who=twins.tasks[access.who]) for access in (pair.earlier, pair.later))
    if earlier.who in ancestors_of(twins.theirs.program, later.who, earlier.who):
        return "ordered by edges"
    in_order = ran_in_order(twins.theirs.execution, Pair(pair.kind, earlier, later))
    return "reversed" if in_order is False else "in order or unknown"


def _unordered_inside(case: Case) -> Iterator[Lead]:
    """Races that no pair of declared accesses shows: through NoDep, and among the calls of one task."""
    flow = case.flow
    for task in (flow.program.tasks[index] for index in sorted(case.feeders)):
        for position, arg in enumerate(task.args):
            if arg.tag is not Tag.NO_DEP or arg.view is None or task.index in flow.accesses.ran:
                continue
            writers = [writer for writer, _ in flow.writers(arg.view) if writer != task.index]
            if writers and flow.deviation(task.index, position) is None:
                text = f"Argument {position} of {task.label} is NoDep, so nothing orders it with the writers of "
                yield possible(f"{text}`{spell_view(flow.program, arg.view)}`.", [task.index, *writers], _RECORD_ORDER)
    for race in flow.accesses.block_races:
        if race.task in case.feeders and race.how != "line":
            text = f"Nothing orders the blocks or lanes of {case.label(race.task)}, which share elements."
            yield (
                shown("race", text, [race.task])
                if case.schedule_matters
                else possible(text, [race.task], "Run check().")
            )
