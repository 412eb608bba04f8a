"""Finds the places where one call of a kernel breaks a rule of the device that the simulator does not enforce."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from simpler_nb.model.instructions import (
    LIBRARY_SCRATCH,
    OWN_FLAG,
    Channel,
    InstructionTrace,
    Step,
    TileUse,
    ranges_overlap,
)
from simpler_nb.targets.chips import CHIPS, EVENT_IDS, ISSUER, ROW_BYTES, Chip

# What MGATHER and MSCATTER leave of a5's UB: at most, and unless the launch asks for more (pto-isa, MSCATTER.md).
SIMT_ROOM, SIMT_DEFAULT_ROOM = 216 << 10, 128 << 10

BreachKind = Literal[
    "unaligned",
    "reserved",
    "beyond the SIMT room",
    "no such event",
    "event in use",
    "flag never cleared",
    "flag still set",
    "flag never set",
    "never popped",
    "missing argument",
    "load past the cache",
    "store under the cache",
    "cache over the store",
]


class Breach(Struct, frozen=True):
    """A broken rule, with the positions of the steps that break it, and the tile if it is about one."""

    kind: BreachKind
    positions: tuple[int, ...]
    tile: TileUse | None = None
    is_certain: bool = True


def breaches(call_trace: InstructionTrace) -> Iterator[Breach]:
    """Yield the breaches of one call. One that repeats in a loop may be yielded many times."""
    yield from _of_addresses(call_trace)
    yield from _of_event_ids(call_trace)
    yield from _of_unit_flags(call_trace)
    for position, step in enumerate(call_trace.steps):
        if step.name == "TPUSH" and len(step.numbers) == 2:
            yield Breach("never popped", (position,))
        elif step.name == "argument read" and len(step.numbers) == 2:
            yield Breach("missing argument", (position,))
        elif step.shares_line is not None and not call_trace.branches.hides_dcci:
            yield from _of_a_shared_line(call_trace.steps[step.shares_line], step, (step.shares_line, position))


def fills_the_memory(chip: Chip, start: int, end: int) -> bool:
    """Whether a tile reaches from below the library's scratch memory to the very end of UB.

    Upstream's own examples share out all of UB like that, which is safe if no instruction needs the scratch memory.
    """
    return start < (chip.reserved_from or 0) and end == chip.kibibytes["UB"] << 10


def _of_addresses(call_trace: InstructionTrace) -> Iterator[Breach]:
    chip, seen = CHIPS[call_trace.chip], set[int]()
    names = {step.name for step in call_trace.steps}
    uses_simt = call_trace.chip == "a5" and not names.isdisjoint(("MGATHER", "MSCATTER"))
    may_need_scratch = any(name.startswith(("TROWEXPAND", "TEXTRACT")) for name in names)
    for position, step in enumerate(call_trace.steps):
        if id(step.tiles) in seen:
            continue
        seen.add(id(step.tiles))
        for tile in step.tiles:
            if tile.start % ROW_BYTES and step.pipe != ISSUER and tile.memory in chip.kibibytes:
                yield Breach("unaligned", (position,), tile, tile.role != "scratch")
            if tile.memory != "UB" or tile.tile == LIBRARY_SCRATCH or tile.end > chip.kibibytes["UB"] << 10:
                continue
            if chip.reserved_from and tile.end > chip.reserved_from:
                if fills_the_memory(chip, tile.start, tile.start + tile.nbytes) and not may_need_scratch:
                    continue
                yield Breach("reserved", (position,), tile, is_certain=False)
            elif uses_simt and tile.end > (SIMT_DEFAULT_ROOM if step.name in ("MGATHER", "MSCATTER") else SIMT_ROOM):
                yield Breach("beyond the SIMT room", (position,), tile, tile.end > SIMT_ROOM)


def _of_event_ids(call_trace: InstructionTrace) -> Iterator[Breach]:
    raised: dict[Channel, int] = {}
    for position, step in enumerate(call_trace.steps):
        if (channel := step.channel) is None:
            continue
        if step.implied:
            if step.kind == "set" and channel[2] == OWN_FLAG and (users := (*channel[:2], 0)) in raised:
                yield Breach("event in use", (raised[users], position), is_certain=False)
        elif step.kind == "set":
            raised[channel] = position
            if not 0 <= channel[2] < EVENT_IDS:
                yield Breach("no such event", (position,))
        else:
            raised.pop(channel, None)


def _of_unit_flags(call_trace: InstructionTrace) -> Iterator[Breach]:
    """A product with the phase Final sets the flag of its accumulator. An instruction with a phase that takes the
    accumulator waits for the flag, and clears it if its phase is Final. An accumulator may be taken in several parts.
    """
    steps = call_trace.steps
    products: dict[TileUse, list[int]] = {}  # for each flag that is set: its product, and a taker that left it set
    cleared: dict[TileUse, set[int]] = {}  # for each flag that was cleared since, the addresses of the cleared parts
    for position, step in enumerate(steps):
        if not (products or step.unit_flag) or step.pipe not in ("M", "FIX"):
            continue
        if (total := next((tile for tile in step.tiles if tile.memory == "L0C"), None)) is None:
            continue
        flags = [tile for tile in products if ranges_overlap(tile, total)]
        if step.pipe == "M":
            if step.unit_flag and flags:
                yield Breach("flag still set", (*products.pop(flags[0]), position), total)
            cleared = {tile: parts for tile, parts in cleared.items() if not ranges_overlap(tile, total)}
            if step.unit_flag == "Final":
                products[total] = [position]
        elif step.unit_flag == "Final" and flags:
            for tile in flags:
                del products[tile]
                cleared[tile] = {total.start}
        elif flags:
            products[flags[0]][1:] = [position]
        elif step.unit_flag:
            rest = [
                parts for tile, parts in cleared.items() if ranges_overlap(tile, total) and total.start not in parts
            ]
            if not rest:
                yield Breach("flag never set", (*_last_product(steps, position, total), position), total)
            elif step.unit_flag == "Final":
                rest[0].add(total.start)
    if call_trace.whole and not call_trace.unknown:
        yield from (Breach("flag never cleared", tuple(positions), tile) for tile, positions in products.items())


def _last_product(steps: tuple[Step, ...], before: int, total: TileUse) -> list[int]:
    for position in reversed(range(before)):
        if steps[position].pipe == "M" and any(ranges_overlap(tile, total) for tile in steps[position].tiles):
            return [position]
    return []


def _of_a_shared_line(first: Step, second: Step, positions: tuple[int, int]) -> Iterator[Breach]:
    """An instruction of the scalar pipe, such as TNOTIFY, looks after the cache itself."""
    if first.name == "scalar store" and second.pipe != ISSUER:
        yield Breach("store under the cache" if second.stores else "load past the cache", positions)
    elif second.name == "scalar store" and first.pipe != ISSUER:
        yield Breach("cache over the store", positions, is_certain=False)
