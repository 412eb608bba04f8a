"""Runs a compiled C++ kernel as the function of an ordinary Kernel, and explains why one did not return."""

import re
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from simpler_nb.backends.native.child import format_signal
from simpler_nb.backends.native.instruction_traces import MEMORIES, Recording, trace_of
from simpler_nb.backends.native.interface import (
    CallRecord,
    InstructionResult,
    KernelStop,
    LaneCall,
    NativeCode,
    Passed,
    RunMode,
    StopKind,
    format_call,
)
from simpler_nb.backends.native.lines import LineTable
from simpler_nb.backends.native.results import results_of
from simpler_nb.backends.native.runner import (
    Crashed,
    MissingArgumentStop,
    NegativeExtentStop,
    OutOfBounds,
    Overflow,
    Returned,
    Start,
    Stop,
    StopAtLine,
    Unloaded,
    runner_for,
)
from simpler_nb.backends.shared_heap import shared_heap
from simpler_nb.backends.sources import Sources
from simpler_nb.backends.watchdog import time_limit
from simpler_nb.model.dtypes import Array, as_dtype
from simpler_nb.model.geometry.spans import Spans
from simpler_nb.model.geometry.view import EXTERNAL, Buffer, View, row_major
from simpler_nb.model.instructions import InstructionTrace
from simpler_nb.model.kernel import Block, Kernel
from simpler_nb.model.labels import format_view_of
from simpler_nb.model.program import SourceLine, TaskRecord
from simpler_nb.model.signals import Address
from simpler_nb.support.text import count
from simpler_nb.targets.target import Target

_SLACK = 1 << 16  # spare bytes after a copied array, for a kernel that loads padding
_SIGNAL_NAMES = re.compile(rb"T(?:NOTIFY|WAIT|TEST)\0")  # which a library holds only if it has that instruction
_NEAR = 1 << 24  # bytes from a buffer, within which an access is taken to be meant for it


class RealKernel(NativeCode):
    """A compiled C++ kernel. It holds only paths, so it can be sent to another process on this machine."""

    def __init__(
        self, name: str, library: str, runner: str, lines: LineTable, target: Target, sources: Sources
    ) -> None:
        self.name, self.library, self.lines, self.target = name, library, lines, target
        self.runner, self.sources = runner, sources
        defers = any(file.endswith("async_kernel_api.h") for file in sources.digests)
        self.uses_signals = defers or _SIGNAL_NAMES.search(Path(library).read_bytes()) is not None

    @property
    def source_file(self) -> str:
        return self.lines.source

    @property
    def source_lines(self) -> list[str]:
        return self.lines.text_of(self.source_file)

    def __call__(self, *args: Any, block: Block) -> None:
        arrays = [arg for arg in args if isinstance(arg, np.ndarray)]
        views = [_own_layout(position, array) for position, array in enumerate(arrays)]
        call = LaneCall(Kernel("aiv", self, self.name), block.index, block.lane)
        scalars = [arg for arg in args if not isinstance(arg, np.ndarray)]
        with _staged(arrays, views) as tensors:
            self._run(None, tensors, scalars, block.count, iter([[call]]), "plain")

    def run(
        self, task: TaskRecord, tensors: Sequence[Passed], blocks: Iterator[list[LaneCall]], mode: RunMode
    ) -> list[CallRecord]:
        """Run a task's blocks on the model's memory."""
        ending, made = self._run(task, tensors, task.scalars, task.blocks, blocks, mode)
        return [
            CallRecord(call, seen.arguments, seen.signals, seen.call_trace)
            for (call, _), seen in zip(made, ending.calls, strict=False)
        ]

    def run_on_copies(self, task: TaskRecord, arrays: Sequence[Array], blocks: Iterator[list[LaneCall]]) -> None:
        """Run a task's blocks on copies of these arrays, and copy the results back."""
        with _staged(arrays, _layouts(task, arrays)) as tensors:
            self.run(task, tensors, blocks, "plain")

    def results_on_copies(
        self, task: TaskRecord, arrays: Sequence[Array], blocks: Iterator[list[LaneCall]]
    ) -> list[list[InstructionResult]]:
        """Run on copies of these arrays, which stay as they are. Return the instructions' results for each call."""
        with _staged(arrays, _layouts(task, arrays), copies_back=False) as tensors:
            ending, made = self._run(task, tensors, task.scalars, task.blocks, blocks, "results")
        return [results_of(results, code.lines) for (_, code), results in zip(made, ending.results, strict=False)]

    def line_at(self, site: int) -> SourceLine | None:
        """Return the source line of an address in this kernel's library."""
        return self.lines.of([site])

    def _run(
        self,
        task: TaskRecord | None,
        tensors: Sequence[Passed],
        scalars: Sequence[Any],
        count: int,
        blocks: Iterator[list[LaneCall]],
        mode: RunMode,
    ) -> tuple[Returned, list[tuple[LaneCall, "RealKernel"]]]:
        """Return the runner's answer, and the calls that were made with their code. Raises KernelStop."""
        made: list[tuple[LaneCall, RealKernel]] = []
        if task and Address in map(type, scalars):
            raise _needs_its_run(task)

        def numbered() -> Iterator[list[Start]]:
            for lanes in blocks:
                codes = [(call, code) for call in lanes if isinstance(code := call.kernel.function, RealKernel)]
                made.extend(codes)
                yield [(code.library, call.block, call.lane, core_of(call)) for call, code in codes]

        def translate(number: int, recording: Recording) -> InstructionTrace:
            code = made[number][1]
            return trace_of(recording, code.target.chip, code.lines)

        limit_ms = time_limit(self.target.limits.timeout_ms)
        try:
            runner = runner_for(self.runner)
            ending, output = runner.run(tensors, scalars, count, limit_ms, numbered(), mode, translate)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(
                f"Kernel {self.name}{f' of task {task.label}' if task else ''} was running, and was stopped."
            )
            raise
        if isinstance(ending, Returned):
            if output and mode == "plain":
                print(output, end="")
            return ending, made
        call, code = made[min(ending.call, len(made) - 1)]
        raise stop_for(ending, task, call, tensors, code.lines, output, limit_ms)


