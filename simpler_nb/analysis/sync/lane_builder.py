"""Builds a Program whose tasks are fixed to named lanes, so that the usual scheduler and debugger can run it."""

from collections.abc import Callable, Iterable, Sequence
from math import prod
from typing import Any

from simpler_nb.model.dtypes import Array, DType
from simpler_nb.model.geometry.view import EXTERNAL, Buffer, Shape
from simpler_nb.model.kernel import Kernel
from simpler_nb.model.program import Arg, EdgeRecord, Predicate, Program, SourceLine, TaskRecord
from simpler_nb.simulator.execution import Settings
from simpler_nb.simulator.policy import Hold, Policy


class LaneBuilder:
    """Collects the buffers and tasks of a Program that runs on pipes or streams."""

    def __init__(self, runtime: str, lanes: Sequence[str]) -> None:
        self._runtime, self._lanes = runtime, tuple(lanes)
        self.buffers: list[Buffer] = []
        self.tasks: list[TaskRecord] = []

    def add_buffer(self, name: str, shape: Shape, dtype: DType, initial: Array | None = None) -> Buffer:
        """Add a buffer. Without an `initial` value, it starts as poison."""
        self.buffers.append(
            Buffer(len(self.buffers), name, shape, dtype, prod(shape) * dtype.itemsize, EXTERNAL, initial)
        )
        return self.buffers[-1]

    def add_task(
        self,
        name: str,
        lane: int,
        function: Callable[..., Any] | None,
        args: Iterable[Arg],
        producers: Iterable[int],
        source: SourceLine | None,
        cost: float = 1.0,
        predicate: Predicate | None = None,
    ) -> None:
        """Add a task that runs on one lane, after its `producers`."""
        index, waits = len(self.tasks), tuple(dict.fromkeys(producers))
        task = TaskRecord(
            index=index,
            id=index,
            name=name,
            kind="aiv",
            kernels=(None, Kernel("aiv", function and (lambda *arrays: function(*arrays)), name, cost=cost), None),
            args=tuple(args),
            scalars=(),
            edges=tuple(EdgeRecord(producer, index, -1, "explicit", False) for producer in waits),
            producers=waits,
            retained=(),
            outputs=(),
            scope=0,
            manual=False,
            source=source,
            predicate=predicate,
            lane=lane,
        )
        self.tasks.append(task)

    def program(self) -> Program:
        """Return the Program that has been built."""
        return Program(self._runtime, tuple(self.tasks), tuple(self.tasks), tuple(self.buffers), lanes=self._lanes)


def overtaking(first: int, second: int) -> Settings:
    """Return the schedule in which task `second` runs before task `first`, if the edges allow it."""
    return Settings(policy=Policy(holds=(Hold(first, until_task=second),)))


def copy_into(*arrays: Array) -> None:
    """Copy each array in the second half of the arguments into the matching array in the first half."""
    for target, source in zip(arrays, arrays[len(arrays) // 2 :], strict=False):
        target[...] = source
