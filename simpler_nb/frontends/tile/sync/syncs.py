"""The flags and barriers of a routine, one by one, and the routine without one of them."""

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.analysis.sync.ordering import Ordering
from simpler_nb.frontends.tile.language.ir import Op, Routine, unroll
from simpler_nb.frontends.tile.language.listing import format_sync
from simpler_nb.frontends.tile.language.targets import DEFAULT_TARGET
from simpler_nb.frontends.tile.sync.hazards import Instance, check_size, format_iteration, trace_of
from simpler_nb.model.program import SourceLine


class Sync(Struct, frozen=True):
    """One set with its wait, or one barrier in all its iterations.

    `pipes` is a flag's source and destination, a pipe barrier's pipe, or empty. `id` is None for a barrier.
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
    """In the order of their waits."""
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
    return tuple(
        Sync(op.pipes, None, op.inserted, op.source, f"{format_sync(op)} at line {op.source.line}", (Instance(op, ()),))
        for op in routine.ops
        if op.kind.endswith("barrier")
    )


def without(routine: Routine, sync: Sync) -> Routine:
    turns = {instance.op.id: instance.iteration for instance in sync._instances}

    def thinned(op: Op) -> list[Op]:
        if op.id not in turns:
            return [op]
        if sync.id is None:
            return []
        left = frozenset(turn for other, turn in unroll(routine.body) if other is op) - {turns[op.id]}
        return [replace(op, only=left)] if left else []

    return routine.rewritten(thinned)
