"""Works out which tile holds which bytes of a core's memories after each instruction, for the debugger."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.backends.native.tile_memory import READ, TileMemory
from simpler_nb.model.instructions import InstructionTrace, Step, TileUse, ranges_overlap
from simpler_nb.model.labels import format_region


class HeldBytes(Struct, frozen=True, rename="camel", gc=False):
    """A stretch of one memory, and the tile that last wrote it or was first to read it.

    `garbage` says in words which of the tile's elements are garbage, and `garbage_share` how many. `use` says what the
    current instruction does with these bytes.
    """

    memory: str
    start: int
    end: int
    name: str
    garbage: str
    garbage_share: float
    use: str = ""


class MemoryPane(Struct, frozen=True, rename="camel"):
    """The debugger's pane for tile memory. A state lists positions in `held`, and `state_of` has each task's state."""

    held: list[HeldBytes]
    states: list[tuple[int, ...]]
    state_of: list[int]


_USES = {"read": "read", "write": "written", "update": "updated", "scratch": "scratch"}
_MOST_HELD = 64  # stretches in one state. Those that were used longest ago are left out


def memory_pane(calls: Iterable[tuple[InstructionTrace, Sequence[Step]]]) -> MemoryPane:
    """Return the pane for the shown steps of some calls. Each instruction among those steps is one task."""
    held: dict[HeldBytes, int] = {}
    states: dict[tuple[int, ...], int] = {}
    state_of = []
    for call_trace, steps in calls:
        for state in _states(call_trace, steps):
            numbers = tuple(held.setdefault(each, len(held)) for each in state)
            state_of.append(states.setdefault(numbers, len(states)))
    return MemoryPane(list(held), list(states), state_of)


def _states(call_trace: InstructionTrace, steps: Sequence[Step]) -> Iterator[list[HeldBytes]]:
    memory, state = TileMemory(call_trace), list[HeldBytes]()
    for position, step in enumerate(steps):
        if step.kind != "work":
            continue
        if step.tiles:
            memory.run(position)
        state = [replace(each, use="") if each.use else each for each in state[-_MOST_HELD:]]
        for tile in sorted(step.tiles, key=lambda tile: tile.role != "read"):
            own = _held_by(tile, memory)
            met = [each for each in state if ranges_overlap(each, own)]
            state = [each for each in state if not ranges_overlap(each, own)]
            if met and (tile.role == "read" or not tile.tile):  # a pointer reaches into a tile, and does not replace it
                state += [replace(each, use=own.use) for each in met]
            else:
                state += [*(part for each in met for part in _outside(each, own)), own]
        yield sorted(state, key=lambda each: (each.memory, each.start))


def _held_by(tile: TileUse, memory: TileMemory) -> HeldBytes:
    codes, garbage, share = memory.codes_of(tile), "", 0.0
    if tile.role != "scratch" and codes.any():
        parts = ((codes > 0) & (codes < READ), "not written"), (codes >= READ, "computed from garbage")
        garbage = "; ".join(f"{format_region(mask)} {words}" for mask, words in parts if mask.any())
        share = round(float((codes > 0).mean()), 3)
    return HeldBytes(tile.memory, tile.start, tile.start + tile.nbytes, tile.name, garbage, share, _USES[tile.role])


def _outside(old: HeldBytes, new: HeldBytes) -> Iterator[HeldBytes]:
    """Yield what is left of a stretch after another tile has been written over a part of it."""
    if old.start < new.start:
        yield replace(old, end=new.start)
    if new.end < old.end:
        yield replace(old, start=new.end)