def _needs_its_run(task: TaskRecord) -> KernelStop:
    """Make the error for calling, on its own, a task that reaches other memory through its scalars."""
    does = "reaches memory outside its arguments, such as another chip's window, and so cannot be run on its own"
    stop = KernelStop(f"{task.label} {does}.", task.index)
    stop.does = does
    return stop


@contextmanager
def _staged(arrays: Sequence[Array], views: Sequence[View], copies_back: bool = True) -> Iterator[list[Passed]]:
    """Copy arrays to the shared heap, in the layout that their views have. Copy the writable ones back at the end."""
    ends: dict[int, int] = {}
    for view in views:
        ends[view.buffer] = max(ends.get(view.buffer, 0), (view.offset + view.extent) * view.dtype.itemsize)
    homes = {buffer: shared_heap().allocate(end + _SLACK) for buffer, end in ends.items()}
    copies, tensors = [], []
    for position, (array, view) in enumerate(zip(arrays, views, strict=True)):
        memory, address = homes[view.buffer]
        length = memory.size // view.dtype.itemsize
        buffer = Buffer(view.buffer, f"argument {position}", (length,), view.dtype, memory.size, EXTERNAL)
        copies.append((array, view.on(memory)))
        tensors.append(Passed(view, None, address, buffer, array.flags.writeable))
    for array, copy in sorted(copies, key=lambda pair: not pair[0].flags.writeable):
        copy[...] = array  # where an output lies on an input, the input's value wins
    try:
        yield tensors
    finally:
        for array, copy in copies:
            if copies_back and array.flags.writeable:
                array[...] = copy


def _layouts(task: TaskRecord, arrays: Sequence[Array]) -> list[View]:
    """Return the view for each of these arrays: the task's own, if the array has its shape."""
    return [
        arg.view if arg.view and arg.view.shape == array.shape else _own_layout(position, array)
        for position, (arg, array) in enumerate(zip(task.args, arrays, strict=False))
    ]


def core_of(call: LaneCall) -> int:
    """Return the number of a call's core within its cluster, where the cube core is 0."""
    return 0 if call.kernel.core == "aic" else 1 + call.lane


