"""Formats a routine as text: one op on each line, with its pipe, and with the loops not unrolled."""

from collections.abc import Iterator
from math import prod

from msgspec import Struct

from simpler_nb.frontends.tile.language.ir import (
    SYNCS,
    Affine,
    Body,
    Literal,
    LocalTile,
    Loop,
    Operand,
    Routine,
    TileOp,
)
from simpler_nb.frontends.tile.language.targets import pipe_of
from simpler_nb.support.text import listing

MOST_ROWS = 600  # the longest listing that a card or a pane shows
SYMBOLS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "div": "/",
    "and": "&",
    "or": "|",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}
FOLD_NAMES = {"add": "sum", "mul": "prod", "maximum": "max", "minimum": "min"}


class ListingRow(Struct, frozen=True):
    """One line of a listing, with a note such as the op's pipe. `op` is None for the first line of a loop."""

    code: str
    note: str
    op: TileOp | None
    inserted: bool = False


def rows(routine: Routine, body: Body | None = None, depth: int = 0) -> Iterator[ListingRow]:
    """Yield the lines of the routine's listing."""
    indent = "    " * depth
    for node in routine.body if body is None else body:
        if isinstance(node, Loop):
            counter = node.counter
            slots = f", slots={counter.slots}" if counter.slots > 1 else ""
            head = (
                f"{'grid' if counter.independent else 'range'}({counter.start}, {counter.stop}, {counter.step}{slots})"
            )
            yield ListingRow(f"{indent}for {routine.names[counter]} in {head}:", "", None)
            yield from rows(routine, node.body, depth + 1)
        else:
            yield ListingRow(indent + format_op(routine, node), _note(routine, node), node, node.inserted)


def as_text(routine: Routine) -> str:
    """Return the routine's listing as plain text, with the notes as comments."""
    lines = [(row.code, row.note) for row in rows(routine)]
    width = max(len(code) for code, _ in lines)
    return "\n".join(f"{code:{width}}  # {note}" if note else code for code, note in lines)


def format_sync(op: TileOp) -> str:
    """Return a flag or a barrier as text, such as "set_flag(MTE2, V, 0)"."""
    return f"{op.kind}({', '.join([*op.pipes, str(op.event)] if op.kind.endswith('_flag') else op.pipes)})"


def format_op(routine: Routine, op: TileOp) -> str:
    """Return an op as one line of Python-like text."""
    if op.kind in SYNCS:
        return format_sync(op)
    if op.kind == "end":
        return "end"
    operands = [_format_operand(routine, operand) for operand in op.operands]
    if op.tensor:
        place = (
            f"{routine.names[op.tensor]}, ({', '.join(part.format(routine.names.__getitem__) for part in op.origin)})"
        )
        if op.kind == "store":
            return f"store({place}, {', mask='.join(operands)})"
        pad = f", pad={operands[0]}" if op.padded else ""
        value = f"load({place}, {op.result.shape}{pad})"
    elif op.kind == "mma":
        return f"mma({', '.join(operands)})"
    elif op.kind in SYMBOLS:
        value = f" {SYMBOLS[op.kind]} ".join(operands)
    else:
        extras = {
            "fill": [str(op.result.shape)],
            "iota": [str(op.result.shape), f"axis={op.axis}"],
            "cast": [op.result.dtype.name],
        }.get(op.kind, [FOLD_NAMES[op.fold], f"axis={op.axis}"] if op.fold else [])
        value = f"{op.kind}({', '.join([*operands, *extras])})"
    return f"{routine.names[op.result]} = {value}"


def _format_operand(routine: Routine, operand: Operand) -> str:
    if isinstance(operand, LocalTile):
        return routine.names[operand]
    if isinstance(operand, Literal):
        return str(operand.values[0]) if len(operand.values) == 1 else f"{len(operand.values)} values"
    if isinstance(operand.value, Affine):
        text = operand.value.format(routine.names.__getitem__)
        return f"({text})" if " " in text else text
    return routine.names[operand.value]


def _note(routine: Routine, op: TileOp) -> str:
    if op.kind not in SYNCS:
        return pipe_of(op, routine)
    counters = routine.counters[op.id]
    notes = ["inserted"] if op.inserted else []
    if op.only is not None and len(op.only) < prod(len(counter.values) for counter in counters):
        names = ", ".join(routine.names[counter] for counter in counters)
        turns = [str(turn if len(turn) > 1 else turn[0]) for turn in sorted(op.only)]
        notes.append(f"when {f'({names})' if len(counters) > 1 else names} is {listing(turns)}")
    return ", ".join(notes)
