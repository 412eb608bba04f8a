"""Finds races inside one task. Nothing orders its blocks, or the kernels of a MIX task."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from simpler_nb.model.accesses import ArgumentAccess, BlockRace, within
from simpler_nb.model.geometry.spans import Spans
from simpler_nb.model.geometry.view import View

CACHE_LINE = 64
_Overlap = tuple[int, int, Spans]  # two calls, and the bytes that they share


class CallAccesses(Struct, frozen=True, gc=False):
    """What one kernel call read and wrote, by argument position. `written` excludes atomic additions here."""

    block: int
    arguments: Mapping[int, ArgumentAccess]


def find_block_races(task: int, views: Sequence[View], calls: Sequence[CallAccesses]) -> list[BlockRace]:
    """Return the races between the calls of one task, at most one for each buffer."""
    if len(calls) < 2:
        return []
    by_buffer: dict[int, dict[int, View]] = {}
    for position in calls[0].arguments:
        by_buffer.setdefault(views[position].buffer, {})[position] = views[position]
    races = (_race_in_buffer(task, of_buffer, calls) for of_buffer in by_buffer.values())
    return [race for race in races if race]


def _race_in_buffer(task: int, views: Mapping[int, View], calls: Sequence[CallAccesses]) -> BlockRace | None:
    def of_each_call(part: Callable[[ArgumentAccess], Spans | None]) -> list[Spans]:
        return [Spans.union(within(part(call.arguments[at]), view) for at, view in views.items()) for call in calls]

    written = of_each_call(lambda access: access.written)
    changed = [plain | added for plain, added in zip(written, of_each_call(lambda access: access.added), strict=True)]
    if not any(changed):
        return None
    lines = [spans.rounded(CACHE_LINE) for spans in of_each_call(lambda access: access.scalar)]
    how: Literal["write", "reads", "line"]
    if overlap := _overlap(written, changed):
        how = "write"
    elif overlap := _overlap(of_each_call(lambda access: access.read), changed):
        how = "reads"
    elif overlap := _overlap(lines, lines):
        how = "line"
    else:
        return None
    one, other, spans = calls[overlap[0]], calls[overlap[1]], overlap[2]
    arg = next(position for position, view in views.items() if spans & Spans.of(view))
    first_place = one.arguments[arg].read_at if how == "reads" else one.arguments[arg].write_at
    return BlockRace(task, arg, how, (one.block, other.block), spans, (first_place, other.arguments[arg].write_at))


def _overlap(mine: list[Spans], theirs: list[Spans]) -> _Overlap | None:
    """Find two different calls i and j where `mine[i]` overlaps `theirs[j]`. Return i, j and the shared bytes."""
    in_two_calls = Spans.covered([a | b for a, b in zip(mine, theirs, strict=True)], 2)
    shared = Spans.union(mine) & Spans.union(theirs) & in_two_calls
    if not shared:
        return None
    for one, spans in enumerate(mine):
        if spans & shared:
            for other, others in enumerate(theirs):
                if one != other and (both := spans & others):
                    return one, other, both
    return None
