"""Decides from a run's order and dump whether a race really happened in it.

Both `check` and `compare` use this module.
"""

import numpy as np

from simpler_nb.analysis.ordering.pairs import Access, Pair
from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.model.dtypes import Mask, bits
from simpler_nb.model.dump import AFTER, BEFORE, Unknown
from simpler_nb.model.geometry.elements import Canvas, fits_canvas, project
from simpler_nb.model.trace import State
from simpler_nb.simulator.execution import Execution


def race_occurred(flow: Dataflow, pair: Pair, opted_out: bool) -> bool:
    """Return whether the run's records show that two unordered accesses happened in the wrong order.

    `opted_out` says that the user turned off automatic edges for the pair, perhaps because each task uses only its own
    part.
    """
    if flow.execution.dump.distrust:
        return False
    # On real cores the dump is not taken at the instant of the call, so its evidence outweighs the recorded times.
    overwritten = flow.program.known.times and pair.kind == "waw" and deviates(flow, pair.later)
    return (overwritten or ran_in_order(flow.execution, pair) is not True) and _dump_shows(flow, pair, opted_out)


def ran_in_order(execution: Execution, pair: Pair) -> bool | None:
    """Return whether the earlier task finished before the later one had any effect, or None if that is not known."""
    trace, known = execution.trace, execution.program.known
    if not known.order or min(pair.earlier.arg, pair.later.arg) < 0:
        return None
    later = execution.program.tasks[pair.later.who]
    if known.times and not np.isin([pair.earlier.who, later.index], trace.spans["task"]).all():
        return None
    at_once = not known.times and later.blocks == 1 and later.kind != "mix"  # a modelled call acts as it finishes
    begins = trace.step_of(later.index, State.COMPLETED if at_once else State.RUNNING)
    return trace.step_of(pair.earlier.who, State.COMPLETED) < begins


def deviates(flow: Dataflow, access: Access, where: Mask | None = None) -> bool:
    """Return whether a task was given other values than its writers left, in the elements `where` or in any."""
    moved = flow.deviation(access.who, access.arg) if _is_dumped(flow, access) else None
    return moved is not None and bool((moved if where is None else moved & where).any())


def _dump_shows(flow: Dataflow, pair: Pair, opted_out: bool) -> bool:
    """Return whether the dumped values of two accesses show that they happened in the wrong order."""
    earlier, later = pair.earlier, pair.later
    if not (_is_dumped(flow, earlier) and _is_dumped(flow, later) and fits_canvas(earlier.view, later.view)):
        return False
    if pair.kind == "waw":
        effects = [flow.effect((access.who, access.arg)) for access in (earlier, later)]
        if opted_out and any(effect is None for effect in effects):
            return False  # each may well write its own part
        both = project(earlier.view, effects[0], later.view) & (True if effects[1] is None else effects[1])
        if not flow.program.known.order:
            return deviates(flow, later, both) or deviates(flow, earlier, project(later.view, both, earlier.view))
        return _records_differ(flow, (earlier, AFTER), (later, AFTER), both) is True
    writer, reader = (earlier, later) if pair.kind == "raw" else (later, earlier)
    written = project(writer.view, flow.effect((writer.who, writer.arg)), reader.view)
    if pair.kind == "war" and flow.deviation(reader.who, reader.arg) is None:  # nothing else says what it held
        return _records_differ(flow, (writer, AFTER), (reader, BEFORE), written) is False
    return deviates(flow, reader, written)


def _is_dumped(flow: Dataflow, access: Access) -> bool:
    """Whether a dump has the elements of this access. A dump has only the views that are a task's arguments."""
    return access.arg >= 0 and access.view not in flow.accesses.beyond.get((access.who, access.arg), ())


def _records_differ(flow: Dataflow, one: tuple[Access, str], other: tuple[Access, str], where: Mask) -> bool | None:
    """Return whether two records differ in the elements `where` of the second, or None if either record is missing."""
    views = one[0].view, other[0].view
    first, second = (flow.execution.dump.array(access.who, access.arg, stage) for access, stage in (one, other))
    if isinstance(first, Unknown) or isinstance(second, Unknown) or not where.any():
        return None
    if (first.shape, second.shape, first.itemsize) != (views[0].shape, views[1].shape, second.itemsize):
        return None
    canvas = Canvas(views, bits(first).dtype)
    canvas[views[0]][...] = bits(first)
    return bool((canvas[views[1]] != bits(second))[where].any())
