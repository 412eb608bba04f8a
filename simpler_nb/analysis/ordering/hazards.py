"""Finds every pair of accesses that share an element, include a write, and have nothing to order them.

One pass in program order. Sets of tasks are bits of an integer: each task's ancestors, and each distinct view's
readers and writers. The accesses that race with a new one are then `(readers | writers) & ~ancestors`, so half a
million pairs cost a few thousand integer operations.
"""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from simpler_nb.machine.runtimes import runtime_of
from simpler_nb.machine.watching import Touch
from simpler_nb.program.geometry.footprints import Footprints
from simpler_nb.program.geometry.view import EXTERNAL, View
from simpler_nb.program.reachability import ancestry
from simpler_nb.program.records import HostAccess, Program, Tag, TaskRecord, Use

PREDICATE, HOST = -2, -3  # in place of an argument's position
_WIDEST_SET = 4096  # beyond this span of tasks, pairs that nearer ones imply are left out


class TaskSet(Struct, frozen=True, gc=False):
    """Task `base + i` for each bit i."""

    base: int
    bits: int

    def __len__(self) -> int:
        return self.bits.bit_count()

    def __iter__(self) -> Iterator[int]:
        """Latest first."""
        digits = bin(self.bits)
        last = self.base + len(digits) - 1
        return (last - position for position, digit in enumerate(digits) if digit == "1")

    def __contains__(self, task: int) -> bool:
        return task >= self.base and bool(self.bits >> task - self.base & 1)


class Conflict(Struct, frozen=True, gc=False):
    """A later access, and the earlier tasks whose accesses through `earlier_view` race with it in one way."""

    kind: str  # "raw", "war" or "waw"
    later: int  # a task; for a HOST access, its position among the Program's operations
    arg: int
    view: View
    earlier: TaskSet
    earlier_view: View
    opted_out: bool  # by a manual scope, manual_dep or NoDep, on either side
    by_predicate: bool = False  # the earlier tasks read through their predicates


class _Footprint:
    """Who has accessed one view so far, as bits counted from task `base`."""

    __slots__ = ("base", "neighbours", "opted_out", "predicates", "readers", "view", "writers")

    def __init__(self, view: View, base: int) -> None:
        self.view, self.base = view, base
        self.readers = self.writers = self.predicates = self.opted_out = 0
        self.neighbours = [self] if view.size else []


def find_conflicts(
    program: Program,
    undeclared: Mapping[Use, bool] = {},
    touched: Mapping[Use, list[Touch]] = {},
    narrow: bool = False,
    beyond: Mapping[Use, list[View]] = {},
) -> list[Conflict]:
    """`undeclared` holds the accesses that Input and NoDep tags hide, each with whether it writes.

    `touched` holds recorded accesses. With `narrow`, those stand in place of their arguments' views. `beyond`
    holds what real kernels read outside their views.
    """
    return _Scan(program, undeclared, touched, narrow, beyond).run()


