"""Which tasks are ordered before which: by edges, and by the orchestrator's blocking reads and writes."""

from collections import deque
from collections.abc import Callable, Iterable

from simpler_nb.program.records import HostAccess, Program


def ancestors_of(program: Program, task: int, earliest: int = 0) -> set[int]:
    """The tasks, from `earliest` on, that must complete before this one starts."""
    awaited = [t for access in program.host_accesses.values() if access.tasks_before <= task for t in access.waits]
    return closure(program, [*program.tasks[task].producers, *awaited], earliest)


def closure(program: Program, tasks: Iterable[int], earliest: int = 0) -> set[int]:
    """These tasks and all that they have a path from."""
    found = {task for task in tasks if task >= earliest}
    stack = list(found)
    while stack:
        for producer in program.tasks[stack.pop()].producers:
            if producer >= earliest and producer not in found:
                found.add(producer)
                stack.append(producer)
    return found


def shortest_path(producers_of: Callable[[int], Iterable[int]], first: int, last: int) -> list[int] | None:
    """The tasks on a shortest path of edges, both ends included."""
    next_hop, queue = {last: last}, deque([last])
    while queue and first not in next_hop:
        task = queue.popleft()
        for producer in producers_of(task):
            if producer >= first and producer not in next_hop:
                next_hop[producer] = task
                queue.append(producer)
    if first not in next_hop:
        return None
    path = [first]
    while path[-1] != last:
        path.append(next_hop[path[-1]])
    return path


def path_between(program: Program, first: int, last: int) -> list[int] | None:
    return shortest_path(lambda task: program.tasks[task].producers, first, last)


def blocking_access(program: Program, first: int, last: int) -> HostAccess | None:
    """A read or write that holds the orchestrator, before it submits `last`, until `first` has completed."""
    between = (access for access in program.host_accesses.values() if first < access.tasks_before <= last)
    return next((access for access in between if first in closure(program, access.waits, first)), None)
