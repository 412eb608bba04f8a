"""Finds the scopes and loops of a Program, such as one layer repeated 40 times. Pictures and findings are grouped by
them.
"""

from bisect import bisect_right
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Literal

from msgspec import Struct

from simpler_nb.model.kernel import family_of
from simpler_nb.model.program import Op, Program, Scope, ScopeEnd, TaskRecord

_PERIODS_TRIED = 24


class Section(Struct, frozen=True, gc=False, eq=False):
    """The tasks from `start` up to `stop`: one task, a scope, a loop ("repeat") or one iteration of it ("round").

    A "dispatch" holds the tasks of one orchestration on a chip, and its `scope` is the number of that dispatch.

    Sections that have the same structure and kernels have the same `symbol`.
    """

    kind: Literal["task", "scope", "repeat", "round", "dispatch"]
    start: int
    stop: int
    symbol: int
    children: tuple["Section", ...] = ()
    scope: int = -1

    def __len__(self) -> int:
        return self.stop - self.start


def outline(program: Program) -> Section:
    """Return the whole Program as a tree of sections."""
    return _Outliner().build(program)


def unnumbered(task: TaskRecord) -> str:
    """Return the kernel's name without the number that a compiler adds to each copy: `quant` for `quant_3`."""
    return "+".join({family_of(kernel.name): None for kernel in task.kernels if kernel}) or task.kind


class Repeats:
    """Tells which outermost loop each task belongs to."""

    def __init__(self, program: Program) -> None:
        self._task_count = len(program.tasks)
        self._repeats = list(_outermost_repeats(outline(program)))
        self._starts = [repeat.start for repeat in self._repeats]

    def around(self, task: int) -> Section | None:
        """Return the outermost loop that contains a task, or None."""
        repeat = self._repeats[bisect_right(self._starts, task) - 1] if self._repeats else None
        return repeat if repeat is not None and repeat.start <= task < repeat.stop else None

    @cached_property
    def round_starts(self) -> list[int]:
        """The first task of each task's iteration, or -1 for a task that is in no loop."""
        starts = [-1] * self._task_count
        for repeat in self._repeats:
            for each in repeat.children:
                starts[each.start : each.stop] = [each.start] * len(each)
        return starts


def _outermost_repeats(part: Section) -> Iterator[Section]:
    """Yield the outermost loops. A run of single tasks with one kernel does not count as a loop."""
    if part.kind == "repeat" and len(part.children[0]) > 1:
        yield part
    elif part.kind != "repeat":
        for child in part.children:
            yield from _outermost_repeats(child)


class _Outliner:
    """Builds the tree of sections."""

    def __init__(self) -> None:
        self._symbols: dict[Hashable, int] = {}

    def build(self, program: Program) -> Section:
        if not program.dispatches:
            return Section("scope", 0, len(program.tasks), -1, self._parts(program.ops), 0)
        dispatches = []
        for number, each in enumerate(program.dispatches):
            if parts := self._parts(program.ops[each.ops.start : each.ops.stop + (each.end is not None)]):
                dispatches.append(Section("dispatch", parts[0].start, parts[-1].stop, -1, parts, number))
        return Section("scope", 0, len(program.tasks), -1, tuple(dispatches), 0)

    def _parts(self, ops: Sequence[Op]) -> tuple[Section, ...]:
        stack: list[tuple[int, list[Section]]] = [(0, [])]
        of_kernels: dict[Hashable, int] = {}
        for op in ops:
            if isinstance(op, TaskRecord):
                symbol = of_kernels.get((op.kernels, op.kind))
                if symbol is None:
                    symbol = of_kernels[op.kernels, op.kind] = self._symbol(unnumbered(op))
                stack[-1][1].append(Section("task", op.index, op.index + 1, symbol))
            elif isinstance(op, Scope):
                stack.append((op.index, []))
            elif isinstance(op, ScopeEnd):
                self._close(stack)
        while len(stack) > 1:
            self._close(stack)
        return self._fold(stack[0][1])

    def _close(self, stack: list[tuple[int, list[Section]]]) -> None:
        scope, parts = stack.pop()
        if parts:
            stack[-1][1].append(self._join("scope", self._fold(parts), scope))

    def _fold(self, parts: list[Section]) -> tuple[Section, ...]:
        """Join repeated sections into loops: first runs of one section, and then repeated sequences of several."""
        runs = (tuple(run) for _, run in groupby(parts, key=lambda part: part.symbol))
        return self._fold_stretches([run[0] if len(run) == 1 else self._join("repeat", run) for run in runs])

    def _fold_stretches(self, parts: list[Section]) -> tuple[Section, ...]:
        if len(parts) < 4:
            return tuple(parts)
        folded, at = [], 0
        for period, times in _periods(tuple(part.symbol for part in parts)):
            if times == 1:
                folded.append(parts[at])
            else:
                bodies = (parts[start : start + period] for start in range(at, at + period * times, period))
                folded.append(self._join("repeat", tuple(self._join("round", self._fold_stretches(b)) for b in bodies)))
            at += period * times
        return tuple(folded)

    def _join(
        self, kind: Literal["scope", "repeat", "round"], children: tuple[Section, ...], scope: int = -1
    ) -> Section:
        symbol = self._symbol((kind, *[child.symbol for child in children]))
        return Section(kind, children[0].start, children[-1].stop, symbol, children, scope)

    def _symbol(self, look: Hashable) -> int:
        return self._symbols.setdefault(look, len(self._symbols))


def _periods(symbols: tuple[int, ...]) -> Iterator[tuple[int, int]]:
    """Cut a sequence into pieces, each given as (length, repetitions). At each position, take the longest piece."""
    size = len(symbols)
    next_alike, latest = [size] * size, dict[int, int]()
    for at in reversed(range(size)):
        next_alike[at], latest[symbols[at]] = latest.get(symbols[at], size), at
    at = 0
    while at < size:
        best, again = (1, 1), next_alike[at]
        for _ in range(_PERIODS_TRIED):
            period = again - at
            if again + period > size:
                break
            if symbols[again - 1] == symbols[again + period - 1] and symbols[at + 1] == symbols[again + 1]:
                body, times = symbols[at:again], 1
                while symbols[at + times * period : at + (times + 1) * period] == body:
                    times += 1
                if times > 1 and period * times > best[0] * best[1]:
                    best = (period, times)
            again = next_alike[again]
        yield best
        at += best[0] * best[1]
