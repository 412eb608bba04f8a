"""Machines and orders in which a finding is likely to give a wrong value."""

from collections.abc import Sequence

from simpler_nb.analysis.timing.sizing import roomy_machine, shrunk
from simpler_nb.model.program import Program
from simpler_nb.simulator.execution import Settings
from simpler_nb.simulator.policy import Hold, Policy


def holding(program: Program, holds: Sequence[Hold]) -> Settings:
    """Keep these tasks back. Everything else goes in upstream's order."""
    return Settings(roomy_machine(program), Policy(holds=tuple(holds)))


def reuse_schedule(program: Program, users: Sequence[int]) -> Settings:
    """The smallest heap that works, with the tasks that use freed memory kept back for as long as possible."""
    policy = Policy(holds=tuple(Hold(task) for task in users))
    return Settings(shrunk(program, roomy_machine(program), policy, "heap_bytes"), policy)


def reversed_blocks_schedule(program: Program, task: int) -> Settings:
    """Run one task's blocks from last to first."""
    return Settings(roomy_machine(program), Policy(reversed_blocks=task))
