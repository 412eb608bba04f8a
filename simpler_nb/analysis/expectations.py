"""Lists what to compare, for each kind of golden: arrays, submission order, another run, or trusted functions."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache, partial
from typing import TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.analysis.dataflow import Dataflow, Value
from simpler_nb.analysis.verdict import FINAL, Item
from simpler_nb.machine.calls import invoke
from simpler_nb.machine.dump import AFTER, BEFORE, Record, Unknown
from simpler_nb.machine.execution import Execution
from simpler_nb.machine.reference import Reference
from simpler_nb.machine.replay import dumped_arguments
from simpler_nb.machine.trace import NEVER, State
from simpler_nb.program.dtypes import Array, is_poison
from simpler_nb.program.kernel import Kernel
from simpler_nb.program.records import Program, Tag, Task
from simpler_nb.program.view import View

Loaded = TypeVar("Loaded")


class Golden(Struct, frozen=True):
    """An expected array for a view's final value, or for a (task, argument); `target` is Unknown if it has neither."""

    target: View | tuple[int, int] | Unknown
    array: Array
    name: str | None = None


def golden_items(flow: Dataflow, goldens: list[Golden]) -> Iterator[Item]:
    for golden in goldens:
        target, want = golden.target, partial(_itself, golden.array)
        if isinstance(target, Unknown):
            yield Item(-1, -1, FINAL, None, "golden", partial(_itself, target), want, golden.name)
        elif isinstance(target, View):
            task, arg = max(flow.writers(target), default=(-1, -1))
            yield Item(task, arg, FINAL, target, "golden", partial(flow.final, target), want, golden.name)
        else:
            argument = flow.program.tasks[target[0]].args[target[1]]
            stage = BEFORE if argument.tag is Tag.INPUT else AFTER
            yield Item(*target, stage, argument.view, "golden", partial(flow.record, *target, stage), want, golden.name)


def submission_order_items(flow: Dataflow, reference: Reference) -> Iterator[Item]:
    """Every output of every task that completed, and what each buffer that is written again ends up holding."""
    program, execution, intended = flow.program, flow.execution, reference.dump
    completed = execution.trace.milestones[State.COMPLETED - 1] != NEVER
    last_writes: dict[int, tuple[int, int]] = {}
    shown: set[int] = set()  # buffers whose only write has a record
    for task in program.tasks:
        if not task.runs_kernel:
            continue
        dumped = execution.dump.level == 2 and completed[task.index] and task.index not in execution.trace.skipped
        recorded = {r.arg for r in execution.dump.of_task(task.index) if r.stage == AFTER} if dumped else ()
        for position, arg in enumerate(task.args):
            if arg.view is None or arg.tag is Tag.INPUT:
                continue
            last_writes[arg.view.buffer] = (task.index, position)
            (shown.add if arg.tag is Tag.NEW and position in recorded else shown.discard)(arg.view.buffer)
            if position in recorded and (not task.predicate or intended.of_task(task.index)):
                got = partial(flow.record, task.index, position, AFTER)
                want = partial(intended.array, task.index, position, AFTER)
                yield Item(task.index, position, AFTER, arg.view, "submission order", got, want)
    if execution.failure or reference.failure:
        return
    shown -= {access.view.buffer for access in program.host_accesses.values() if access.writes}
    for buffer, use in last_writes.items():
        if buffer not in shown:
            whole = program.buffers[buffer].whole
            yield Item(
                *use, FINAL, whole, "submission order", partial(flow.final, whole), partial(_final, reference, whole)
            )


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
    """Every record on either side. Of an SPMD task's repeated inputs, only the first is comparable."""
    for task in flow.program.tasks:
        sides = (
            flow.execution.dump.of_task(task.index),
            other.dump.of_task(matched[task.index]) if task.index in matched else [],
        )
        ours, theirs = ({(r.node or 0, r.stage == AFTER, r.arg): r for r in reversed(records)} for records in sides)
        for key in sorted(ours.keys() | theirs.keys()):
            record = ours.get(key) or theirs[key]
            argument = (
                task.args[record.arg] if record.shape and record.arg < len(task.args) and not record.node else None
            )
            if task.blocks > 1 and record.stage == BEFORE and argument and argument.tag is not Tag.INPUT:
                continue  # it shows whichever blocks had run by then
            got = (
                partial(flow.record, task.index, record.arg, record.stage)
                if argument
                else partial(_value, ours.get(key))
            )
            want = partial(_array, theirs.get(key))
            yield Item(
                task.index, record.arg, record.stage, argument.view if argument else None, "the other run", got, want
            )


