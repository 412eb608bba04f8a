"""Finds the accesses of different calls that signals do not order, or order only as long as no pipe is late."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from msgspec import Struct

from simpler_nb.analysis.signals.order import Order, Spot
from simpler_nb.analysis.signals.script import Act, Script
from simpler_nb.analysis.sync.ordering import Ordering
from simpler_nb.model.geometry.spans import Spans
from simpler_nb.model.instructions import InstructionTrace
from simpler_nb.model.reachability import without_path
from simpler_nb.model.signals import CELL_BYTES, SENDS, Signal
from simpler_nb.targets.chips import ISSUER

Pair = tuple[Act, Act]  # in the order in which they ran


class Overtaken(Struct, frozen=True):
    """A pair that is ordered only by `notify`, which does not wait for the first access."""

    pair: Pair
    notify: Signal


class StaleWait(Struct, frozen=True):
    """The `wait` that was meant to order a pair, and the `notify` that it was meant for.

    The signal already has the `value` that the wait asks for, before that notification.
    """

    wait: Signal
    notify: Signal
    value: int


class _Users:
    """Who has used some bytes since they were last written: the writer, and the latest act of each other call."""

    def __init__(self, writer: Act | None = None) -> None:
        self.writer = writer
        self.others: dict[str, dict[int, Act]] = {"read": {}, "add": {}, "notify": {}}

    def meet(self, act: Act) -> list[Act]:
        """Add an act, and return the earlier acts that it has to follow."""
        use = "notify" if act.notifies else act.touch.use
        kinds = {"read": ("add",), "add": ("read",), "notify": (), "write": self.others}[use]
        earlier = [*filter(None, [self.writer]), *(each for kind in kinds for each in self.others[kind].values())]
        if use == "write":
            self.writer, self.others = act, {kind: {} for kind in self.others}
        else:
            self.others[use][act.call] = act
        return earlier


def conflicting_pairs(script: Script) -> Iterator[Pair]:
    """Yield enough pairs of different calls that share a byte to show any race: each act with those just before it."""
    by_buffer: dict[int, list[Act]] = {}
    for act in script.acts:
        by_buffer.setdefault(act.touch.buffer, []).append(act)
    for buffer, acts in by_buffer.items():
        cells = Spans.union(Spans([start, start + CELL_BYTES]) for start in script.cells.get(buffer, ()))
        yield from _pairs_in_buffer(acts, cells)


def _pairs_in_buffer(acts: Sequence[Act], cells: Spans) -> Iterator[Pair]:
    """Reading a signal while it changes is what signals are for, so reads of the `cells` do not count."""
    if len({act.call for act in acts}) < 2 or all(act.touch.use == "read" or act.notifies for act in acts):
        return
    cuts = np.unique(np.concatenate([cells.edges, *(act.touch.spans.edges for act in acts)]))
    is_cell = set(_pieces(cuts, cells))
    users: dict[int, _Users] = {}
    for act in acts:
        earlier: dict[Act, None] = {}
        for piece in _pieces(cuts, act.touch.spans):
            if act.touch.use != "read" or piece not in is_cell:
                earlier.update(dict.fromkeys((users.get(piece) or users.setdefault(piece, _Users())).meet(act)))
        yield from ((each, act) for each in earlier if each.call != act.call)


def _pieces(cuts: np.ndarray, spans: Spans) -> Iterator[int]:
    """Yield the numbers of the pieces between the cuts that make up these bytes."""
    for first, end in np.searchsorted(cuts, spans.edges).reshape(-1, 2).tolist():
        yield from range(first, end)


def unordered_pairs(order: Order) -> tuple[list[Pair], list[Overtaken]]:
    """Return the pairs that nothing orders, and those whose notification can overtake the first access."""
    races: list[Pair] = []
    suspects: dict[InstructionTrace, list[Overtaken]] = {}
    for first, second in conflicting_pairs(order.script):
        spot, call_trace = (second.call, second.move), order.script.logs[first.call].call_trace
        if not order.precedes((first.call, first.move), spot):
            races.append((first, second))
        elif call_trace and first.touch.position >= 0 and (notify := _only_notify(order, first, spot)):
            suspects.setdefault(call_trace, []).append(Overtaken((first, second), notify))
    return races, [each for call_trace, own in suspects.items() for each in _unfinished(call_trace, own)]


def _only_notify(order: Order, act: Act, spot: Spot) -> Signal | None:
    """Return the TNOTIFY that orders an act before a spot, if no later one is needed.

    A TNOTIFY ends by waiting for all pipes, but only after it has sent its signal.
    """
    moves = order.moves[act.call]
    if order.precedes((act.call, len(moves)), spot):
        return None
    last = moves[order.last_needed(act.call, spot)]
    is_notify = last.by == "signal" and last.signal.kind in SENDS and last.signal.position >= 0
    return last.signal if is_notify else None


def _unfinished(call_trace: InstructionTrace, suspects: list[Overtaken]) -> Iterator[Overtaken]:
    """Yield the suspects whose first access can still be under way, or in the data cache, when the signal is sent."""
    steps = call_trace.steps
    on_pipes = {at for at, step in enumerate(steps) if step.kind == "work" and step.pipe != ISSUER}
    links = {(each.pair[0].touch.position, each.notify.position) for each in suspects}
    open_links = without_path(Ordering(call_trace).graph(on_pipes), [link for link in links if link[0] in on_pipes])

    @cache
    def is_cached(store: int, notify: int) -> bool:
        is_known = call_trace.is_detailed and not call_trace.branches.hides_dcci
        return is_known and all(step.name != "dcci" for step in steps[store:notify])

    for each in suspects:
        touch = each.pair[0].touch
        link = touch.position, each.notify.position
        is_late = link in open_links or (touch.by_pointer and touch.use == "write" and is_cached(*link))
        if is_late and not call_trace.branches.may_cure([touch.source, each.notify.source]):
            yield each


def stale_wait(order: Order, pair: Pair) -> StaleWait | None:
    """Find the wait before a race's second access that earlier notifications already satisfy, if that is its cause."""
    first, second = pair
    later_sends = {
        move.counters[0]: move.signal
        for move in reversed(order.moves[first.call][first.move :])
        if move.by == "signal" and move.signal.kind in SENDS
    }
    waits = (
        ((second.call, at), counter)
        for at, move in reversed(list(enumerate(order.moves[second.call][: second.move])))
        for counter in move.counters
        if move.by == "signal" and move.signal.kind not in SENDS and counter in later_sends
    )
    if (found := next(waits, None)) is None:
        return None
    spot, counter = found
    value, own_rounds, rounds_waited = order.script.initial[counter], 0, 1
    uses = [
        ((call, at), move)
        for call, own in enumerate(order.moves)
        for at, move in enumerate(own)
        if counter in move.counters
    ]
    for place, move in sorted(uses, key=lambda use: use[1].signal.tick):
        if move.signal.kind not in SENDS:
            rounds_waited += order.precedes(place, spot)
        elif order.precedes(place, spot) or order.precedes(place, (first.call, first.move)):
            value = move.signal.applied_to(value)
            own_rounds += place[0] in order.chain_with(first.call)
    wait = order.moves[spot[0]][spot[1]].signal
    return StaleWait(wait, later_sends[counter], value) if wait.accepts(value) and rounds_waited > own_rounds else None
