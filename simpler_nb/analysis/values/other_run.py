"""What to compare with another run. Its tasks are matched by kernel and occurrence, never by id or address."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache, partial

import numpy as np

from simpler_nb.analysis.values.dataflow import Dataflow, Value
from simpler_nb.analysis.values.verdict import FINAL, Item
from simpler_nb.machine.dump import AFTER, BEFORE, Record, Unknown
from simpler_nb.machine.execution import Execution
from simpler_nb.program.dtypes import Array
from simpler_nb.program.geometry.view import View
from simpler_nb.program.records import Program, Tag, TaskRecord


def matched_tasks(ours: Program, theirs: Program) -> dict[int, int]:
    """The nth task of each kernel goes with the other Program's nth. Kernels go by name if the names agree."""
    by_name = {kernel.name for kernel in ours.func_ids} & {kernel.name for kernel in theirs.func_ids}

    def occurrences(program: Program) -> dict[tuple[object, int], int]:
        seen: Counter[object] = Counter()
        found: dict[tuple[object, int], int] = {}
        for task in program.tasks:
            ids = tuple(program.func_ids[kernel] for kernel in task.kernels if kernel)
            kernel = task.kernel_name if by_name or not ids else ids
            found[kernel, seen[kernel]] = task.index
            seen[kernel] += 1
        return found

    others = occurrences(theirs)
    return {task: others[key] for key, task in occurrences(ours).items() if key in others}


def other_run_items(flow: Dataflow, other: Execution, matched: Mapping[int, int]) -> Iterator[Item]:
    for task in flow.program.tasks:
        yield from _record_items(flow, task, other.dump.of_task(matched[task.index]) if task.index in matched else [])
    if flow.program.known.edges and other.program.known.edges:
        yield from _final_items(flow, Dataflow(other), matched)


def edge_changes(ours: Program, theirs: Program, matched: Mapping[int, int]) -> list[str]:
    if not (ours.known.edges and theirs.known.edges):
        return []
    changes, back = [], {other: task for task, other in matched.items()}
    for task, other in matched.items():
        here = {producer for producer in ours.tasks[task].producers if producer in matched}
        there = {back[producer] for producer in theirs.tasks[other].producers if producer in back}
        for producers, side in ((there - here, "is missing here"), (here - there, "is only here")):
            changes += [f"The edge {ours.tasks[p].label} → {ours.tasks[task].label} {side}." for p in sorted(producers)]
    return changes


def _record_items(flow: Dataflow, task: TaskRecord, their_records: list[Record]) -> Iterator[Item]:
    """Every record on either side. Of an SPMD task's repeated inputs, only the first is comparable."""
    sides = flow.execution.dump.of_task(task.index), their_records
    ours, theirs = ({(r.node or 0, r.stage == AFTER, r.arg): r for r in reversed(records)} for records in sides)
    for key in sorted(ours.keys() | theirs.keys()):
        record = ours.get(key) or theirs[key]
        place, want = (task.index, record.arg, record.stage), partial(_loaded, theirs.get(key), record)
        if not record.shape or record.arg >= len(task.args) or record.node:
            yield Item(*place, None, "the other run", partial(Value.of, partial(_loaded, ours.get(key), record)), want)
        elif task.blocks == 1 or record.stage != BEFORE or task.args[record.arg].tag is Tag.INPUT:
            yield Item(*place, task.args[record.arg].view, "the other run", partial(flow.record, *place), want)


def _final_items(flow: Dataflow, other: Dataflow, matched: Mapping[int, int]) -> Iterator[Item]:
    """The buffers whose end the records do not settle: with unordered writers, host writes, or writes that moved."""
    program, unsettled = flow.program, dict[int, int]()
    host_written = [{a.view.buffer for a in side.program.host_accesses.values() if a.writes} for side in (flow, other)]
    for task, twin in matched.items():
        for mine, theirs in zip(program.tasks[task].args, other.program.tasks[twin].args, strict=False):
            if mine.view is None or theirs.view is None or mine.view.buffer in unsettled:
                continue
            sides = zip((flow, other), (mine.view.buffer, theirs.view.buffer), host_written, strict=True)
            moved = mine.tag.writes and (mine.view.offset, mine.view.strides) != (
                theirs.view.offset,
                theirs.view.strides,
            )
            if moved or any(buffer in written or _has_racing_writers(side, buffer) for side, buffer, written in sides):
                unsettled[mine.view.buffer] = theirs.view.buffer
    finals = lru_cache(maxsize=1)(partial(_finals, flow, other))

    def got(view: View, twin: View) -> Value | Unknown:
        return finals(view, twin)[0]

    def want(view: View, twin: View) -> Array | Unknown:
        return finals(view, twin)[1]

    for buffer, twin in unsettled.items():
        views = program.buffers[buffer].whole, other.program.buffers[twin].whole
        last_writer = max(flow.writers(views[0]), default=(-1, -1))
        yield Item(*last_writer, FINAL, views[0], "the other run", partial(got, *views), partial(want, *views))


def _has_racing_writers(flow: Dataflow, buffer: int) -> bool:
    return any(conflict.kind == "waw" for conflict in flow.conflicts_by_buffer.get(buffer, ()))


def _finals(flow: Dataflow, other: Dataflow, view: View, twin: View) -> tuple[Value | Unknown, Array | Unknown]:
    ours, theirs = flow.final(view), other.final(twin)
    if view.size != twin.size:
        ours = Unknown("the two runs' buffers differ in size")
    if isinstance(ours, Unknown) or isinstance(theirs, Unknown):
        return ours, theirs if isinstance(theirs, Unknown) else theirs.array
    known = [np.ones(view.shape, bool) if v.known is None else v.known.reshape(view.shape) for v in (ours, theirs)]
    if not (known[0] & known[1]).any():
        return Unknown(ours.gaps or theirs.gaps), theirs.array
    return Value(ours.array, known[0] & known[1], ours.gaps or theirs.gaps), theirs.array.reshape(view.shape)


def _loaded(record: Record | None, like: Record) -> Array | Unknown:
    """A scalar is a slot of bits, which each dump may label with another type."""
    value = record.load() if record else Unknown("only one of the two dumps has a record of it")
    if isinstance(value, Unknown):
        return value
    array = np.atleast_1d(value)
    if like.shape or array.dtype == like.dtype:
        return array
    return np.frombuffer(array.tobytes().ljust(8, b"\0"), like.dtype, count=1)
