"""Converts the logs of pausing tasks to and from the rows of simpler_nb.json, checking every index."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

from msgspec.structs import astuple

from simpler_nb.formats.saved.schema import CallRow, SignalRow, SignalsRow, TouchRow
from simpler_nb.model.geometry.spans import Spans
from simpler_nb.model.instructions import InstructionTrace
from simpler_nb.model.program import COMPARISONS, Program, SourceLine
from simpler_nb.model.signals import (
    CELL_BYTES,
    FIFO_USES,
    SENDS,
    WAITS,
    CallKey,
    CallLog,
    Signal,
    Signals,
    Standstill,
    Touch,
)


def signals_form(
    signals: Signals, numbers: Mapping[InstructionTrace, int], source: Callable[[SourceLine | None], int | None]
) -> SignalsRow | None:
    """Convert the logs to rows, or return None if there are none. `numbers` has the saved instruction traces."""

    def signal_row(signal: Signal) -> SignalRow:
        cells = tuple((cell[0], cell[1]) for cell in signal.cells)
        return SignalRow(
            signal.kind, cells, signal.value, signal.comparison, source(signal.source), *astuple(signal)[5:]
        )

    def touch_row(touch: Touch) -> TouchRow:
        head = touch.buffer, touch.spans.edges.tolist(), touch.use, touch.by_pointer
        return TouchRow(*head, source(touch.source), touch.position, touch.tick)

    def call_row(log: CallLog) -> CallRow:
        pattern = numbers.get(log.call_trace) if log.call_trace else None
        return CallRow(log.key, list(map(signal_row, log.signals)), list(map(touch_row, log.touches)), pattern)

    if not (signals.calls or signals.alone):
        return None
    row = SignalsRow(list(map(call_row, signals.calls)), list(map(call_row, signals.alone)))
    row.spinning, row.unwritten = sorted(signals.spinning), sorted(signals.unwritten)
    if stuck := signals.standstill:
        row.standstill = stuck.tick, [(call, signal_row(wait)) for call, wait in stuck.waits.items()], stuck.is_complete
    return row


def restored_signals(
    row: SignalsRow,
    program: Program,
    call_traces: Sequence[InstructionTrace],
    source: Callable[[int | None], SourceLine | None],
) -> Signals:
    """Rebuild the logs from their rows. Raise LookupError or ValueError if the rows do not fit the Program."""

    def key_of(call: CallKey) -> CallKey:
        if call[1] >= program.tasks[call[0]].blocks or program.tasks[call[0]].kernels[call[2]] is None:
            raise ValueError("a log belongs to no kernel call")
        return call

    def signal_of(each: SignalRow, kinds: Sequence[str] = SENDS + WAITS + FIFO_USES) -> Signal:
        is_in_place = all(start + CELL_BYTES <= program.buffers[buffer].nbytes for buffer, start in each.cells)
        is_whole = len(each.seen) == (1 if each.kind in FIFO_USES else len(each.cells) or -1)
        if (
            each.kind not in kinds
            or not (is_in_place and is_whole)
            or (each.kind in WAITS) != (each.comparison in COMPARISONS)
        ):
            raise ValueError("a signal is incomplete, or does not fit its buffer")
        return Signal(each.kind, each.cells, each.value, each.comparison, source(each.source), *astuple(each)[5:])

    def touch_of(each: TouchRow) -> Touch:
        edges = [-1, *each.edges, program.buffers[each.buffer].nbytes + 1]
        if not each.edges or len(edges) % 2 or not all(low < high for low, high in pairwise(edges)):
            raise ValueError("a logged access does not fit its buffer")
        return Touch(
            each.buffer, Spans(each.edges), each.use, each.by_pointer, source(each.source), each.position, each.tick
        )

    def log_of(call: CallRow) -> CallLog:
        call_trace = None if call.pattern is None else call_traces[call.pattern]
        positions = [each.position for each in call.signals] + [each.position for each in call.touches]
        if call_trace and any(position >= len(call_trace.steps) for position in positions):
            raise ValueError("a log does not fit its instructions")
        return CallLog(
            key_of(call.key), tuple(map(signal_of, call.signals)), tuple(map(touch_of, call.touches)), call_trace
        )

    standstill = None
    if row.standstill:
        tick, waits, is_complete = row.standstill
        if not waits:
            raise ValueError("a stuck run has no wait")
        standstill = Standstill(tick, {key_of(call): signal_of(wait, WAITS) for call, wait in waits}, is_complete)
    spinning, unwritten = (
        frozenset(program.tasks[task].index for task in own) for own in (row.spinning, row.unwritten)
    )
    return Signals(tuple(map(log_of, row.calls)), tuple(map(log_of, row.alone)), standstill, spinning, unwritten)
