"""Rules about accesses that signals fail to order."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from simpler_nb.analysis.findings.diagnostic import Diagnostic, GroupRecord, Severity
from simpler_nb.analysis.findings.facts import Facts
from simpler_nb.analysis.findings.pypto import as_compiler_bug, without_cpp_places
from simpler_nb.analysis.rules.signals.common import by_kernel, on_two_blocks, slowing
from simpler_nb.analysis.signals.order import Order
from simpler_nb.analysis.signals.races import Pair, StaleWait, stale_wait
from simpler_nb.analysis.signals.replay import replaying
from simpler_nb.analysis.signals.script import Act
from simpler_nb.model.labels import format_view
from simpler_nb.model.message import Fix, Location, Message
from simpler_nb.model.program import Program
from simpler_nb.model.signals import Signal, format_caller, format_cell, format_signal
from simpler_nb.simulator.execution import Settings
from simpler_nb.simulator.scheduler import DryExecutor

_VERBS = {"read": "reads", "write": "writes", "add": "adds to"}
_MOST_OF_A_KIND = 64  # pairs of the same two lines that are kept


class _AboutAPair(Diagnostic, frozen=True, kw_only=True):
    """Two accesses by different calls that share bytes. The first came first in the recorded run."""

    order: Order
    pair: Pair

    @classmethod
    def _fields(cls, order: Order, pair: Pair, severity: Severity) -> dict[str, object]:
        tasks = tuple(dict.fromkeys(order.script.logs[act.call].key[0] for act in pair))
        return {"severity": severity, "tasks": tasks, "buffer": pair[0].touch.buffer, "order": order, "pair": pair}

    def _who(self, program: Program, act: Act) -> str:
        return format_caller(program, self.order.script.logs[act.call].key)

    def _location(self, program: Program, act: Act) -> Location:
        """Say what one side does to the bytes that the two share."""
        buffer = program.buffers[act.touch.buffer]
        first, *more = (self.pair[0].touch.spans & self.pair[1].touch.spans).as_views(buffer.whole)
        verb = "signals" if act.notifies else _VERBS[act.touch.use]
        elements = f"`{format_view(program, first)}`{' and more' if more else ''}"
        return Location(self._who(program, act), act.touch.source, f"{verb} {elements}")

    def in_pypto(self, program: Program, message: Message) -> Message:
        return without_cpp_places(replace(message, fixes=tuple(replace(fix, cpp="") for fix in message.fixes)))


class SignalRace(_AboutAPair, frozen=True, kw_only=True):
    """Two kernel calls use the same bytes, one of them writes, and no signal orders them.

    The calls may be on two chips and share a window, or be blocks or cores of one chip. A wait orders a call only after
    the notifications that it needs in every schedule. Send a signal after the first access, and wait for it before the
    second. If both calls only write, this is a warning until a run shows that the order matters.
    """

    name = "signal_race"
    example = on_two_blocks("""
          if (get_block_idx(args) == 0) {
              TEXPANDS(tile, 1.0f);
              pipe_barrier(PIPE_ALL);
              TSTORE(box, tile);
              pipe_barrier(PIPE_ALL);
              comm::TNOTIFY(bell, 1, comm::NotifyOp::AtomicAdd);
          } else {
        +     comm::TWAIT(bell, 1, comm::WaitCmp::GE);
              TLOAD(tile, box);
          }
          pipe_barrier(PIPE_ALL);
    """)

    @classmethod
    def groups(cls, facts: Facts) -> Iterable[GroupRecord]:
        """Find the stale waits too, since each of them is the cause of a race."""
        return by_kernel(facts.program, cls.find(facts), rank=0)

    @classmethod
    def find(cls, facts: Facts) -> Iterator[Diagnostic]:
        for order, races, _ in facts.signal_order.unordered:
            causes: list[tuple[Pair, StaleWait | None]] = []
            ran_backwards = causes.copy()  # these come last, because the recorded run is already their witness
            for pair in _some_of_each(races):
                stale = None if facts.signal_order.is_cut_short else stale_wait(order, pair)
                if not (stale or facts.signal_order.is_cut_short) and (stale := stale_wait(order, pair[::-1])):
                    ran_backwards.append((pair[::-1], stale))
                else:
                    causes.append((pair, stale))
            for pair, stale in causes + ran_backwards:
                only_writes = all(act.touch.use == "write" for act in pair)
                fields = cls._fields(order, pair, "warning" if only_writes else "error")
                yield SatisfiedEarly(**fields, cause=stale) if stale else cls(**fields)  # type: ignore[arg-type]

    @property
    def has_schedule(self) -> bool:
        return True

    def schedule(self, program: Program) -> Settings:
        return slowing(program, self.order, [self.pair[0].call])

    def dry_executor(self) -> DryExecutor | None:
        return replaying(self.order.script)

    def describe(self, program: Program) -> Message:
        first, second = (self._who(program, act) for act in self.pair)
        headline = f"Race on `{program.buffer_name(self.pair[0].touch.buffer)}` between {first} and {second}"
        why = "No edge and no signal puts one of these accesses before the other, so either can come first."
        advice = "Send a signal after the access that has to come first, and wait for that signal before the other."
        return Message(headline, why, tuple(self._location(program, act) for act in self.pair), (Fix(advice),))


class SatisfiedEarly(SignalRace, frozen=True, kw_only=True):
    """A wait asks for a value that its signal already has from an earlier round, so it does not hold anything back.

    A signal keeps its value from one round to the next. If each round adds to it, each wait has to ask for the sum so
    far. The accesses that the wait was meant to order are then a race.
    """

    name = "stale_wait"
    example = on_two_blocks("""
          TEXPANDS(tile, 1.0f);
          for (int round = 0; round < 2; round++) {
              decltype(box) row(values + 16 * round);
              pipe_barrier(PIPE_ALL);
              if (get_block_idx(args) == 0) {
                  TSTORE(row, tile);
                  pipe_barrier(PIPE_ALL);
                  comm::TNOTIFY(bell, 1, comm::NotifyOp::AtomicAdd);
              } else {
        -         comm::TWAIT(bell, 1, comm::WaitCmp::GE);
        +         comm::TWAIT(bell, round + 1, comm::WaitCmp::GE);
                  TLOAD(tile, row);
              }
          }
          pipe_barrier(PIPE_ALL);
    """)

    cause: StaleWait

    @classmethod
    def groups(cls, facts: Facts) -> Iterable[GroupRecord]:
        return ()

    def describe(self, program: Program) -> Message:
        (first, second), wait, notify = self.pair, self.cause.wait, self.cause.notify
        cell = notify.cells[0]
        locations = (
            self._location(program, first),
            Location(self._who(program, first), notify.source, f"then {format_signal(program, notify)}"),
            Location(self._who(program, second), wait.source, format_signal(program, wait, cell)),
            self._location(program, second),
        )
        why = (
            f"{format_cell(program, cell)} can be {self.cause.value} before that notification, so the wait does not "
            "need it. The two accesses are a race: either can come first."
        )
        advice = (
            "Wait for the value that the signal has only after this round's notifications, or give each round a signal "
            "of its own."
        )
        headline = f"A wait of {self._who(program, second)} is already satisfied before the notification that it is for"
        return Message(headline, why, locations, (Fix(advice, at=wait.source),))


class EarlySignal(_AboutAPair, frozen=True, kw_only=True):
    """A signal can arrive before the data that it announces.

    TNOTIFY sends its signal at once, and waits for the core's pipes only afterwards (pto-isa's comm/a2a3/TNotify.hpp,
    and `pto.comm.tnotify` in PTOAS's manual). So an earlier TSTORE, TPUT or TLOAD may still be under way. The simulator
    never shows this. Put `pipe_barrier(PIPE_ALL)` before the TNOTIFY. A store through a pointer needs a `dcci` first,
    and its absence is a warning.
    """

    name, is_inside_kernel = "early_signal", True
    example = on_two_blocks("""
          if (get_block_idx(args) == 0) {
              TEXPANDS(tile, 1.0f);
              pipe_barrier(PIPE_ALL);
              TSTORE(box, tile);
        +     pipe_barrier(PIPE_ALL);
              comm::TNOTIFY(bell, 1, comm::NotifyOp::AtomicAdd);
          } else {
              comm::TWAIT(bell, 1, comm::WaitCmp::GE);
              TLOAD(tile, box);
          }
          pipe_barrier(PIPE_ALL);
    """)

    notify: Signal

    @classmethod
    def groups(cls, facts: Facts) -> Iterable[GroupRecord]:
        return by_kernel(facts.program, cls.find(facts))

    @classmethod
    def find(cls, facts: Facts) -> Iterator[Diagnostic]:
        for order, _, overtaken in facts.signal_order.unordered:
            notifies = {each.pair: each.notify for each in overtaken}
            for pair in _some_of_each(notifies):
                fields = cls._fields(order, pair, "warning" if pair[0].touch.by_pointer else "error")
                yield cls(**fields | {"tasks": (order.script.logs[pair[0].call].key[0],)}, notify=notifies[pair])  # type: ignore[arg-type]

    def describe(self, program: Program) -> Message:
        first, second = self.pair
        call_trace = self.order.script.logs[first.call].call_trace
        assert call_trace is not None
        step, who = call_trace.steps[first.touch.position], self._who(program, first)
        locations = (
            self._location(program, first),
            Location(who, self.notify.source, f"then {format_signal(program, self.notify)}"),
            self._location(program, second),
        )
        if first.touch.by_pointer:
            what, why = (
                "store",
                "The store stays in the core's data cache until a dcci, and TNOTIFY writes back only the signal.",
            )
            code = "dcci(pointer, ENTIRE_DATA_CACHE, CACHELINE_OUT); dsb(DSB_DDR);"
            fix = Fix("Write the data back before the TNOTIFY.", cpp=code, at=self.notify.source)
        else:
            what, why = step.name, f"The {step.name} runs on pipe {step.pipe}, and TNOTIFY does not wait for that pipe."
            fix = Fix("Wait for the pipes before the TNOTIFY.", cpp="pipe_barrier(PIPE_ALL);", at=self.notify.source)
        why += f" On the device, {self._who(program, second)} can get the signal and go on too early."
        return Message(f"The signal of {who} can overtake its {what}", why, locations, (fix,))

    def in_pypto(self, program: Program, message: Message) -> Message:
        return as_compiler_bug(message)


def _some_of_each(pairs: Iterable[Pair]) -> Iterator[Pair]:
    """Yield the first few pairs of each two lines. Loops and chips repeat a race many times."""
    seen: dict[object, int] = {}
    for pair in pairs:
        lines = pair[0].touch.source, pair[1].touch.source
        seen[lines] = seen.get(lines, 0) + 1
        if seen[lines] <= _MOST_OF_A_KIND:
            yield pair
