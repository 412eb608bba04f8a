"""Whether a race or reused memory reached a wrong value.

A hazard that merely exists is only a suspect. It is the cause when it struck, and the values show that it did.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from msgspec.structs import replace

from simpler_nb.analysis.ordering.hazards import Conflict
from simpler_nb.analysis.ordering.lifetimes import lifetimes_of
from simpler_nb.analysis.ordering.pairs import RACE_NAMES, Access, Pair, pair_of, rule_for, site_of
from simpler_nb.analysis.ordering.screening import HOST
from simpler_nb.analysis.values.case import Case, Lead, possible, shown
from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.analysis.values.verdict import FINAL
from simpler_nb.analysis.values.writers import inputs_of
from simpler_nb.machine.dump import AFTER, BEFORE, Unknown
from simpler_nb.machine.execution import Execution
from simpler_nb.machine.trace import State
from simpler_nb.program.dtypes import Array, Mask, bits
from simpler_nb.program.geometry.elements import Canvas, fits_canvas, project, shares_element
from simpler_nb.program.geometry.view import EXTERNAL, View
from simpler_nb.program.reachability import ancestors_of
from simpler_nb.program.records import Tag
from simpler_nb.program.spelling import spell_view

_MOST_PAIRS = 200  # of the races that reach one value; one that is not settled is enough to leave it undecided
_RECORD_ORDER = "Order the two and run again, or record the swimlane and a level 2 dump in one run."


def hazard_leads(case: Case) -> Iterator[Lead]:
    known = case.flow.program.known
    if not known.edges:
        yield possible("Without deps.json, its inputs' writers and races are not known.", (), "Record deps.json.")
    elif case.schedule_matters is False and case.twins is None:
        return  # submission order has no hazards, and gives the same wrong value
    elif not case.on_its_own or known.times or not known.order:  # a modelled call is dumped as it happens
        yield from _stale_leads(case)
        yield from _race_leads(case)
        yield from _unordered_inside(case)


def dump_shows(flow: Dataflow, pair: Pair, opted_out: bool) -> bool:
    """Whether the records of the two show that they met in the wrong order."""
    earlier, later = pair.earlier, pair.later
    if not (_is_dumped(flow, earlier) and _is_dumped(flow, later) and fits_canvas(earlier.view, later.view)):
        return False
    if pair.kind == "waw":
        effects = [flow.effect((access.who, access.arg)) for access in (earlier, later)]
        if opted_out and any(effect is None for effect in effects):
            return False  # each may well write its own part
        both = project(earlier.view, effects[0], later.view) & (True if effects[1] is None else effects[1])
        if not flow.program.known.order:
            return _deviates(flow, later, both) or _deviates(flow, earlier, project(later.view, both, earlier.view))
        return _records_differ(flow, (earlier, AFTER), (later, AFTER), both) is True
    writer, reader = (earlier, later) if pair.kind == "raw" else (later, earlier)
    written = project(writer.view, flow.effect((writer.who, writer.arg)), reader.view)
    if pair.kind == "war" and flow.deviation(reader.who, reader.arg) is None:  # nothing else says what it held
        return _records_differ(flow, (writer, AFTER), (reader, BEFORE), written) is False
    return _deviates(flow, reader, written)


def _race_leads(case: Case) -> Iterator[Lead]:
    flow, program = case.flow, case.flow.program
    reaching = ((pair_of(program, c, task), c.opted_out) for c, task in _races_that_reach(case))
    pairs = ((pair, opted_out) for pair, opted_out in reaching if not _is_harmless(case, pair))
    unproven = []
    for pair, opted_out in islice(pairs, _MOST_PAIRS):
        sites = [site_of(program, access) for access in (pair.earlier, pair.later)]
        text = f"Nothing orders {sites[0].who}, which {sites[0].does}, and {sites[1].who}, which {sites[1].does}: "
        text += f"a {RACE_NAMES[pair.kind]} race."
        racers = [access.who for access in (pair.earlier, pair.later) if access.arg != HOST]
        twin_kept = _kept_there(case, pair)
        by_design = opted_out and program.known.times and twin_kept != "ordered"  # the good run has the race too
        modelled_apart = not program.known.times and twin_kept is False and _kept(flow.execution, pair) is True
        blurred = program.known.times and pair.kind == "waw" and _deviates(flow, pair.later, None)
        struck = (blurred or _kept(flow.execution, pair) is not True) and dump_shows(flow, pair, opted_out)
        if (struck and not (case.twins and by_design)) or (modelled_apart and case.twins):
            yield shown("race", f"{text} {rule_for(program, pair)}", racers)
        elif case.schedule_matters and _kept(flow.execution, pair) is not True:
            unproven.append(shown("race", f"{text} {rule_for(program, pair)}", racers))
        else:
            unproven.append(possible(text, racers, _RECORD_ORDER))
    yield from unproven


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
    """It went the way that it was submitted, as it did in the other run. On real cores, the dump must bear that out."""
    flow, kept = case.flow, _kept(case.flow.execution, pair)
    if not flow.program.known.times:
        there = _kept_there(case, pair)
        return kept is not None and kept == (there if isinstance(there, bool) else True)
    return kept is True and not _deviates(flow, pair.earlier if pair.kind == "war" else pair.later, None)


def _kept(execution: Execution, pair: Pair) -> bool | None:
    """Whether the earlier task was done before the later one had any effect; None if that is not known."""
    trace, known = execution.trace, execution.program.known
    if not known.order or min(pair.earlier.arg, pair.later.arg) < 0:
        return None
    later = execution.program.tasks[pair.later.who]
    if known.times and not np.isin([pair.earlier.who, later.index], trace.spans["task"]).all():
        return None
    at_once = not known.times and later.blocks == 1 and later.kind != "mix"  # a modelled call acts as it finishes
    begins = trace.step_of(later.index, State.COMPLETED if at_once else State.RUNNING)
    return trace.step_of(pair.earlier.who, State.COMPLETED) < begins


def _kept_there(case: Case, pair: Pair) -> bool | str | None:
    """As `_kept`, in the other run; "ordered" if edges order the two there."""
    twins = case.twins
    if twins is None or pair.later.arg < 0 or not {pair.earlier.who, pair.later.who} <= twins.tasks.keys():
        return None
    earlier, later = (replace(access, who=twins.tasks[access.who]) for access in (pair.earlier, pair.later))
    if earlier.who in ancestors_of(twins.theirs.program, later.who, earlier.who):
        return "ordered"
    return _kept(twins.theirs.execution, Pair(pair.kind, earlier, later))


def _is_dumped(flow: Dataflow, access: Access) -> bool:
    """A dump holds neither a predicate, nor what a kernel reads outside its view."""
    return access.arg >= 0 and access.view not in flow.accesses.beyond.get((access.who, access.arg), ())


def _deviates(flow: Dataflow, access: Access, where: Mask | None) -> bool:
    moved = flow.deviation(access.who, access.arg) if _is_dumped(flow, access) else None
    return moved is not None and bool((moved if where is None else moved & where).any())


def _records_differ(flow: Dataflow, one: tuple[Access, str], other: tuple[Access, str], where: Mask) -> bool | None:
    """`where` is in the second one's axes."""
    views = one[0].view, other[0].view
    first, second = (flow.execution.dump.array(access.who, access.arg, stage) for access, stage in (one, other))
    if isinstance(first, Unknown) or isinstance(second, Unknown) or not where.any():
        return None
    if (first.shape, second.shape, first.itemsize) != (views[0].shape, views[1].shape, second.itemsize):
        return None
    canvas = Canvas(views, bits(first).dtype)
    canvas[views[0]][...] = bits(first)
    return bool((canvas[views[1]] != bits(second))[where].any())


