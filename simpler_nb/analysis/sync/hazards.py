"""Finds the hazards in a kernel: pairs of instructions that touch the same data, where at least one of them
writes it.
"""

from collections.abc import Hashable, Iterable, Iterator
from typing import Generic, Literal, TypeVar

import numpy as np
from msgspec import Struct

from simpler_nb.model.geometry.atoms import Atoms
from simpler_nb.model.geometry.view import View
from simpler_nb.model.instructions import InstructionTrace, TileUse
from simpler_nb.targets.chips import ISSUER

_BYTE = np.dtype("uint8")
HazardKind = Literal["raw", "war", "waw"]
VERBS = {"raw": ("writes", "reads"), "war": ("reads", "overwrites"), "waw": ("writes", "overwrites")}
Who = TypeVar("Who")


class History(Generic[Who]):
    """Remembers the last writer and the readers of each atom.

    An atom is a piece of memory that every access touches either completely or not at all.
    """

    def __init__(self) -> None:
        self.last_write: dict[Hashable, Who] = {}
        self._reads: dict[Hashable, list[Who]] = {}

    def access(self, who: Who, atoms: Iterable[Hashable], writes: bool) -> list[tuple[HazardKind, Who]]:
        """Record the next access in program order, and return the earlier accesses that must finish before it."""
        earlier: list[tuple[HazardKind, Who]] = []
        for atom in atoms:
            if atom in self.last_write:
                earlier.append(("waw" if writes else "raw", self.last_write[atom]))
            if writes:
                earlier += [("war", reader) for reader in self._reads.pop(atom, ())]
                self.last_write[atom] = who
            else:
                self._reads.setdefault(atom, []).append(who)
        return earlier


class Hazard(Struct, frozen=True, gc=False):
    """Two steps that touch the same data, where at least one of them writes it.

    The data is two recorded `tiles`, or the tile that a tile kernel calls `name`, or else global memory. The position
    after the last step stands for the kernel's end.
    """

    producer: int
    consumer: int
    kind: HazardKind
    tiles: tuple[TileUse, TileUse] | None = None
    name: str = ""

    @property
    def is_certain(self) -> bool:
        """Whether the hazard surely exists. It may not if it is in a scratch tile, which an instruction may use only in
        part.
        """
        return not (self.tiles and "scratch" in (self.tiles[0].role, self.tiles[1].role))


def atoms_of(call_trace: InstructionTrace) -> dict[TileUse, list[Hashable]]:
    """Cut the memory of a call's tiles into atoms, and list the atoms of each tile."""
    by_memory: dict[str, dict[TileUse, View]] = {}
    for tile in {tile for step in call_trace.steps for tile in step.tiles}:
        view = View(0, tile.start, (tile.rows, tile.width), (tile.pitch, 1), _BYTE)
        by_memory.setdefault(tile.memory, {})[tile] = view
    atoms: dict[TileUse, list[Hashable]] = {}
    for memory, views in by_memory.items():
        held = Atoms(views.values()).of
        atoms.update({tile: [(memory, atom) for atom in held[view]] for tile, view in views.items()})
    return atoms


def hazards_of(call_trace: InstructionTrace, atoms: dict[TileUse, list[Hashable]]) -> Iterator[Hazard]:
    """Yield a call's hazards, in the order of their later steps.

    Two instructions of the scalar pipe make no hazard, because that pipe keeps them in order.
    """
    steps, history, last_stores = call_trace.steps, History[tuple[int, TileUse]](), dict[str, int]()
    for position, step in enumerate(steps):
        found: dict[int, Hazard] = {}  # one for each producer, and a RAW if there is one
        for tile in sorted(step.tiles, key=lambda tile: (tile.role == "scratch", tile.role != "read")):
            for kind, (earlier, theirs) in history.access((position, tile), atoms[tile], tile.role != "read"):
                if earlier not in found or (theirs.role != "scratch" and not found[earlier].is_certain):
                    updates = kind == "waw" and tile.role == "update"
                    found[earlier] = Hazard(earlier, position, "raw" if updates else kind, (theirs, tile))
        for earlier, wrote, writes in step.follows:
            found.setdefault(earlier, Hazard(earlier, position, "war" if not wrote else "waw" if writes else "raw"))
        found.pop(position, None)
        yield from (each for each in found.values() if not step.pipe == steps[each.producer].pipe == ISSUER)
        if step.stores and step.pipe != ISSUER and step.name != "TPUSH":  # the other core waits for a push
            last_stores[step.pipe] = position
    if call_trace.whole:
        yield from (Hazard(store, len(steps), "raw") for store in last_stores.values())
