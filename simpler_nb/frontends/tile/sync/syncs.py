"""Lists the flags and barriers of a routine, and removes one of them."""

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.analysis.sync.ordering import Ordering
from simpler_nb.frontends.tile.language.ir import Routine, TileOp, unroll
from simpler_nb.frontends.tile.language.listing import format_sync
from simpler_nb.frontends.tile.language.targets import DEFAULT_TARGET
from simpler_nb.frontends.tile.sync.hazards import Instance, check_size, format_iteration, trace_of
from simpler_nb.model.program import SourceLine


class Sync(Struct, frozen=True):
    """A flag (one set together with its wait), or a barrier (in all iterations of its loop).

    `pipes` holds a flag's source and destination, or a pipe barrier's pipe, and is otherwise empty. `id` is None for a
    barrier.
    """

    pipes: tuple[str, ...]
    id: int | None
    inserted: bool
    source: SourceLine
    text: str
    _instances: tuple[Instance, ...]

    def __repr__(self) -> str:
        return f"<{self.text}>"


def flags_of(routine: Routine) -> tuple[Sync, ...]:
    """Return every executed flag of the routine, in the order of the waits."""
    check_size(routine)
    instances = [Instance(op, iteration) for op, iteration in unroll(routine.body) if op.kind.endswith("_flag")]

    def place(end: Instance) -> str:
        turn = format_iteration(routine, end.op, end.iteration)
        return f"line {end.op.source.line}" + (f" ({turn})" if turn else "")

    flags = []
    for wait, raised in Ordering(trace_of(routine, instances, DEFAULT_TARGET)).set_of.items():
        first, second = instances[raised], instances[wait]
        op = second.op
        text = f"flag {' to '.join(op.pipes)}, id {op.event}: {place(first)} → {place(second)}"
        flags.append(Sync(op.pipes, op.event, op.inserted, op.source, text, (first, second)))
    return tuple(flags)


def barriers_of(routine: Routine) -> tuple[Sync, ...]:
    """Return every barrier of the routine, in program order."""
    return tuple(
        Sync(op.pipes, None, op.inserted, op.source, f"{format_sync(op)} at line {op.source.line}", (Instance(op, ()),))
        for op in routine.ops
        if op.kind.endswith("barrier")
    )


def without(routine: Routine, sync: Sync) -> Routine:
    """Return a copy of the routine without this flag or barrier."""
    turns = {instance.op.id: instance.iteration for instance in sync._instances}

    def thinned(op: TileOp) -> list[TileOp]:
        if op.id not in turns:
            return [op]
        if sync.id is None:
            return []
        left = frozenset(turn for other, turn in unroll(routine.body) if other is op) - {turns[op.id]}
        return [replace(op, only=left)] if left else []

    return routine.rewritten(thinned)
