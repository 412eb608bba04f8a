"""Lists the values to compare with golden arrays, or with the same Program run in submission order."""

from collections.abc import Iterator
from functools import partial

from msgspec import Struct

from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.analysis.values.verdict import FINAL, ComparedValue
from simpler_nb.backends.backend import Backend
from simpler_nb.model.dtypes import Array
from simpler_nb.model.dump import AFTER, BEFORE, Unknown
from simpler_nb.model.geometry.view import View
from simpler_nb.model.program import Tag
from simpler_nb.model.trace import NEVER, State


class Golden(Struct, frozen=True):
    """One expected array.

    `target` is a view, for its final value, or a (task, argument) pair, or Unknown if none fits.
    """

    target: View | tuple[int, int] | Unknown
    array: Array
    name: str | None = None


class Goldens(Struct, frozen=True):
    """A set of expected arrays, with the `inputs` that they were computed from if those were given too."""

    expected: list[Golden]
    inputs: list[Array] = []


def golden_item(flow: Dataflow, golden: Golden) -> ComparedValue:
    """Pair a golden array with the value in the run that it describes."""
    target, want = golden.target, lambda: golden.array
    if isinstance(target, Unknown):
        return ComparedValue(-1, -1, FINAL, None, "golden", lambda: target, want, golden.name)
    if isinstance(target, View):
        task, arg = max(flow.writers(target), default=(-1, -1))
        return ComparedValue(task, arg, FINAL, target, "golden", partial(flow.final, target), want, golden.name)
    argument = flow.program.tasks[target[0]].args[target[1]]
    stage = BEFORE if argument.tag is Tag.INPUT else AFTER
    return ComparedValue(
        *target, stage, argument.view, "golden", partial(flow.record, *target, stage), want, golden.name
    )


def submission_order_items(flow: Dataflow, backend: Backend) -> Iterator[ComparedValue]:
    """Yield the values to compare with submission order: each task's outputs, and the final value of
    rewritten buffers.
    """
    program, execution, intended = flow.program, flow.execution, backend.reference().dump
    completed = execution.trace.milestones[State.COMPLETED - 1] != NEVER
    last_writes: dict[int, tuple[int, int]] = {}
    shown: set[int] = set()  # buffers whose only write has a record
    for task in program.tasks:
        if not task.runs_kernel:
            continue
        dumped = execution.dump.level == 2 and completed[task.index] and task.index not in execution.trace.skipped
        recorded = {r.arg for r in execution.dump.of_task(task.index) if r.stage == AFTER} if dumped else ()
        for position, arg in enumerate(task.args):
            if arg.view is None or arg.tag is Tag.INPUT or program.buffers[arg.view.buffer].window:
                continue
            last_writes[arg.view.buffer] = (task.index, position)
            (shown.add if arg.tag is Tag.NEW and position in recorded else shown.discard)(arg.view.buffer)
            is_comparable = position in recorded and not flow.is_shared(task.index, arg.view)
            if is_comparable and (not task.predicate or intended.of_task(task.index)):
                got = partial(flow.record, task.index, position, AFTER)
                want = partial(intended.array, task.index, position, AFTER)
                yield ComparedValue(task.index, position, AFTER, arg.view, "submission order", got, want)
    if execution.failure or backend.reference().failure:
        return
    shown -= {access.view.buffer for access in program.host_accesses.values() if access.writes}
    for buffer, use in last_writes.items():
        if buffer not in shown:
            whole = program.buffers[buffer].whole
            yield ComparedValue(
                *use, FINAL, whole, "submission order", partial(flow.final, whole), partial(_final, backend, whole)
            )


def _final(backend: Backend, view: View) -> Array | Unknown:
    value = backend.reference().dump.final(view)
    assert value is not None
    return value
