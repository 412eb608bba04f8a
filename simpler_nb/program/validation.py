"""What every runtime demands of a call, and the place where one runtime adds demands of its own."""

from collections.abc import Sequence
from typing import Any

from simpler_nb.program.errors import Refusal
from simpler_nb.program.geometry.view import Buffer, View, extent_of
from simpler_nb.program.kernel import Slots
from simpler_nb.program.records import COMPARISONS, Allocation, Arg, Launch, TaskKind, TaskRecord

MAX_TENSORS, MAX_SCALARS = 32, 16


class Rules:
    """What the builder needs to know of a runtime."""

    name = ""
    ring_count = 1
    retains = False  # whether edges keep their producer allocated
    records_graphs = False

    @classmethod
    def check_submit(cls, kernels: Slots | None, tensors: Sequence[Arg | Allocation], launch: Launch) -> None:
        """Raise if this runtime refuses the call outright. `kernels` is None for an alloc or dummy task."""

    @classmethod
    def check_host_access(cls, buffer: Buffer, waits: Sequence[TaskRecord]) -> None:
        """Raise if this runtime refuses the read or write outright."""


def check_arguments(kind: TaskKind, tensors: Sequence[Arg | Allocation], scalars: Sequence[Any]) -> None:
    if kind == "alloc" and (scalars or not tensors or not all(isinstance(each, Allocation) for each in tensors)):
        raise Refusal(5, f"alloc takes 1 to {MAX_TENSORS} New(...) arguments, and nothing else.")
    if len(tensors) > MAX_TENSORS or len(scalars) > MAX_SCALARS:
        limits = f"at most {MAX_TENSORS} tensors and {MAX_SCALARS} scalars; this one has {len(tensors)}"
        raise Refusal(5, f"a task takes {limits} and {len(scalars)}. Pass fewer, wider views.")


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
