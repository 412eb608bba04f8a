"""Rules about waits for signals that never end, and about chips that disagree on what to wait for."""

from collections.abc import Iterable, Iterator
from itertools import accumulate

from simpler_nb.analysis.findings.diagnostic import Diagnostic, GroupRecord
from simpler_nb.analysis.findings.examples import RuleExample
from simpler_nb.analysis.findings.facts import Facts
from simpler_nb.analysis.findings.pypto import without_cpp_places
from simpler_nb.analysis.rules.signals.common import by_kernel, on_two_blocks, slowing
from simpler_nb.analysis.signals.order import Order, Stall
from simpler_nb.analysis.signals.program_order import Need
from simpler_nb.analysis.signals.replay import replaying
from simpler_nb.analysis.signals.stuck import StuckWait, cycles
from simpler_nb.model.errors import TIMEOUT
from simpler_nb.model.message import Fix, Location, Message
from simpler_nb.model.program import HostAccess, Program
from simpler_nb.model.signals import SENDS, format_caller, format_cell, format_signal
from simpler_nb.simulator.execution import Failure, Settings, schedule
from simpler_nb.simulator.machine import Profile
from simpler_nb.simulator.scheduler import DryExecutor
from simpler_nb.support.text import count

_FIRST = -3  # the rank of a finding that explains why the run stops
_MOST_SENDS = 3
_ONLY_RISE = "Let the signal only rise, and wait until it is at least a value. Reset it only when all have seen it."
_ON_THE_DEVICE = "The real runtime stops with code 100."


class WaitCycle(Diagnostic, frozen=True, kw_only=True):
    """Kernels wait for each other's signals in a cycle, so none of them can go on.

    Each notification that is needed comes after another wait of the cycle: in the same kernel, or in a task that has an
    edge from the waiting task. Send before you wait. It is also a deadlock when waiting kernels hold all the cores that
    the notifying task could run on.
    """

    name = "deadlock"
    example = on_two_blocks("""
          comm::Signal own(bell.data() + get_block_idx(args)), other(bell.data() + 1 - get_block_idx(args));
        + comm::TNOTIFY(other, 1, comm::NotifyOp::AtomicAdd);
          comm::TWAIT(own, 1, comm::WaitCmp::GE);
        - comm::TNOTIFY(other, 1, comm::NotifyOp::AtomicAdd);
    """)

    cycle: tuple[StuckWait, ...] = ()
    without_cores: Failure | None = None

    @classmethod
    def groups(cls, facts: Facts) -> Iterable[GroupRecord]:
        return by_kernel(facts.program, cls.find(facts), _FIRST)

    @classmethod
    def find(cls, facts: Facts) -> Iterator[Diagnostic]:
        for cycle in cycles(facts.signal_order.stuck_waits):
            rule = CollectiveOrder if _has_swapped_collectives(facts.program, cycle) else cls
            tasks = dict.fromkeys([*(each.call[0] for each in cycle), *(each.held_up[0][0][0] for each in cycle)])
            yield rule(severity="error", tasks=tuple(tasks), cycle=tuple(cycle))
        if failure := lack_of_cores(facts):
            yield cls(severity="error", tasks=(failure.task,), without_cores=failure)

    def in_pypto(self, program: Program, message: Message) -> Message:
        return without_cpp_places(message)

    def describe(self, program: Program) -> Message:
        if self.without_cores:
            task = program.tasks[self.tasks[0]]
            why = (
                f"{self.without_cores.message}\nWith more cores and larger rings the run ends. A kernel keeps its core "
                "while it waits, so the task that would send the signal cannot start."
            )
            advice = "Make the waiting tasks wait for the sending task with an edge, or use fewer of them at a time."
            headline = f"Deadlock: {task.label} waits for a task that cannot start on this machine"
            return Message(headline, why, (Location(task.label, task.source, "waits for ever"),), (Fix(advice),))
        chips = len({program.tasks[each.call[0]].chip for each in self.cycle})
        who = count(chips, "chip") if chips > 1 else count(len(self.cycle), "kernel call")
        headline = f"Deadlock: {who} wait for each other"
        if len(self.cycle) == 1:
            headline = f"Deadlock: {format_caller(program, self.cycle[0].call)} waits for a signal that comes after it"
        why = (
            "Each signal is sent only after a wait of this cycle has ended, so none of them ever ends. "
            f"{_ON_THE_DEVICE}"
        )
        return Message(headline, why, tuple(self._locations(program)), (self._fix(program),))

    def _locations(self, program: Program) -> Iterator[Location]:
        for each in self.cycle:
            (sender, notify), blocker = each.held_up[0], each.blocker
            assert blocker is not None
            yield _waiting(program, each)
            when = "its own wait" if blocker == sender else format_caller(program, blocker)
            yield Location(
                format_caller(program, sender),
                notify.source,
                f"{format_signal(program, notify)}, but only after {when}",
            )

    def _fix(self, program: Program) -> Fix:
        (sender, notify), blocker = self.cycle[0].held_up[0], self.cycle[0].blocker
        assert blocker is not None
        if blocker == sender:
            return Fix("Send the signal before you wait for the other side's.", at=notify.source)
        sending, waiting = program.tasks[sender[0]], program.tasks[blocker[0]]
        return Fix(
            f"Submit `{sending.name}` before `{waiting.name}`, so that the signal is sent first.", at=sending.source
        )


