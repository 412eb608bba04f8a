"""The reference run: tasks in submission order, every buffer in memory of its own. It defines the intended values."""

from collections.abc import Iterable
from functools import partial

from simpler_nb.backends.executor import Executor
from simpler_nb.backends.numpy.caller import Caller, CallHistory
from simpler_nb.backends.numpy.calls import lanes_of
from simpler_nb.building.builder import Builder
from simpler_nb.model.dtypes import Array
from simpler_nb.model.errors import KernelFailure
from simpler_nb.model.geometry.view import EXTERNAL, View
from simpler_nb.model.program import HostAccess, Op, Program, Tag, TaskRecord


class LiveReference:
    """Answers reads while a Program is being built, running no further than the last write to the buffer."""

    def __init__(self, builder: Builder, history: CallHistory) -> None:
        self._builder, self._ops, self._caller = builder, builder.ops, Caller(history, "none")
        self._executor = Executor(builder.tasks, builder.buffers, self._caller)
        self._scanned = self._executed = 0
        self._written_until: dict[int, int] = {}

    def read(self, view: View) -> Array:
        for position, op in enumerate(self._ops[self._scanned :], self._scanned + 1):
            self._written_until.update((buffer, position) for buffer in _buffers_of(op, written_only=True))
        self._scanned = len(self._ops)
        if failure := self._caller.run(partial(self._catch_up, self._written_until.get(view.buffer, 0))):
            raise failure
        return self._executor.memory.array(view)

    def _catch_up(self, ops: int) -> KernelFailure | None:
        try:
            while self._executed < ops:
                perform(self._ops[self._executed], self._executor)
                self._executed += 1
        except BaseException as error:  # a kernel stopped halfway, so the next read starts afresh
            self._executor, self._executed = Executor(self._builder.tasks, self._builder.buffers, self._caller), 0
            if isinstance(error, KernelFailure):
                return error
            raise
        return None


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
