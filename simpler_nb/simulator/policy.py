"""Chooses among the legal schedules: upstream's order, a random order from a seed, or an order that the user steers."""

import random
from collections import deque
from collections.abc import Sequence

from msgspec import Struct

from simpler_nb.model.program import Program
from simpler_nb.model.reachability import ancestors_of
from simpler_nb.model.signals import CallKey
from simpler_nb.model.trace import EventLog


class Hold(Struct, frozen=True):
    """A rule that delays `task` until `until_task` has completed, `until_op` is done, or nothing else can run."""

    task: int
    until_task: int = -1
    until_op: int = -1


class Policy(Struct, frozen=True):
    """The rules that decide which ready task starts next.

    `first` holds (step, task) pairs. From that step until the task completes, only the task and the tasks that it waits
    for may start.
    """

    seed: int | None = None
    first: tuple[tuple[int, int], ...] = ()
    holds: tuple[Hold, ...] = ()
    reversed_blocks: int = -1  # a task whose blocks and sub-blocks start in reverse order
    slow_calls: frozenset[CallKey] = frozenset()  # calls of pausing tasks, which go on only when nothing else can

    def forked(self, step: int, task: int) -> "Policy":
        """Return a Policy that gives the same run up to `step`, and then runs `task` as early as possible."""
        kept = tuple(entry for entry in self.first if entry[0] < step or entry[0] == 0 < step)
        return Policy(self.seed, (*kept, (step, task)), self.holds, self.reversed_blocks, self.slow_calls)


class Chooser:
    """Applies a Policy during one run. The scheduler reports its progress through `done` and `ops_done`."""

    def __init__(self, policy: Policy, program: Program, log: EventLog, done: Sequence[bool]) -> None:
        self.reversed_blocks = policy.reversed_blocks
        self.ops_done = 0
        self._program, self._log, self._done = program, log, done
        self._random = None if policy.seed is None else random.Random(policy.seed).random
        self._first = sorted(policy.first, key=lambda entry: -entry[0])
        self._holds: dict[int, list[Hold]] = {}
        for hold in policy.holds:
            self._holds.setdefault(hold.task, []).append(hold)
        self._needed: dict[int, set[int]] = {}
        self._released: set[int] = set()

    def duration(self, cost: float) -> float:
        """Return how long a step with this cost takes. With a seed, it is up to 16 times longer or shorter."""
        return cost if self._random is None else cost * (0.25 + 3.75 * self._random()) / (0.25 + 3.75 * self._random())

    def pick(self, queue: deque[int]) -> int | None:
        """Return the queue position of the task to start next, or None if the Policy delays every task in the queue."""
        if self._first or self._holds:
            allowed = (position for position, task in enumerate(queue) if self.allows(task))
            if self._random is None:
                return next(allowed, None)
            positions = list(allowed)
            return positions[int(self._random() * len(positions))] if positions else None
        return 0 if self._random is None else int(self._random() * len(queue))

    def release_one(self, ready: list[int]) -> None:
        """Let one delayed task start, because nothing else can run. Raise ValueError if the order is impossible."""
        forced = {task for step, task in self._first if step <= self._log.steps}
        if free := [task for task in ready if task not in forced]:
            self._released.add(min(free, key=lambda task: (task in self._holds, task)))
        elif (focus := self._focus()) in ready:
            self._released.add(focus)
        else:
            first, blocker = self._program.tasks[focus], self._program.tasks[min(ready)]
            raise ValueError(
                f"{first.label} cannot run before {blocker.label}: the orchestrator is blocked, by a full ring or by "
                f"g.read or g.write, until {blocker.label} has completed."
            )

    def _focus(self) -> int:
        step = self._log.steps
        return next((task for start, task in self._first if start <= step and not self._done[task]), -1)

    def allows(self, task: int) -> bool:
        """Return whether the Policy lets this task start now."""
        focus = self._focus()
        if task in self._released or task == focus:
            return True
        for hold in self._holds.get(task, ()):
            released = self._done[hold.until_task] if hold.until_task >= 0 else 0 <= hold.until_op < self.ops_done
            if not released:
                return False
        if focus >= 0 and focus not in self._needed:
            self._needed[focus] = ancestors_of(self._program, focus)
        return focus < 0 or task in self._needed[focus]