class CollectiveOrder(WaitCycle, frozen=True, kw_only=True):
    """Chips run the same collectives in different orders. A *collective* is a kernel that all chips run together.

    If the collectives have separate signals, each chip waits in its first one for ever, which is an error. If they
    share their signals, one collective takes the other's notifications for its own, which is a warning. Submit them in
    the same order on every chip.
    """

    name = "collective_order"
    example = RuleExample(
        """
          for chip in (0, 1):
        -     steps = [callables.gather, callables.reduce] if chip == 0 else [callables.reduce, callables.gather]
        +     steps = [callables.gather, callables.reduce]
              for step in steps:
                  orch.submit_next_level(step, arguments_for(chip), config, worker=chip)
        """,
        "host",
    )

    mixed_up: Need | None = None

    @classmethod
    def find(cls, facts: Facts) -> Iterator[Diagnostic]:
        program = facts.program
        first: dict[tuple[int, str], int] = {}  # the first task of each kernel on each chip
        senders: dict[tuple[int, ...], set[tuple[int, str]]] = {}
        for log in sorted(facts.accesses.signals.calls, key=lambda log: log.key):
            task = program.tasks[log.key[0]]
            first.setdefault((task.chip, task.kernel_name), task.index)
            for signal in (each for each in log.signals if each.kind in SENDS):
                senders.setdefault(signal.cells[0], set()).add((task.chip, task.kernel_name))
        if not program.chips:
            return
        for need in facts.signal_order.needs:
            sender, waiter = program.tasks[need[0].key[0]], program.tasks[need[2].key[0]]
            theirs, ours = (sender.chip, waiter.kernel_name), (waiter.chip, sender.kernel_name)
            is_shared = sender.chip != waiter.chip and theirs in senders.get(need[1].cells[0], ()) and ours in first
            if is_shared and first[theirs] > sender.index and first[ours] > waiter.index:
                yield cls(severity="warning", tasks=(waiter.index, sender.index), mixed_up=need)

    def describe(self, program: Program) -> Message:
        if self.mixed_up:
            sender, notify, waiter, wait = self.mixed_up
            ours, theirs = program.tasks[waiter.key[0]], program.tasks[sender.key[0]]
            locations: tuple[Location, ...] = (
                Location(ours.label, wait.source, format_signal(program, wait, notify.cells[0])),
                Location(theirs.label, notify.source, format_signal(program, notify)),
            )
            why = "The two kernels share that signal, so each takes the other for its counterpart on the other chip."
        else:
            swapped = next(each for each in self.cycle if _is_swapped(program, each))
            assert swapped.blocker is not None
            ours, theirs = program.tasks[swapped.call[0]], program.tasks[swapped.blocker[0]]
            locations = tuple(self._locations(program))
            why = (
                "Each chip waits in its first collective for a chip that is in another one. That is a deadlock. "
                f"{_ON_THE_DEVICE}"
            )
        headline = f"Chip {ours.chip} runs `{ours.name}` first, but chip {theirs.chip} runs `{theirs.name}` first"
        is_by_host = program.dispatch_of(ours.index) + 1 < len(program.dispatches) and not any(
            program.tasks[index].name == theirs.name
            for index in program.dispatches[program.dispatch_of(ours.index)].tasks
        )
        at = program.dispatches[program.dispatch_of(ours.index)].source if is_by_host else ours.source
        return Message(headline, why, locations, (Fix("Submit them in the same order on every chip.", at=at),))


