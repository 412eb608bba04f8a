"""Puts a capture's tasks in submission order, with the alloc tasks and the scopes that deps.json leaves out."""

import heapq
from bisect import bisect_right
from collections.abc import Iterator

from msgspec import Struct

from simpler_nb.formats.upstream.deps import Deps, EdgeRow, TaskRow
from simpler_nb.formats.upstream.scope_stats import ScopeStats
from simpler_nb.model.ids import LOCAL_MASK, RING_SHIFT, id_label
from simpler_nb.model.program import ROOT_SCOPE, Scope, ScopeEnd, SourceLine
from simpler_nb.simulator.machine import RINGS
from simpler_nb.support.text import listing
from simpler_nb.targets.target import DEFAULT_TARGET


class Arrangement(Struct):
    """A capture's tasks in submission order, with their scopes.

    `sequence` lists the Program's operations, with each task given as its position in `rows`.
    """

    rows: list[TaskRow]
    allocs: set[int]  # ids
    scope_of: list[int]
    scopes: list[Scope]
    sequence: list[int | Scope | ScopeEnd]


class _Tree(Struct):
    """Scopes in the order that they began, and the scope of each task id."""

    parents: list[int]
    sites: list[str]
    scope_of_id: dict[int, int]


def lay_out(deps: Deps, stats: ScopeStats | None, where: str, notes: list[str], problems: list[str]) -> Arrangement:
    """Order the tasks of deps.json, and insert alloc tasks and scopes. Scopes come from `stats`, or are inferred."""
    rows = _in_dependency_order(deps, where, problems)
    allocs = {edge.pred for edge in deps.edges} - {row.task_id for row in rows}
    tree = _recorded_scopes(stats, [*(row.task_id for row in rows), *allocs]) if stats and stats.lines else None
    if tree:
        ordered = _with_allocs(rows, allocs, deps.edges, tree)
        if layout := _nest(ordered, allocs, tree, inferred=False):
            return layout
    if stats and stats.lines:
        notes.append(f"{stats.name} is incomplete or from another program, so scopes are inferred from the task ids.")
    ordered = _with_allocs(rows, allocs, deps.edges, None)
    layout = _nest(ordered, allocs, _inferred_scopes(ordered, allocs), inferred=True)
    assert layout is not None
    return layout


def _in_dependency_order(deps: Deps, where: str, problems: list[str]) -> list[TaskRow]:
    """Return the tasks with producers first. Remove from `deps` the edges to unknown tasks or in a cycle."""
    by_id: dict[int, TaskRow] = {}
    if twice := [id_label(row.task_id) for row in deps.tasks if by_id.setdefault(row.task_id, row) is not row]:
        problems.append(f"{where}: duplicate `task_id` {listing(twice)}; only the first row of each is used.")
    rows = list(by_id.values())
    position = {task_id: at for at, task_id in enumerate(by_id)}
    if unknown := [id_label(edge.succ) for edge in deps.edges if edge.succ not in position]:
        problems.append(
            f"{where}: some edges lead to tasks that the file does not list: {listing(unknown)}. "
            "Those edges are ignored."
        )
        deps.edges = [edge for edge in deps.edges if edge.succ in position]
    backward = [edge for edge in deps.edges if position.get(edge.pred, -1) >= position[edge.succ]]
    if not backward:
        return rows
    if len(resorted := list(_topological(rows, deps.edges, position))) == len(rows):
        return resorted
    formatted = listing([f"{id_label(edge.pred)} → {id_label(edge.succ)}" for edge in backward])
    problems.append(
        f"{where}: `edges` form a cycle. The edges that point backwards in `tasks` are ignored: {formatted}."
    )
    deps.edges = [edge for edge in deps.edges if position.get(edge.pred, -1) < position[edge.succ]]
    return rows


def _topological(rows: list[TaskRow], edges: list[EdgeRow], position: dict[int, int]) -> Iterator[TaskRow]:
    waiting, consumers = [0] * len(rows), dict[int, list[int]]()
    for edge in edges:
        if edge.pred in position:
            waiting[position[edge.succ]] += 1
            consumers.setdefault(position[edge.pred], []).append(position[edge.succ])
    ready = [at for at, producers in enumerate(waiting) if not producers]
    while ready:
        yield rows[at := heapq.heappop(ready)]
        for consumer in consumers.get(at, ()):
            waiting[consumer] -= 1
            if not waiting[consumer]:
                heapq.heappush(ready, consumer)


