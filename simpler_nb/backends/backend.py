"""The Backend, through which all of a Program's kernels are run."""

import io
import warnings
from collections.abc import Callable, Container, Mapping
from contextlib import closing, redirect_stdout
from functools import partial
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.backends import snapshots
from simpler_nb.backends.executor import Executor, buffers_of, perform
from simpler_nb.backends.garbage import garbage_effects
from simpler_nb.backends.in_order import InOrder
from simpler_nb.backends.memory import Memory
from simpler_nb.backends.native.interface import KernelStop
from simpler_nb.backends.native_observer import NativeObserver, may_hide_a_spin
from simpler_nb.backends.numpy.caller import Caller, CallHistory, Limit
from simpler_nb.backends.recorder import RecordedDump
from simpler_nb.building.builder import Builder
from simpler_nb.model.accesses import Accesses
from simpler_nb.model.dtypes import Array
from simpler_nb.model.dump import Dump
from simpler_nb.model.errors import Deadlock, KernelFailure
from simpler_nb.model.geometry.view import EXTERNAL, View
from simpler_nb.model.program import Program
from simpler_nb.simulator.execution import Execution, Settings, schedule
from simpler_nb.simulator.machine import Profile

SomeExecutor = TypeVar("SomeExecutor", bound=Executor)


class Reference(Struct, frozen=True):
    """The result of the reference run, which executes the tasks in submission order.

    If a kernel failed, `dump` still holds the values from before the failure.
    """

    dump: Dump
    failure: KernelFailure | None


class Backend:
    """Runs one Program's kernels: numpy functions in this process, and real kernels in a process of their own.

    The reference run executes the tasks in submission order. If another Program's order gives the right values, pass
    that one as `intended`.
    """

    def __init__(self, program: Program, history: CallHistory | None = None, intended: Program | None = None) -> None:
        self._program, self._intended, self._history = program, intended or program, history or CallHistory()
        self._limit: Limit = "upstream"
        self._reference: Reference | None = None
        self._accesses: Accesses | None = None

    def run(self, settings: Settings, limit: Limit | None = None) -> Execution:
        """Run the kernels in a modelled order. A fault is returned as the result's `failure`, and is not raised."""
        program, caller = self._program, Caller(self._history, limit or self._limit, self._program.target)
        level = settings.dump_level if Profile.DUMP_ARGS in settings.profile else 0

        def attempt() -> tuple[Executor, Execution]:
            executor = _recorder(program, caller, level)
            return executor, schedule(program, settings, executor)

        recorder, execution = caller.run(attempt)
        notes = tuple(
            f"{access.label} returned {value!s} in this run, but {access.value!s} when the graph was built. "
            "With this value, the real orchestration might have submitted other tasks."
            for access, value in recorder.changed_reads
        )
        return replace(
            execution, dump=RecordedDump(program, recorder, partial(schedule, program, settings)), notes=notes
        )

    def reference(self, limit: Limit | None = None) -> Reference:
        """Run the tasks in submission order, and return their values. The result is cached."""
        self._reference = self._reference or self._values_of(self._intended, limit or self._limit)
        return self._reference

    def observe(self) -> Accesses:
        """Find what the kernels access in the reference run. The first call runs each kernel several times."""
        if self._accesses is None:
            self._accesses = self._observed()[0]
        return self._accesses

    def observe_with_results(self) -> tuple[Accesses, dict[int, Array]]:
        """Make the observed run, and also return what it leaves in each external buffer that a kernel may write."""
        accesses, memory = self._observed()
        results = (each for each in self._intended.buffers if each.owner == EXTERNAL and not each.input_only)
        return accesses, {each.index: memory.array(each.whole).copy() for each in results}

    def adopt(self, accesses: Accesses | None) -> None:
        """Use an earlier observation of this Program, if there is one, in place of running the kernels again."""
        if accesses and accesses.program is self._intended:
            self._accesses = accesses

    def refilled(self, initial: Mapping[int, Array]) -> Dump:
        """Repeat the reference run with other initial values, given by buffer index, and return its values."""
        buffers = tuple(replace(each, initial=initial.get(each.index, each.initial)) for each in self._intended.buffers)
        with warnings.catch_warnings(action="ignore"):
            return self._values_of(replace(self._intended, buffers=buffers), "brief").dump

    def _observed(self) -> tuple[Accesses, Memory]:
        observer, failure = self._in_order(self._intended, NativeObserver, self._limit)
        accesses = observer.accesses(failure)
        if failure is None and may_hide_a_spin(accesses.signals):
            spinning = self._in_order(self._intended, _observer_backwards, "brief")[0].accesses(None).signals.spinning
            accesses = replace(accesses, signals=replace(accesses.signals, spinning=spinning))
        if failure is None:
            call_traces = accesses.call_traces
            call_traces.garbage = garbage_effects(self._intended, call_traces, observer.memory, self._with_leftovers)
        return accesses, observer.memory

    def _with_leftovers(self, tasks: Container[int]) -> Memory | None:
        """Repeat the reference run with leftovers in the tile memory of some tasks. Return None if a kernel fails."""

        def make_executor(program: Program, caller: Caller) -> Executor:
            executor = Executor(program.tasks, program.buffers, caller)
            executor.with_leftovers = tasks
            return executor

        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            executor, failure = self._in_order(self._intended, make_executor, "brief")
        return None if failure else executor.memory

    def _values_of(self, program: Program, limit: Limit) -> Reference:
        recorder, failure = self._in_order(program, _recorder, limit)
        return Reference(RecordedDump(program, recorder, partial(run_in_order, program)), failure)

    def _in_order(
        self, program: Program, make_executor: Callable[[Program, Caller], SomeExecutor], limit: Limit
    ) -> tuple[SomeExecutor, KernelFailure | None]:
        caller = Caller(self._history, limit, self._program.target)

        def attempt() -> tuple[SomeExecutor, KernelFailure | None]:
            executor = make_executor(program, caller)
            try:
                run_in_order(program, executor)
            except KernelFailure as error:
                return executor, error
            return executor, None

        executor, failure = caller.run(attempt)
        if failure is None or (isinstance(failure, KernelStop) and failure.kind == "unfinished"):
            self._limit = "brief"  # each kernel has had its full time once
        return executor, failure


