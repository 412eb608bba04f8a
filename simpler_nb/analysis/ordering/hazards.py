"""Finds races: pairs of accesses that share an element, include a write, and are not ordered.

Only the views that the prefilter could not clear are followed. A set of tasks is stored as the bits of an integer.
There is one set for each task's ancestors, and one each for a view's readers and writers. The tasks that race with a
new access are then `(readers | writers) & ~ancestors`, so half a million pairs cost a few thousand integer operations.
"""

from collections.abc import Container, Iterator

from msgspec import Struct

from simpler_nb.analysis.ordering.prefilter import HOST, PREDICATE, Footprint, Prefilter, Visit
from simpler_nb.model.accesses import Accesses
from simpler_nb.model.geometry.view import View
from simpler_nb.model.program import Program, TaskRecord, runtime_of
from simpler_nb.model.reachability import ancestry

_WIDEST_SET = 4096  # beyond this span of tasks, pairs that nearer ones imply are left out


class TaskSet(Struct, frozen=True, gc=False):
    """A set of tasks, stored as bits. Bit i stands for task `base + i`."""

    base: int
    bits: int

    def __len__(self) -> int:
        return self.bits.bit_count()

    def __iter__(self) -> Iterator[int]:
        """Yield the tasks, the latest first."""
        digits = bin(self.bits)
        last = self.base + len(digits) - 1
        return (last - position for position, digit in enumerate(digits) if digit == "1")

    def __contains__(self, task: int) -> bool:
        return task >= self.base and bool(self.bits >> task - self.base & 1)


class Conflict(Struct, frozen=True, gc=False):
    """One access, together with the earlier tasks that race with it in the same way through `earlier_view`."""

    kind: str  # "raw", "war" or "waw"
    later: int  # a task; for a HOST access, its position among the Program's operations
    arg: int
    view: View
    earlier: TaskSet
    earlier_view: View
    opted_out: bool  # by a manual scope, manual_dep or NoDep, on either side
    by_predicate: bool = False  # the earlier tasks read through their predicates


class _History:
    """The tasks that have accessed one view so far. Each set is stored as bits, counted from task `base`."""

    __slots__ = ("base", "opted_out", "predicates", "readers", "view", "writers")

    def __init__(self, view: View) -> None:
        self.view, self.base = view, -1
        self.readers = self.writers = self.predicates = self.opted_out = 0

    def add(self, task: int, visit: Visit) -> None:
        self.base = task if self.base < 0 else self.base
        bit = 1 << task - self.base
        if visit.arg == PREDICATE:
            self.predicates |= bit
        elif visit.writes:
            self.writers |= bit
        else:
            self.readers |= bit
        if visit.opted_out:
            self.opted_out |= bit


def find_conflicts(program: Program, accesses: Accesses | None = None, narrow: bool = False) -> list[Conflict]:
    """Find the unordered pairs among the declared views and the `accesses` that the tags do not declare.

    With `narrow`, use the parts that kernels are known to touch in place of their arguments' whole views.
    """
    accesses = accesses or Accesses(program)
    prefilter = Prefilter(program, accesses.undeclared, accesses.touched if narrow else {}, accesses.beyond)
    every_pair = {part.buffer for parts in accesses.touched.values() for part, _ in parts[:1]}
    return _Scan(program, prefilter, every_pair).run()


def recorded_overlaps(accesses: Accesses) -> dict[tuple[int, int], int] | None:
    """Find the races that remain when the recorded accesses are used in place of the declared views.

    The result maps each later access to the earlier tasks that race with it, as bits. It is None if no access was
    recorded.
    """
    if not accesses.touched:
        return None
    overlapping: dict[tuple[int, int], int] = {}
    for conflict in find_conflicts(accesses.program, accesses, narrow=True):
        access = conflict.later, conflict.arg
        overlapping[access] = overlapping.get(access, 0) | conflict.earlier.bits << conflict.earlier.base
    return overlapping


