"""Settings under which a hazard strikes, and under which a Program has room to run at all."""

from collections.abc import Sequence

from simpler_nb.analysis.ordering.hazards import Conflict
from simpler_nb.analysis.ordering.screening import HOST
from simpler_nb.analysis.timing.sizing import roomy_machine, smallest_heap
from simpler_nb.machine.execution import Settings
from simpler_nb.machine.policy import Hold, Policy
from simpler_nb.program.reachability import ancestors_of, closure
from simpler_nb.program.records import Program


def race_schedule(program: Program, conflict: Conflict, earlier: int) -> Settings:
    """Keep the earlier task back until the later access is over; all else goes in upstream's order."""
    held = [earlier]
    if conflict.by_predicate:  # which is read when its task becomes ready, so the producers must be late
        before_later = set() if conflict.arg == HOST else ancestors_of(program, conflict.later)
        held = sorted(closure(program, program.tasks[earlier].producers) - before_later)
    if conflict.arg == HOST:
        holds = tuple(Hold(task, until_op=conflict.later) for task in held)
    else:
        holds = tuple(Hold(task, until_task=conflict.later) for task in held)
    return Settings(roomy_machine(program), Policy(holds=holds))


def reuse_schedule(program: Program, users: Sequence[int]) -> Settings:
    """The smallest heap that works, with the tasks that use freed memory kept back for as long as possible."""
    policy = Policy(holds=tuple(Hold(task) for task in users))
    return Settings(smallest_heap(program, roomy_machine(program), policy), policy)


def reversed_blocks_schedule(program: Program, task: int) -> Settings:
    return Settings(roomy_machine(program), Policy(reversed_blocks=task))