class _Scan:
    def __init__(
        self,
        program: Program,
        undeclared: Mapping[Use, bool],
        touched: Mapping[Use, list[Touch]],
        narrow: bool,
        beyond: Mapping[Use, list[View]],
    ) -> None:
        self._program, self._undeclared, self._parts = program, undeclared, touched if narrow else {}
        self._every_pair = {
            part.buffer for parts in touched.values() for part, _ in parts[:1]
        }  # apart from one, it may meet another
        self._beyond = beyond
        self._conflicts: list[Conflict] = []
        self._footprints: dict[View, _Footprint] = {}
        self._first_view: dict[int, View] = {}
        self._indexes: dict[int, Footprints] = {}
        self._rewritten = {a.view.buffer for task in program.tasks for a in task.args if a.tag.registers and a.view}
        self._rewritten |= {program.view_of(*key).buffer for key, writes in undeclared.items() if writes}
        self._rewritten |= {program.view_of(*key).buffer for key in (*self._parts, *beyond)}
        self._rewritten |= {access.view.buffer for access in program.host_accesses.values() if access.writes}

    def run(self) -> list[Conflict]:
        for position, (op, ancestors) in enumerate(ancestry(self._program)):
            if isinstance(op, TaskRecord):
                if op.runs_kernel:
                    self._visit(op, ancestors)
            elif isinstance(op, HostAccess) and op.view.buffer in self._rewritten:
                self._compare(position, HOST, self._footprint(op.view, op.tasks_before), op.writes, False, ancestors)
        return self._conflicts

    def _visit(self, task: TaskRecord, ancestors: int) -> None:
        rewritten, index = self._rewritten, task.index
        accesses = []
        for position, arg in enumerate(task.args):
            view, tag = arg.view, arg.tag
            if view is None:
                continue
            if view.buffer in rewritten:
                writes = tag.writes or self._undeclared.get((index, position), False)
                if writes or tag.reads or (index, position) in self._undeclared:
                    opted_out = tag is not Tag.NEW and (task.manual or arg.manual_dep or tag is Tag.NO_DEP)
                    for part, may_write in self._parts.get((index, position), ((view, writes),)):
                        footprint = self._footprint(part, index)
                        self._compare(index, position, footprint, may_write, opted_out, ancestors)
                        accesses.append((footprint, may_write, opted_out))
                for part in self._beyond.get((index, position), ()) if self._beyond else ():
                    footprint = self._footprint(part, index)
                    self._compare(index, position, footprint, False, True, ancestors)
                    accesses.append((footprint, False, True))
            elif tag.reads or (index, position) in self._undeclared:
                self._compare_with_creator(task, position, view, ancestors)
        if task.predicate and task.predicate.view.buffer in rewritten:
            footprint = self._footprint(task.predicate.view, index)
            self._compare(index, PREDICATE, footprint, False, False, ancestors)
            footprint.predicates |= 1 << index - footprint.base
        elif task.predicate:
            self._compare_with_creator(task, PREDICATE, task.predicate.view, ancestors)
        for footprint, writes, opted_out in accesses:
            bit = 1 << index - footprint.base
            if writes:
                footprint.writers |= bit
            else:
                footprint.readers |= bit
            if opted_out:
                footprint.opted_out |= bit

    def _compare_with_creator(self, task: TaskRecord, position: int, view: View, ancestors: int) -> None:
        """The common case: a buffer that only its creator writes."""
        buffer = self._program.buffers[view.buffer]
        owner = buffer.owner
        if owner == EXTERNAL or owner in task.producers or ancestors >> owner & 1:
            return
        if self._program.tasks[owner].runs_kernel and view.size:
            opted_out = task.manual and position != PREDICATE
            self._conflicts.append(
                Conflict("raw", task.index, position, view, TaskSet(owner, 1), buffer.whole, opted_out)
            )

    def _compare(self, later: int, arg: int, own: _Footprint, writes: bool, opted_out: bool, ancestors: int) -> None:
        for other in own.neighbours:
            if not (other.writers or writes):
                continue
            unordered = ~(ancestors >> other.base)
            found = [("waw" if writes else "raw", other.writers & unordered)]
            if writes:
                found.append(("war", other.readers & ~other.writers & unordered))
            for kind, bits in found:
                if bits and (own.view.buffer in self._every_pair or (bits := _without_implied(bits, other.writers))):
                    chosen = bits if opted_out else bits & other.opted_out
                    for part, opted in ((chosen, True), (bits ^ chosen, False)):
                        if part:
                            earlier = _trimmed(other.base, part)
                            self._conflicts.append(Conflict(kind, later, arg, own.view, earlier, other.view, opted))
            if writes and other.predicates & unordered:
                for task in TaskSet(other.base, other.predicates & unordered):
                    if self._predicate_may_come_later(task, arg, ancestors):
                        conflict = Conflict("war", later, arg, own.view, TaskSet(task, 1), other.view, False, True)
                        self._conflicts.append(conflict)

    def _predicate_may_come_later(self, task: int, arg: int, ancestors: int) -> bool:
        """A predicate is read as soon as its task's producers have completed."""
        if arg == HOST and runtime_of(self._program).builds_first:
            return True
        tasks = self._program.tasks
        return any(tasks[p].kind != "alloc" and not ancestors >> p & 1 for p in tasks[task].producers)

    def _footprint(self, view: View, base: int) -> _Footprint:
        footprint = self._footprints.get(view)
        if footprint is None:
            footprint = self._footprints[view] = _Footprint(view, base)
            first = self._first_view.setdefault(view.buffer, view)
            if first is not view:
                if view.buffer not in self._indexes:
                    self._indexes[view.buffer] = Footprints(self._program.buffers[view.buffer])
                    self._indexes[view.buffer].add(first)
                for other in map(self._footprints.__getitem__, self._indexes[view.buffer].add(view)):
                    footprint.neighbours.append(other)
                    other.neighbours.append(footprint)
        return footprint


def _without_implied(bits: int, writers: int) -> int:
    """Whatever came before the view's latest writer is ordered before that one, or is reported against it."""
    if bits.bit_length() - (bits & -bits).bit_length() < _WIDEST_SET or not writers:
        return bits
    latest = writers.bit_length() - 1
    return bits >> latest << latest


def _trimmed(base: int, bits: int) -> TaskSet:
    shift = (bits & -bits).bit_length() - 1
    return TaskSet(base + shift, bits >> shift)