def _recorded_scopes(stats: ScopeStats, ids: list[int]) -> _Tree | None:
    """Assign each task to a scope from the scope statistics. Return None if they do not fit the tasks.

    A scope's tasks have the local ids that its ring handed out while it was the ring's innermost scope.
    """
    tree, stack = _Tree([], [], {}), list[tuple[int, int]]()
    starts: dict[int, list[int]] = {}  # for each ring: from this local id on ...
    owners: dict[int, list[int]] = {}  # ... its tasks are in this scope
    for line in stats.lines:
        if line.phase.lower() == "begin":
            if len(stack) == DEFAULT_TARGET.limits.open_scopes or (tree.sites and not stack):
                return None
            tree.parents.append(stack[-1][0] if stack else -1)
            tree.sites.append(line.site)
            stack.append((len(tree.sites) - 1, line.ring))
        elif stack:
            stack.pop()
        starts.setdefault(line.ring, []).append(line.task_window_end)
        owners.setdefault(line.ring, []).append(stack[-1][0] if stack and stack[-1][1] == line.ring else -1)
    for task_id in ids:
        ring = task_id >> RING_SHIFT
        at = bisect_right(starts.get(ring, ()), task_id & LOCAL_MASK) - 1
        if at < 0 or owners[ring][at] < 0:
            return None
        tree.scope_of_id[task_id] = owners[ring][at]
    return tree if stats.complete else None


def _inferred_scopes(rows: list[TaskRow], allocs: set[int]) -> _Tree:
    """Guess the scopes from the task ids, whose ring number is the nesting depth.

    Neighbouring scopes of the same depth cannot be told apart, unless only one of them is manual.
    """
    tree, stack, manual = _Tree([-1], [""], {}), [0], dict[int, bool]()
    for row in rows:
        depth, is_manual = min(row.task_id >> RING_SHIFT, RINGS - 1), row.scope.lower() == "manual"
        del stack[depth + 1 :]
        if row.task_id not in allocs and depth == len(stack) - 1 > 0 and manual.get(stack[-1], is_manual) != is_manual:
            stack.pop()
        while len(stack) <= depth:
            tree.parents.append(stack[-1])
            tree.sites.append("")
            stack.append(len(tree.parents) - 1)
        if row.task_id not in allocs:
            manual[stack[-1]] = is_manual
        tree.scope_of_id[row.task_id] = stack[-1]
    return tree


def _with_allocs(rows: list[TaskRow], allocs: set[int], edges: list[EdgeRow], tree: _Tree | None) -> list[TaskRow]:
    """Insert a row for each alloc task.

    It goes before its consumers and before its ring's next task, and also before any nested scopes just ahead of those.
    """
    position = {row.task_id: at for at, row in enumerate(rows)}
    deadline = dict.fromkeys(allocs, len(rows))
    for edge in edges:
        if edge.pred in allocs:
            deadline[edge.pred] = min(deadline[edge.pred], position[edge.succ])
    end_of_scope: dict[int, int] = {}
    if tree:
        end_of_scope = {tree.scope_of_id[row.task_id]: at + 1 for at, row in enumerate(rows)}
        for scope in reversed(range(1, len(tree.parents))):
            if scope in end_of_scope:
                parent = tree.parents[scope]
                end_of_scope[parent] = max(end_of_scope.get(parent, 0), end_of_scope[scope])

    def nesting(task_id: int) -> int:
        return tree.scope_of_id[task_id] if tree else task_id >> RING_SHIFT

    inserted: dict[int, list[TaskRow]] = {}
    for alloc in sorted(allocs, reverse=True):
        at = min(deadline[alloc], position.get(alloc + 1, len(rows)), end_of_scope.get(nesting(alloc), len(rows)))
        while at and nesting(rows[at - 1].task_id) > nesting(alloc):
            at -= 1
        position[alloc] = at
        inserted.setdefault(at, []).append(TaskRow(alloc, kernel_ids=()))
    merged: list[TaskRow] = []
    for at in range(len(rows) + 1):
        merged += sorted(inserted.get(at, ()), key=lambda row: (nesting(row.task_id), row.task_id)) + rows[at : at + 1]
    return merged


def _nest(rows: list[TaskRow], allocs: set[int], tree: _Tree, inferred: bool) -> Arrangement | None:
    """Build the Arrangement, leaving out empty scopes. Return None if the task order would enter a scope twice."""
    layout = Arrangement(rows, allocs, [], [ROOT_SCOPE], [])
    manual = {tree.scope_of_id[row.task_id] for row in rows if row.scope.lower() == "manual"}
    numbers, stack = {0: 0}, [0]
    for at, row in enumerate(rows):
        if (scope := tree.scope_of_id[row.task_id]) != stack[-1]:
            entering = []
            while scope not in stack:
                entering.append(scope)
                scope = tree.parents[scope]
            while stack[-1] != scope:
                layout.sequence.append(ScopeEnd(numbers[stack.pop()]))
            for scope in reversed(entering):
                if scope in numbers:
                    return None
                source, numbers[scope] = _source(tree.sites[scope]), len(layout.scopes)
                layout.scopes.append(
                    Scope(numbers[scope], numbers[stack[-1]], len(stack), scope in manual, source, inferred)
                )
                layout.sequence.append(layout.scopes[-1])
                stack.append(scope)
        layout.scope_of.append(numbers[stack[-1]])
        layout.sequence.append(at)
    layout.sequence += [ScopeEnd(numbers[scope]) for scope in reversed(stack[1:])]
    return layout


def _source(site: str) -> SourceLine | None:
    place, _, line = site.rpartition(":")
    return SourceLine(place, int(line)) if line.isdecimal() and len(line) < 10 and int(line) else None
