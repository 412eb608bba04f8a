"""Turns the logs of kernel calls into a script that can be played in any order: moves on counters, and accesses."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.model.geometry.spans import Spans
from simpler_nb.model.signals import CELL_BYTES, FIFO_USES, SENDS, CallLog, Cell, Signal, Touch


class Move(Struct, gc=False):
    """One change to a counter, or one wait for some counters.

    `signal` says which. If the kernel did that by other means than a signal instruction, `by` says how.
    """

    signal: Signal
    counters: tuple[int, ...]
    by: Literal["signal", "store", "fifo"] = "signal"


class Act(Struct, frozen=True, gc=False, eq=False):
    """An access of the call with number `call`, which lies before its move number `move`. A TNOTIFY is one too."""

    call: int
    move: int
    touch: Touch
    notifies: bool = False


@dataclass
class _Cell:
    """A signal while the logs are read. `stores` are the plain writes whose values are not known yet."""

    counter: int
    value: int
    stores: list[Move] = field(default_factory=list)


class Script:
    """The `moves` of each call, the `initial` value of each counter, and all `acts` in the order in which they ran.

    A counter stands for a signal. If something outside the logs changes the signal, it gets a new counter.
    """

    def __init__(self, logs: Sequence[CallLog]) -> None:
        self.logs = logs
        self.moves: list[list[Move]] = [[] for _ in logs]
        self.initial: list[int] = []
        self.acts: list[Act] = []
        self.cells: dict[int, list[int]] = {}  # where the signals lie in each buffer
        for buffer, start in sorted({cell[:2] for log in logs for signal in log.signals for cell in signal.cells}):
            self.cells.setdefault(buffer, []).append(start)
        self._now: dict[Cell, _Cell] = {}
        self._fifos: dict[Hashable, int] = {}
        self._fifo_uses = Counter[Hashable]()
        self._frees = {(log.key, each.value) for log in logs for each in log.signals if each.kind == "free"}
        happened: list[tuple[Touch | Signal, int]] = []
        for call, log in enumerate(logs):
            happened += [(each, call) for each in log.touches] + [(each, call) for each in log.signals]
        for each, call in sorted(happened, key=lambda pair: pair[0].tick):
            if isinstance(each, Touch):
                self._add_touch(call, each)
            elif each.kind in FIFO_USES:
                self.moves[call] += self._fifo_moves(logs[call], each)
            else:
                self._add_signal(call, each)

    @property
    def only_rises(self) -> bool:
        """Whether no move can end a wait's chance to pass. Then the order that is found holds in every schedule."""
        moves = (move for own in self.moves for move in own if move.by != "fifo")
        senders = Counter(move.counters[0] for own in self.moves for move in own if move.signal.kind in SENDS)
        return all(self._is_monotonic(move, senders) for move in moves)

    def _is_monotonic(self, move: Move, senders: Counter[int]) -> bool:
        signal = move.signal
        if signal.kind == "add":
            return signal.value >= 0
        is_once = all(senders[counter] <= 1 for counter in move.counters)
        if signal.kind == "set":
            return is_once and signal.value >= self.initial[move.counters[0]]
        return signal.comparison in (">", ">=") or is_once

    def _new_counter(self, value: int) -> int:
        self.initial.append(value)
        return len(self.initial) - 1

    def _add_touch(self, call: int, touch: Touch) -> None:
        self.acts.append(Act(call, len(self.moves[call]), touch))
        starts = self.cells.get(touch.buffer, []) if touch.use != "read" else []
        if not starts:
            return
        for start, end in touch.spans.edges.reshape(-1, 2).tolist():
            for at in starts[bisect_left(starts, start) : bisect_left(starts, end)]:
                if (touch.buffer, at) not in self._now:
                    self._now[touch.buffer, at] = _Cell(self._new_counter(0), 0)
                cell = self._now[touch.buffer, at]
                store = Signal("add", ((touch.buffer, at),), source=touch.source)  # it adds 0 until its value is known
                cell.stores.append(Move(store, (cell.counter,), "store"))
                if touch.use == "write":
                    cell.stores[-1].signal = replace(store, comparison="==")
                self.moves[call].append(cell.stores[-1])

    def _add_signal(self, call: int, signal: Signal) -> None:
        cells = [self._cell(place, seen) for place, seen in zip(signal.cells, signal.seen, strict=True)]
        if signal.kind in SENDS:
            cells[0].value = signal.applied_to(cells[0].value)
            (buffer, start), move = signal.cells[0], len(self.moves[call])
            touch = Touch(buffer, Spans([start, start + CELL_BYTES]), "add", False, signal.source, -1, signal.tick)
            self.acts.append(Act(call, move, touch, notifies=True))
        self.moves[call].append(Move(signal, tuple(cell.counter for cell in cells)))

    def _cell(self, place: Cell, seen: int) -> _Cell:
        """Return a signal that has just been seen to hold this value. That also shows what plain stores wrote there."""
        cell = self._now.get(place)
        if cell and cell.stores:
            only_adds = not any(move.signal.comparison for move in cell.stores)
            for move in cell.stores:
                if move.signal.comparison:
                    move.signal = replace(move.signal, kind="set", value=seen, comparison="")
                elif only_adds:
                    move.signal = replace(move.signal, value=(seen - cell.value) // len(cell.stores))
            cell.value, cell.stores = seen, []
        elif cell is None or cell.value != seen:
            cell = self._now[place] = _Cell(self._new_counter(seen), seen)
        return cell

    def _fifo_moves(self, log: CallLog, use: Signal) -> Iterator[Move]:
        """Yield a FIFO's moves. A pop waits for its push, and a push for its slot to be freed by the other side."""
        task, block, slot = log.key
        others = (1, 2) if slot == 0 else (0,)

        def counter(kind: str, of_slot: int) -> int:
            key = task, block, of_slot, use.value, kind
            if key not in self._fifos:
                self._fifos[key] = self._new_counter(0)
            return self._fifos[key]

        def wait(kind: str, number: int) -> Iterator[Move]:
            counters = [each for other in others if self._fifo_uses[each := counter(kind, other)] >= number > 0]
            yield Move(Signal("wait", (), number, ">="), tuple(counters), "fifo")

        def add(kind: str) -> Iterator[Move]:
            self._fifo_uses[counter(kind, slot)] += 1
            yield Move(Signal("add", (), 1), (counter(kind, slot),), "fifo")

        if use.kind != "free":
            number = self._fifo_uses[counter(use.kind, slot)] + 1
            yield from wait("push", number) if use.kind == "pop" else wait("free", number - use.seen[0])
        yield from add(use.kind)
        if use.kind == "pop" and (log.key, use.value) not in self._frees:
            yield from add("free")
