"""Do these flags and barriers order everything that must be ordered, and is each of them matched and needed?

Ops are issued in program order to lanes that run side by side. Sync becomes the edges of a graph, and a need is met
when its later op can be reached from its earlier one. `clocks` places sync in another way, so this is a second opinion.
"""

from collections import defaultdict
from collections.abc import Collection, Container, Hashable, Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from simpler_nb.machine.execution import Settings
from simpler_nb.machine.policy import Hold, Policy
from simpler_nb.program.reachability import Link, without_path


class LaneOp(Struct, frozen=True, gc=False):
    """A "wait" holds its lane until the "set" of its `channel`. A "barrier" drains its lane, and "drain" every lane."""

    lane: str
    kind: Literal["work", "set", "wait", "barrier", "drain"] = "work"
    channel: Hashable = None


class Stray(Struct, frozen=True, order=True):
    """A wait with no earlier set, a set that repeats the one at `first`, or a set that is never waited for."""

    position: int
    problem: Literal["no set", "repeated", "left over"]
    first: int = -1


class LaneChecker:
    """The `issuer` lane hands out all ops, so whatever holds it holds those that follow."""

    def __init__(self, ops: Sequence[LaneOp], issuer: str) -> None:
        self._ops, self._issuer = ops, issuer
        self.set_of: dict[int, int] = {}  # for each matched wait
        self.strays: list[Stray] = []
        pending: dict[Hashable, int] = {}
        for position, op in enumerate(ops):
            if op.kind == "wait" and op.channel in pending:
                self.set_of[position] = pending.pop(op.channel)
            elif op.kind == "wait":
                self.strays.append(Stray(position, "no set"))
            elif op.kind == "set" and pending.setdefault(op.channel, position) != position:
                self.strays.append(Stray(position, "repeated", pending[op.channel]))
        self.strays += [Stray(position, "left over") for position in pending.values()]

    def graph(self, overlapping: Container[int] = (), deleted: Container[int] = ()) -> list[list[int]]:
        """For each op, the earlier ones that it directly follows. Later ops can overtake the `overlapping` ones.

        On each lane the `gate` holds back all later ops, and the ops in `running` must end before a set or a barrier.
        """
        gate: dict[str, int] = {}
        running: dict[str, list[int]] = defaultdict(list)
        graph: list[list[int]] = []
        for position, op in enumerate(self._ops):
            if position in deleted:
                graph.append([])
                continue
            follows = [gate[lane] for lane in {op.lane, self._issuer} if lane in gate]
            if op.kind == "drain":
                follows += [*gate.values(), *(earlier for lane in list(running) for earlier in running.pop(lane))]
            elif op.kind in ("set", "barrier"):
                follows += running.pop(op.lane, [])
            elif position in self.set_of:
                follows.append(self.set_of[position])
            if op.kind == "set" or (op.kind == "work" and position in overlapping):
                running[op.lane].append(position)
            else:
                gate[op.lane] = position
            graph.append(follows)
        return graph

    def unmet(self, needs: Iterable[Link], overlapping: Container[int] = (), deleted: Container[int] = ()) -> set[Link]:
        return without_path(self.graph(overlapping, deleted), needs)

    def redundant(
        self, groups: Iterable[list[int]], needs: Collection[Link], overlapping: Container[int] = ()
    ) -> Iterator[list[int]]:
        """The groups of sync ops that can go, one after another: of two that cover for each other, only the first."""
        strays, unmet = {stray.position for stray in self.strays}, self.unmet(needs, overlapping)
        deleted: set[int] = set()
        for group in groups:
            if strays.isdisjoint(group) and self.unmet(needs, overlapping, deleted | set(group)) == unmet:
                deleted.update(group)
                yield group


def overtaking(first: int, second: int) -> Settings:
    """The schedule in which task `second` runs before task `first`, if the edges allow it."""
    return Settings(policy=Policy(holds=(Hold(first, until_task=second),)))
