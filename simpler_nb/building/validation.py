"""The checks that a runtime makes of each call, before anything changes."""

from collections.abc import Sequence
from typing import Any

from simpler_nb.model.errors import Refusal
from simpler_nb.model.geometry.view import EXTERNAL, Buffer, View, extent_of
from simpler_nb.model.kernel import NO_KERNELS, Slots
from simpler_nb.model.labels import located
from simpler_nb.model.program import COMPARISONS, Allocation, Arg, Launch, TaskKind, TaskRecord
from simpler_nb.targets.target import Limits, Runtime


def check_arguments(
    limits: Limits, kind: TaskKind, tensors: Sequence[Arg | Allocation], scalars: Sequence[Any]
) -> None:
    if kind == "alloc" and (scalars or not tensors or not all(isinstance(each, Allocation) for each in tensors)):
        raise Refusal(5, f"alloc takes 1 to {limits.tensors} New(...) arguments, and nothing else.")
    if len(tensors) > limits.tensors or len(scalars) > limits.scalars:
        most = f"at most {limits.tensors} tensors and {limits.scalars} scalars; this one has {len(tensors)}"
        raise Refusal(5, f"a task takes {most} and {len(scalars)}. Pass fewer, wider views.")


def check_kernels(limits: Limits, runtime: Runtime, kernels: Slots, blocks: int) -> None:
    """Refuse a kernel task that has no kernel, no block, or too many blocks."""
    if runtime.builds_first:
        if not 1 <= blocks * (3 - kernels.count(None)) <= limits.blocks:
            raise Refusal(5, f"a task needs a kernel and a block, and at most {limits.blocks} blocks times lanes.")
    elif kernels == NO_KERNELS:
        raise ValueError("A Mix needs at least one kernel. For a task without one, use g.dummy().")
    elif not 1 <= blocks <= limits.blocks:
        raise ValueError(f"blocks must be from 1 to {limits.blocks}; got {blocks}.")


def check_features(name: str, runtime: Runtime, tensors: Sequence[Arg | Allocation], launch: Launch) -> None:
    """Refuse an option that the runtime of this name does not have."""
    if not runtime.has_fills and any(isinstance(each, Allocation) and each.fill is not None for each in tensors):
        raise ValueError(f"{name} has no initial values (fill=). Fill the tensor in a kernel.")
    if not runtime.retains and not all(retain for _, retain in launch.after):
        raise ValueError(f"{name} has no wait-only dependencies (after_wait=). Use after=.")


def check_access_before_run(name: str, buffer: Buffer, waits: Sequence[TaskRecord]) -> None:
    """Refuse a read or write that needs a task to have run, on a runtime that builds its whole graph first."""
    if unfinished := [task for task in waits if task.kind != "alloc"]:
        raise Refusal(
            8,
            f"this access waits for {located(unfinished[0])}, but {name} runs no task until the whole "
            "graph is built. Read or write only external tensors that no task has written.",
        )
    if buffer.owner != EXTERNAL:
        raise Refusal(5, f"{name} can read and write only external tensors.")


def check_launch(launch: Launch, arguments: int, tasks: int, buffers: Sequence[Buffer]) -> None:
    if not all(0 <= task < tasks for task, _ in launch.after):
        raise ValueError("A dependency must be a task that was submitted earlier.")
    if not all(0 <= mark < arguments for mark in launch.dump_marks):
        raise Refusal(5, f"dump={list(launch.dump_marks)} must list positions of this task's {arguments} arguments.")
    if predicate := launch.predicate:
        check_view(predicate.view, buffers)
        if predicate.operator not in COMPARISONS:
            raise ValueError(f"A predicate's operator is one of {' '.join(COMPARISONS)}; got {predicate.operator!r}.")


def check_view(view: View | None, buffers: Sequence[Buffer]) -> None:
    if view is None or not 0 <= view.buffer < len(buffers):
        raise ValueError("A tensor must be a view of one of this program's buffers.")
    end, nbytes = (view.offset + extent_of(view.shape, view.strides)) * view.dtype.itemsize, buffers[view.buffer].nbytes
    if view.offset < 0 or (end > nbytes and view.size):
        raise ValueError(f"A view of shape {view.shape} ends at byte {end:,} of a buffer that has {nbytes:,}.")