def _own_layout(position: int, array: Array) -> View:
    """Return a view with the array's shape and strides, in a buffer of its own."""
    dtype, shape = as_dtype(array.dtype), array.shape or (1,)
    strides = tuple(stride // dtype.itemsize for stride in array.strides)
    return View(-1 - position, 0, shape, strides if strides and min(strides) > 0 else row_major(shape), dtype)


def stop_for(
    ending: Stop,
    task: TaskRecord | None,
    call: LaneCall,
    tensors: Sequence[Passed],
    lines: LineTable,
    output: str,
    limit_ms: int,
) -> KernelStop:
    """Turn the runner's report of a call that did not return into an error for the user."""
    kind: StopKind = "kernel_error"
    arg, access = -1, None
    source = lines.of(ending.stack) if isinstance(ending, StopAtLine) else None
    if isinstance(ending, OutOfBounds):
        kind, action, arg, access = _describe_out_of_bounds(ending, tensors)
    elif isinstance(ending, Overflow):
        extent = f"{ending.start:#x} to {ending.start + ending.nbytes:#x}"
        kind, action = (
            "tile_overflow",
            f"uses a tile that goes past the end of {MEMORIES[ending.memory]}, from {extent}",
        )
    elif isinstance(ending, NegativeExtentStop):
        names = lines.operands_at(source, ending.instruction) if source else []
        name = "".join(names[ending.position : ending.position + 1])
        kind, tile = "negative_extent", f"`{name}`" if name else "a tile"
        action = (
            f"runs `{ending.instruction}` on {tile} with {ending.rows} valid rows and {ending.columns} valid columns"
        )
    elif isinstance(ending, MissingArgumentStop):
        kind = "missing_argument"
        action = f"reads args[{ending.position}], but was given only {count(ending.given, 'argument')}"
    elif isinstance(ending, Crashed):
        action = format_signal(ending.signal, limit_ms)
        kind = "unfinished" if ending.signal in (signal.SIGPROF, signal.SIGALRM) else kind
    elif isinstance(ending, Unloaded):
        action = f"cannot be loaded ({ending.reason.partition(': ')[2]})"
    else:
        action = f"ends its process, which {ending.how}"
    who = format_call(task, call.kernel, call.block) if task else f"Kernel {call.kernel.name}"
    printed = f" It last printed: {output.strip().splitlines()[-1].strip()[:300]}" if output.strip() else ""
    message = f"{who} {action}{f', at {source}' if source else ''}."
    if kind == "input_write" and task:
        tagged_at = task.tagged_at[arg] if task.tagged_at else task.source
        message += f" No later task would wait for that write. Tag it InOut{f' at {tagged_at}' if tagged_at else ''}."
    stop = KernelStop(message + printed, task.index if task else -1)
    stop.kind, stop.does, stop.source, stop.arg, stop.access = kind, action, source, arg, access
    stop.printed = printed.strip()
    return stop


def _describe_out_of_bounds(attempt: OutOfBounds, tensors: Sequence[Passed]) -> tuple[StopKind, str, int, View | None]:
    """Return the kind of finding for a forbidden access, its description, its argument and its view."""
    verb = "writes" if attempt.writes else "reads"

    def distance(position: int) -> tuple[int, bool, int]:
        """Rank an argument by its distance from the access. Overruns are much more common than underruns."""
        tensor = tensors[position]
        start, view = attempt.address - tensor.address, tensor.view
        from_view = abs(start - view.offset * view.dtype.itemsize)
        return max(-16 * start, start + 1 - tensor.buffer.nbytes, 0), attempt.writes and not tensor.writable, from_view

    position = min(range(len(tensors)), key=distance, default=None)
    if position is None or distance(position)[0] > _NEAR:
        return "outside_view", f"{verb} memory that belongs to none of its arguments", -1, None
    tensor = tensors[position]
    access = _as_view(attempt, tensor)
    touched, name = Spans.of(access), tensor.buffer.name or f"the buffer of argument {position}"
    sharing = {at: Spans.of(each.view) for at, each in enumerate(tensors) if each.address == tensor.address}
    if outside := touched - Spans([0, tensor.buffer.nbytes]):
        first, end = (int(edge) // tensor.view.dtype.itemsize for edge in outside.edges[[0, -1]])
        size = f"which has {tensor.buffer.size:,}"
        elements = f"element {first:,}" if end - first <= 1 else f"elements {first:,} to {end - 1:,}"
        return "outside_view", f"{verb} {elements} of `{name}`, {size}", position, access
    if not touched - Spans.union(sharing.values()):
        position = next(at for at, spans in sharing.items() if spans & touched and not tensors[at].writable)
        action = f"writes argument {position}, which is tagged Input"
        return "input_write", action, position, access
    formatted = [format_view_of(tensor.buffer, name, view) for view in (access, tensor.view)]
    return (
        "outside_view",
        f"writes {formatted[0]}, outside its view {formatted[1]} (argument {position})",
        position,
        access,
    )


def _as_view(attempt: OutOfBounds, tensor: Passed) -> View:
    """Express an access in the elements of an argument. The view may reach outside the buffer."""
    dtype = tensor.view.dtype
    axes = [(length, stride) for length, stride in zip(attempt.shape, attempt.strides, strict=True) if length > 1]
    if attempt.itemsize != dtype.itemsize:
        axes = [(length, max(stride * attempt.itemsize // dtype.itemsize, 1)) for length, stride in axes]
        if attempt.itemsize > dtype.itemsize:
            axes.append((attempt.itemsize // dtype.itemsize, 1))
    shape, strides = zip(*axes or [(1, pitch) for pitch in row_major(tensor.buffer.shape)], strict=True)
    return View(tensor.view.buffer, (attempt.address - tensor.address) // dtype.itemsize, shape, strides, dtype)