class _Scan:
    """Walks through a Program once, and collects its conflicts.

    For the buffers in `every_pair`, no pair is left out, because a task that avoids one task's elements may still touch
    the next task's.
    """

    def __init__(self, program: Program, prefilter: Prefilter, every_pair: set[int]) -> None:
        self._program, self._prefilter, self._every_pair = program, prefilter, every_pair
        self._conflicts: list[Conflict] = []
        self._histories = {each: _History(view) for view, each in prefilter.footprints.items() if each.may_race}
        self._around: dict[Footprint, list[_History]] = {}
        for footprint, history in self._histories.items():
            for neighbour in footprint.neighbours:
                self._around.setdefault(neighbour, []).append(history)

    def run(self) -> list[Conflict]:
        program, prefilter, histories = self._program, self._prefilter, self._histories
        if not (histories or prefilter.unlinked_readers):
            return []
        for position, ancestors in ancestry(program, self._followed()):
            op = program.ops[position]
            visits, later = prefilter.visits[position], op.index if type(op) is TaskRecord else position
            for visit in visits:
                if visit.footprint in self._around:
                    self._compare(later, visit, self._around[visit.footprint], ancestors)
                elif visit.footprint is None and position in prefilter.unlinked_readers:
                    buffer = program.buffers[visit.view.buffer]
                    if not ancestors >> buffer.owner & 1:
                        creator = TaskSet(buffer.owner, 1), buffer.whole
                        self._conflicts.append(Conflict("raw", later, visit.arg, visit.view, *creator, visit.opted_out))
            for visit in visits:
                if visit.footprint in histories and visit.arg != HOST:
                    histories[visit.footprint].add(later, visit)
        return self._conflicts

    def _followed(self) -> Container[int]:
        """Return the tasks whose ancestors must be tracked."""
        program, followed = self._program, set[int]()
        for position, op in enumerate(program.ops):
            if type(op) is TaskRecord:
                for visit in self._prefilter.visits[position]:
                    if visit.footprint in self._histories:
                        followed.update((op.index, *op.producers) if visit.arg == PREDICATE else (op.index,))
                    elif visit.footprint is None and position in self._prefilter.unlinked_readers:
                        followed.add(program.buffers[visit.view.buffer].owner)
        return followed

    def _compare(self, later: int, own: Visit, around: list[_History], ancestors: int) -> None:
        for other in around:
            earlier = other.writers | other.readers | other.predicates if own.writes else other.writers
            unordered = earlier and earlier & ~(ancestors >> other.base)
            if bits := unordered & other.writers:
                self._report("waw" if own.writes else "raw", later, own, other, bits)
            if unordered == bits:
                continue
            if bits := unordered & other.readers & ~other.writers:
                self._report("war", later, own, other, bits)
            for task in TaskSet(other.base, unordered & other.predicates):
                if self._predicate_may_come_later(task, own.arg, ancestors):
                    conflict = Conflict("war", later, own.arg, own.view, TaskSet(task, 1), other.view, False, True)
                    self._conflicts.append(conflict)

    def _report(self, kind: str, later: int, own: Visit, other: _History, bits: int) -> None:
        if bits.bit_length() > _WIDEST_SET and own.view.buffer not in self._every_pair:
            bits = _without_implied(bits, other.writers)
        opted_out = bits if own.opted_out else bits & other.opted_out
        for tasks, has_opted_out in ((opted_out, True), (bits ^ opted_out, False)):
            if tasks:
                shift = (tasks & -tasks).bit_length() - 1
                earlier = TaskSet(other.base + shift, tasks >> shift)
                self._conflicts.append(Conflict(kind, later, own.arg, own.view, earlier, other.view, has_opted_out))

    def _predicate_may_come_later(self, task: int, arg: int, ancestors: int) -> bool:
        """Return whether a task's predicate can be read after a later write. It is read once the task's producers
        complete.
        """
        if arg == HOST and runtime_of(self._program).builds_first:
            return True
        tasks = self._program.tasks
        return any(tasks[p].kind != "alloc" and not ancestors >> p & 1 for p in tasks[task].producers)


def _without_implied(bits: int, writers: int) -> int:
    """Drop the tasks before the view's latest writer from a very wide set.

    Each of them is either ordered before that writer, or is already reported as racing with it.
    """
    if bits.bit_length() - (bits & -bits).bit_length() < _WIDEST_SET or not writers:
        return bits
    latest = writers.bit_length() - 1
    return bits >> latest << latest
