"""Finds tiles that are in the wrong place: past the end of their memory, or on top of a tile that is still needed.

Kernels often overlay tiles on purpose, so an overlap counts as a mistake only if a value is seen to be lost.
"""

from collections.abc import Hashable, Iterator
from typing import Literal

from msgspec import Struct

from simpler_nb.model.instructions import LIBRARY_SCRATCH, InstructionTrace, TileUse
from simpler_nb.targets.chips import CHIPS


class Misplacement(Struct, frozen=True):
    """A tile that lies past the end of its memory ("overflow"), or that another tile overwrites ("overlap").

    For an overflow, `uses` has one step and its tile. For an overlap, it has the write of a tile, the write of another
    tile over it, and the read of the first tile.
    """

    kind: Literal["overflow", "overlap"]
    uses: tuple[tuple[int, TileUse], ...]
    is_certain: bool = True


def overflows(call_trace: InstructionTrace) -> Iterator[Misplacement]:
    """Yield each use of a tile that reaches past the end of its memory."""
    sizes = CHIPS[call_trace.chip].kibibytes
    for position, step in enumerate(call_trace.steps):
        for tile in step.tiles:
            if tile.memory in sizes and tile.end > sizes[tile.memory] << 10:
                yield Misplacement("overflow", ((position, tile),), tile.role != "scratch")


def overlaps(call_trace: InstructionTrace, atoms: dict[TileUse, list[Hashable]]) -> Iterator[Misplacement]:
    """Yield each read of a tile whose value another tile has overwritten by mistake."""
    own_write: dict[int, tuple[int, TileUse]] = {}  # by the tile's number
    holder: dict[Hashable, tuple[int, TileUse]] = {}
    was_read: set[int] = set()  # the steps whose results were
    for position, step in enumerate(call_trace.steps):
        for tile in (tile for tile in step.tiles if tile.role in ("read", "update")):
            writers = dict.fromkeys(holder[atom] for atom in atoms[tile] if atom in holder)
            if own := own_write.get(tile.tile):
                for writer in writers:
                    lost = writer[0] > own[0] and not set(atoms[own[1]]).isdisjoint(atoms[writer[1]])
                    if lost and (certain := _is_mistake(call_trace, own, writer, own[0] in was_read)) is not None:
                        yield Misplacement("overlap", (own, writer, (position, tile)), certain)
            was_read.update(earlier for earlier, _ in writers)
            for result in (each for each in step.tiles if each.role == "write" and own and _straddle(tile, each)):
                if own and result.start > tile.start and not set(atoms[tile]).isdisjoint(atoms[result]):
                    yield Misplacement("overlap", (own, (position, result), (position, tile)))
        for tile in (tile for tile in step.tiles if tile.role != "read"):
            holder.update(dict.fromkeys(atoms[tile], (position, tile)))
            if tile.role == "scratch":
                own_write.pop(tile.tile, None)
            elif tile.tile:
                own_write[tile.tile] = position, tile


def _is_mistake(
    call_trace: InstructionTrace, own: tuple[int, TileUse], other: tuple[int, TileUse], was_read: bool
) -> bool | None:
    """Return True if overwriting the tile is surely a mistake, False if it may be, and None if it looks intended."""
    (first, victim), (_, intruder) = own, other
    if intruder.tile == LIBRARY_SCRATCH:
        return True
    if not intruder.tile or intruder.role == "update" or call_trace.steps[other[0]].name.startswith("TFILLPAD"):
        return None
    if _straddle(victim, intruder):
        return intruder.role != "scratch"
    if was_read or call_trace.steps[first].name == "TEXPANDS":
        return None
    return intruder.role != "scratch" and intruder.start <= victim.start and intruder.end >= victim.end


def _straddle(one: TileUse, other: TileUse) -> bool:
    """Return whether two tiles overlap in part. If one lies inside the other, it is probably a view of it."""
    low, high = (one, other) if one.start < other.start else (other, one)
    within = high.end <= low.start + low.nbytes
    return one.memory == other.memory and low.start < high.start < low.end and not within
