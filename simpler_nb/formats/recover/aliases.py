"""Merges the buffers of a capture that are really the same memory."""

from msgspec.structs import replace

from simpler_nb.model.geometry.view import EXTERNAL, Buffer, View
from simpler_nb.model.program import (
    Op,
    Program,
    TaskRecord,
)


def with_aliases_joined(program: Program, heap_reused: bool) -> Program:
    """Return the Program with buffers whose addresses overlap merged into one.

    The first buffer of each group grows to hold the others. The others stay in the list, but no task uses them.
    """
    buffers, homes = list(program.buffers), dict[int, int]()
    home: Buffer | None = None
    for buffer in sorted(_candidates(program, heap_reused), key=lambda b: (b.address, b.owner == EXTERNAL, -b.nbytes)):
        shift = buffer.address - home.address if home else 0
        if home is None or shift >= home.nbytes:
            home = buffer
        elif buffer.owner == EXTERNAL and not shift % buffer.dtype.itemsize:
            if shift + buffer.nbytes > home.nbytes:
                size = -(-(shift + buffer.nbytes) // home.dtype.itemsize)
                home = buffers[home.index] = replace(home, shape=(size,), nbytes=size * home.dtype.itemsize)
            homes[buffer.index] = home.index
    if not homes:
        return program

    def moved(view: View) -> View:
        shift = buffers[view.buffer].address - buffers[homes[view.buffer]].address
        return replace(view, buffer=homes[view.buffer], offset=view.offset + shift // view.dtype.itemsize)

    def joined(task: TaskRecord) -> TaskRecord:
        args = [
            replace(arg, view=moved(arg.view), alias=1 + arg.view.buffer)
            if arg.view and arg.view.buffer in homes
            else arg
            for arg in task.args
        ]
        edges = [
            replace(edge, producer_view=moved(view)) if (view := edge.producer_view) and view.buffer in homes else edge
            for edge in task.edges
        ]
        return replace(task, args=tuple(args), edges=tuple(edges))

    tasks = tuple(map(joined, program.tasks))
    ops: tuple[Op, ...] = tuple(tasks[op.index] if isinstance(op, TaskRecord) else op for op in program.ops)
    return replace(program, ops=ops, tasks=tasks, buffers=tuple(buffers))


def _candidates(program: Program, heap_reused: bool) -> list[Buffer]:
    """Return the buffers whose addresses can be compared. Heap buffers are excluded if the heap may have been
    reused.
    """
    placed = [buffer for buffer in program.buffers if buffer.address and buffer.nbytes]
    on_heap = [buffer for buffer in placed if buffer.owner != EXTERNAL]
    if not heap_reused and len({buffer.address for buffer in on_heap}) == len(on_heap):
        return placed
    low = min((buffer.address for buffer in on_heap), default=0)
    high = max((buffer.address + buffer.nbytes for buffer in on_heap), default=0)
    return [buffer for buffer in placed if not low <= buffer.address < high]