class UnsatisfiedWait(Diagnostic, frozen=True, kw_only=True):
    """A kernel waits for a value that its signal never gets.

    The notifications add up to less than the wait asks for, or they go to another signal. The message has the value
    that the wait wants, and the value that it gets. If the signal has the value for a while, and a slow kernel can miss
    it, this is a warning until a run shows the hang.
    """

    name = "unsatisfied_wait"
    example = on_two_blocks("""
          comm::TNOTIFY(bell, 1, comm::NotifyOp::AtomicAdd);
        - comm::TWAIT(bell, 3, comm::WaitCmp::GE);
        + comm::TWAIT(bell, 2, comm::WaitCmp::GE);
    """)

    stuck: StuckWait | None = None
    is_certain: bool = True  # whether all later notifications are known
    missed: tuple[Order, Stall] | None = None

    @classmethod
    def groups(cls, facts: Facts) -> Iterable[GroupRecord]:
        return by_kernel(facts.program, cls.find(facts), _FIRST)

    @classmethod
    def find(cls, facts: Facts) -> Iterator[Diagnostic]:
        standstill = facts.accesses.signals.standstill
        for each in facts.signal_order.stuck_waits.values():
            if standstill and each.blocker is None:
                yield cls(severity="error", tasks=(each.call[0],), stuck=each, is_certain=standstill.is_complete)
        for order, _, _ in facts.signal_order.unordered:
            stalls = {
                stall.wait: stall for stall in order.stalls if order.moves[stall.wait[0]][stall.wait[1]].by == "signal"
            }
            for stall in stalls.values():
                yield cls(severity="warning", tasks=(order.script.logs[stall.wait[0]].key[0],), missed=(order, stall))

    @property
    def has_schedule(self) -> bool:
        return self.missed is not None

    def schedule(self, program: Program) -> Settings:
        assert self.missed is not None
        return slowing(program, self.missed[0], self.missed[1].slow)

    def dry_executor(self) -> DryExecutor | None:
        return replaying(self.missed[0].script) if self.missed else None

    def in_pypto(self, program: Program, message: Message) -> Message:
        return without_cpp_places(message)

    def describe(self, program: Program) -> Message:
        if self.missed:
            return self._describe_missed(program, *self.missed)
        assert self.stuck is not None
        stuck, name = self.stuck, format_cell(program, self.stuck.cell)
        sends = [*stuck.sent, *stuck.held_up]
        senders = [
            Location(format_caller(program, call), notify.source, format_signal(program, notify))
            for call, notify in sends[-_MOST_SENDS:]
        ]
        why = f"It gets {count(len(sends), 'notification')} in all." if sends else "No kernel sends to that signal."
        reads = _last_reads(program)
        senders += [Location("the orchestration", read.source, "waits here for a value") for read in reads[:1]]
        if reads:
            why = (
                f"{why} An orchestration waits for a task's value, so it never submits its later tasks, which may send."
            )
        elif not self.is_certain:
            why = f"{why} The kernels that come after this wait could not all be run, so they may send more."
        advice = "Make the wait ask for what the notifications add up to, or add the notification that is missing."
        if reads:
            advice = "Submit the task that sends the signal before the orchestration reads the value."
        elif not sends:
            advice = "Add the notification, or check which chip and which offset the sender uses."
        elif _was_replaced(stuck):
            why = f"{why} That was enough, but the value was replaced before the wait saw it."
            advice = _ONLY_RISE
        headline = (
            f"{format_caller(program, stuck.call)} waits for ever: "
            f"it wants {stuck.wait.wanted} in {name}, and gets {stuck.highest}"
        )
        locations = _waiting(program, stuck), *senders
        return Message(
            headline[0].upper() + headline[1:],
            f"{why} {_ON_THE_DEVICE}",
            locations,
            (Fix(advice, at=stuck.wait.source),),
        )

    def _describe_missed(self, program: Program, order: Order, stall: Stall) -> Message:
        logs, wait = order.script.logs, order.moves[stall.wait[0]][stall.wait[1]].signal
        cell, value = next(pair for pair in zip(wait.cells, stall.values, strict=True) if not wait.accepts(pair[1]))
        who = format_caller(program, logs[stall.wait[0]].key)
        why = (
            f"If {format_caller(program, logs[stall.slow[0]].key)} is slow, {format_cell(program, cell)} ends as "
            f"{value}, and the wait wants {wait.wanted}. "
            "A later change to the signal can replace the value before it is seen."
        )
        location = Location(who, wait.source, format_signal(program, wait, cell))
        return Message(
            f"In some schedules, {who} misses its signal and waits for ever", why, (location,), (Fix(_ONLY_RISE),)
        )


