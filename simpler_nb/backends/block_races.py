"""Finds races inside one task. Nothing orders its blocks, or the kernels of a MIX task."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from simpler_nb.model.accesses import ArgumentAccess, BlockRace, within
from simpler_nb.model.dtypes import is_float
from simpler_nb.model.geometry.spans import Spans
from simpler_nb.model.geometry.view import View

CACHE_LINE = 64
_Overlap = tuple[int, int, Spans]  # two calls, and the bytes that they share


class CallAccesses(Struct, frozen=True, gc=False):
    """What one kernel call read and wrote, by argument position. `written` excludes atomic additions here."""

    block: int
    arguments: Mapping[int, ArgumentAccess]


def find_block_races(task: int, views: Sequence[View], calls: Sequence[CallAccesses]) -> list[BlockRace]:
    """Return the races between the calls of one task, at most one of each sort for each buffer."""
    if len(calls) < 2:
        return []
    by_buffer: dict[int, dict[int, View]] = {}
    for position in calls[0].arguments:
        by_buffer.setdefault(views[position].buffer, {})[position] = views[position]
    return [race for of_buffer in by_buffer.values() for race in _races_in_buffer(task, of_buffer, calls)]


def _races_in_buffer(task: int, views: Mapping[int, View], calls: Sequence[CallAccesses]) -> Iterator[BlockRace]:
    def of_each_call(part: Callable[[ArgumentAccess], Spans | None]) -> list[Spans]:
        return [Spans.union(within(part(call.arguments[at]), view) for at, view in views.items()) for call in calls]

    def race(how: Literal["write", "reads", "line", "adds"], overlap: _Overlap) -> BlockRace:
        one, other, spans = calls[overlap[0]], calls[overlap[1]], overlap[2]
        arg = next(position for position, view in views.items() if spans & Spans.of(view))
        first_place = one.arguments[arg].read_at if how == "reads" else one.arguments[arg].write_at
        return BlockRace(task, arg, how, (one.block, other.block), spans, (first_place, other.arguments[arg].write_at))

    written, added = of_each_call(lambda access: access.written), of_each_call(lambda access: access.added)
    changed = [plain | atomic for plain, atomic in zip(written, added, strict=True)]
    if not any(changed):
        return
    lines = [spans.rounded(CACHE_LINE) for spans in of_each_call(lambda access: access.scalar)]
    if overlap := _overlap(written, changed):
        yield race("write", overlap)
    elif overlap := _overlap(of_each_call(lambda access: access.read), changed):
        yield race("reads", overlap)
    elif overlap := _overlap(lines, lines) or _overlap(lines, changed):
        yield race("line", overlap)
    if any(added) and all(is_float(view.dtype) for view in views.values()) and (overlap := _overlap(added, added)):
        yield race("adds", overlap)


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
