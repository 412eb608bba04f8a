"""The smallest rings on which a Program runs, found by scheduling it without kernels."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from simpler_nb.machine.config import PLATFORM_CLUSTERS, RINGS, Machine, Profile
from simpler_nb.machine.execution import Execution, Settings, schedule
from simpler_nb.machine.policy import Policy
from simpler_nb.program.builder import HEAP_ALIGNMENT
from simpler_nb.program.records import Program, Tag
from simpler_nb.program.text import count

SETTING_OF_CODE = {1: "task_window", 2: "heap_bytes", 3: "task_window", 4: "dep_pool"}
UPSTREAM_SETTING = {"task_window": "ring_task_window", "heap_bytes": "ring_heap", "dep_pool": "ring_dep_pool"}
_SIZED_AT_ONCE = 2_000  # tasks; a larger Program is sized only on request
_SCAN_EFFORT = 50_000  # tasks scheduled while trying sizes one by one


def roomy_machine(program: Program) -> Machine:
    """The default machine, grown where this Program could fill it."""
    wanted = max((-(-t.blocks // (2 if t.kind == "aiv" else 1)) for t in program.tasks if t.sync_start), default=1)
    machine = Machine(next((name for name, clusters in PLATFORM_CLUSTERS.items() if clusters >= wanted), "a5"))
    ample = {name: max(_sizes(program, name)[-1], getattr(machine, name)[0]) for name in set(SETTING_OF_CODE.values())}
    return resized(machine, **ample)


def smallest_machine(program: Program, machine: Machine, policy: Policy, per_ring: bool = False) -> Machine | None:
    """Sizes that work together, or None. What fails on `machine` is sized first, beside the rest as it is."""
    if (grown := _grown(program, machine, policy)) is None:
        return None
    machine, names = grown[0], dict.fromkeys([*grown[1], *SETTING_OF_CODE.values()])
    for name in names:
        machine = _shrink(program, machine, policy, name)
    for name in names if per_ring else ():
        for ring in range(RINGS):
            machine = _shrink(program, machine, policy, name, ring)
    return machine


def sizes_to_raise(program: Program, machine: Machine) -> dict[str, int]:
    """The least change to `machine` with which the Program runs; empty if there is none."""
    machine, failing = _grown(program, machine, Policy()) or (machine, [])
    for name in failing:
        machine = _shrink(program, machine, Policy(), name)
    return {name: getattr(machine, name)[0] for name in failing}


def as_orchestrated(program: Program) -> Program:
    """A Program that is read from files runs through the rings only if this is assumed of it."""
    return replace(program, known=replace(program.known, orchestration=True))


def sizing_assumptions(program: Program) -> list[str]:
    if program.known.orchestration:
        return []
    unsized = sum(arg.tag is Tag.NEW and arg.view is None for task in program.tasks for arg in task.args)
    return [
        "every kernel takes equally long",
        "the orchestration makes no blocking read",
        "a buffer is as large as the files show",
        *([f"{count(unsized, 'output')} of unknown size take no heap"] if unsized else []),
    ]


def sizing_advice(execution: Execution) -> str:
    """What to add to the message of a capacity fault."""
    program, settings = execution.program, execution.settings
    if execution.failure is None or execution.failure.code not in SETTING_OF_CODE:
        return ""
    if len(program.tasks) > _SIZED_AT_ONCE:
        return "g.smallest_machine() finds the smallest sizes that work."
    smallest = smallest_machine(program, settings.machine, settings.policy)
    if smallest is None:
        return ""
    sizes = ", ".join(f"{name}={getattr(smallest, name)[0]}" for name in ("task_window", "heap_bytes", "dep_pool"))
    return f"The smallest sizes that work together in the model: {sizes}."


def smallest_heap(program: Program, machine: Machine, policy: Policy) -> Machine:
    return _shrink(program, machine, policy, "heap_bytes")


def _grown(program: Program, machine: Machine, policy: Policy) -> tuple[Machine, list[str]] | None:
    """With each setting that fails made ample; and those settings."""
    failing: list[str] = []
    while (code := _fault(program, machine, policy)) is not None:
        if code not in SETTING_OF_CODE or SETTING_OF_CODE[code] in failing:
            return None
        failing.append(SETTING_OF_CODE[code])
        machine = resized(machine, **{failing[-1]: _sizes(program, failing[-1])[-1]})
    return machine, failing


def _shrink(program: Program, machine: Machine, policy: Policy, name: str, ring: int | None = None) -> Machine:
    """Bisect; then, since a larger heap can fail where a smaller one wraps better, try the sizes below in turn."""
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
    """The values worth trying for one ring or for all, in ascending order. The last is ample."""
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
    return Machine(**(vars(machine) | sizes))
