"""Explains a run in which every unfinished call waits: which waits form a cycle, and which nobody can satisfy."""

from collections.abc import Iterator

from msgspec import Struct

from simpler_nb.model.program import Program
from simpler_nb.model.reachability import ancestors_of
from simpler_nb.model.signals import SENDS, CallKey, Cell, Signal, Signals, Standstill
from simpler_nb.simulator.pauses import unmet_cell

Send = tuple[CallKey, Signal]


class StuckWait(Struct, frozen=True):
    """A call's wait for a `cell` that has this `value`.

    `sent` are the notifications that the cell has had, and `held_up` those that would come if no call were waiting.
    `highest` is the best that they would make of it. If that is enough, the first of them is held up by `blocker`.
    """

    call: CallKey
    wait: Signal
    cell: Cell
    value: int
    sent: tuple[Send, ...]
    held_up: tuple[Send, ...]
    highest: int
    blocker: CallKey | None


def stuck_waits(program: Program, signals: Signals, standstill: Standstill) -> dict[CallKey, StuckWait]:
    """Work out what each wait of a stuck run is missing."""
    sends: dict[Cell, list[Send]] = {}
    for log in signals.calls:
        for signal in log.signals:
            if signal.kind in SENDS:
                sends.setdefault(signal.cells[0], []).append((log.key, signal))
    found = {}
    for call, wait in standstill.waits.items():
        cell, value = unmet_cell(wait)
        own = sorted(sends.get(cell, ()), key=lambda send: send[1].tick)
        sent = tuple(send for send in own if send[1].tick < standstill.tick)
        held_up, values = tuple(own[len(sent) :]), [value]
        for _, notify in held_up:
            values.append(notify.applied_to(values[-1]))
        blocker = _blocker_of(program, standstill, held_up[0][0]) if any(map(wait.accepts, values)) else None
        highest = min(values, key=lambda each: abs(each - wait.value))
        found[call] = StuckWait(call, wait, cell, value, sent, held_up, highest, blocker)
    return found


def _blocker_of(program: Program, standstill: Standstill, call: CallKey) -> CallKey | None:
    """Return the waiting call that keeps a call from going on: the call itself, or one that its task comes after."""
    if call in standstill.waits:
        return call
    earlier = ancestors_of(program, call[0])
    return next((each for each in reversed(list(standstill.waits)) if each[0] in earlier), None)


def cycles(waits: dict[CallKey, StuckWait]) -> Iterator[list[StuckWait]]:
    """Yield each cycle in which every wait is held up by the next."""
    seen: set[CallKey] = set()
    for start in waits:
        path: list[CallKey] = []
        call: CallKey | None = start
        while call is not None and call not in seen:
            seen.add(call)
            path.append(call)
            call = waits[call].blocker
        if call in path:
            yield [waits[each] for each in path[path.index(call) :]]