def _observer_backwards(program: Program, caller: Caller) -> NativeObserver:
    observer = NativeObserver(program, caller)
    observer.backwards = True
    return observer


def _recorder(program: Program, caller: Caller, level: int = 2) -> Executor:
    """Make an executor that keeps the values that a dump of this level holds."""
    return Executor(program.tasks, program.buffers, caller, snapshots.Snapshots(level, snapshots.VALUE_BUDGET))


def backend_for(program: Program, history: CallHistory | None = None) -> Backend | None:
    """Return a Backend, or None for a Program whose kernels have no code, such as a capture's."""
    return Backend(program, history) if program.known.kernels else None


def execute(program: Program, settings: Settings, backend: Backend | None, limit: Limit | None = None) -> Execution:
    """Run the Program on its Backend. If `backend` is None, only model the order of events."""
    return backend.run(settings, limit) if backend else schedule(program, settings)


class LiveReference:
    """Computes tensor values while a Program is still being built, for `g.read`."""

    def __init__(self, builder: Builder, history: CallHistory) -> None:
        self._builder, self._ops, self._caller = builder, builder.ops, Caller(history, "none", builder.target)
        self._executor = Executor(builder.tasks, builder.buffers, self._caller)
        self._scanned = self._executed = 0
        self._written_until: dict[int, int] = {}

    def read(self, view: View) -> Array:
        """Return the view's current values. Tasks are run only as far as the last write to its buffer."""
        for position, op in enumerate(self._ops[self._scanned :], self._scanned + 1):
            self._written_until.update((buffer, position) for buffer in buffers_of(op, written_only=True))
        self._scanned = len(self._ops)
        if failure := self._caller.run(partial(self._catch_up, self._written_until.get(view.buffer, 0))):
            raise failure
        return self._executor.memory.array(view)

    def _catch_up(self, ops: int) -> KernelFailure | None:
        try:
            while self._executed < ops:
                perform(self._ops[self._executed], self._executor)
                self._executed += 1
        except BaseException as error:  # a kernel stopped halfway, so the next read starts from the beginning
            self._executor, self._executed = Executor(self._builder.tasks, self._builder.buffers, self._caller), 0
            if isinstance(error, KernelFailure):
                return error
            raise
        return None


def run_in_order(program: Program, executor: Executor) -> None:
    """Execute the Program in submission order, and free each heap buffer after its last use."""
    if executor.pausing:
        with closing(executor.pausing):
            turns = InOrder(program, executor, executor.pausing, executor.backwards)
            try:
                turns.run()
            except Deadlock:
                if isinstance(executor, NativeObserver):
                    executor.look_past_deadlock(turns)
                raise
        return
    last_use = {buffer: position for position, op in enumerate(program.ops) for buffer in buffers_of(op)}
    for position, op in enumerate(program.ops):
        perform(op, executor)
        for buffer in set(buffers_of(op)):
            if last_use[buffer] == position and program.buffers[buffer].owner != EXTERNAL:
                executor.retire(buffer)