def _unordered_inside(case: Case) -> Iterator[Lead]:
    """Races that no pair of declared accesses shows: through NoDep, and among the calls of one task."""
    flow = case.flow
    for task in (flow.program.tasks[index] for index in sorted(case.feeders)):
        for position, arg in enumerate(task.args):
            if arg.tag is Tag.NO_DEP and arg.view and any(use[0] != task.index for use in flow.writers(arg.view)):
                text = f"Argument {position} of {task.label} is NoDep, so nothing orders it with the writers of "
                text += f"`{spell_view(flow.program, arg.view)}`."
                moved = flow.deviation(task.index, position)
                if moved is None or moved.any():
                    yield (
                        possible(text, [task.index], _RECORD_ORDER)
                        if moved is None
                        else shown("race", text, [task.index])
                    )
    for race in flow.accesses.block_races:
        if race.task in case.feeders and race.how != "line":
            text = f"Nothing orders the blocks or lanes of {case.label(race.task)}, which share elements."
            yield (
                shown("race", text, [race.task])
                if case.schedule_matters
                else possible(text, [race.task], "Run check().")
            )


def _stale_leads(case: Case) -> Iterator[Lead]:
    flow, program = case.flow, case.flow.program
    starts, ends = _heap_ranges(flow.execution)
    inputs: dict[int, list[Access]] = {}
    for task in (program.tasks[index] for index in case.feeders):
        for position, arg in enumerate(task.args):
            if arg.view:
                inputs.setdefault(arg.view.buffer, []).append(Access(task.index, position, arg.view, arg.tag.writes))
    for access in _late_uses(flow):
        old = program.buffers[access.view.buffer]
        sharing = np.flatnonzero((starts < ends[old.index]) & (ends > starts[old.index])).tolist()
        heirs = [
            b
            for b in sharing
            if program.buffers[b].owner > old.owner and _came_first(flow, program.buffers[b].owner, access)
        ]
        harmed = [use for buffer in heirs for use in inputs.get(buffer, ())] if access.writes else []
        feeds = access.arg != HOST and access.who in case.feeders  # a capture gives no address for an unread heir
        harmed += (
            [access] if feeds and (heirs or (flow.execution.heap_reused and _deviates(flow, access, None))) else []
        )
        at_the_end = access.writes and case.item.view is not None and case.item.view.buffer in heirs
        if harmed or at_the_end:
            site, name = site_of(program, access), program.buffer_name(old.index)
            text = f"{site.who} {site.does} when the ring had already given the bytes of `{name}` to another tensor."
            tasks = dict.fromkeys(use.who for use in (access, *harmed) if use.arg != HOST)
            again = [
                Access(*use, program.view_of(*use), False) for use in program.uses.get(old.index, ())[:_MOST_PAIRS]
            ]
            proven = case.schedule_matters or any(_deviates(flow, use, None) for use in (*harmed, *again))
            yield shown("stale", text, tasks) if proven else possible(text, tasks, "Run again with a larger heap.")


def _late_uses(flow: Dataflow) -> Iterator[Access]:
    """Those that the scopes show, and in a capture also any that was submitted after its address had been reused."""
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
    """Whether this task had been given its memory before the access was over."""
    trace = flow.execution.trace
    if access.arg == HOST:
        return owner < flow.program.host_accesses[access.who].tasks_before
    given = State.RUNNING if flow.program.known.times else State.WAITING
    in_time = flow.program.known.order and trace.step_of(owner, given) < trace.step_of(access.who, State.COMPLETED)
    return owner <= access.who or in_time


def _heap_ranges(execution: Execution) -> tuple[Array, Array]:
    """Where each buffer starts and ends, with the rings far apart; an empty range where it is not on a known heap."""
    program, addresses = execution.program, execution.trace.addresses
    starts, sizes = np.zeros((2, len(program.buffers)))
    for task in program.tasks:
        start = 0 if addresses is None else (task.ring << 48) + int(addresses[task.index])
        for buffer in (program.buffers[output] for output in task.outputs):
            if buffer.address or addresses is not None:
                starts[buffer.index], sizes[buffer.index] = buffer.address or start, buffer.nbytes
            start += buffer.nbytes
    return starts, starts + sizes
