"""Looks for a race, or a use of reused heap memory, that affected a wrong value.

A race that is only possible makes its tasks suspects. It is the cause only if the order or the values show that it
happened.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Literal

import numpy as np
from msgspec.structs import replace

from simpler_nb.analysis.ordering.hazards import Conflict
from simpler_nb.analysis.ordering.lifetimes import lifetimes_of
from simpler_nb.analysis.ordering.pairs import RACE_NAMES, Access, Pair, location_of, pair_of, rule_for
from simpler_nb.analysis.ordering.prefilter import HOST
from simpler_nb.analysis.values.causes.evidence import Candidate, MismatchEvidence, possible, search_limit, shown
from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.analysis.values.occurred import deviates, race_occurred, ran_in_order
from simpler_nb.analysis.values.verdict import FINAL
from simpler_nb.analysis.values.writers import inputs_of
from simpler_nb.model.dtypes import Array
from simpler_nb.model.dump import BEFORE
from simpler_nb.model.geometry.elements import shares_element
from simpler_nb.model.geometry.view import EXTERNAL, View
from simpler_nb.model.labels import format_view
from simpler_nb.model.program import Program, Tag
from simpler_nb.model.reachability import ancestors_of
from simpler_nb.model.trace import State
from simpler_nb.simulator.execution import Execution

_MOST_PAIRS = 200
_RECORD_ORDER = "Add an edge between the two and run again, or record timing and a full dump (level 2) in the same run."


def races(case: MismatchEvidence) -> Iterator[Candidate]:
    """Yield the races that could explain the wrong value: first those that happened, then those that may have."""
    flow, program = case.flow, case.flow.program
    if not program.known.edges:
        yield possible(
            "Without deps.json, it is not known which tasks wrote the task's inputs, or whether they race.",
            (),
            "Record it with --enable-dep-gen.",
        )
    if not case.timing_may_matter:
        return
    reaching = (
        (pair_of(program, conflict, task), conflict.opted_out)
        for conflict, task in _races_that_reach(case)
        if (met := flow.overlaps) is None or met.get((conflict.later, conflict.arg), 0) >> task & 1
    )
    pairs = ((pair, opted_out) for pair, opted_out in reaching if not _is_harmless(case, pair))
    unproven = []
    for pair, opted_out in islice(pairs, _MOST_PAIRS):
        if _caused_the_difference(case, pair, opted_out):
            yield _candidate_for(program, pair, is_cause=True)
        else:
            is_cause = bool(case.schedule_matters) and ran_in_order(flow.execution, pair) is not True
            unproven.append(_candidate_for(program, pair, is_cause))
    yield from unproven
    if next(pairs, None):
        yield search_limit(
            f"More than {_MOST_PAIRS} races could affect the first wrong value. The rest were not examined."
        )
    yield from _unordered_inside(case)


def _caused_the_difference(case: MismatchEvidence, pair: Pair, opted_out: bool) -> bool:
    """Return whether the race went one way in this run, and the other way in the run that gave the expected value."""
    flow, there = case.flow, _in_the_other_run(case, pair)
    if not flow.program.known.times and there == "reversed" and ran_in_order(flow.execution, pair):
        return True
    the_good_run_races_too = case.matching and opted_out and flow.program.known.times and there != "ordered by edges"
    return not the_good_run_races_too and race_occurred(flow, pair, opted_out)


def _candidate_for(program: Program, pair: Pair, is_cause: bool) -> Candidate:
    first, second = (location_of(program, access) for access in (pair.earlier, pair.later))
    text = f"Nothing orders {first.who}, which {first.does}, and {second.who}, which {second.does}: "
    text += f"a {RACE_NAMES[pair.kind]} race."
    tasks = [access.who for access in (pair.earlier, pair.later) if access.arg != HOST]
    return (
        shown("race", f"{text} {rule_for(program, pair)}", tasks) if is_cause else possible(text, tasks, _RECORD_ORDER)
    )


def _races_that_reach(case: MismatchEvidence) -> Iterator[tuple[Conflict, int]]:
    """Yield the races that could affect the wrong value.

    A race affects its reader. A race between two writers affects both, and every later reader of those elements.
    """
    flow, item, upstream_tasks = case.flow, case.item, case.upstream_tasks
    looked_at: dict[int, dict[View, int]] = {}  # by buffer, with the last task to look
    for index in sorted(upstream_tasks):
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
                if conflict.arg != HOST and conflict.later in upstream_tasks and conflict.view in views:
                    yield from ((conflict, task) for task in conflict.earlier)
            elif conflict.kind == "war":
                yield from (
                    (conflict, t) for t in conflict.earlier if t in upstream_tasks and conflict.earlier_view in views
                )
            else:
                last = max((task for view, task in views.items() if shares_element(view, conflict.view)), default=-1)
                yield from ((conflict, task) for task in conflict.earlier if task <= last)


def _is_harmless(case: MismatchEvidence, pair: Pair) -> bool:
    """Return whether the two tasks ran in the order that gives the expected value.

    For real cores, the dump must agree.
    """
    flow, in_order = case.flow, ran_in_order(case.flow.execution, pair)
    if not flow.program.known.times:
        return in_order == (_in_the_other_run(case, pair) != "reversed")
    return in_order is True and not deviates(flow, pair.earlier if pair.kind == "war" else pair.later)


def _in_the_other_run(
    case: MismatchEvidence, pair: Pair
) -> Literal["ordered by edges", "reversed", "in order or unknown"]:
    matching = case.matching
    if matching is None or pair.later.arg < 0 or not {pair.earlier.who, pair.later.who} <= matching.tasks.keys():
        return "in order or unknown"
    earlier, later = (replace(access, who=matching.tasks[access.who]) for access in (pair.earlier, pair.later))
    if earlier.who in ancestors_of(matching.theirs.program, later.who, earlier.who):
        return "ordered by edges"
    in_order = ran_in_order(matching.theirs.execution, Pair(pair.kind, earlier, later))
    return "reversed" if in_order is False else "in order or unknown"


def _unordered_inside(case: MismatchEvidence) -> Iterator[Candidate]:
    """Yield the races that the declared views cannot show: through NoDep arguments, and between the blocks of
    one task.
    """
    flow = case.flow
    for task in (flow.program.tasks[index] for index in sorted(case.upstream_tasks)):
        for position, arg in enumerate(task.args):
            if arg.tag is not Tag.NO_DEP or arg.view is None or task.index in flow.accesses.ran:
                continue
            writers = [writer for writer, _ in flow.writers(arg.view) if writer != task.index]
            if writers and flow.deviation(task.index, position) is None:
                text = f"Argument {position} of {task.label} is NoDep, so nothing orders it with the writers of "
                yield possible(f"{text}`{format_view(flow.program, arg.view)}`.", [task.index, *writers], _RECORD_ORDER)
    for race in flow.accesses.block_races:
        if race.task in case.upstream_tasks and race.shares_values:
            text = f"The kernel calls of {case.label(race.task)} use the same elements, and nothing orders them."
            yield (
                shown("race", text, [race.task])
                if case.schedule_matters
                else possible(text, [race.task], "Run `check` for details.")
            )


def reused_memory(case: MismatchEvidence) -> Iterator[Candidate]:
    """Yield the uses of freed memory that could explain the wrong value. They are proven only if the values show it."""
    if not case.timing_may_matter:
        return
    flow, program = case.flow, case.flow.program
    starts, ends = _heap_ranges(flow.execution)
    inputs: dict[int, list[Access]] = {}
    for task in (program.tasks[index] for index in case.upstream_tasks):
        for position, arg in enumerate(task.args):
            if arg.view:
                inputs.setdefault(arg.view.buffer, []).append(Access(task.index, position, arg.view, arg.tag.writes))
    for access in _late_uses(flow):
        old = program.buffers[access.view.buffer]
        sharing = np.flatnonzero((starts < ends[old.index]) & (ends > starts[old.index])).tolist()
        next_occupants = [
            b
            for b in sharing
            if program.buffers[b].owner > old.owner and _came_first(flow, program.buffers[b].owner, access)
        ]
        harmed = [use for buffer in next_occupants for use in inputs.get(buffer, ())] if access.writes else []
        feeds = (
            access.arg != HOST and access.who in case.upstream_tasks
        )  # a capture gives no address for an unread heir
        harmed += (
            [access] if feeds and (next_occupants or (flow.execution.heap_reused and deviates(flow, access))) else []
        )
        at_the_end = access.writes and case.item.view is not None and case.item.view.buffer in next_occupants
        if harmed or at_the_end:
            site, name = location_of(program, access), program.buffer_name(old.index)
            text = f"{site.who} {site.does} when the ring had already given the bytes of `{name}` to another tensor."
            tasks = dict.fromkeys(use.who for use in (access, *harmed) if use.arg != HOST)
            again = [
                Access(*use, program.view_of(*use), False) for use in program.uses.get(old.index, ())[:_MOST_PAIRS]
            ]
            proven = case.schedule_matters or any(deviates(flow, use) for use in (*harmed, *again))
            yield shown("stale", text, tasks) if proven else possible(text, tasks, "Run again with a larger heap.")


def _late_uses(flow: Dataflow) -> Iterator[Access]:
    """Yield the uses of memory that may have been freed.

    In a capture, these include uses after its address was reused.
    """
    program = flow.program
    yield from (use.access for use in lifetimes_of(program).stale)
    latest: dict[int, int] = {}
    for buffer in sorted((b for b in program.buffers if b.address and b.owner != EXTERNAL), key=lambda b: b.owner):
        for task, position in program.uses.get(latest.get(buffer.address, -1), ()):
            if task >= buffer.owner:
                yield Access(
                    task, position, program.view_of(task, position), program.tasks[task].args[position].tag.writes
                )
        latest[buffer.address] = buffer.index


def _came_first(flow: Dataflow, owner: int, access: Access) -> bool:
    """Return whether the task `owner` got its memory before the access had finished."""
    trace = flow.execution.trace
    if access.arg == HOST:
        return owner < flow.program.host_accesses[access.who].tasks_before
    given = State.RUNNING if flow.program.known.times else State.WAITING
    in_time = flow.program.known.order and trace.step_of(owner, given) < trace.step_of(access.who, State.COMPLETED)
    return owner <= access.who or in_time


def _heap_ranges(execution: Execution) -> tuple[Array, Array]:
    """Return the start and end address of each buffer. A buffer that is not on a known heap gets an empty range."""
    program, addresses = execution.program, execution.trace.addresses
    starts, sizes = np.zeros((2, len(program.buffers)))
    for task in program.tasks:
        start = 0 if addresses is None else (task.ring << 48) + int(addresses[task.index])
        for buffer in (program.buffers[output] for output in task.outputs):
            if buffer.address or addresses is not None:
                starts[buffer.index], sizes[buffer.index] = buffer.address or start, buffer.nbytes
            start += buffer.nbytes
    return starts, starts + sizes
