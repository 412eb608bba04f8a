"""Rules about kernel calls that run at the same time on different cores."""

from collections.abc import Iterator

from msgspec.structs import replace

from simpler_nb.analysis.findings.diagnostic import Diagnostic, Severity
from simpler_nb.analysis.findings.examples import RuleExample
from simpler_nb.analysis.findings.facts import Facts
from simpler_nb.analysis.findings.schedules import reversed_blocks_schedule
from simpler_nb.analysis.ordering.pairs import Access, location_of
from simpler_nb.backends.block_races import CACHE_LINE
from simpler_nb.model.accesses import Accesses, ArgumentAccess, BlockRace, line_of, within
from simpler_nb.model.geometry.spans import NO_SPANS, Spans
from simpler_nb.model.labels import format_region
from simpler_nb.model.message import Fix, Location, Message
from simpler_nb.model.program import Program, TaskRecord, Use
from simpler_nb.model.reachability import ancestry
from simpler_nb.simulator.execution import Settings
from simpler_nb.simulator.machine import Machine

_STORES = "stores through a pointer"


class RaceBetweenBlocks(Diagnostic, frozen=True, kw_only=True):
    """Two blocks of one task write the same element, or one reads what another writes.

    A task with several blocks calls its kernel once for each block, on different cores and in no fixed order. The
    kernels of a MIX task run in the same way. Have each call write only its own part. This is a warning if the calls
    give the same values in reverse order.
    """

    name = "block_race"
    example = RuleExample("""
          @snb.kernel("aiv")
          def number(out, *, block):
        -     out[0] = block.index
        +     out[block.index] = block.index

          g.submit(number, Output(x), blocks=4)
    """)

    race: BlockRace
    recorded: bool

    @classmethod
    def find(cls, facts: Facts) -> Iterator[Diagnostic]:
        for race in facts.accesses.block_races:
            if race.shares_values:
                recorded, view = facts.accesses.is_recorded(race.task), facts.program.view_of(race.task, race.arg)
                severity: Severity = (
                    "warning" if race.how == "same" or (race.how == "reads" and not recorded) else "error"
                )
                yield cls(severity=severity, tasks=(race.task,), buffer=view.buffer, race=race, recorded=recorded)

    @property
    def has_schedule(self) -> bool:
        return True

    def schedule(self, program: Program) -> Settings:
        return reversed_blocks_schedule(program, self.race.task)

    def describe(self, program: Program) -> Message:
        race = self.race
        task, view = program.tasks[race.task], program.view_of(race.task, race.arg)
        mask, (first, second) = race.elements.over(view), race.blocks or (0, int(task.blocks > 1))
        what, callers = f"`{program.buffer_name(view.buffer)}`, {format_region(mask)}", _callers(first, second)
        locations = []
        for caller, writes, place in zip(callers, (race.how != "reads", True), race.places, strict=True):
            location = location_of(program, Access(task.index, race.arg, view, writes), mask)
            locations.append(replace(location, who=f"{caller} of {task.label}", source=line_of(place) or task.source))
        if race.how == "order":
            headline = f"The order of the calls of {task.label} changes {what}: one reads what another writes"
            locations = [replace(locations[0], who=task.label)]
        elif race.how == "reads":
            headline = f"In {task.label}, {callers[0]} reads what {callers[1]} writes: {what}"
        else:
            both = "Two kernels" if first == second else f"Blocks {first} and {second}"
            headline = f"{both} of {task.label} both write {what}"
        why = "This task calls kernels on several cores at once, and nothing orders those calls."
        if self.recorded:
            why += " These calls do not wait for each other, and do not add atomically."
            locations.append(Location(task.label, task.source, "is submitted"))
        else:
            why += " If they add atomically or signal each other on the device, acknowledge this finding."
        if race.how == "same":
            why += " In reverse order they leave the same values, so this may only waste time."
        field, function = ("lane", "get_sub_block_id") if first == second else ("index", "get_block_idx")
        advice = "Have each call write only its own part, and read only what no other call writes."
        fix = Fix(advice, "" if self.recorded else f"out[block.{field}] = ...", f"{function}(args)")
        return Message(headline, why, tuple(locations), (fix,))


class BlockWait(Diagnostic, frozen=True, kw_only=True):
    """The blocks of a task wait for each other, but may not all be on cores at the same time.

    A block keeps its core until it returns, so it can wait for ever for a block that has no core. Start the blocks
    together with `sync_start`, and use no more blocks than there are cores. Too many blocks is an error, and a missing
    `sync_start` is a warning.
    """

    name = "block_wait"
    example = RuleExample(
        """
          // In the orchestration
          args.add_inout(y);
          args.launch_spec.set_block_num(2);
        + args.launch_spec.set_require_sync_start(true);
          rt_submit_aiv_task(KERNEL, args);
          // In the kernel, where `values` points at argument 0
          volatile float *flag = values;
          if (get_block_idx(args) == 1) *flag = 1;
          dcci(values, cache_line_t::SINGLE_CACHE_LINE);
          while (*flag == 0) dcci(values, cache_line_t::SINGLE_CACHE_LINE);
    """,
        "cpp",
    )

    needed: int  # the blocks that had to run together
    room: int  # the blocks that the machine can run together

    @classmethod
    def find(cls, facts: Facts) -> Iterator[Diagnostic]:
        machine = facts.machine or (facts.execution.settings.machine if facts.execution else Machine())
        for index, needed in facts.accesses.at_once.items():
            task = facts.program.tasks[index]
            room = machine.clusters * (2 if task.kind == "aiv" else 1)
            if needed > room or (needed > 1 and not task.sync_start):
                yield cls(severity="error" if needed > room else "warning", tasks=(index,), needed=needed, room=room)

    def describe(self, program: Program) -> Message:
        task, room = program.tasks[self.tasks[0]], self.room
        location = Location(task.label, task.source, f"has {task.blocks} blocks, of which {self.needed} ran at once")
        why = "A block keeps its core until it returns. "
        if self.needed > room:
            places = "AIV cores" if task.kind == "aiv" else "clusters"
            headline = f"The blocks of {task.label} wait for each other, and the machine has only {room} {places}"
            why += "The running blocks wait for a block that never gets a core, and the runtime stops with code 100."
            advice, python = f"Use at most {room} blocks, and start them together.", f"blocks={room}, sync_start=True"
        else:
            headline = f"The blocks of {task.label} wait for each other, but are not told to start together"
            why += "Blocks start as cores become free, so two such tasks can each hold some of the cores for ever."
            advice, python = "Start them together.", "sync_start=True"
        fix = Fix(advice, python, "args.launch_spec.set_require_sync_start(true);")
        return Message(headline, why, (location,), (fix,))