def edge_changes(ours: Program, theirs: Program, matched: Mapping[int, int]) -> list[str]:
    if not (ours.edges_known and theirs.edges_known):
        return []
    changes, back = [], {other: task for task, other in matched.items()}
    for task, other in matched.items():
        here = {producer for producer in ours.tasks[task].producers if producer in matched}
        there = {back[producer] for producer in theirs.tasks[other].producers if producer in back}
        for producers, side in ((there - here, "is missing here"), (here - there, "is only here")):
            changes += [f"The edge {ours.tasks[p].label} → {ours.tasks[task].label} {side}." for p in sorted(producers)]
    return changes


def reference_items(flow: Dataflow, trusted: Mapping[Kernel, Kernel]) -> Iterator[Item]:
    program, dump = flow.program, flow.execution.dump

    @lru_cache(maxsize=1)  # items are compared task by task
    def outputs(index: int) -> list[Array] | Unknown:
        return _trusted_outputs(flow.execution, program.tasks[index], trusted)

    def want(index: int, position: int) -> Array | Unknown:
        arrays = outputs(index)
        return arrays if isinstance(arrays, Unknown) else arrays[position]

    def got(index: int, position: int) -> Value | Unknown:
        value, expected = dump.array(index, position, AFTER), want(index, position)
        if isinstance(value, Unknown) or isinstance(expected, Unknown):
            return value if isinstance(value, Unknown) else Value(value)
        unwritten = is_poison(expected)
        return (
            Value(value, ~unwritten, "the reference function does not write them") if unwritten.any() else Value(value)
        )

    for task in program.tasks:
        if (
            any(kernel in trusted for kernel in task.kernels if kernel)
            and task.index not in flow.execution.trace.skipped
        ):
            for position, arg in enumerate(task.args):
                if arg.tag.writes:
                    loaders = partial(got, task.index, position), partial(want, task.index, position)
                    yield Item(task.index, position, AFTER, arg.view, "reference function", *loaders)


def _trusted_outputs(execution: Execution, task: Task, trusted: Mapping[Kernel, Kernel]) -> list[Array] | Unknown:
    """A trusted function writes its outputs as a kernel does, or returns them in order."""
    arguments = dumped_arguments(execution.program, execution.dump, task)
    if isinstance(arguments, Unknown):
        return arguments
    arrays, scalars = arguments
    lanes = [(trusted.get(kernel, kernel), int(slot == 2)) for slot, kernel in enumerate(task.kernels) if kernel]
    if any(kernel.function is None for kernel, _ in lanes):
        return Unknown("one of its kernels has no reference function")
    written = [array for array, arg in zip(arrays, task.args, strict=True) if arg.tag.writes]
    inputs = [array for array, arg in zip(arrays, task.args, strict=True) if arg.tag not in (Tag.NEW, Tag.OUTPUT)]
    for block in range(task.blocks):
        for kernel, lane in lanes:
            given = arrays if kernel.fits(len(arrays) + len(scalars)) else inputs
            kernel.check_fits(len(given), len(scalars))
            result = invoke(replace(task, scalars=tuple(scalars)), kernel, given, block, lane)
            results = () if result is None else result if isinstance(result, tuple) else (result,)
            for array, returned in zip(written, results, strict=False):
                array[...] = returned
        if not any(kernel.takes_block for kernel, _ in lanes):
            break
    return arrays


def _itself(value: Loaded) -> Loaded:
    return value


def _final(reference: Reference, view: View) -> Array | Unknown:
    value = reference.dump.final(view)
    assert value is not None
    return value


def _array(record: Record | None) -> Array | Unknown:
    value = record.load() if record else Unknown("only one of the two dumps has a record of it")
    return value if isinstance(value, Unknown) else np.atleast_1d(value)


def _value(record: Record | None) -> Value | Unknown:
    array = _array(record)
    return array if isinstance(array, Unknown) else Value(array)
