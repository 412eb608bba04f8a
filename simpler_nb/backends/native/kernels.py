"""A compiled C++ kernel, as the function of an ordinary Kernel."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from simpler_nb.backends.native.instruction_traces import Recording, pattern_of
from simpler_nb.backends.native.interface import CallRecord, LaneCall, NativeCode, Passed
from simpler_nb.backends.native.lines import Lines
from simpler_nb.backends.native.runner import Returned, Start, runner_for
from simpler_nb.backends.native.stops import stop_for
from simpler_nb.backends.shared_heap import shared_heap
from simpler_nb.backends.sources import Sources
from simpler_nb.model.dtypes import Array, as_dtype
from simpler_nb.model.geometry.view import EXTERNAL, Buffer, View, row_major
from simpler_nb.model.instructions import Pattern
from simpler_nb.model.kernel import Block, Kernel
from simpler_nb.model.program import SourceLine, TaskRecord

_SLACK = 1 << 16  # bytes after a loose array, for a kernel that loads padding


class RealKernel(NativeCode):
    """It holds only paths, so it can be sent to another process of this machine."""

    def __init__(self, name: str, library: str, runner: str, lines: Lines, chip: str, sources: Sources) -> None:
        self.name, self.library, self.lines, self.chip = name, library, lines, chip
        self._runner, self.sources = runner, sources

    def __call__(self, *args: Any, block: Block) -> None:
        arrays = [arg for arg in args if isinstance(arg, np.ndarray)]
        views = [_own_layout(position, array) for position, array in enumerate(arrays)]
        call = LaneCall(Kernel("aiv", self, self.name), block.index, block.lane)
        scalars = [arg for arg in args if not isinstance(arg, np.ndarray)]
        with _Staged(arrays, views) as tensors:
            self._run(None, tensors, scalars, block.count, iter([[call]]), record=False)

    def run(
        self, task: TaskRecord, tensors: Sequence[Passed], blocks: Iterator[list[LaneCall]], record: bool
    ) -> list[CallRecord]:
        return self._run(task, tensors, task.scalars, task.blocks, blocks, record)

    def run_on_copies(self, task: TaskRecord, arrays: Sequence[Array], blocks: Iterator[list[LaneCall]]) -> None:
        views = [
            arg.view if arg.view and arg.view.shape == array.shape else _own_layout(position, array)
            for position, (arg, array) in enumerate(zip(task.args, arrays, strict=False))
        ]
        with _Staged(arrays, views) as tensors:
            self.run(task, tensors, blocks, record=False)

    def line_at(self, site: int) -> SourceLine | None:
        return self.lines.of([site])

    def _run(
        self,
        task: TaskRecord | None,
        tensors: Sequence[Passed],
        scalars: Sequence[Any],
        count: int,
        blocks: Iterator[list[LaneCall]],
        record: bool,
    ) -> list[CallRecord]:
        made: list[tuple[LaneCall, RealKernel]] = []

        def numbered() -> Iterator[list[Start]]:
            for lanes in blocks:
                codes = [(call, code) for call in lanes if isinstance(code := call.kernel.function, RealKernel)]
                made.extend(codes)
                yield [(code.library, call.block, call.lane, _core_of(call)) for call, code in codes]

        def translate(number: int, recording: Recording) -> Pattern:
            code = made[number][1]
            return pattern_of(recording, code.chip, code.lines)

        try:
            ending, output = runner_for(self._runner).run(
                tensors, scalars, count, numbered(), translate if record else None
            )
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(
                f"Kernel {self.name}{f' of task {task.label}' if task else ''} was running, and was stopped."
            )
            raise
        if isinstance(ending, Returned):
            if output and not record:
                print(output, end="")
            return [
                CallRecord(call, seen.arguments, seen.signals, seen.pattern)
                for (call, _), seen in zip(made, ending.calls, strict=False)
            ]
        call, code = made[min(ending.call, len(made) - 1)]
        raise stop_for(ending, task, call, tensors, code.lines, output)


def _core_of(call: LaneCall) -> int:
    return 0 if call.kernel.core == "aic" else 1 + call.lane


class _Staged:
    """Copies on the shared heap, laid out as the views say. What can be written is copied back."""

    def __init__(self, arrays: Sequence[Array], views: Sequence[View]) -> None:
        ends: dict[int, int] = {}
        for view in views:
            ends[view.buffer] = max(ends.get(view.buffer, 0), (view.offset + view.extent) * view.dtype.itemsize)
        homes = {buffer: shared_heap().allocate(end + _SLACK) for buffer, end in ends.items()}
        self._copies = [(array, view.on(homes[view.buffer][0])) for array, view in zip(arrays, views, strict=True)]
        self._tensors = []
        for position, (array, view) in enumerate(zip(arrays, views, strict=True)):
            memory, address = homes[view.buffer]
            length = memory.size // view.dtype.itemsize
            buffer = Buffer(view.buffer, f"argument {position}", (length,), view.dtype, memory.size, EXTERNAL)
            self._tensors.append(Passed(view, None, address, buffer, array.flags.writeable))

    def __enter__(self) -> list[Passed]:
        for array, copy in sorted(self._copies, key=lambda pair: not pair[0].flags.writeable):
            copy[...] = array  # where an output lies on an input, the input's value wins
        return self._tensors

    def __exit__(self, *_: object) -> None:
        for array, copy in self._copies:
            if array.flags.writeable:
                array[...] = copy


def _own_layout(position: int, array: Array) -> View:
    dtype, shape = as_dtype(array.dtype), array.shape or (1,)
    strides = tuple(stride // dtype.itemsize for stride in array.strides)
    return View(-1 - position, 0, shape, strides if strides and min(strides) > 0 else row_major(shape), dtype)
