"""Observes the reference run of C++ kernels. Their accesses are recorded directly, so few experiments are needed."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, redirect_stdout, suppress
from functools import lru_cache

from msgspec.structs import replace

from simpler_nb.backends.block_races import CallAccesses, find_block_races
from simpler_nb.backends.executor import Executor
from simpler_nb.backends.in_order import InOrder, run_alone
from simpler_nb.backends.native.interface import (
    CallRecord,
    Edges,
    KernelStop,
    LaneCall,
    Passed,
    RunMode,
    Touched,
    is_native,
    native_code,
)
from simpler_nb.backends.numpy.caller import Caller
from simpler_nb.backends.numpy.probes import Call
from simpler_nb.backends.observer import Observer
from simpler_nb.backends.real_calls import RealCalls
from simpler_nb.model.accesses import Accesses, ArgumentAccess, BlockRace, CodeAddress, Where, within, writes_input
from simpler_nb.model.dtypes import Array, Mask, bits, is_poison
from simpler_nb.model.errors import Deadlock, KernelFailure
from simpler_nb.model.geometry.spans import NO_SPANS, Spans
from simpler_nb.model.geometry.view import View
from simpler_nb.model.kernel import Kernel
from simpler_nb.model.program import Program, SourceLine, Tag, TaskRecord
from simpler_nb.model.signals import CallLog, Signals, Standstill

_MOST_FORCED = 10_000  # waits
_MOST_ALONE = 64  # tasks that are repeated to log their FIFOs
_LONGEST_FLAG = 8  # bytes


class NativeObserver(Observer):
    """An Observer that also handles C++ kernels. Tasks with numpy kernels are passed on to the base class."""

    def __init__(self, program: Program, caller: Caller) -> None:
        super().__init__(program, caller)
        self._unwritten: dict[int, Spans] = {}  # for each buffer, the poison that no C++ kernel has overwritten
        self._alone: list[CallLog] = []
        self._tasks_alone = 0
        self._reads_unwritten: set[int] = set()
        self._standstill: Standstill | None = None

    def accesses(self, failure: KernelFailure | None) -> Accesses:
        calls = (*self.pausing.logs, *self.pausing.unfinished_logs()) if self.pausing else ()
        spinning = frozenset(self.pausing.spinning if self.pausing else ())
        signals = Signals(calls, tuple(self._alone), self._standstill, spinning, frozenset(self._reads_unwritten))
        return replace(super().accesses(failure), signals=signals)

    def prepare(self, task: TaskRecord, block: int) -> tuple[list[Passed], RunMode]:
        return self.passed(task), "accesses"

    def look_past_deadlock(self, turns: InOrder) -> None:
        """Record the waits of a stuck run. Then force one after another to end, to see what each of them holds up."""
        self._standstill = Standstill(next(turns.calls.ticks), turns.calls.stuck_waits(), is_complete=False)
        with suppress(KernelFailure), redirect_stdout(io.StringIO()):
            for _ in range(_MOST_FORCED):
                turns.force(next(iter(turns.calls.stuck_waits())))
                with suppress(Deadlock):
                    turns.run()
                    self._standstill = replace(self._standstill, is_complete=True)
                    return

    def complete(self, task: TaskRecord) -> None:
        """Make the task's calls, and record their accesses, their races and their reads of poison."""
        if self._standstill:  # what the tasks do after a forced wait is no evidence of anything else
            for call in self._calls:
                Executor.call(self, task, *call)
            self._calls = []
            Executor.complete(self, task)
            return
        if self.pausing and task.index in self.pausing.tasks:
            self._complete_pausing(task, self.pausing.finish(task))
            return
        if not is_native(task):
            super().complete(task)
            return
        calls, self._calls = self._calls, []
        views = [arg.view for arg in task.args if arg.view is not None]
        may_repeat = len(calls) > 1 or any(self._unwritten_of(view) for view in views)
        writable = [at for at, arg in enumerate(task.args) if arg.tag is not Tag.INPUT] if may_repeat else []
        before = {position: self.memory.array(views[position]).copy() for position in writable}
        records = self._make(task, calls)
        accesses, races = self._record(task, views, records)
        repeatable = not any(writes_input(task, position, access) for position, access in enumerate(accesses))
        if races:
            signals = any(record.signals for record in records)
            if repeatable and not signals:
                races, signals = self._try_in_reverse(task, calls, views, before, races)
            if not signals:
                self._block_races += races
            elif not (repeatable and self._log_alone(task, views, before)):
                self._signalling.add(task.index)
        if poison := self._poison_read(views, accesses, before):
            used = self._poison_used(task, calls, views, accesses, before, poison) if repeatable else poison
            self._poison_matters |= {(task.index, position): 0.0 for position in used}
        self._note_written(views, accesses)

    def _complete_pausing(self, task: TaskRecord, records: list[CallRecord]) -> None:
        """Record a task that cannot be repeated on its own. The logs of its calls show the races among them."""
        views = [arg.view for arg in task.args if arg.view is not None]
        accesses, _ = self._record(task, views, records)
        if self._poison_read(views, accesses, {}):
            self._reads_unwritten.add(task.index)
        self._note_written(views, accesses)

    def _record(
        self, task: TaskRecord, views: list[View], records: list[CallRecord]
    ) -> tuple[tuple[ArgumentAccess, ...], list[BlockRace]]:
        """Keep what a task's calls did. Return its accesses, and the places where its calls share values."""
        accesses = task_accesses(views, records)
        self._ran[task.index] = "recorded"
        self._arguments.update(((task.index, position), access) for position, access in enumerate(accesses))
        self._call_traces.add(task.index, (record.call_trace for record in records))
        found = find_block_races(task.index, views, call_accesses(views, records)) if len(records) > 1 else []
        self._block_races += [race for race in found if not race.shares_values]
        return accesses, [race for race in found if race.shares_values]

    def _log_alone(self, task: TaskRecord, views: list[View], before: dict[int, Array]) -> bool:
        """Repeat a task whose cores pass tiles through FIFOs, to log their order. Return whether that worked."""
        if task.kind != "mix" or self._tasks_alone == _MOST_ALONE:
            return False
        self._tasks_alone += 1
        calls = RealCalls(self._tasks, {task.index}, self.memory, self.prepare)
        with self._as_before(views, before), closing(calls), suppress(KernelFailure):
            run_alone(task, calls)
            uses = [signal for log in calls.logs for signal in log.signals]
            if uses and not calls.spinning and all(signal.seen != (0,) for signal in uses):  # see Paused
                self._alone += calls.logs
                return True
        return False

    def _note_written(self, views: list[View], accesses: tuple[ArgumentAccess, ...]) -> None:
        for view, access in zip(views, accesses, strict=True):
            if access.written is None and view == self._buffers[view.buffer].whole:
                self._unwritten[view.buffer] = NO_SPANS
            elif access.written != NO_SPANS and (unwritten := self._unwritten_of(view)):
                self._unwritten[view.buffer] = unwritten - within(access.written, view)

    def _try_in_reverse(
        self, task: TaskRecord, calls: list[Call], views: list[View], before: dict[int, Array], races: list[BlockRace]
    ) -> tuple[list[BlockRace], bool]:
        """Make the calls in reverse. Return the races, with the harmless ones marked, and whether any call waited."""
        unread = [r.arg for r in races if r.how == "write" and self._arguments[task.index, r.arg].read == NO_SPANS]
        results = {position: bits(self.memory.array(views[position])).copy() for position in unread}
        with self._as_before(views, before) as arrays, suppress(KernelStop):
            records = self._make(task, reversed(calls))
            same = {position for position, result in results.items() if (bits(arrays[position]) == result).all()}
            marked = [replace(race, how="same") if race.arg in same else race for race in races]
            return marked, any(record.signals for record in records)
        return races, False

    def _make(self, task: TaskRecord, calls: Iterable[Call]) -> list[CallRecord]:
        try:
            return [record for call in calls for record in self.call_native(task, LaneCall(*call), record=True)]
        finally:
            self._made.pop(task.index, None)

    @contextmanager
    def _as_before(
        self, views: list[View], before: dict[int, Array], also: Iterable[int] = ()
    ) -> Iterator[list[Array]]:
        """Restore the arguments to their values from before the task, for the duration of the `with` block."""
        arrays = [self.memory.array(view, writable=True) for view in views]
        results = {position: arrays[position].copy() for position in (*before, *also)}
        try:
            for position, old in before.items():
                arrays[position][...] = old
            yield arrays
        finally:
            for position, result in results.items():
                arrays[position][...] = result

    def _unwritten_of(self, view: View) -> Spans:
        if view.buffer not in self._unwritten:
            buffer = self._buffers[view.buffer]
            self._unwritten[view.buffer] = Spans.of(buffer.whole) if buffer.initial is None else NO_SPANS
        return self._unwritten[view.buffer]

    def _poison_read(
        self, views: list[View], accesses: tuple[ArgumentAccess, ...], before: dict[int, Array]
    ) -> dict[int, Mask]:
        masks = {}
        for position, (view, access) in enumerate(zip(views, accesses, strict=True)):
            if (access.read != NO_SPANS or access.added != NO_SPANS) and (unwritten := self._unwritten_of(view)):
                taken = (within(access.read, view) | within(access.added, view)) & unwritten
                if (
                    taken
                    and (mask := taken.over(view) & is_poison(before.get(position, self.memory.array(view)))).any()
                ):
                    masks[position] = mask
        return masks

    def _poison_used(
        self,
        task: TaskRecord,
        calls: list[Call],
        views: list[View],
        accesses: tuple[ArgumentAccess, ...],
        before: dict[int, Array],
        poison: dict[int, Mask],
    ) -> Iterable[int]:
        """Return the arguments whose poison affects the results, by running the task again with zeros instead."""
        written = {
            position: within(accesses[position].written, views[position]).over(views[position]) for position in before
        }
        results = {position: bits(self.memory.array(views[position]))[mask] for position, mask in written.items()}

        def changes_with(positions: Iterable[int]) -> bool:
            with self._as_before(views, before, also=poison) as arrays:
                for position in positions:
                    bits(arrays[position])[poison[position]] = 0
                try:
                    self._make(task, calls)
                except KernelStop:
                    return True
                return any((bits(arrays[at])[mask] != results[at]).any() for at, mask in written.items())

        if not changes_with(poison) or changes_with([]):  # a change without a cause: it is not deterministic
            return ()
        return [position for position in poison if len(poison) == 1 or changes_with([position])] or poison