def lack_of_cores(facts: Facts) -> Failure | None:
    """Return the timeout of a run that would end with enough cores, but whose waiting kernels hold them all."""
    signals = facts.accesses.signals
    if not signals.calls or facts.accesses.failure or signals.spinning:
        return None
    if facts.execution:
        failure = None if facts.execution.logged else facts.execution.failure
    elif facts.machine:
        settings = Settings(facts.machine, profile=Profile.NONE)
        failure = schedule(facts.program, settings, replaying(facts.signal_order.script)).failure
    else:
        return None
    return failure if failure and failure.code == TIMEOUT and failure.task not in facts.accesses.at_once else None


def _waiting(program: Program, stuck: StuckWait) -> Location:
    does = f"{format_signal(program, stuck.wait, stuck.cell)}, and it is {stuck.value}"
    return Location(format_caller(program, stuck.call), stuck.wait.source, does)


def _last_reads(program: Program) -> list[HostAccess]:
    """List the reads at which the orchestrations of a stuck run end, because the value never comes."""
    lasts = [program.ops[each.ops[-1]] for each in program.dispatches if each.ops]
    return [op for op in lasts if isinstance(op, HostAccess) and not op.writes]


def _was_replaced(stuck: StuckWait) -> bool:
    """Whether the notifications that came, counted from 0, gave the signal a value that the wait accepts."""
    values = accumulate((notify for _, notify in stuck.sent), lambda value, each: each.applied_to(value), initial=0)
    return any(map(stuck.wait.accepts, list(values)[1:]))


def _is_swapped(program: Program, stuck: StuckWait) -> bool:
    """Whether a kernel waits for the same kernel on another chip, which is still in a different one."""
    assert stuck.blocker is not None
    waiter, sender, blocker = (program.tasks[call[0]] for call in (stuck.call, stuck.held_up[0][0], stuck.blocker))
    return waiter.chip != sender.chip and waiter.kernel_name == sender.kernel_name != blocker.kernel_name


def _has_swapped_collectives(program: Program, cycle: list[StuckWait]) -> bool:
    return sum(_is_swapped(program, each) for each in cycle) >= 2
