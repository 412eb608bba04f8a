"""Which earlier steps a step must follow: the last one to write what it touches, and for a write, the readers since."""

from collections.abc import Hashable, Iterable
from typing import Generic, Literal, TypeVar

HazardKind = Literal["raw", "war", "waw"]
VERBS = {"raw": ("writes", "reads"), "war": ("reads", "overwrites"), "waw": ("writes", "overwrites")}
Who = TypeVar("Who")


class History(Generic[Who]):
    """Memory is cut into atoms, which every access touches whole or not at all. Accesses come in program order."""

    def __init__(self) -> None:
        self.last_write: dict[Hashable, Who] = {}
        self._reads: dict[Hashable, list[Who]] = {}

    def access(self, who: Who, atoms: Iterable[Hashable], writes: bool) -> list[tuple[HazardKind, Who]]:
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
