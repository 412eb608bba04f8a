"""Finds the unordered pairs that one iteration of a loop has, and most other iterations do not.

Such a pair is more likely to be a mistake. Each task's races within its own iteration and the one before are compared
with those of the same task in the other iterations.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain, groupby

from msgspec.structs import replace

from simpler_nb.analysis.ordering.hazards import Conflict, TaskSet
from simpler_nb.analysis.ordering.outline import Repeats, Section
from simpler_nb.analysis.ordering.prefilter import HOST

_FEWEST_ROUNDS = 3
_Place = tuple[int, int, str]  # a task's position in its round, its argument, and the kind of race
_Racers = dict[_Place, int]  # as bits, counted from the start of the round before


def split_unusual(conflicts: list[Conflict], repeats: Repeats) -> Iterator[tuple[Conflict, bool]]:
    """Yield each conflict, and whether it is unusual. A conflict with pairs of both sorts is split in two."""
    starts = repeats.round_starts
    stretches = [
        (start, list(members))
        for start, members in groupby(
            conflicts, lambda conflict: -1 if conflict.arg == HOST else starts[conflict.later]
        )
    ]
    by_repeat = defaultdict[Section, dict[int, _Racers]](dict)  # and then by the start of a round
    for start, members in stretches:
        if (repeat := repeats.around(start)) is not None and len(repeat.children) >= _FEWEST_ROUNDS:
            _add_racers(by_repeat[repeat].setdefault(start, {}), members, start, start - len(repeat.children[0]))
    odd: dict[int, tuple[int, _Racers]] = {}  # for a round: where its bits begin, and the racers that stand out
    for repeat, rounds in by_repeat.items():
        usual = _usual(list(rounds.values()), len(repeat.children))
        for start, racers in rounds.items():
            if racers != usual:
                extra = {place: bits & ~usual.get(place, 0) for place, bits in racers.items()}
                odd[start] = start - len(repeat.children[0]), extra
    for start, members in stretches:
        for conflict in members:
            if start in odd:
                yield from _split(conflict, start, *odd[start])
            else:
                yield conflict, False


def _add_racers(racers: _Racers, conflicts: list[Conflict], start: int, origin: int) -> None:
    for conflict in conflicts:
        if bits := _shifted(conflict.earlier.bits, conflict.earlier.base - origin):
            place = conflict.later - start, conflict.arg, conflict.kind
            racers[place] = racers.get(place, 0) | bits


def _usual(rounds: list[_Racers], total: int) -> _Racers:
    """What most of the `total` rounds have at each place. Where they do not agree, every bit is set."""
    if 2 * rounds.count(typical := rounds[len(rounds) // 2]) > total:
        return typical
    having = Counter(chain.from_iterable(rounds))
    votes = Counter(chain.from_iterable(racers.items() for racers in rounds))
    usual = {place: -1 for place, some in having.items() if 2 * some >= total}
    return usual | dict(choice for choice, some in votes.items() if 2 * some > total)


def _split(conflict: Conflict, start: int, origin: int, extra: _Racers) -> list[tuple[Conflict, bool]]:
    base, bits = conflict.earlier.base, conflict.earlier.bits
    odd = bits & _shifted(extra.get((conflict.later - start, conflict.arg, conflict.kind), 0), origin - base)
    parts = (odd, True), (bits ^ odd, False)
    return [(replace(conflict, earlier=TaskSet(base, part)), unusual) for part, unusual in parts if part]


def _shifted(bits: int, by: int) -> int:
    return bits << by if by >= 0 else bits >> -by