def may_hide_a_spin(signals: Signals) -> bool:
    """Whether a call reads a single value that another call writes. In another order it might have waited for it."""
    touches = [(log.key, touch) for log in signals.calls for touch in log.touches]
    polled = {
        (touch.buffer, touch.spans): call
        for call, touch in touches
        if touch.use == "read" and touch.by_pointer and touch.spans.edges[-1] - touch.spans.edges[0] <= _LONGEST_FLAG
    }
    stored = {(touch.buffer, touch.spans): call for call, touch in touches if touch.use != "read"}
    return not signals.spinning and any(stored.get(place, call) != call for place, call in polled.items())


class _KernelAddress(CodeAddress, frozen=True, gc=False):
    kernel: Kernel
    address: int

    def source_line(self) -> SourceLine | None:
        code = native_code(self.kernel)
        return code.line_at(self.address) if code else None


def task_accesses(views: Sequence[View], records: Sequence[CallRecord]) -> tuple[ArgumentAccess, ...]:
    """Return what all the calls of a task together read and wrote in each argument."""
    by_call = [_of_one_call(record.call.kernel, record.arguments) for record in records]
    if len(by_call) == 1:
        return by_call[0]
    return tuple(_merged(view, parts) for view, parts in zip(views, zip(*by_call, strict=True), strict=True))


