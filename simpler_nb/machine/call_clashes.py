"""Where the recorded calls of one task got in each other's way."""

from collections.abc import Iterator, Sequence
from typing import Literal

from simpler_nb.machine.block_races import BlockRace
from simpler_nb.machine.native import CallRecord
from simpler_nb.machine.usage import site_in, spans_of
from simpler_nb.program.geometry.spans import Spans
from simpler_nb.program.geometry.view import View

CACHE_LINE = 64
_Meeting = tuple[int, int, Spans]  # two calls, and the bytes


def clashes_of(task: int, views: Sequence[View], calls: Sequence[CallRecord]) -> Iterator[BlockRace]:
    """At most one for each buffer. The slots of a FIFO are left out, since the FIFO orders their use."""
    for buffer in dict.fromkeys(view.buffer for view in views) if len(calls) > 1 else ():
        positions = [position for position, view in enumerate(views) if view.buffer == buffer]

        def of_each(field: str, positions: list[int] = positions) -> list[Spans]:
            return [
                Spans.union(spans_of(getattr(call.arguments[at], field), views[at]) for at in positions)
                for call in calls
            ]

        written = [plain - queued for plain, queued in zip(of_each("written"), of_each("queued"), strict=True)]
        changed = [plain | added for plain, added in zip(written, of_each("added"), strict=True)]
        if not any(changed):
            continue
        how: Literal["write", "reads", "line"]
        if meeting := _meeting(written, changed):
            how = "write"
        elif meeting := _meeting(of_each("read"), changed):
            how = "reads"
        elif meeting := _meeting(lines := [spans.rounded(CACHE_LINE) for spans in of_each("scalar")], lines):
            how = "line"
        else:
            continue
        one, other, spans = calls[meeting[0]], calls[meeting[1]], meeting[2]
        arg = next(at for at in positions if spans & Spans.of(views[at]))
        first = one.arguments[arg].read_site if how == "reads" else one.arguments[arg].write_site
        places = site_in(one.call.kernel, first), site_in(other.call.kernel, other.arguments[arg].write_site)
        yield BlockRace(task, arg, how, (one.call.block, other.call.block), spans, places)


def _meeting(mine: list[Spans], theirs: list[Spans]) -> _Meeting | None:
    """Two different calls, and what `mine` of the first shares with `theirs` of the second."""
    by_two = Spans.covered([a | b for a, b in zip(mine, theirs, strict=True)], 2)
    shared = Spans.union(mine) & Spans.union(theirs) & by_two
    for one, spans in enumerate(mine) if shared else ():
        for other, others in enumerate(theirs) if spans & shared else ():
            if one != other and (both := spans & others):
                return one, other, both
    return None
