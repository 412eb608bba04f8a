"""What to compare with another run: every argument of every task, whether or not either dump holds it."""

from collections.abc import Callable, Container, Iterator, Mapping
from functools import partial

import numpy as np
from msgspec.structs import replace

from simpler_nb.analysis.evidence import Obligation, unseen
from simpler_nb.analysis.values.dataflow import UNWRITTEN, Dataflow, Value
from simpler_nb.analysis.values.matching import Twins
from simpler_nb.analysis.values.verdict import FINAL, Item
from simpler_nb.model.dtypes import Array, is_poison
from simpler_nb.model.dump import AFTER, BEFORE, Record, Unknown
from simpler_nb.model.geometry.view import EXTERNAL, View
from simpler_nb.model.program import Program, Tag, TaskRecord
from simpler_nb.support.text import listing

_Sides = tuple[Value | Unknown, Array | Unknown]


def pairing_obligations(twins: Twins) -> Iterator[Obligation]:
    """Every task of either run must be known, and have a twin."""
    sides = (twins.ours, "here", twins.tasks.keys()), (twins.theirs, "in the other run", twins.paired_there)
    for flow, where, paired in sides:
        if alone := [task.label for task in flow.program.tasks if task.runs_kernel and task.index not in paired]:
            yield from unseen(f"Only {where}: {listing(alone)}.")
        yield from unseen(*flow.execution.dump.losses)
    for flow, other, twin_of, run in (
        (twins.ours, twins.theirs, twins.buffers, "this"),
        (twins.theirs, twins.ours, twins.buffers_back, "the other"),
    ):
        if twins.have_edges and (names := list(_results_apart(flow.program, other.program, twin_of))):
            yield from unseen(f"Only {run} run has {listing(names)} among the caller's tensors that it writes.")
    if twins.theirs.execution.failure:
        yield from unseen("The other run stopped early.")
    if not (twins.ours.program.known.edges or twins.theirs.program.known.edges):
        yield from unseen("Neither run has deps.json, so it is not known whether their dumps hold every output.")


def _results_apart(program: Program, other: Program, twin_of: Mapping[int, int]) -> Iterator[str]:
    """The external tensors that one run writes, and that are not external tensors of the other."""
    by_host = {access.view.buffer for access in program.host_accesses.values() if access.writes}
    for index in (buffer.index for buffer in program.buffers if buffer.owner == EXTERNAL):
        if index in twin_of and other.buffers[twin_of[index]].owner == EXTERNAL:
            continue
        if index in by_host or any(program.tasks[t].args[at].tag.writes for t, at in program.uses.get(index, ())):
            yield f"`{program.buffer_name(index)}`"


def other_run_items(twins: Twins) -> Iterator[Item]:
    unsettled = {buffer for move in twins.moves if move.writes for buffer in move.buffers}
    for task in twins.ours.program.tasks:
        for item, recorded in _task_items(twins, task) if task.runs_kernel and task.index in twins.tasks else ():
            unsettled |= {item.view.buffer} if item.view and item.stage == AFTER and not recorded else set()
            yield item
    for buffer, twin in twins.buffers.items():
        sides = (twins.ours, buffer, twins.tasks.keys()), (twins.theirs, twin, twins.paired_there)
        if buffer in unsettled or any(_records_leave_open(*side) for side in sides):
            yield _final_item(twins, twins.ours.program.buffers[buffer].whole, twins.theirs.program.buffers[twin].whole)


