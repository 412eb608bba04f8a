"""What a picture of a graph holds, before it has positions."""

from dataclasses import dataclass, field
from typing import Literal

from simpler_nb.model.dtypes import Array

Path = tuple[int, ...]  # of a part of the folded graph: see `folding`


@dataclass
class Node:
    """A shape in the picture. It is one task, whose index is `task`, or many tasks, which `path` may open."""

    title: str
    subtitle: str
    shape: Literal["aic", "aiv", "mix", "dummy", "alloc", "folded"]
    box: int = -1
    task: int = -1
    path: Path | None = None
    flagged: bool = False  # it holds both ends of a finding


@dataclass
class Box:
    """A frame around the nodes of a scope, a loop or a chip."""

    title: str
    style: Literal["scope", "manual", "repeat", "chip"]
    parent: int = -1
    path: Path | None = None

    @property
    def full_title(self) -> str:
        """The title, with the link that opens the box if it has one."""
        return f"{self.title} open" if self.path else self.title


@dataclass
class Arrow:
    """An arrow. It may stand for many edges, and `pair` has the two tasks of one of them."""

    tail: int
    head: int
    style: Literal["creator", "tensormap", "explicit", "missing", "signal"]
    pair: tuple[int, int]
    label: str = ""
    finding: int = -1

    @property
    def sets_rank(self) -> bool:
        """Whether its head is placed after its tail. Signals go both ways between chips that stand side by side."""
        return self.tail < self.head and self.style not in ("missing", "signal")


@dataclass
class Diagram:
    """The nodes, boxes and arrows of one picture."""

    node_of: Array  # for each task of the Program; -1 for one that is not shown
    nodes: list[Node] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)
    links: list[Arrow] = field(default_factory=list)
    hides_allocs: bool = False  # alloc tasks, or their creator edges
