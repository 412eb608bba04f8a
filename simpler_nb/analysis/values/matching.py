"""Matches the tasks and buffers of two runs with each other, and says what changed between the runs.

Tasks are matched by their kernel and their order. Addresses are never used, because they differ from run to run.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable
from functools import cached_property
from itertools import takewhile
from operator import eq

from msgspec import Struct

from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.model.geometry.view import View
from simpler_nb.model.labels import format_view
from simpler_nb.model.program import Program, Tag, TaskRecord


class MovedView(Struct, frozen=True):
    """An argument whose view differs between the two runs.

    `buffers` are this run's buffers that either view lies in.
    """

    task: int
    arg: int
    writes: bool
    buffers: frozenset[int]
    text: str


class RunMatching:
    """The correspondence between two runs. `tasks` and `buffers` map this run's indices to the other run's."""

    def __init__(self, ours: Dataflow, theirs: Dataflow) -> None:
        self.ours, self.theirs = ours, theirs
        self.tasks = _matched_tasks(ours.program, theirs.program)
        self.paired_there = set(self.tasks.values())
        self.have_edges = ours.program.known.edges and theirs.program.known.edges

    @cached_property
    def buffers(self) -> dict[int, int]:
        """The other run's buffer for each of ours, matched by name, then by creator, then by the first shared
        argument.
        """
        ours, theirs = self.ours.program, self.theirs.program
        named = [_uniquely_named(program) for program in (ours, theirs)]
        pairs = [(named[0][name], named[1][name]) for name in named[0].keys() & named[1].keys()]
        views = sorted(self._views(), key=lambda entry: ours.tasks[entry[0]].args[entry[1]].tag is not Tag.NEW)
        found, taken = dict[int, int](), set[int]()
        for mine, counterpart in (*pairs, *((mine.buffer, counterpart.buffer) for _, _, mine, counterpart in views)):
            if mine not in found and counterpart not in taken:
                found[mine] = counterpart
                taken.add(counterpart)
        return found

    @cached_property
    def buffers_back(self) -> dict[int, int]:
        return {counterpart: mine for mine, counterpart in self.buffers.items()}

    @cached_property
    def moves(self) -> list[MovedView]:
        """The arguments whose views differ between the runs."""
        ours, moves = self.ours.program, []
        for index, position, mine, counterpart in self._views():
            task, home = ours.tasks[index], self.buffers_back.get(counterpart.buffer, -1)
            tag = task.args[position].tag
            both_new = tag is self.theirs.program.tasks[self.tasks[index]].args[position].tag is Tag.NEW
            if not both_new and task.runs_kernel and (home != mine.buffer or _layout(mine) != _layout(counterpart)):
                there = format_view(self.theirs.program, counterpart, ours.buffer_name(home) if home >= 0 else None)
                text = (
                    f"Argument {position} of {task.label} is `{format_view(ours, mine)}` here, but `{there}` in the "
                    "other run."
                )
                moves.append(
                    MovedView(index, position, tag is not Tag.INPUT, frozenset({mine.buffer, home} - {-1}), text)
                )
        return moves

    def edge_changes(self) -> list[str]:
        """Describe each edge that only one of the runs has."""
        if not self.have_edges:
            return []
        ours, theirs = self.ours.program.tasks, self.theirs.program.tasks
        changes, back = [], {other: task for task, other in self.tasks.items()}
        for task, other in self.tasks.items():
            here = {producer for producer in ours[task].producers if producer in self.tasks}
            there = {back[producer] for producer in theirs[other].producers if producer in back}
            for producers, side in (
                (there - here, "exists only in the other run"),
                (here - there, "exists only in this run"),
            ):
                changes += [f"The edge {ours[p].label} → {ours[task].label} {side}." for p in sorted(producers)]
        return changes

    def _views(self) -> list[tuple[int, int, View, View]]:
        if not self.have_edges:
            return []
        ours, theirs = self.ours.program.tasks, self.theirs.program.tasks
        return [
            (task, position, mine.view, other.view)
            for task, counterpart in self.tasks.items()
            for position, (mine, other) in enumerate(zip(ours[task].args, theirs[counterpart].args, strict=False))
            if mine.view and other.view
        ]


def _matched_tasks(ours: Program, theirs: Program) -> dict[int, int]:
    """Match tasks by kernel name, or by kernel id if no names agree. Without deps.json, task ids must agree too."""
    by_name = {kernel.name for kernel in ours.func_ids} & {kernel.name for kernel in theirs.func_ids}
    by_id = not (ours.known.edges and theirs.known.edges)

    def look(program: Program, task: TaskRecord) -> Hashable:
        ids = tuple(program.func_ids[kernel] for kernel in task.kernels if kernel)
        return task.kernel_name if by_name or not ids else ids, task.id if by_id else None

    pairs: dict[int, int] = {}
    for runs_kernel in (True, False):  # apart, since a capture only guesses where its alloc tasks stand
        mine, others = ([task for task in each.tasks if task.runs_kernel == runs_kernel] for each in (ours, theirs))
        aligned = _aligned([look(ours, task) for task in mine], [look(theirs, task) for task in others])
        pairs |= {mine[at].index: others[counterpart].index for at, counterpart in aligned.items()}
    return dict(sorted(pairs.items()))


def _aligned(ours: list[Hashable], theirs: list[Hashable]) -> dict[int, int]:
    """Match the equal items of two lists: first those that kept their place, and then the rest in order.

    In this way, one added, dropped or replaced task does not shift the matches of the others.
    """
    if len(ours) == len(theirs) and Counter(ours) != Counter(theirs):
        pairs = {at: at for at, look in enumerate(ours) if look == theirs[at]}
    else:
        start = _common_length(ours, theirs)
        end = _common_length(ours[start:][::-1], theirs[start:][::-1])
        pairs = {at: at for at in range(start)} | {len(ours) - n: len(theirs) - n for n in range(1, end + 1)}
    waiting = defaultdict[Hashable, deque[int]](deque)
    for at in sorted(set(range(len(theirs))) - set(pairs.values())):
        waiting[theirs[at]].append(at)
    return pairs | {at: waiting[look].popleft() for at, look in enumerate(ours) if at not in pairs and waiting[look]}


def _common_length(ours: list[Hashable], theirs: list[Hashable]) -> int:
    return sum(takewhile(bool, map(eq, ours, theirs)))


def _uniquely_named(program: Program) -> dict[str, int]:
    tally = Counter(buffer.name for buffer in program.buffers)
    return {buffer.name: buffer.index for buffer in program.buffers if buffer.name and tally[buffer.name] == 1}


def _layout(view: View) -> object:
    return view.offset, view.shape, [stride for n, stride in zip(view.shape, view.strides, strict=True) if n > 1]
