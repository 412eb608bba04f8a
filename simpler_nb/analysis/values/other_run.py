"""Lists the values to compare between two runs: every argument of every task, even if a dump lacks it."""

from collections.abc import Callable, Container, Iterator, Mapping
from functools import partial

import numpy as np
from msgspec.structs import replace

from simpler_nb.analysis.evidence import Check, not_checked
from simpler_nb.analysis.values.dataflow import NOT_ITS_OWN, UNWRITTEN, Dataflow, Value
from simpler_nb.analysis.values.matching import RunMatching
from simpler_nb.analysis.values.verdict import FINAL, ComparedValue
from simpler_nb.backends.native.interface import is_native
from simpler_nb.model.dtypes import Array, Mask, is_poison
from simpler_nb.model.dump import AFTER, BEFORE, Record, Unknown
from simpler_nb.model.geometry.view import EXTERNAL, View
from simpler_nb.model.program import Program, Tag, TaskRecord
from simpler_nb.support.text import listing

_Sides = tuple[Value | Unknown, Array | Unknown]


def pairing_checks(matching: RunMatching) -> Iterator[Check]:
    """Yield a "not checked" for each task, result or record that only one of the two runs has."""
    sides = (
        (matching.ours, "in this run", matching.tasks.keys()),
        (matching.theirs, "in the other run", matching.paired_there),
    )
    for flow, where, paired in sides:
        if alone := [task.label for task in flow.program.tasks if task.runs_kernel and task.index not in paired]:
            yield from not_checked(f"These tasks exist only {where}: {listing(alone)}.")
        yield from not_checked(*flow.execution.dump.losses)
    for flow, other, counterpart_of, run in (
        (matching.ours, matching.theirs, matching.buffers, "this"),
        (matching.theirs, matching.ours, matching.buffers_back, "the other"),
    ):
        if matching.have_edges and (names := list(_results_apart(flow.program, other.program, counterpart_of))):
            yield from not_checked(f"Only {run} run has {listing(names)} among its outputs.")
    if matching.theirs.execution.failure:
        yield from not_checked("The other run stopped early.")
    if not (matching.ours.program.known.edges or matching.theirs.program.known.edges):
        yield from not_checked("Neither run has deps.json, so it is not known whether their dumps hold every output.")


def _results_apart(program: Program, other: Program, counterpart_of: Mapping[int, int]) -> Iterator[str]:
    """Yield the names of the external tensors that one run writes, and that the other run does not have."""
    by_host = {access.view.buffer for access in program.host_accesses.values() if access.writes}
    for index in (buffer.index for buffer in program.buffers if buffer.owner == EXTERNAL):
        if index in counterpart_of and other.buffers[counterpart_of[index]].owner == EXTERNAL:
            continue
        if index in by_host or any(program.tasks[t].args[at].tag.writes for t, at in program.uses.get(index, ())):
            yield f"`{program.buffer_name(index)}`"


def other_run_items(matching: RunMatching) -> Iterator[ComparedValue]:
    """Yield every value to compare with the other run: the tasks' arguments, and then the final values that they leave
    open.
    """
    unsettled = {buffer for move in matching.moves if move.writes for buffer in move.buffers}
    for task in matching.ours.program.tasks:
        if not task.runs_kernel or task.index not in matching.tasks:
            continue
        for item, recorded in _task_items(matching, task):
            if item.view and item.stage == AFTER and not recorded:
                unsettled.add(item.view.buffer)
            yield item
    for buffer, counterpart in matching.buffers.items():
        sides = (matching.ours, buffer, matching.tasks.keys()), (matching.theirs, counterpart, matching.paired_there)
        if buffer in unsettled or any(_records_leave_open(*side) for side in sides):
            yield _final_item(
                matching,
                matching.ours.program.buffers[buffer].whole,
                matching.theirs.program.buffers[counterpart].whole,
            )


def _task_items(matching: RunMatching, task: TaskRecord) -> Iterator[tuple[ComparedValue, bool]]:
    """Yield each argument of a task to compare, and whether both dumps recorded it.

    A task with several blocks dumps its inputs once for each block. Only the first of these records is compared.
    """
    counterpart = matching.theirs.program.tasks[matching.tasks[task.index]]
    if (
        task.index in matching.ours.execution.trace.skipped
        and counterpart.index in matching.theirs.execution.trace.skipped
    ):
        return
    dumped = matching.ours.execution.dump.of_task(task.index), matching.theirs.execution.dump.of_task(counterpart.index)
    ours, theirs = ({(r.stage == AFTER, r.arg): r for r in reversed(records)} for records in dumped)
    keys, full = (
        ours.keys() | theirs.keys(),
        matching.ours.execution.dump.level == matching.theirs.execution.dump.level == 2,
    )
    if not task.nodes:  # a replayed graph is compared through the tasks inside it
        for side in (task, counterpart):
            keys |= {(False, at) for at, arg in enumerate(side.args) if arg.tag not in (Tag.NEW, Tag.OUTPUT)}
            keys |= {(True, at) for at, arg in enumerate(side.args) if arg.tag.writes}
    for key in sorted(keys):
        (is_after, arg), record = key, ours.get(key) or theirs.get(key)
        stage, view = AFTER if is_after else BEFORE, None
        if (
            (task.is_node and task.inferred)
            or arg >= min(len(task.args), len(counterpart.args))
            or (record and not record.shape)
        ):
            sides = partial(_raw_sides, ours.get(key), theirs.get(key))
        else:
            sides, view = partial(_record_sides, matching, task.index, arg, stage), task.args[arg].view
        item = ComparedValue(task.index, arg, stage, view, "the other run", *_loaders(sides))
        yield item, key in ours and key in theirs and full


