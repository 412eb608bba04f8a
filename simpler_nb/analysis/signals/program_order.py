"""The order that signals give to a whole Program, and what that means for the races between its tasks."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from simpler_nb.analysis.ordering.hazards import Conflict, TaskSet
from simpler_nb.analysis.signals.order import Order, Spot, TooLarge
from simpler_nb.analysis.signals.races import Overtaken, Pair, unordered_pairs
from simpler_nb.analysis.signals.script import Script
from simpler_nb.analysis.signals.stuck import StuckWait, stuck_waits
from simpler_nb.model.accesses import Accesses
from simpler_nb.model.program import TaskRecord
from simpler_nb.model.reachability import Link, ancestors_of, predecessors
from simpler_nb.model.signals import SENDS, CallKey, CallLog, Signal

Need = tuple[CallLog, Signal, CallLog, Signal]  # a notification, and a wait that cannot end without it


class SignalOrder:
    """What the signals in a run's logs order. `is_cut_short` turns true if a question was too large to answer."""

    def __init__(self, accesses: Accesses) -> None:
        self.program, self.signals = accesses.program, accesses.signals
        self.tasks = {log.key[0] for log in self.signals.calls}
        self.is_cut_short = False

    @cached_property
    def script(self) -> Script:
        return Script(self.signals.calls)

    @cached_property
    def order(self) -> Order:
        node_of = [self._nodes[log.key[0]] for log in self.signals.calls]
        return Order(self.script, predecessors(self.program), node_of)

    @cached_property
    def unordered(self) -> list[tuple[Order, list[Pair], list[Overtaken]]]:
        """The pairs of accesses that signals fail to order: of the pausing tasks, and of each task that waits alone."""
        signals, alone = self.signals, dict[int, list[CallLog]]()
        for log in signals.alone:
            alone.setdefault(log.key[0], []).append(log)
        orders = [Order(Script(logs), [[]], [0] * len(logs)) for logs in alone.values()]
        if signals.calls and not (signals.standstill or signals.spinning):
            orders.append(self.order)
        found = []
        for order in orders:
            try:
                found.append((order, *unordered_pairs(order)))
                order.try_all_chains()
            except TooLarge:
                self.is_cut_short = True
        return found

    @cached_property
    def needs(self) -> list[Need]:
        """The notifications that waits need in every schedule."""
        found: list[Need] = []
        if self.signals.calls and not self.signals.standstill:
            logs, moves = self.script.logs, self.script.moves
            with suppress(TooLarge):
                for (sender, send), (waiter, wait) in self.order.needs():
                    found.append((logs[sender], moves[sender][send].signal, logs[waiter], moves[waiter][wait].signal))
        return found

    @cached_property
    def stuck_waits(self) -> dict[CallKey, StuckWait]:
        """The waits of a run in submission order that got stuck."""
        standstill = self.signals.standstill
        return stuck_waits(self.program, self.signals, standstill) if standstill else {}

    @cached_property
    def edges(self) -> dict[Link, tuple[Signal, Signal]]:
        """The pairs of tasks of which the second needs a signal of the first, each with a notification and its wait."""
        found = {
            (sender.key[0], waiter.key[0]): (notify, wait) for sender, notify, waiter, wait in reversed(self.needs)
        }
        for stuck in self.stuck_waits.values():
            for call, notify in (*stuck.sent, *stuck.held_up):
                found.setdefault((call[0], stuck.call[0]), (notify, stuck.wait))
        return found

    def remaining(self, conflicts: list[Conflict]) -> list[Conflict]:
        """Drop the conflicts between tasks that signals order, or whose calls are judged one by one here."""
        if not self.signals.calls and not self.program.dispatches:
            return conflicts
        return list(self._remaining(conflicts))

    def _remaining(self, conflicts: list[Conflict]) -> Iterator[Conflict]:
        for conflict in conflicts:
            if conflict.arg < 0:
                yield conflict
            elif not self.program.buffers[conflict.view.buffer].window:
                kept = [
                    task for task in conflict.earlier if not self._settles(task, conflict.later, conflict.view.buffer)
                ]
                if kept:
                    earlier = TaskSet(kept[-1], sum(1 << task - kept[-1] for task in kept))
                    yield replace(conflict, earlier=earlier)

    def _settles(self, one: int, other: int, buffer: int) -> bool:
        """Whether two tasks' uses of a buffer are ordered by signals, or are not for the rules on tags to judge."""
        if one in self.tasks and other in self.tasks:
            return True
        try:
            return self._is_before(one, other, buffer) or self._is_before(other, one, buffer)
        except TooLarge:
            self.is_cut_short = True
            return True

    def _is_before(self, first: int, second: int, buffer: int) -> bool:
        if first not in self._before_a_send:
            return False
        if self.signals.standstill or self.signals.spinning:  # so the order is not known
            return True
        ends, starts = self._uses(first, buffer, last=True), self._uses(second, buffer, last=False)
        return all(self.order.precedes(end, start) for end in ends for start in starts)

    def _uses(self, task: int, buffer: int, last: bool) -> list[Spot]:
        """Return the spot of each call's first or last access to a buffer."""
        calls = self.order.calls_of[self._nodes[task]]
        if task not in self.tasks:
            return [(calls[0], 0)]
        spots = (self._spots.get((call, buffer)) for call in calls)
        return [own[-1 if last else 0] for own in spots if own]

    @cached_property
    def _spots(self) -> dict[tuple[int, int], list[Spot]]:
        spots: dict[tuple[int, int], list[Spot]] = {}
        for act in self.script.acts:
            spots.setdefault((act.call, act.touch.buffer), []).append((act.call, act.move))
        return spots

    @cached_property
    def _nodes(self) -> list[int]:
        return [position for position, op in enumerate(self.program.ops) if type(op) is TaskRecord]

    @cached_property
    def _before_a_send(self) -> set[int]:
        """The tasks that may send a signal, or come before one that does."""
        senders = {log.key[0] for log in self.signals.calls if any(each.kind in SENDS for each in log.signals)}
        found = set[int]()
        for task in sorted(self.tasks if self.signals.spinning else senders, reverse=True):
            if task not in found:
                found |= {task, *ancestors_of(self.program, task)}
        return found
