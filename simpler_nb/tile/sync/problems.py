"""Puts a tile kernel's ops to the lane checker, and words what it finds: missing, unmatched and redundant sync."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Literal

from msgspec import Struct

from simpler_nb.lanes.checker import LaneChecker, LaneOp, Stray
from simpler_nb.lanes.history import VERBS
from simpler_nb.machine.chips import ISSUER
from simpler_nb.program.collector import collector_paused
from simpler_nb.program.records import SourceLine
from simpler_nb.program.text import listing
from simpler_nb.tile.language.ir import SYNCS, Op
from simpler_nb.tile.language.listing import spell_sync
from simpler_nb.tile.language.targets import overlapping_pipes, pipe_of
from simpler_nb.tile.sync.hazards import Hazard, Unrolled, spell_iteration

_KINDS: dict[str, Literal["set", "wait", "barrier"]] = {
    "set_flag": "set",
    "wait_flag": "wait",
    "pipe_barrier": "barrier",
    "barrier": "barrier",
}
_COMPLAINTS = {
    "no set": "has no earlier set, so its pipe would wait for ever",
    "repeated": "repeats the set at line {line} with no wait in between",
    "left over": "is never waited for, and would release a later kernel",
}


class Problem(Struct, frozen=True):
    """One cause, which strikes `times` times. `positions` and `hazard` are those of the first time.

    Each site is an op, its line, and what it does there.
    """

    kind: Literal["missing", "unmatched", "redundant", "outside_view", "overhang"]
    headline: str
    rule: str
    fix: str
    sites: tuple[tuple[str, SourceLine, str], ...]
    positions: tuple[int, ...]
    times: int = 1
    hazard: Hazard | None = None


def checker_of(unrolled: Unrolled, target: str) -> LaneChecker:
    on_lanes = {
        op.id: LaneOp(
            lane_of(op, unrolled, target),
            "drain" if op.pipes == ("ALL",) else _KINDS.get(op.kind, "work"),
            (op.pipes, op.event),
        )
        for op in {instance.op.id: instance.op for instance in unrolled.instances}.values()
    }
    return LaneChecker([on_lanes[instance.op.id] for instance in unrolled.instances], ISSUER)


def find_problems(unrolled: Unrolled, target: str) -> list[Problem]:
    with collector_paused():
        checker, needs = checker_of(unrolled, target), [(each.producer, each.consumer) for each in unrolled.hazards]
        overlapping = _overlapping(unrolled, target)
        unmet = checker.unmet(needs, overlapping)
        exposed = [hazard for hazard in unrolled.hazards if (hazard.producer, hazard.consumer) in unmet]
        spare = checker.redundant(_written_by_hand(unrolled, target, checker), needs, overlapping)
        return [
            *_missing(unrolled, target, sorted(exposed, key=lambda hazard: (hazard.consumer, -hazard.producer))),
            *_unmatched(unrolled, checker.strays),
            *(_redundant(unrolled, group) for group in spare),
        ]


def lane_of(op: Op, unrolled: Unrolled, target: str) -> str:
    if target == "cuda":
        return "block"
    if op.kind not in SYNCS:
        return pipe_of(op, unrolled.routine)
    return ISSUER if op.pipes == ("ALL",) else op.pipes[op.kind == "wait_flag"]


def _overlapping(unrolled: Unrolled, target: str) -> set[int]:
    """A tile that the scalar pipe writes needs a flag too, though that pipe issues every op."""
    lanes = (*overlapping_pipes(target), ISSUER)
    ops = {op.id for op in unrolled.routine.ops if op.kind not in SYNCS and lane_of(op, unrolled, target) in lanes}
    return {position for position, instance in enumerate(unrolled.instances) if instance.op.id in ops}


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


def _unmatched(unrolled: Unrolled, strays: list[Stray]) -> Iterator[Problem]:
    alike: dict[tuple[int, str], list[int]] = defaultdict(list)
    for stray in sorted(strays):
        complaint = _COMPLAINTS[stray.problem].format(line=unrolled.instances[stray.first].op.source.line)
        alike[unrolled.instances[stray.position].op.id, complaint].append(stray.position)
    for (_, complaint), positions in alike.items():
        op = unrolled.instances[positions[0]].op
        turns = [f"({spell_iteration(unrolled.routine, op, unrolled.instances[p].iteration)})" for p in positions]
        headline = f"`{spell_sync(op)}` at line {op.source.line} {complaint}"
        rule = "Sets and waits with the same pipes and id must alternate, from a set to a wait."
        rule += f" It happens for {listing(turns)}." if turns != ["()"] else ""
        fix = "Add its partner. A loop that waits first needs a set before it and a wait after it."
        sites = ((f"`{spell_sync(op)}`", op.source, "has no partner"),)
        yield Problem("unmatched", headline, rule, fix, sites, (positions[0],), len(positions))


def _written_by_hand(unrolled: Unrolled, target: str, checker: LaneChecker) -> list[list[int]]:
    """The sync ops in groups that can only be deleted together: all executions of a line, and of its partners."""
    instances = unrolled.instances
    groups: dict[Hashable, list[int]] = {}
    for position, instance in enumerate(instances):
        op = instance.op
        if op.kind in SYNCS and (op.kind != "pipe_barrier" or op.pipes[0] in ("ALL", *overlapping_pipes(target))):
            groups.setdefault(_line_of(op), []).append(position)
    for wait, raised in checker.set_of.items():
        kept, merged = (groups[_line_of(instances[position].op)] for position in (raised, wait))
        if kept is not merged:
            kept += merged
            groups.update({_line_of(instances[position].op): kept for position in merged})
    distinct = {id(group): sorted(group) for group in groups.values()}.values()
    return [group for group in distinct if not all(instances[position].op.inserted for position in group)]


def _redundant(unrolled: Unrolled, group: list[int]) -> Problem:
    ops = (unrolled.instances[position].op for position in group)
    sites = tuple(dict.fromkeys((f"`{spell_sync(op)}`", op.source, "is not needed") for op in ops))
    lines = listing([f"{who} at line {source.line}" for who, source, _ in sites])
    rule = "Every hazard that it orders is ordered without it, so it can only cause waiting."
    return Problem("redundant", f"Deleting {lines} exposes nothing", rule, "Delete it.", sites, (group[0],))


def _line_of(op: Op) -> Hashable:
    return op.source, op.kind, op.pipes, op.inserted