def _records_leave_open(flow: Dataflow, buffer: int, paired: Container[int]) -> bool:
    """Return whether a buffer's final value depends on more than its writers' records.

    It does if the writers race, if the orchestration writes it, or if one writer exists in only one run.
    """
    program = flow.program
    writers = [task for task, at in program.uses.get(buffer, ()) if program.tasks[task].args[at].tag is not Tag.INPUT]
    return (
        any(access.writes and access.view.buffer == buffer for access in program.host_accesses.values())
        or not all(task in paired for task in writers)
        or (len(writers) > 1 and any(conflict.kind == "waw" for conflict in flow.conflicts_by_buffer.get(buffer, ())))
    )


def _final_item(matching: RunMatching, view: View, counterpart: View) -> ComparedValue:
    buffer, writer = matching.ours.program.buffers[view.buffer], max(matching.ours.writers(view), default=(-1, -1))
    item = ComparedValue(
        *writer, FINAL, view, "the other run", *_loaders(partial(_final_sides, matching, view, counterpart))
    )
    if view.size != counterpart.size or buffer.owner != EXTERNAL or buffer.initial is not None:
        return item
    expected_anyway = matching.ours.unclaimed(view) & ~matching.theirs.unclaimed(counterpart).reshape(view.shape)
    return replace(item, expected_anyway=expected_anyway) if expected_anyway.any() else item


def _loaders(sides: Callable[[], _Sides]) -> tuple[Callable[[], Value | Unknown], Callable[[], Array | Unknown]]:
    return lambda: sides()[0], lambda: sides()[1]


def _record_sides(matching: RunMatching, task: int, arg: int, stage: str) -> _Sides:
    ours, theirs = matching.ours.record(task, arg, stage), matching.theirs.record(matching.tasks[task], arg, stage)
    if isinstance(ours, Unknown) or isinstance(theirs, Unknown):
        return ours, theirs if isinstance(theirs, Unknown) else theirs.array
    value = _without_common_poison(Value(ours.array), theirs.array)
    if (own := _own_part(matching, task, arg, stage)) is not None and own.shape == ours.array.shape:
        value = Value(ours.array, value.known_mask & own, NOT_ITS_OWN)
    return value, theirs.array


def _own_part(matching: RunMatching, task: int, arg: int, stage: str) -> Mask | None:
    """Return a mask of the elements that a task uses in either run, if unordered tasks use the rest of its argument."""
    flow, view = matching.ours, matching.ours.program.tasks[task].args[arg].view
    if view is None or not (is_native(flow.program.tasks[task]) or flow.execution.accesses):
        return None
    if not any(flow.races_on(task, view)) or (own := flow.own_elements(task, arg, stage)) is None:
        return None
    theirs = matching.theirs.own_elements(matching.tasks[task], arg, stage)
    return own | theirs if theirs is not None and theirs.shape == own.shape else own


def _final_sides(matching: RunMatching, view: View, counterpart: View) -> _Sides:
    ours, theirs = matching.ours.final(view), matching.theirs.final(counterpart)
    if view.size != counterpart.size:
        ours = Unknown("the two runs' buffers differ in size")
    if isinstance(ours, Unknown) or isinstance(theirs, Unknown):
        return ours, theirs if isinstance(theirs, Unknown) else theirs.array
    want, missing = (
        theirs.array.reshape(view.shape),
        [side for side in (ours, theirs) if side.gaps not in ("", UNWRITTEN)],
    )
    known = np.ones(view.shape, bool)
    for side in missing:
        known &= side.known_mask.reshape(view.shape)
    unwritten = matching.ours.unclaimed(view) & matching.theirs.unclaimed(counterpart).reshape(view.shape)
    gaps = UNWRITTEN if (known | unwritten).all() else next(side.gaps for side in missing if side.known is not None)
    return _without_common_poison(Value(ours.array, known, gaps), want), want


def _without_common_poison(ours: Value, theirs: Array) -> Value:
    """Leave out the elements that neither run has written. An element that only one run wrote is a real difference."""
    if ours.array.shape != theirs.shape or ours.array.dtype.kind in "iu" or not (poison := is_poison(ours.array)).any():
        return ours
    return Value(ours.array, ours.known_mask & ~(poison & is_poison(theirs)), ours.gaps or UNWRITTEN)


def _raw_sides(ours: Record | None, theirs: Record | None) -> _Sides:
    """Return the two records as they are. Scalars are compared as bits, because the dumps may give them different
    types.
    """
    if ours is None or theirs is None:
        return (Unknown("only one of the two dumps has a record of it"),) * 2
    got, want = (value if isinstance(value := r.load(), Unknown) else np.atleast_1d(value) for r in (ours, theirs))
    if not isinstance(want, Unknown) and not ours.shape and want.dtype != ours.dtype:
        want = np.frombuffer(want.tobytes().ljust(8, b"\0"), ours.dtype, count=1)
    return got if isinstance(got, Unknown) else Value(got), want
