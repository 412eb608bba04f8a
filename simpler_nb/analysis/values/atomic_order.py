"""Finds the floats that are added atomically in no fixed order, and tries other orders.

Addition of floats rounds after each step, so the order changes the last bits of the sum.
"""

import warnings
from collections.abc import Iterator, Sequence

from msgspec import Struct

from simpler_nb.analysis.ordering.hazards import Conflict
from simpler_nb.analysis.timing.sizing import roomy_machine
from simpler_nb.backends.backend import Backend
from simpler_nb.model.accesses import Accesses, Where, within
from simpler_nb.model.dtypes import is_float
from simpler_nb.model.dump import Dump
from simpler_nb.model.geometry.spans import NO_SPANS
from simpler_nb.simulator.execution import Settings
from simpler_nb.simulator.machine import Profile
from simpler_nb.simulator.policy import Hold, Policy


class UnorderedSum(Struct, frozen=True):
    """Atomic adds to the same floats of a buffer, by the calls of one task or by two tasks. `at` is one of the adds."""

    tasks: tuple[int, ...]
    buffer: int
    at: Where


def unordered_sums(accesses: Accesses, conflicts: Sequence[Conflict]) -> list[UnorderedSum]:
    """Return the sums whose order is not fixed. `conflicts` are the program's unordered accesses."""
    view_of, sums = accesses.program.view_of, []
    for race in accesses.block_races:
        if race.how == "adds":
            sums.append(UnorderedSum((race.task,), view_of(race.task, race.arg).buffer, race.places[0]))
    sums += [each for conflict in conflicts if (each := _between_tasks(accesses, conflict))]
    return [each for each in sums if _adds_tiles(accesses, each.tasks[-1])]


def other_orders(
    backend: Backend, accesses: Accesses, conflicts: Sequence[Conflict], first: UnorderedSum
) -> Iterator[Dump]:
    """Run the program with the adds of `first` in reverse, and then in a random order. Yield the values of each run.

    A random order would also bring out a race, so it is tried only in a program that has none.
    """
    is_one_task = len(first.tasks) == 1
    policies = [Policy(reversed_blocks=first.tasks[0]) if is_one_task else Policy(holds=(Hold(*first.tasks),))]
    has_races = any(race.shares_values for race in accesses.block_races)
    if not has_races and all(_between_tasks(accesses, conflict) for conflict in conflicts):
        policies.append(Policy(seed=1))
    for policy in policies:
        with warnings.catch_warnings(action="ignore"):
            run = backend.run(Settings(roomy_machine(accesses.program), policy, profile=Profile.NONE))
        if run.failure is None:
            yield run.dump


def _adds_tiles(accesses: Accesses, task: int) -> bool:
    """Whether a task adds with a tile store. An atomic add through a pointer adds integers, whatever the tensor."""
    return any(step.adds for call_trace in accesses.call_traces.of_task.get(task, ()) for step in call_trace.steps)


def _between_tasks(accesses: Accesses, conflict: Conflict) -> UnorderedSum | None:
    later = accesses.recorded.get((conflict.later, conflict.arg))
    if conflict.kind != "waw" or later is None or later.added == NO_SPANS or not is_float(conflict.view.dtype):
        return None
    program, buffer = accesses.program, conflict.view.buffer
    added = within(later.added, program.view_of(conflict.later, conflict.arg))
    earlier = conflict.earlier.base + conflict.earlier.bits.bit_length() - 1
    for position, arg in enumerate(program.tasks[earlier].args):
        access = accesses.recorded.get((earlier, position))
        if access and arg.view and arg.view.buffer == buffer and within(access.added, arg.view) & added:
            return UnorderedSum((earlier, conflict.later), buffer, later.write_at)
    return None
