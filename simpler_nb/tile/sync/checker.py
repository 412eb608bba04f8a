"""Is every hazard ordered, and is every piece of sync matched and needed?

This is a second opinion on `placement`, and shares no code with it: sync becomes the edges of a graph, and a hazard is
ordered when its consumer can be reached from its producer.
"""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from simpler_nb.program.collector import collector_paused
from simpler_nb.program.records import SourceLine
from simpler_nb.program.text import listing
from simpler_nb.tile.language.ir import SYNCS, Op
from simpler_nb.tile.language.listing import spell_sync
from simpler_nb.tile.language.targets import ISSUER, pipe_of
from simpler_nb.tile.sync.hazards import Hazard, Instance, Unrolled, spell_iteration

_BITS_AT_ONCE = 4096
VERBS = {"raw": ("writes", "reads"), "war": ("reads", "overwrites"), "waw": ("writes", "overwrites")}


class Problem(Struct, frozen=True):
    """One cause, which strikes `times` times. `positions` and `hazard` are those of the first time.

    Each site is an op, its line, and what it does there.
    """

    kind: Literal["missing", "unmatched", "redundant"]
    headline: str
    rule: str
    fix: str
    sites: tuple[tuple[str, SourceLine, str], ...]
    positions: tuple[int, ...]
    times: int = 1
    hazard: Hazard | None = None


class Pairing(Struct, frozen=True):
    set_of: dict[int, int]  # for the position of each matched wait, the position of its set
    strays: list[tuple[int, str]]  # the other sets and waits, each with what is wrong


def pair_flags(instances: Sequence[Instance]) -> Pairing:
    pairing = Pairing({}, [])
    pending: dict[Hashable, int] = {}
    for position, instance in enumerate(instances):
        op = instance.op
        key = (op.pipes, op.event)
        if op.kind == "wait_flag":
            if key in pending:
                pairing.set_of[position] = pending.pop(key)
            else:
                pairing.strays.append((position, "has no earlier set, so its pipe would wait for ever"))
        elif op.kind == "set_flag" and pending.setdefault(key, position) != position:
            line = instances[pending[key]].op.source.line
            pairing.strays.append((position, f"repeats the set at line {line} with no wait in between"))
    pairing.strays.extend(
        (position, "is never waited for, and would release a later kernel") for position in pending.values()
    )
    return pairing


def find_problems(unrolled: Unrolled, target: str) -> list[Problem]:
    with collector_paused():
        pairing = pair_flags(unrolled.instances)
        exposed = _exposed(unrolled, target, pairing, set())
        return [
            *_missing(unrolled, target, exposed),
            *_unmatched(unrolled, pairing),
            *_redundant(unrolled, target, pairing, len(exposed)),
        ]


def order_graph(
    unrolled: Unrolled, target: str, pairing: Pairing, overlapping: Container[int], deleted: Container[int] = ()
) -> list[list[int]]:
    """For each instance, the earlier ones that it directly follows. Later ops can overtake the `overlapping` ones.

    On each lane the `gate` holds back all later ops, and the ops in `running` must end before a set or a barrier.
    """
    gate: dict[str, int] = {}
    running: dict[str, list[int]] = defaultdict(list)
    graph: list[list[int]] = []
    for position, instance in enumerate(unrolled.instances):
        op = instance.op
        if op.id in deleted:
            graph.append([])
            continue
        lane = lane_of(op, unrolled, target)
        follows = [gate[name] for name in {lane, ISSUER} if name in gate]
        if op.pipes == ("ALL",):
            follows += [*gate.values(), *(earlier for name in list(running) for earlier in running.pop(name))]
        elif op.kind in ("set_flag", "pipe_barrier", "barrier"):
            follows += running.pop(lane, [])
        elif position in pairing.set_of:
            follows.append(pairing.set_of[position])
        if op.kind == "set_flag" or (op.kind not in SYNCS and position in overlapping):
            running[lane].append(position)
        else:
            gate[lane] = position
        graph.append(follows)
    return graph


def lane_of(op: Op, unrolled: Unrolled, target: str) -> str:
    if target == "cuda":
        return "block"
    if op.kind not in SYNCS:
        return pipe_of(op, unrolled.routine)
    return ISSUER if op.pipes == ("ALL",) else op.pipes[op.kind == "wait_flag"]


def _exposed(unrolled: Unrolled, target: str, pairing: Pairing, deleted: set[int]) -> list[Hazard]:
    """The hazards with no path. Ancestors are sets of bits, computed for a slice of the producers at a time."""
    graph = order_graph(
        unrolled, target, pairing, () if target == "ascend" else range(len(unrolled.instances)), deleted
    )
    slices: dict[int, list[Hazard]] = defaultdict(list)
    for hazard in unrolled.hazards:
        slices[hazard.producer - hazard.producer % _BITS_AT_ONCE].append(hazard)
    exposed = []
    for start, hazards in slices.items():
        ancestors: list[int] = []
        for node in range(hazards[-1].consumer + 1 - start):
            bits = 1 << node if node < _BITS_AT_ONCE else 0
            for earlier in graph[start + node]:
                if earlier >= start:
                    bits |= ancestors[earlier - start]
            ancestors.append(bits)
        exposed += [h for h in hazards if not ancestors[h.consumer - start] >> (h.producer - start) & 1]
    return sorted(exposed, key=lambda hazard: (hazard.consumer, -hazard.producer))


