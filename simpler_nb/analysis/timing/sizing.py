"""Finds the smallest rings on which a Program runs in every schedule.

A full ring stops a run only after every submitted task has completed. What the window and the heap hold at that point
does not depend on the order in which the tasks ran, so one schedule is enough to size them. What the dep pool holds
does depend on the order, so it is sized for the worst case.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from msgspec.structs import replace

from simpler_nb.building.builder import HEAP_ALIGNMENT
from simpler_nb.model.program import Program, Tag, runtime_of
from simpler_nb.simulator.execution import Execution, Settings, schedule
from simpler_nb.simulator.machine import PLATFORM_CLUSTERS, RINGS, Machine, Profile
from simpler_nb.simulator.policy import Policy
from simpler_nb.simulator.rings import DEP_POOL_RECLAIM_INTERVAL
from simpler_nb.support.text import count

SETTING_OF_CODE = {1: "task_window", 2: "heap_bytes", 3: "task_window", 4: "dep_pool"}
UPSTREAM_SETTING = {"task_window": "ring_task_window", "heap_bytes": "ring_heap", "dep_pool": "ring_dep_pool"}
_SIZED_AT_ONCE = 2_000  # tasks; a larger Program is sized only on request
_SCAN_EFFORT = 50_000  # tasks scheduled while trying sizes one by one


def roomy_machine(program: Program) -> Machine:
    """Return the default machine, enlarged wherever this Program could fill it."""
    wanted = max((-(-t.blocks // (2 if t.kind == "aiv" else 1)) for t in program.tasks if t.sync_start), default=1)
    machine = Machine(next((name for name, clusters in PLATFORM_CLUSTERS.items() if clusters >= wanted), "a5"))
    return with_ample_rings(program, machine)


def with_ample_rings(program: Program, machine: Machine) -> Machine:
    """Return `machine` with rings that this Program cannot fill."""
    ample = {name: max(_sizes(program, name)[-1], *getattr(machine, name)) for name in UPSTREAM_SETTING}
    return resized(machine, **ample)


def smallest_machine(program: Program, machine: Machine, per_ring: bool = False) -> Machine | None:
    """Return `machine` with the smallest ring sizes that work in every schedule, or None if no sizes work."""
    pools = _worst_pool_use(program)
    machine = resized(with_ample_rings(program, machine), dep_pool=pools if per_ring else max(pools))
    if _fault(program, machine, Policy()) is not None:
        return None
    for name in ("task_window", "heap_bytes"):
        for ring in (None, *range(RINGS)) if per_ring else (None,):
            machine = shrunk(program, machine, Policy(), name, ring)
    return machine


def sizes_to_raise(program: Program, machine: Machine) -> dict[str, int]:
    """Return the settings to change so that the Program runs on `machine` in every schedule, or none if none help."""
    if (smallest := smallest_machine(program, machine)) is None:
        return {}
    names = [
        name
        for name in ("task_window", "heap_bytes")
        if _fault(program, resized(smallest, **{name: getattr(machine, name)}), Policy()) is not None
    ]
    if any(needed > size for needed, size in zip(_worst_pool_use(program), machine.dep_pool, strict=True)):
        names.append("dep_pool")
    return {name: getattr(smallest, name)[0] for name in names}


def as_orchestrated(program: Program) -> Program:
    """Treat a Program that was read from files as complete, so that the model runs it through the rings."""
    return replace(program, known=replace(program.known, orchestration=True))


def sizing_assumptions(program: Program) -> list[str]:
    """List what had to be assumed in order to size the rings of a capture."""
    if program.known.orchestration:
        return []
    unsized = sum(arg.tag is Tag.NEW and arg.view is None for task in program.tasks for arg in task.args)
    return [
        "no buffer is larger than the views of it in the capture",
        *([f"{count(unsized, 'output')} of unknown size take no heap"] if unsized else []),
    ]


def sizing_advice(execution: Execution) -> str:
    """Return a sentence with ring sizes that work, to add to the message about a full ring."""
    program, settings = execution.program, execution.settings
    if execution.failure is None or execution.failure.code not in SETTING_OF_CODE:
        return ""
    if len(program.tasks) > _SIZED_AT_ONCE:
        return "Call g.smallest_machine() to find ring sizes that work in any schedule."
    smallest = smallest_machine(program, settings.machine)
    if smallest is None:
        return ""
    sizes = ", ".join(f"{name}={getattr(smallest, name)[0]}" for name in ("task_window", "heap_bytes", "dep_pool"))
    return f"These sizes work together in any schedule: {sizes}."


def _worst_pool_use(program: Program) -> list[int]:
    """Return, for each ring, a size of the dep pool that no schedule can exhaust.

    In the worst case no producer has finished when its consumer is submitted, so every edge takes an entry. While a
    task waits for entries, its ring frees tasks up to the first one that is in an open scope or that the waiting task
    retains. The pool follows the ring with a delay of less than its reclaim interval.
    """
    tasks, most = program.tasks, [4] * RINGS
    if runtime_of(program).builds_first:
        return most
    for ring in range(RINGS):
        members = [task for task in tasks if task.ring == ring]
        place = {task.index: at for at, task in enumerate(members)}
        taken = [0, *accumulate(len(task.producers) for task in members)]
        first_in_scope: dict[int, int] = {}
        for at, task in enumerate(members):
            held, scope = [first_in_scope.setdefault(task.scope, at)], program.scopes[task.scope]
            held += [place[producer] for producer in task.retained if producer in place]
            while scope.depth >= RINGS:  # the deepest scopes share the last ring with their parents
                scope = program.scopes[scope.parent]
                held.append(first_in_scope.get(scope.index, at))
            if task.producers:
                most[ring] = max(most[ring], taken[at + 1] - taken[max(min(held) - DEP_POOL_RECLAIM_INTERVAL + 1, 0)])
    return most


def shrunk(program: Program, machine: Machine, policy: Policy, name: str, ring: int | None = None) -> Machine:
    """Return `machine` with the smallest value of one setting that works.

    A larger heap can fail where a smaller one works, because it wraps around at a different place. So after bisecting,
    smaller sizes are also tried one by one.
    """
    sizes, present = _sizes(program, name, ring), getattr(machine, name)
    sizes = sizes if ring is None else sizes[: bisect_right(sizes, present[ring])]

    def with_size(size: int) -> Machine:
        return resized(machine, **{name: [size if ring in (None, at) else old for at, old in enumerate(present)]})

    def works(size: int) -> bool:
        return _fault(program, with_size(size), policy) is None

    found = bisect_left(sizes, True, key=works)
    if found == len(sizes):
        return machine
    affordable = _SCAN_EFFORT // max(len(program.tasks), 200) if name == "heap_bytes" else 0
    return with_size(next(filter(works, sizes[max(found - affordable, 0) : found]), sizes[found]))


def _sizes(program: Program, name: str, ring: int | None = None) -> Sequence[int]:
    """List the values of one setting that are worth trying, in ascending order. The last is always large enough."""
    tasks = program.tasks if ring is None else [task for task in program.tasks if task.ring == ring]
    if name == "task_window":
        return [1 << power for power in range(2, max(len(tasks).bit_length(), 2) + 1)]
    if name == "dep_pool":
        return range(4, 5 + sum(len(task.producers) for task in tasks))
    by_ring: Counter[int] = Counter()
    by_scope: Counter[int] = Counter()
    for task in tasks:
        for output in task.outputs:
            by_ring[task.ring] += program.buffers[output].nbytes
            by_scope[task.scope] += program.buffers[output].nbytes
    least, most = (max(HEAP_ALIGNMENT, *totals.values(), 0) for totals in (by_scope, by_ring))
    return range(least, most + 1, HEAP_ALIGNMENT)


def _fault(program: Program, machine: Machine, policy: Policy) -> int | None:
    failure = schedule(program, Settings(machine, policy, Profile.NONE)).failure
    return failure.code if failure else None


def resized(machine: Machine, **sizes: Any) -> Machine:
    """Return a copy of `machine` with some settings changed."""
    return Machine(**(vars(machine) | sizes))