def call_accesses(views: Sequence[View], records: Sequence[CallRecord]) -> list[CallAccesses]:
    """Return what each call read and wrote. Writes to a FIFO's slots are left out, because the FIFO orders them."""
    calls = []
    for record in records:
        arguments = dict(enumerate(_of_one_call(record.call.kernel, record.arguments)))
        for position, (view, touched) in enumerate(zip(views, record.arguments, strict=True)):
            written = within(_spans(touched.written), view) - within(_spans(touched.queued), view)
            arguments[position] = replace(arguments[position], written=written, added=_spans(touched.added))
        calls.append(CallAccesses(record.call.block, arguments))
    return calls


def _spans(edges: Edges) -> Spans | None:
    return None if edges is None else Spans(edges)


@lru_cache(maxsize=1024)  # so that tasks that use their views alike share one answer
def _of_one_call(kernel: Kernel, arguments: tuple[Touched, ...]) -> tuple[ArgumentAccess, ...]:
    def place(address: int) -> Where:
        return _KernelAddress(kernel, address) if address else None

    def access(touched: Touched) -> ArgumentAccess:
        read, stored, added = _spans(touched.read), _spans(touched.written), _spans(touched.added)
        return ArgumentAccess(
            "recorded",
            read,
            written=None if stored is None or added is None else stored | added,
            added=added if stored == read == NO_SPANS else NO_SPANS,
            scalar=_spans(touched.scalar),
            beyond=Spans(touched.beyond),
            read_at=place(touched.read_site),
            write_at=place(touched.write_site),
            beyond_at=place(touched.beyond_site),
            cached=Spans(touched.cached),
            cached_at=place(touched.cached_site),
        )

    return tuple(map(access, arguments))


def _merged(view: View, parts: Sequence[ArgumentAccess]) -> ArgumentAccess:
    def union(sets: list[Spans | None]) -> Spans | None:
        total = None if None in sets else Spans.union(filter(None, sets))
        return None if total and total == Spans.of(view) else total

    def first(places: Iterable[Where]) -> Where:
        return next(filter(None, places), None)

    only_adds = all(part.added == part.written and part.read == NO_SPANS for part in parts)
    written = union([part.written for part in parts])
    return ArgumentAccess(
        "recorded",
        read=union([part.read for part in parts]),
        written=written,
        added=written if only_adds else NO_SPANS,
        scalar=union([part.scalar for part in parts]),
        beyond=Spans.union(part.beyond for part in parts),
        read_at=first(part.read_at for part in parts),
        write_at=first(part.write_at for part in parts),
        beyond_at=first(part.beyond_at for part in parts),
        cached=Spans.union(part.cached for part in parts),
        cached_at=first(part.cached_at for part in parts),
    )