def _missing(unrolled: Unrolled, target: str, exposed: list[Hazard]) -> Iterator[Problem]:
    routine, instances = unrolled.routine, unrolled.instances
    alike: dict[Hashable, list[Hazard]] = defaultdict(list)
    for hazard in exposed:
        alike[instances[hazard.producer].op.id, instances[hazard.consumer].op.id, hazard.kind, hazard.storage].append(
            hazard
        )
    for hazards in alike.values():
        hazard = hazards[0]
        first, second = instances[hazard.producer].op, instances[hazard.consumer].op
        src, dst = (lane_of(op, unrolled, target) for op in (first, second))
        name = routine.names[hazard.storage]
        earlier, later = (_spell_place(op) for op in (first, second))
        headline = f"Nothing orders {later} after {earlier}: {hazard.kind.upper()} on `{name}`"
        if target == "cuda":
            rule, fix = "Other threads touch these elements, and threads meet only at barriers.", "tl.barrier()"
        elif src == dst:
            rule, fix = f"Pipe {src} may overlap its own ops.", f'tl.pipe_barrier("{src}")'
        else:
            rule = f"Pipes {src} and {dst} run side by side, and only a flag holds one for the other."
            fix = f'tl.set_flag("{src}", "{dst}", id) after {earlier} and tl.wait_flag("{src}", "{dst}", id)'
        if second.kind == "end":
            rule += " The task would complete before its store lands, and the next task could read stale memory."
        if turns := [turn for turn in dict.fromkeys(_spell_turns(unrolled, each) for each in hazards) if turn]:
            rule += f" It happens for {listing(turns)}."
        sites = tuple(
            (f"`{op.kind}`" + ("" if target == "cuda" else f" on {lane}"), op.source, f"{verb} `{name}`")
            for op, lane, verb in zip((first, second), (src, dst), VERBS[hazard.kind], strict=True)
        )
        fix = f"Put {fix} before {later}, or call .sync()."
        yield Problem("missing", headline, rule, fix, sites, (hazard.producer, hazard.consumer), len(hazards), hazard)


def _spell_place(op: Op) -> str:
    return "the kernel's end" if op.kind == "end" else f"the `{op.kind}` at line {op.source.line}"


def _spell_turns(unrolled: Unrolled, hazard: Hazard) -> str:
    ends = (unrolled.instances[position] for position in (hazard.producer, hazard.consumer))
    turns = dict.fromkeys(spell_iteration(unrolled.routine, end.op, end.iteration) for end in ends)
    return " → ".join(f"({turn})" for turn in turns if turn)


def _unmatched(unrolled: Unrolled, pairing: Pairing) -> Iterator[Problem]:
    alike: dict[tuple[int, str], list[int]] = defaultdict(list)
    for position, complaint in sorted(pairing.strays):
        alike[unrolled.instances[position].op.id, complaint].append(position)
    for (_, complaint), positions in alike.items():
        op = unrolled.instances[positions[0]].op
        turns = [f"({spell_iteration(unrolled.routine, op, unrolled.instances[p].iteration)})" for p in positions]
        headline = f"`{spell_sync(op)}` at line {op.source.line} {complaint}"
        rule = "Sets and waits with the same pipes and id must alternate, from a set to a wait."
        rule += f" It happens for {listing(turns)}." if turns != ["()"] else ""
        fix = "Add its partner. A loop that waits first needs a set before it and a wait after it."
        sites = ((f"`{spell_sync(op)}`", op.source, "has no partner"),)
        yield Problem("unmatched", headline, rule, fix, sites, (positions[0],), len(positions))


def _redundant(unrolled: Unrolled, target: str, pairing: Pairing, exposed: int) -> Iterator[Problem]:
    """Groups written by hand are deleted one at a time: of two that cover for each other, only one is reported."""
    instances = unrolled.instances
    groups: dict[Hashable, list[int]] = {}
    for position, instance in enumerate(instances):
        op = instance.op
        if op.kind in SYNCS and not (target == "ascend" and op.kind == "pipe_barrier" and op.pipes != ("ALL",)):
            groups.setdefault(_line_of(op), []).append(position)
    for wait, raised in pairing.set_of.items():
        kept, merged = (groups[_line_of(instances[position].op)] for position in (raised, wait))
        if kept is not merged:
            kept += merged
            groups.update({_line_of(instances[position].op): kept for position in merged})
    strays = {position for position, _ in pairing.strays}
    deleted: set[int] = set()
    for group in {id(group): sorted(group) for group in groups.values()}.values():
        ops = {instances[position].op.id: instances[position].op for position in group}
        by_hand = not all(op.inserted for op in ops.values())
        if (
            by_hand
            and strays.isdisjoint(group)
            and len(_exposed(unrolled, target, pairing, deleted | set(ops))) == exposed
        ):
            deleted.update(ops)
            sites = tuple(dict.fromkeys((f"`{spell_sync(op)}`", op.source, "is not needed") for op in ops.values()))
            lines = listing([f"{who} at line {source.line}" for who, source, _ in sites])
            rule = "Every hazard that it orders is ordered without it, so it can only cause waiting."
            yield Problem("redundant", f"Deleting {lines} exposes nothing", rule, "Delete it.", sites, (group[0],))


def _line_of(op: Op) -> Hashable:
    return op.source, op.kind, op.pipes, op.inserted
