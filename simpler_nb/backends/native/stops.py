"""Says what happened when a real kernel did not return."""

from collections.abc import Sequence

from simpler_nb.backends.native.crashes import is_timeout, spell_signal
from simpler_nb.backends.native.instruction_traces import MEMORIES
from simpler_nb.backends.native.interface import KernelStop, LaneCall, Passed, StopKind
from simpler_nb.backends.native.lines import Lines
from simpler_nb.backends.native.runner import Crashed, Overflow, Stop, Stray, Unloaded
from simpler_nb.model.geometry.spans import Spans
from simpler_nb.model.geometry.view import View, row_major
from simpler_nb.model.labels import spell_view_of
from simpler_nb.model.program import TaskRecord

_NEAR = 1 << 24  # bytes from a buffer, within which an access is taken to be meant for it


def stop_for(
    ending: Stop,
    task: TaskRecord | None,
    call: LaneCall,
    tensors: Sequence[Passed],
    lines: Lines,
    output: str,
) -> KernelStop:
    kind: StopKind = "kernel_error"
    arg, access = -1, None
    source = lines.of(ending.stack) if isinstance(ending, Crashed | Stray | Overflow) else None
    if isinstance(ending, Stray):
        kind, does, arg, access = _stray(ending, tensors)
    elif isinstance(ending, Overflow):
        extent = f"{ending.start:#x} to {ending.start + ending.nbytes:#x}"
        kind, does = "tile_overflow", f"uses a tile that passes the end of {MEMORIES[ending.memory]}, from {extent}"
    elif isinstance(ending, Crashed):
        kind, does = "unfinished" if is_timeout(ending.signal) else kind, spell_signal(ending.signal)
    elif isinstance(ending, Unloaded):
        does = f"cannot be loaded ({ending.reason.partition(': ')[2]})"
    else:
        does = f"ends its process, which {ending.fate}"
    who = f"Kernel {call.kernel.name}"
    if task:
        who += f" of task {task.label}{f', block {call.block}' if task.blocks > 1 else ''}"
        who += f" (submitted at {task.source})" if task.source else ""
    said = f" It last printed: {output.strip().splitlines()[-1].strip()[:300]}" if output.strip() else ""
    message = f"{who} {does}{f', at {source}' if source else ''}."
    if kind == "input_write" and task:
        tagged_at = task.tagged_at[arg] if task.tagged_at else task.source
        message += f" No later task would wait for that write. Tag it InOut{f' at {tagged_at}' if tagged_at else ''}."
    stop = KernelStop(message + said, task.index if task else -1)
    stop.kind, stop.does, stop.source, stop.arg, stop.access = kind, does, source, arg, access
    stop.printed = said.strip()
    return stop


def _stray(stray: Stray, tensors: Sequence[Passed]) -> tuple[StopKind, str, int, View | None]:
    verb = "writes" if stray.writes else "reads"

    def distance(position: int) -> tuple[int, bool, int]:
        """Kernels run over the end of a buffer far more often than they start before it."""
        tensor = tensors[position]
        start, view = stray.address - tensor.address, tensor.view
        from_view = abs(start - view.offset * view.dtype.itemsize)
        return max(-16 * start, start + 1 - tensor.buffer.nbytes, 0), stray.writes and not tensor.writable, from_view

    position = min(range(len(tensors)), key=distance, default=None)
    if position is None or distance(position)[0] > _NEAR:
        return "outside_view", f"{verb} memory that belongs to none of its arguments", -1, None
    tensor = tensors[position]
    access = _as_view(stray, tensor)
    touched, name = Spans.of(access), tensor.buffer.name or f"the buffer of argument {position}"
    sharing = {at: Spans.of(each.view) for at, each in enumerate(tensors) if each.address == tensor.address}
    if outside := touched - Spans([0, tensor.buffer.nbytes]):
        first, end = (int(edge) // tensor.view.dtype.itemsize for edge in outside.edges[[0, -1]])
        size = f"which has {tensor.buffer.size:,}"
        elements = f"element {first:,}" if end - first <= 1 else f"elements {first:,} to {end - 1:,}"
        return "outside_view", f"{verb} {elements} of `{name}`, {size}", position, access
    if not touched - Spans.union(sharing.values()):
        position = next(at for at, spans in sharing.items() if spans & touched and not tensors[at].writable)
        does = f"writes argument {position}, which is tagged Input"
        return "input_write", does, position, access
    spelled = [spell_view_of(tensor.buffer, name, view) for view in (access, tensor.view)]
    return "outside_view", f"writes {spelled[0]}, outside its view {spelled[1]} (argument {position})", position, access


def _as_view(stray: Stray, tensor: Passed) -> View:
    """In the argument's own elements. It may reach outside the buffer."""
    dtype = tensor.view.dtype
    axes = [(length, stride) for length, stride in zip(stray.shape, stray.strides, strict=True) if length > 1]
    if stray.itemsize != dtype.itemsize:
        axes = [(length, max(stride * stray.itemsize // dtype.itemsize, 1)) for length, stride in axes]
        axes += [(stray.itemsize // dtype.itemsize, 1)] if stray.itemsize > dtype.itemsize else []
    shape, strides = zip(*axes or [(1, pitch) for pitch in row_major(tensor.buffer.shape)], strict=True)
    return View(tensor.view.buffer, (stray.address - tensor.address) // dtype.itemsize, shape, strides, dtype)
