"""Joins the orchestrations of several dispatches into one Program for several chips."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.model.geometry.view import EXTERNAL, Buffer, View
from simpler_nb.model.ids import id_on_chip
from simpler_nb.model.kernel import NO_KERNELS
from simpler_nb.model.program import (
    ROOT_SCOPE,
    Alias,
    Arg,
    Dispatch,
    EdgeRecord,
    HostAccess,
    Op,
    Program,
    Scope,
    ScopeEnd,
    SourceLine,
    TaskRecord,
    renumbered,
)
from simpler_nb.model.signals import Address


class ChipProgram(Struct, frozen=True):
    """The orchestration of one dispatch, traced on its own.

    Its first buffers are parts of the host's memory, and `homes` has the address of each. `after` lists the earlier
    dispatches that have to end first.
    """

    name: str
    chip: int
    program: Program
    homes: Sequence[Address]
    after: Sequence[int]
    source: SourceLine | None


def joined(memory: Sequence[Buffer], parts: Sequence[ChipProgram]) -> Program:
    """Return one Program with the tasks of all the parts. Its first buffers are the host's `memory`."""
    joiner, awaited = _Joiner(memory), {earlier for part in parts for earlier in part.after}
    for number, part in enumerate(parts):
        joiner.add(part, has_end=number in awaited)
    known = replace(
        parts[0].program.known,
        kernels=all(part.program.known.kernels for part in parts),
        generated=any(part.program.known.generated for part in parts),
    )
    records = tuple(joiner.ops), tuple(joiner.tasks), tuple(joiner.buffers), tuple(joiner.scopes)
    first = parts[0].program
    return Program(first.runtime, *records, known=known, target=first.target, dispatches=tuple(joiner.dispatches))


class _Joiner:
    """Appends one part after another, and renumbers its tasks, buffers and scopes."""

    def __init__(self, memory: Sequence[Buffer]) -> None:
        self.buffers, self.scopes = list(memory), [ROOT_SCOPE]
        self.ops: list[Op] = []
        self.tasks: list[TaskRecord] = []
        self.dispatches: list[Dispatch] = []

    def add(self, part: ChipProgram, has_end: bool) -> None:
        """Append a part. With `has_end`, add the dummy task that later dispatches wait for."""
        self._part, self._first_task, self._first_scope = part, len(self.tasks), len(self.scopes) - 1
        self._turn = sum(dispatch.chip == part.chip for dispatch in self.dispatches)
        self._waits = tuple(end for earlier in part.after if (end := self.dispatches[earlier].end) is not None)
        self._homes, first_op, open_scopes = list(part.homes), len(self.ops), list[int]()
        for buffer in part.program.buffers[len(part.homes) :]:
            self._homes.append(Address.of(len(self.buffers), 0))
            owner = EXTERNAL if buffer.owner == EXTERNAL else self._first_task + buffer.owner
            name = buffer.name and f"chip{part.chip}.{buffer.name}"
            self.buffers.append(replace(buffer, index=len(self.buffers), owner=owner, name=name))
        for op in part.program.ops:
            if isinstance(op, TaskRecord):
                self._append(self._task(op))
            elif isinstance(op, Scope):
                self.scopes.append(replace(op, index=self._scope(op.index), parent=self._scope(op.parent)))
                self.ops.append(self.scopes[-1])
                open_scopes.append(self.scopes[-1].index)
            elif isinstance(op, ScopeEnd):
                self.ops.append(ScopeEnd(open_scopes.pop(), op.source))
            else:
                self.ops.append(self._access(op))
        self.ops += map(ScopeEnd, reversed(open_scopes))
        ops, tasks = range(first_op, len(self.ops)), range(self._first_task, len(self.tasks))
        end = self._add_end() if has_end else None
        self.dispatches.append(Dispatch(part.name, part.chip, ops, tasks, self._waits, end, part.source))

    def _append(self, task: TaskRecord) -> None:
        self.tasks.append(task)
        self.ops.append(task)

    def _add_end(self) -> int:
        part, index = self._part, len(self.tasks)
        last = tuple(self._first_task + at for at, consumers in enumerate(part.program.consumers) if not consumers)
        last = last or self._waits
        edges = tuple(EdgeRecord(task, index, -1, "explicit", False) for task in last)
        number = sum(task.ring == 0 for task in part.program.outer_tasks)
        own = id_on_chip(number, part.chip, self._turn), f"end of {part.name}"
        self._append(
            TaskRecord(
                index, *own, "dummy", NO_KERNELS, (), (), edges, last, (), (), 0, False, part.source, chip=part.chip
            )
        )
        return index

    def _task(self, task: TaskRecord) -> TaskRecord:
        task = renumbered(task, lambda index: self._first_task + index)
        edges = [
            replace(edge, producer_view=self._view(edge.producer_view)) if edge.producer_view else edge
            for edge in task.edges
        ]
        waits = () if task.producers else self._waits
        edges += [EdgeRecord(end, task.index, -1, "explicit", False) for end in waits]
        part = task.replayed
        return replace(
            task,
            id=id_on_chip(task.id, self._part.chip, self._turn),
            chip=self._part.chip,
            args=tuple(map(self._arg, task.args)),
            scalars=tuple(self._address(each) if isinstance(each, Address) else each for each in task.scalars),
            edges=tuple(edges),
            producers=task.producers or waits,
            outputs=tuple(self._homes[output].buffer for output in task.outputs),
            scope=self._scope(task.scope),
            predicate=task.predicate and replace(task.predicate, view=self._view(task.predicate.view)),
            replayed=replace(part, recorded=self._first_task + part.recorded) if part and part.recorded >= 0 else part,
        )

    def _arg(self, arg: Arg) -> Arg:
        """Move an argument. If it lies inside a larger buffer, its kernel still sees a tensor that starts there."""
        assert arg.view is not None
        home, nbytes = self._homes[arg.view.buffer], self._part.program.buffers[arg.view.buffer].nbytes
        handle = arg.new_handle
        if handle or nbytes != self.buffers[home.buffer].nbytes:
            handle = handle or Alias(0, nbytes, 0, False)
            handle = replace(handle, start=home + handle.start)
        return replace(arg, view=self._view(arg.view), alias=home + arg.alias, new_handle=handle)

    def _access(self, access: HostAccess) -> HostAccess:
        return replace(
            access,
            view=self._view(access.view),
            waits=tuple(self._first_task + task for task in access.waits),
            tasks_before=self._first_task + access.tasks_before,
            tensor=access.tensor and self._view(access.tensor),
        )

    def _view(self, view: View) -> View:
        home = self._homes[view.buffer]
        return View(home.buffer, view.offset + home // view.dtype.itemsize, view.shape, view.strides, view.dtype)

    def _address(self, address: Address) -> Address:
        home = self._homes[address.buffer]
        return Address.of(home.buffer, home + address)

    def _scope(self, scope: int) -> int:
        return self._first_scope + scope if scope else 0