class CacheLine(Diagnostic, frozen=True, kw_only=True):
    """Two cores store to different bytes of one 64-byte cache line, and at least one stores through a pointer.

    Such a store reaches memory as a whole cache line, so it can undo the write of the other core (upstream's
    `docs/hardware/cache-coherency.md`). The simulator has no cache, and never shows this. Give each core its own 64
    bytes, or have both store with TSTORE.
    """

    name, usual_severity = "cache_line", "warning"
    example = RuleExample(
        """
          // In the orchestration
          args.add_inout(y);
          args.launch_spec.set_block_num(2);
          rt_submit_aiv_task(KERNEL, args);
          // In the kernel, where `values` points at argument 0
        - values[get_block_idx(args)] = 1;
        + values[get_block_idx(args) * 16] = 1;
          dcci(values, cache_line_t::ENTIRE_DATA_CACHE);
    """,
        "cpp",
    )

    stores: BlockRace | dict[Use, ArgumentAccess]  # by the calls of one task, or by two tasks

    @classmethod
    def find(cls, facts: Facts) -> Iterator[Diagnostic]:
        accesses, view_of = facts.accesses, facts.program.view_of
        for race in accesses.block_races:
            if race.how == "line":
                yield cls(
                    severity="warning", tasks=(race.task,), buffer=view_of(race.task, race.arg).buffer, stores=race
                )
        for one, other in _tasks_on_one_line(accesses):
            stores = {use: accesses.recorded[use] for use in (one, other)}
            yield cls(severity="warning", tasks=(one[0], other[0]), buffer=view_of(*one).buffer, stores=stores)

    def describe(self, program: Program) -> Message:
        task, locations = program.tasks[self.tasks[0]], []
        if isinstance(race := self.stores, BlockRace):
            view = program.view_of(race.task, race.arg)
            actions = _STORES, "stores to the same line"
            for caller, place, does in zip(_callers(*race.blocks or (0, 0)), race.places, actions, strict=True):
                locations.append(Location(f"{caller} of {task.label}", line_of(place) or task.source, does))
            where = f"`{program.buffer_name(view.buffer)}`, {format_region(race.elements.over(view))}"
            headline = f"Two cores of {task.label} store to one cache line of {where}"
        else:
            for use, access in race.items():
                storer, view = program.tasks[use[0]], program.view_of(*use)
                source, mask = line_of(access.write_at) or storer.source, within(access.written, view).over(view)
                does = "stores a tile" if access.scalar == NO_SPANS else _STORES
                locations.append(Location(storer.label, source, does, view, mask))
            name = program.buffer_name(view.buffer)
            headline = f"{task.label} and {storer.label} are unordered, and store to one cache line of `{name}`"
        why = (
            f"A store through a pointer reaches memory as a whole cache line of {CACHE_LINE} bytes, so one core can "
            "undo the write of the other. The simulator has no cache, and never shows this."
        )
        fix = Fix(f"Give each core its own {CACHE_LINE} bytes, or have both store with TSTORE.")
        return Message(headline, why, tuple(locations), (fix,))


def _callers(first: int, second: int) -> tuple[str, str]:
    return ("one kernel", "another kernel") if first == second else (f"block {first}", f"block {second}")


def _tasks_on_one_line(accesses: Accesses) -> Iterator[tuple[Use, Use]]:
    """Yield unordered tasks whose stores share a cache line and no byte, where one of them stores through a pointer.

    Only the ends of a range can share a line.
    """
    program, stores = accesses.program, dict[int, dict[Use, Spans]]()
    by_pointer = {use for use, access in accesses.recorded.items() if access.scalar != NO_SPANS}
    for buffer in {program.view_of(*use).buffer for use in by_pointer}:
        for use in program.uses[buffer]:
            if (access := accesses.recorded.get(use)) and access.written != NO_SPANS:
                stores.setdefault(use[0], {})[use] = within(access.written, program.view_of(*use))
    if len(stores) < 2:
        return
    latest: dict[tuple[int, int, int], Use] = {}  # the last store to each line of each chip's copy of each buffer
    for position, ancestors in ancestry(program, stores):
        if not isinstance(task := program.ops[position], TaskRecord):
            continue
        for use, spans in stores.get(task.index, {}).items():
            buffer, partly_stored = program.view_of(*use).buffer, spans.edges[spans.edges % CACHE_LINE != 0]
            lines = [(task.chip, buffer, line) for line in (partly_stored // CACHE_LINE).tolist()]
            for other in dict.fromkeys(latest[line] for line in lines if line in latest):
                is_ordered = other[0] == task.index or ancestors >> other[0] & 1
                if not is_ordered and by_pointer & {use, other} and not stores[other[0]][other] & spans:
                    yield other, use
            latest.update(dict.fromkeys(lines, use))
