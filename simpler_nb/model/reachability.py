"""Works out which tasks must come before which, through edges and the orchestrator's blocking reads and writes."""

from collections import defaultdict, deque
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import chain

from simpler_nb.model.program import HostAccess, Program, TaskRecord
from simpler_nb.support.text import byte_size

Link = tuple[int, int]  # (earlier, later)
MAX_SET_BYTES = 4 << 30
_BITS_AT_ONCE = 4096
_NEAR = 32  # the predecessors of a node that are searched for a short path


def ancestor_sets(follows: Sequence[Sequence[int]], bit_of: Sequence[int], start: int = 0) -> Iterator[int]:
    """Yield the ancestors of each node from `start` on, as the bits of an integer.

    `follows` gives each node's direct predecessors, and `bit_of` gives its own bit, or -1 for none. A set is kept only
    for as long as a later node needs it.
    """
    last_needed = {earlier: node for node, direct in enumerate(follows, start) for earlier in direct}
    reach: dict[int, int] = {}
    for node, direct, bit in zip(range(start, start + len(follows)), follows, bit_of, strict=True):
        ancestors = 0
        for earlier in direct:
            if earlier in reach:
                inherited = reach.pop(earlier) if last_needed[earlier] == node else reach[earlier]
                ancestors = ancestors | inherited if ancestors else inherited
        if node in last_needed:
            reach[node] = ancestors if bit < 0 else ancestors | 1 << bit
        if not node % 256 and len(reach) * ancestors.bit_length() > 8 * MAX_SET_BYTES:
            raise ValueError(
                f"This graph has so many unordered tasks that checking it would take over {byte_size(MAX_SET_BYTES)}. "
                "Check a smaller case of it, such as fewer layers or a smaller batch."
            )
        yield ancestors


def predecessors(program: Program) -> list[list[int]]:
    """List what each operation directly waits for. Operations are named by their positions in `ops`."""
    position_of = [position for position, op in enumerate(program.ops) if type(op) is TaskRecord]
    follows, latest_access = list[list[int]](), list[int]()
    starts = {dispatch.ops.start: dispatch.waits for dispatch in program.dispatches}
    for position, op in enumerate(program.ops):
        if position in starts:
            latest_access = [position_of[task] for task in starts[position]]
        direct = op.producers if type(op) is TaskRecord else op.waits if type(op) is HostAccess else ()
        follows.append([position_of[task] for task in direct] + latest_access)
        if type(op) is HostAccess and op.waits:
            latest_access = [position]
    return follows


def ancestry(program: Program, among: Container[int]) -> Iterator[tuple[int, int]]:
    """Yield each operation's position in `ops`, with a bit for each task of `among` that must come before it."""
    bit_of = [op.index if type(op) is TaskRecord and op.index in among else -1 for op in program.ops]
    return enumerate(ancestor_sets(predecessors(program), bit_of))


def without_path(follows: Sequence[Sequence[int]], links: Iterable[Link]) -> set[Link]:
    """Return the links that have no path from their earlier node to their later one.

    The earlier nodes are tried a few thousand at a time, so memory grows only linearly. Links with a short path are set
    aside first.
    """
    if len(by_earlier := _grouped(links, by=0)) > _BITS_AT_ONCE:
        by_earlier = _grouped(_without_short_path(follows, chain.from_iterable(by_earlier.values())), by=0)
    missing, in_order = set[Link](), sorted(by_earlier)
    for first in range(0, len(in_order), _BITS_AT_ONCE):
        bits = {earlier: bit for bit, earlier in enumerate(in_order[first : first + _BITS_AT_ONCE])}
        by_later = _grouped(chain.from_iterable(map(by_earlier.__getitem__, bits)), by=1)
        nodes = range(in_order[first], max(by_later) + 1)
        sets = ancestor_sets(follows[nodes.start : nodes.stop], [bits.get(node, -1) for node in nodes], nodes.start)
        for later, ancestors in zip(nodes, sets, strict=True):
            for link in by_later.get(later, ()):
                if not ancestors >> bits[link[0]] & 1:
                    missing.add(link)
    return missing


def _without_short_path(follows: Sequence[Sequence[int]], links: Iterable[Link]) -> Iterator[Link]:
    for later, ending_there in _grouped(links, by=1).items():
        near = set(follows[later])
        for node in follows[later][:_NEAR]:
            near.update(follows[node][:_NEAR])
        yield from [link for link in ending_there if link[0] not in near]


def _grouped(links: Iterable[Link], by: int) -> dict[int, list[Link]]:
    groups = defaultdict[int, list[Link]](list)
    for link in links:
        groups[link[by]].append(link)
    return groups


def ancestors_of(program: Program, task: int, earliest: int = 0) -> set[int]:
    """The tasks, from `earliest` on, that must complete before this one starts."""
    awaited = [t for access in _accesses_before(program, task) for t in access.waits]
    return closure(program, [*program.tasks[task].producers, *awaited], earliest)


def _accesses_before(program: Program, task: int) -> Iterator[HostAccess]:
    """Yield the reads and writes that the task's own orchestration makes before it submits the task."""
    first = program.dispatches[program.dispatch_of(task)].ops.start if program.dispatches else 0
    return (each for at, each in program.host_accesses.items() if at >= first and each.tasks_before <= task)


def closure(program: Program, tasks: Iterable[int], earliest: int = 0) -> set[int]:
    """Return these tasks together with all their ancestors."""
    return extend_closure(program, set(), tasks, earliest)


def extend_closure(program: Program, found: set[int], tasks: Iterable[int], earliest: int = 0) -> set[int]:
    """Add these tasks and their ancestors to `found`, and return it."""
    stack = [task for task in tasks if task >= earliest and task not in found]
    found.update(stack)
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
    """Return the tasks on a shortest path of edges from `first` to `last`, or None if there is no path."""
    return shortest_path(lambda task: program.tasks[task].producers, first, last)


def blocking_access(program: Program, first: int, last: int) -> HostAccess | None:
    """Find a read or write that makes the orchestrator wait for `first` before it submits `last`."""
    between = (access for access in _accesses_before(program, last) if first < access.tasks_before)
    return next((access for access in between if first in closure(program, access.waits, first)), None)