def _task_items(twins: Twins, task: TaskRecord) -> Iterator[tuple[Item, bool]]:
    """Each with whether both dumps have its record. Of an SPMD task's repeated inputs, only the first is comparable."""
    twin = twins.theirs.program.tasks[twins.tasks[task.index]]
    if task.index in twins.ours.execution.trace.skipped and twin.index in twins.theirs.execution.trace.skipped:
        return
    dumped = twins.ours.execution.dump.of_task(task.index), twins.theirs.execution.dump.of_task(twin.index)
    ours, theirs = ({(r.stage == AFTER, r.arg): r for r in reversed(records)} for records in dumped)
    keys, full = ours.keys() | theirs.keys(), twins.ours.execution.dump.level == twins.theirs.execution.dump.level == 2
    for side in (task, twin) if not task.nodes else ():  # a replayed graph's nodes stand for it
        keys |= {(False, at) for at, arg in enumerate(side.args) if arg.tag not in (Tag.NEW, Tag.OUTPUT)}
        keys |= {(True, at) for at, arg in enumerate(side.args) if arg.tag.writes}
    for key in sorted(keys):
        (is_after, arg), record = key, ours.get(key) or theirs.get(key)
        stage, view = AFTER if is_after else BEFORE, None
        if (
            (task.is_node and task.inferred)
            or arg >= min(len(task.args), len(twin.args))
            or (record and not record.shape)
        ):
            sides = partial(_raw_sides, ours.get(key), theirs.get(key))
        else:
            sides, view = partial(_record_sides, twins, task.index, arg, stage), task.args[arg].view
        item = Item(task.index, arg, stage, view, "the other run", *_loaders(sides))
        yield item, key in ours and key in theirs and full


def _records_leave_open(flow: Dataflow, buffer: int, paired: Container[int]) -> bool:
    """Whether its end depends on more than its writers' records: on their order, on the host, or on a lone task."""
    program = flow.program
    writers = [task for task, at in program.uses.get(buffer, ()) if program.tasks[task].args[at].tag is not Tag.INPUT]
    return (
        any(access.writes and access.view.buffer == buffer for access in program.host_accesses.values())
        or not all(task in paired for task in writers)
        or (len(writers) > 1 and any(conflict.kind == "waw" for conflict in flow.conflicts_by_buffer.get(buffer, ())))
    )


def _final_item(twins: Twins, view: View, twin: View) -> Item:
    buffer, writer = twins.ours.program.buffers[view.buffer], max(twins.ours.writers(view), default=(-1, -1))
    item = Item(*writer, FINAL, view, "the other run", *_loaders(partial(_final_sides, twins, view, twin)))
    if view.size != twin.size or buffer.owner != EXTERNAL or buffer.initial is not None:
        return item
    owed = twins.ours.unclaimed(view) & ~twins.theirs.unclaimed(twin).reshape(view.shape)
    return replace(item, owed=owed) if owed.any() else item


def _loaders(sides: Callable[[], _Sides]) -> tuple[Callable[[], Value | Unknown], Callable[[], Array | Unknown]]:
    return lambda: sides()[0], lambda: sides()[1]


def _record_sides(twins: Twins, task: int, arg: int, stage: str) -> _Sides:
    ours, theirs = twins.ours.record(task, arg, stage), twins.theirs.record(twins.tasks[task], arg, stage)
    if isinstance(ours, Unknown) or isinstance(theirs, Unknown):
        return ours, theirs if isinstance(theirs, Unknown) else theirs.array
    return _without_common_poison(Value(ours.array), theirs.array), theirs.array


def _final_sides(twins: Twins, view: View, twin: View) -> _Sides:
    ours, theirs = twins.ours.final(view), twins.theirs.final(twin)
    if view.size != twin.size:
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
    unwritten = twins.ours.unclaimed(view) & twins.theirs.unclaimed(twin).reshape(view.shape)
    gaps = UNWRITTEN if (known | unwritten).all() else next(side.gaps for side in missing if side.known is not None)
    return _without_common_poison(Value(ours.array, known, gaps), want), want


def _without_common_poison(ours: Value, theirs: Array) -> Value:
    """What neither run has written is evidence of nothing. What only one of them has written is a difference."""
    if ours.array.shape != theirs.shape or ours.array.dtype.kind in "iu" or not (poison := is_poison(ours.array)).any():
        return ours
    return Value(ours.array, ours.known_mask & ~(poison & is_poison(theirs)), ours.gaps or UNWRITTEN)


def _raw_sides(ours: Record | None, theirs: Record | None) -> _Sides:
    """A scalar is a slot of bits, which each dump may label with another type."""
    if ours is None or theirs is None:
        return (Unknown("only one of the two dumps has a record of it"),) * 2
    got, want = (value if isinstance(value := r.load(), Unknown) else np.atleast_1d(value) for r in (ours, theirs))
    if not isinstance(want, Unknown) and not ours.shape and want.dtype != ours.dtype:
        want = np.frombuffer(want.tobytes().ljust(8, b"\0"), ours.dtype, count=1)
    return got if isinstance(got, Unknown) else Value(got), want
