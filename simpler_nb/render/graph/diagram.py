"""What a picture of a graph holds, before it has positions."""

from dataclasses import dataclass, field
from typing import Literal

from simpler_nb.model.dtypes import Array

Path = tuple[int, ...]  # of a part of the folded graph: see `folding`


@dataclass
class Node:
    """One task (`task` is its index), or many: then `path` opens them, if anything can."""

    title: str
    subtitle: str
    shape: Literal["aic", "aiv", "mix", "dummy", "alloc", "folded"]
    box: int = -1
    task: int = -1
    path: Path | None = None
    flagged: bool = False  # it holds both ends of a finding


@dataclass
class Box:
    title: str
    style: Literal["scope", "manual", "repeat"]
    parent: int = -1
    path: Path | None = None


@dataclass
class Link:
    """`pair` is one (pred, succ) of tasks that it stands for."""

    tail: int
    head: int
    style: Literal["creator", "tensormap", "explicit", "missing"]
    pair: tuple[int, int]
    label: str = ""
    finding: int = -1


@dataclass
class Diagram:
    node_of: Array  # for each task of the Program; -1 for one that is not shown
    nodes: list[Node] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    hides_allocs: bool = False  # alloc tasks, or their creator edges
