"""Looks for a use of heap memory, after its ring had reused it, that reached a wrong value."""

from collections.abc import Iterator

import numpy as np

from simpler_nb.analysis.ordering.lifetimes import lifetimes_of
from simpler_nb.analysis.ordering.pairs import Access, location_of
from simpler_nb.analysis.ordering.screening import HOST
from simpler_nb.analysis.values.case import Case, Lead, possible, shown
from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.analysis.values.occurred import deviates
from simpler_nb.machine.execution import Execution
from simpler_nb.machine.trace import State
from simpler_nb.program.dtypes import Array
from simpler_nb.program.geometry.view import EXTERNAL

_MOST_USES = 200  # of one buffer, that are searched for proof; without proof the cause stays undecided


def stale_leads(case: Case) -> Iterator[Lead]:
    """A late use is the cause if the values show it, and otherwise a suspect."""
    if not case.timing_may_matter:
        return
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
        harmed += [access] if feeds and (heirs or (flow.execution.heap_reused and deviates(flow, access))) else []
        at_the_end = access.writes and case.item.view is not None and case.item.view.buffer in heirs
        if harmed or at_the_end:
            site, name = location_of(program, access), program.buffer_name(old.index)
            text = f"{site.who} {site.does} when the ring had already given the bytes of `{name}` to another tensor."
            tasks = dict.fromkeys(use.who for use in (access, *harmed) if use.arg != HOST)
            again = [Access(*use, program.view_of(*use), False) for use in program.uses.get(old.index, ())[:_MOST_USES]]
            proven = case.schedule_matters or any(deviates(flow, use) for use in (*harmed, *again))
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
