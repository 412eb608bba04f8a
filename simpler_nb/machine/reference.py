"""The reference run: tasks in submission order, every buffer in memory of its own. It defines the intended values."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import TypeVar

from msgspec.structs import replace

from simpler_nb.machine.accesses import Accesses
from simpler_nb.machine.calls import lanes_of
from simpler_nb.machine.dump import Dump
from simpler_nb.machine.executor import Executor
from simpler_nb.machine.native import KernelStop
from simpler_nb.machine.native_observer import NativeObserver
from simpler_nb.machine.recording import RecordedDump, Recorder
from simpler_nb.machine.together import patiently
from simpler_nb.machine.watchdog import Patience, watched
from simpler_nb.program.builder import Builder
from simpler_nb.program.collector import collector_paused
from simpler_nb.program.dtypes import Array
from simpler_nb.program.errors import KernelFailure
from simpler_nb.program.geometry.view import EXTERNAL, View
from simpler_nb.program.records import HostAccess, Op, Program, Tag, TaskRecord

Runner = TypeVar("Runner", bound=Executor)


class Reference:
    """Runs the kernels only when first asked. If one fails, what came before it is still known."""

    def __init__(self, program: Program, patience: Patience = "first") -> None:
        self._program, self._patience = program, patience
        self.failure: KernelFailure | None = None

    @property
    def has_run(self) -> bool:
        return self._patience == "again"

    @cached_property
    def dump(self) -> Dump:
        recorder, self.failure = self._run(partial(Recorder, self._program, 2))
        return RecordedDump(recorder, partial(run_in_order, self._program))

    @cached_property
    def accesses(self) -> Accesses:
        observer, failure = self._run(partial(NativeObserver, self._program))
        return observer.accesses(failure)

    def refilled(self, initial: Mapping[int, Array]) -> Dump:
        """The values of submission order, had these buffers started with other contents."""
        buffers = tuple(
            replace(b, initial=initial[b.index]) if b.index in initial else b for b in self._program.buffers
        )
        with warnings.catch_warnings(action="ignore"):
            return Reference(replace(self._program, buffers=buffers), "again").dump

    def _run(self, fresh: Callable[[], Runner]) -> tuple[Runner, KernelFailure | None]:
        def attempt() -> tuple[Runner, KernelFailure | None]:
            executor = fresh()
            try:
                run_in_order(self._program, executor)
            except KernelFailure as error:
                return executor, error
            return executor, None

        with collector_paused(), watched(self._patience):
            executor, failure = patiently(attempt)
        if failure is None or (isinstance(failure, KernelStop) and failure.kind == "unfinished"):
            self._patience = "again"
        return executor, failure


class LiveReference:
    """Answers reads while a Program is being built, running no further than the last write to the buffer."""

    def __init__(self, builder: Builder) -> None:
        self._builder, self._ops = builder, builder.ops
        self._executor = Executor(builder.tasks, builder.buffers)
        self._scanned = self._executed = 0
        self._written_until: dict[int, int] = {}

    def read(self, view: View) -> Array:
        for position, op in enumerate(self._ops[self._scanned :], self._scanned + 1):
            self._written_until.update((buffer, position) for buffer in _buffers_of(op, written_only=True))
        self._scanned = len(self._ops)
        return patiently(partial(self._catch_up, view))

    def _catch_up(self, view: View) -> Array:
        if self._executed >= self._written_until.get(view.buffer, 0):
            return self._executor.memory.array(view)
        try:
            with watched("run"):
                while self._executed < self._written_until.get(view.buffer, 0):
                    perform(self._ops[self._executed], self._executor)
                    self._executed += 1
        except BaseException:  # a kernel stopped halfway, so the next read starts afresh
            self._executor, self._executed = Executor(self._builder.tasks, self._builder.buffers), 0
            raise
        return self._executor.memory.array(view)


def run_in_order(program: Program, executor: Executor) -> None:
    last_use = {buffer: position for position, op in enumerate(program.ops) for buffer in _buffers_of(op)}
    for position, op in enumerate(program.ops):
        perform(op, executor)
        for buffer in set(_buffers_of(op)):
            if last_use[buffer] == position and program.buffers[buffer].owner != EXTERNAL:
                executor.retire(buffer)


def perform(op: Op, executor: Executor) -> None:
    if isinstance(op, HostAccess):
        executor.access(op)
    elif isinstance(op, TaskRecord):
        executor.allocate(op)
        if op.runs_kernel and (op.predicate is None or executor.holds(op.predicate)):
            for block in range(op.blocks):
                for kernel, lane in lanes_of(op):
                    executor.call(op, kernel, block, lane)
            executor.complete(op)


def _buffers_of(op: Op, written_only: bool = False) -> Iterable[int]:
    if isinstance(op, HostAccess) and (op.writes or not written_only):
        yield op.view.buffer
    elif isinstance(op, TaskRecord):
        for arg in op.args:
            if arg.view is not None and not (written_only and arg.tag is Tag.INPUT):
                yield arg.view.buffer
        if op.predicate and not written_only:
            yield op.predicate.view.buffer
