"""Keeps track of the kernel calls that have paused, and says which of them can go on."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from simpler_nb.model.errors import Deadlock
from simpler_nb.model.program import Program
from simpler_nb.model.signals import SENDS, WAITS, CallKey, Cell, Signal, format_caller, format_signal
from simpler_nb.support.text import count

_MOST_NAMED = 4


class PausingCalls(ABC):
    """The calls of the `tasks` that pause at each signal. A subclass runs them, or repeats what they once did."""

    def __init__(self, tasks: Collection[int]) -> None:
        self.tasks = tasks
        self.parked: dict[CallKey, Signal] = {}  # the calls that cannot go on, with what they wait for
        self._by_cell: dict[Cell, dict[CallKey, None]] = {}
        self._blocked: dict[int, list[CallKey]] = {}  # on a FIFO, by task

    @abstractmethod
    def advance(self, call: CallKey, sub_block: int) -> Signal | None:
        """Run a call up to its next pause, and return why it paused. Return None if it has ended."""

    @abstractmethod
    def value_of(self, cell: Cell) -> int:
        """Return the value that a signal has now."""

    def poller_to_retry(self) -> CallKey | None:
        """Choose a parked call that may give up waiting by itself, such as one that looks with TTEST."""
        return None

    def close(self) -> None:  # noqa: B027 (most subclasses hold nothing)
        """End the calls that have not returned."""

    def step(self, call: CallKey, sub_block: int) -> tuple[Signal | None, list[CallKey]]:
        """Advance a call, and park it if it has to wait. Return why it paused, and the calls that can now go on."""
        signal, woken = self.advance(call, sub_block), list[CallKey]()
        if signal is None or signal.kind != "block":
            woken += self._blocked.pop(call[0], ())
        if signal and signal.kind in SENDS:
            woken += [other for other in self._by_cell.get(signal.cells[0], ()) if self.is_met(self.parked[other])]
        for other in woken:
            self.unpark(other)
        if signal and (signal.kind in ("spin", "block") or (signal.kind in WAITS and not self.is_met(signal))):
            self.park(call, signal)
        return signal, woken

    def park(self, call: CallKey, signal: Signal) -> None:
        """Remember that a call cannot go on, and why."""
        self.parked[call] = signal
        if signal.kind == "block":
            self._blocked.setdefault(call[0], []).append(call)
        elif signal.kind != "spin":
            for cell in signal.cells:
                self._by_cell.setdefault(cell, {})[call] = None

    def is_met(self, wait: Signal) -> bool:
        """Whether a wait can end now."""
        return all(wait.accepts(self.value_of(cell)) for cell in wait.cells)

    def last_resort(self) -> CallKey | None:
        """Choose a parked call to go on when nothing else can run. A plain store may have ended its wait."""
        met = (call for call, signal in self.parked.items() if signal.kind in WAITS and self.is_met(signal))
        if call := next(met, None) or self.poller_to_retry():
            self.unpark(call)
        return call

    def unpark(self, call: CallKey) -> None:
        """Forget what a parked call was waiting for."""
        for cell in self.parked.pop(call).cells:
            self._by_cell.get(cell, {}).pop(call, None)
        if call in self._blocked.get(call[0], ()):
            self._blocked[call[0]].remove(call)

    def stuck_waits(self) -> dict[CallKey, Signal]:
        """Return the parked waits for signals, each with the values that its cells have now."""
        waits = ((call, signal) for call, signal in sorted(self.parked.items()) if signal.kind in WAITS)
        return {call: replace(signal, seen=tuple(map(self.value_of, signal.cells))) for call, signal in waits}

    def deadlock(self, program: Program) -> Deadlock:
        """Make the error for a run in which no parked call can go on."""
        return deadlock_of(program, self.stuck_waits())


def deadlock_of(program: Program, waits: Mapping[CallKey, Signal]) -> Deadlock:
    """Make the error that lists some waits which never end."""
    lines = ["Every running kernel waits for a signal."]
    for call, wait in list(waits.items())[:_MOST_NAMED]:
        cell, value = unmet_cell(wait)
        where = f" ({wait.source})" if wait.source else ""
        lines.append(f"{format_caller(program, call)} {format_signal(program, wait, cell)}, and it is {value}{where}.")
    if len(waits) > _MOST_NAMED:
        lines.append(f"{count(len(waits) - _MOST_NAMED, 'more call')} also cannot go on.")
    return Deadlock("\n".join(lines), next(iter(waits))[0])


def unmet_cell(wait: Signal) -> tuple[Cell, int]:
    """Return the first cell that keeps a wait from ending, and its value."""
    pairs = list(zip(wait.cells, wait.seen, strict=True))
    return next((pair for pair in pairs if not wait.accepts(pair[1])), pairs[0])
