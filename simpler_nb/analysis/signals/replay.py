"""Repeats the recorded signals of a Program in any schedule, without running a kernel."""

from msgspec.structs import replace

from simpler_nb.analysis.signals.script import Script
from simpler_nb.model.signals import SENDS, CallKey, Cell, Signal
from simpler_nb.simulator.pauses import PausingCalls
from simpler_nb.simulator.scheduler import DryExecutor


class ReplayedCalls(PausingCalls):
    """Makes each call's moves again. A cell here ends with the number of its counter."""

    def __init__(self, script: Script) -> None:
        super().__init__({log.key[0] for log in script.logs})
        self._moves = {log.key: iter(own) for log, own in zip(script.logs, script.moves, strict=True)}
        self._values = list(script.initial)

    def advance(self, call: CallKey, sub_block: int) -> Signal | None:
        for move in self._moves.get(call, ()):
            if move.signal.kind in SENDS:
                self._values[move.counters[0]] = move.signal.applied_to(self._values[move.counters[0]])
            if move.by == "signal":
                cells = zip(move.signal.cells, move.counters, strict=True)
                return replace(move.signal, cells=tuple((*cell, counter) for cell, counter in cells))
        return None

    def value_of(self, cell: Cell) -> int:
        return self._values[cell[-1]]


def replaying(script: Script, executor: DryExecutor | None = None) -> DryExecutor:
    """Return an executor that runs no kernel, and whose calls still wait for each other as the script says."""
    executor = executor or DryExecutor()
    executor.pausing = ReplayedCalls(script) if script.logs else None
    return executor
