"""Rules about the instructions of one kernel on a core's pipes. They apply alike to C++ kernels and tile kernels."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from string import ascii_lowercase

from msgspec.structs import replace

from simpler_nb.analysis.evidence import Check, not_checked
from simpler_nb.analysis.findings.diagnostic import Diagnostic, GroupRecord, Severity
from simpler_nb.analysis.findings.examples import RuleExample
from simpler_nb.analysis.findings.facts import Facts
from simpler_nb.analysis.findings.pypto import as_compiler_bug
from simpler_nb.analysis.ordering.pairs import RACE_NAMES
from simpler_nb.analysis.sync.edits import SourceFix
from simpler_nb.analysis.sync.hazards import VERBS, Hazard
from simpler_nb.analysis.sync.lane_builder import overtaking
from simpler_nb.analysis.sync.ordering import END, UnmatchedFlag, common_pipe, step_at
from simpler_nb.analysis.sync.placement import Misplacement
from simpler_nb.analysis.sync.problems import Diagnosis, Problem, RedundantFlags, SyncCause, diagnoses, positions_of
from simpler_nb.model.instructions import MOST_STEPS, InstructionTrace, InstructionTraces, Step, TileUse
from simpler_nb.model.message import Fix, Location, Message
from simpler_nb.model.program import Program, SourceLine
from simpler_nb.simulator.execution import Settings
from simpler_nb.support.text import count, listing
from simpler_nb.targets.chips import BLOCK, CHIPS

ASSUMPTION = (
    "Each pipe finishes its own instructions in order, except the vector pipe of a2a3. Only code that ran is checked."
)
_NO_EDIT = " No edit that was tried passes the check, so none is offered."
_COMPLAINTS = {
    "no set": "has no earlier set, so its pipe would wait for ever",
    "repeated": "sets a flag that is still set",
    "left over": "is never waited for, and would release a wait in a later kernel",
}


class PipeFinding(Diagnostic, frozen=True, kw_only=True):
    """What the rules about pipes share. The finding is the `problem` as it occurs in one `call_trace`.

    In a graph, `tasks` has the first task that makes such a call, and `calls` counts the calls. Inside a kernel, the
    `tasks` are its instructions, and `calls` is 0.
    """

    is_inside_kernel = True

    problem: Problem
    call_trace: InstructionTrace
    calls: int = 0

    @property
    def cause(self) -> SyncCause:
        return self.problem.causes[self.call_trace]

    @property
    def has_schedule(self) -> bool:
        return len(self.tasks) == 2 and self.problem.hazard_in(self.call_trace) is not None

    def schedule(self, program: Program) -> Settings:
        return overtaking(*self.tasks)

    def describe(self, program: Program) -> Message:
        message = self.describe_call()
        if not self.calls:
            why = message.why
            if self.has_schedule and self.problem.times > 1:
                first, second = (program.tasks[task].name for task in self.tasks)
                why += f" This happens {self.problem.times:,} times, first between `{first}` and `{second}`."
            return replace(message, headline=message.headline[0].upper() + message.headline[1:], why=why)
        task = program.tasks[self.tasks[0]]
        others = f" (the problem is in {self.calls:,} calls)" if self.calls > 1 else ""
        locations = *message.locations, Location(task.label, task.source, f"runs this kernel{others}")
        return replace(message, headline=f"In {self.call_trace.kernel}, {message.headline}", locations=locations)

    def in_pypto(self, program: Program, message: Message) -> Message:
        """A PyPTO program may also have kernels that were written by hand."""
        if self.call_trace.is_generated:
            return as_compiler_bug(replace(message, why=message.why.removesuffix(_NO_EDIT)))
        return message

    def describe_call(self) -> Message:
        """Describe the problem as it is inside one call of the kernel."""
        raise NotImplementedError

    def group(self) -> GroupRecord:
        """Return this finding as a group. A kernel's missing barriers share a name, and so do its redundant flags."""
        subject = self.call_trace.kernel
        if not isinstance(self, VectorBarrier | Redundant):
            steps = [step_at(self.call_trace, position) for position in positions_of(self.cause)]
            subject += f"@{'-'.join(step.name.replace(' ', '_') if step.source else 'end' for step in steps)}"
            subject += f":{_fingerprint(steps, self.call_trace)}"
        times = 1 if self.calls else self.problem.times
        return GroupRecord((self.name, subject), self.severity, [self], self.usual_severity, times, rank=(1, 2))

    def _with_fixes(self, headline: str, why: str, locations: Iterable[Location]) -> Message:
        fixes = [_fix(fix, self.call_trace) for fix in self.problem.fixes]
        if self.call_trace.language == "C++":
            why += " The simulator ignores flags, so only the device shows this."
        elif isinstance(self.cause, Hazard):
            source, destination = (step_at(self.call_trace, position).pipe for position in positions_of(self.cause))
            code = f'`tl.set_flag("{source}", "{destination}", id)` and its `tl.wait_flag`'
            if source == destination:
                code = f"`{_code(Step('barrier', '', source, None), self.call_trace)}`"
            fixes = fixes or [Fix(f"Put {code} between the two.")]
            fixes.append(Fix("Let `.sync()` place what is missing."))
        if not fixes:
            why += _NO_EDIT
        return Message(headline, why, tuple(locations), tuple(fixes))


class Missing(PipeFinding, frozen=True, kw_only=True):
    """Two instructions on different pipes use the same data, one of them writes it, and no flag orders them.

    The pipes of a core run side by side. To make one wait for another, put `set_flag` after the earlier instruction
    and `wait_flag` before the later one. A kernel must also wait for its last store before it returns. On CUDA the
    same goes for threads and barriers, and in an offload plan for streams and events.
    """

    name = "missing"
    example = RuleExample("""
          @tl.kernel
          def move(source, out):
              tile = tl.load(source, (0, 0), (1, 8))
        +     tl.set_flag("MTE2", "MTE3", 0)
        +     tl.wait_flag("MTE2", "MTE3", 0)
              tl.store(out, (0, 0), tile)
              tl.set_flag("MTE3", "S", 0)
              tl.wait_flag("MTE3", "S", 0)

          print(move.trace(*np.ones((2, 1, 8), "float32")).check())
    """)

    @classmethod
    def groups(cls, facts: Facts) -> Iterator[GroupRecord]:
        """Find every kind of problem on the pipes. One search serves all these rules."""
        call_traces = facts.accesses.call_traces
        first_tasks = call_traces.first_tasks()
        for diagnosis in diagnoses(call_traces).values():
            for problem in diagnosis.problems:
                call_trace, calls = next(iter(problem.causes)), sum(call_traces.calls[each] for each in problem.causes)
                yield finding_of(problem, call_trace, (first_tasks[call_trace],), calls).group()

    def describe_call(self) -> Message:
        call_trace, hazard = self.call_trace, self.cause
        assert isinstance(hazard, Hazard)
        first, second = call_trace.steps[hazard.producer], step_at(call_trace, hazard.consumer)
        locations, name = _hazard_locations(call_trace, hazard), _names(call_trace, hazard)[1]
        headline = f"{_place(second)} does not wait for {_place(first)}: a {RACE_NAMES[hazard.kind]} on {name}"
        why = f"Pipes {first.pipe} and {second.pipe} run side by side, and only a flag makes one wait for the other."
        if second is END:
            headline = f"the kernel returns before {_place(first)} has finished"
            why = "The task would complete before its store reaches memory, and the next task could read old values."
        elif first.pipe == BLOCK:
            why = "Other threads touch these elements, and threads wait for each other only at barriers."
        elif first.pipe == second.pipe:
            why = "On a2a3 a vector instruction may start before the one that it depends on has finished."
        replaced = (edit.old for fix in self.problem.fixes for edit in fix)
        if (wrong := next(filter(None, replaced), None)) and wrong.channel:
            headline += f"; the flag between them goes from {wrong.channel[0]} to {wrong.channel[1]}"
            locations.append(_sync_location(wrong, call_trace, "joins the wrong pipes"))
        if not hazard.is_certain:
            why += " One of the tiles is a scratch tile, of which the instruction may use only a part."
        return self._with_fixes(headline, why, locations)


class VectorBarrier(Missing, frozen=True, kw_only=True):
    """On a2a3, a vector instruction depends on an earlier one, and no barrier lies between them.

    Put `pipe_barrier(PIPE_V)` between the two. This is a warning, because the barrier is not always needed. The PTOAS
    compiler usually inserts it, but not in chains that the hardware keeps in order (InsertSyncAnalysis.cpp).
    """

    name, usual_severity = "vector_barrier", "warning"
    example = RuleExample("""
          @tl.kernel
          def two(out):
              one = tl.fill((1, 8), 1, "float32")
        +     tl.pipe_barrier("V")
              total = one + one
              tl.set_flag("V", "MTE3", 0)
              tl.wait_flag("V", "MTE3", 0)
              tl.store(out, (0, 0), total)
              tl.set_flag("MTE3", "S", 0)
              tl.wait_flag("MTE3", "S", 0)

          print(two.trace(np.ones((1, 8), "float32")).check())
    """)

    @classmethod
    def groups(cls, facts: Facts) -> Iterator[GroupRecord]:
        return iter(())


class Unmatched(PipeFinding, frozen=True, kw_only=True):
    """A `set_flag` or a `wait_flag` has no partner.

    Sets and waits with the same pipes and event id must alternate, starting with a set and ending with a wait. A loop
    that waits first needs a set before the loop, and a wait after it.
    """

    name = "unmatched"
    example = RuleExample("""
          @tl.kernel
          def clear(out):
              tile = tl.fill((1, 8), 0, "float32")
              tl.set_flag("V", "MTE3", 0)
        -     tl.wait_flag("V", "MTE3", 1)
        +     tl.wait_flag("V", "MTE3", 0)
              tl.store(out, (0, 0), tile)
              tl.set_flag("MTE3", "S", 0)
              tl.wait_flag("MTE3", "S", 0)

          print(clear.trace(np.ones((1, 8), "float32")).check())
    """)

    def describe_call(self) -> Message:
        call_trace, unmatched = self.call_trace, self.cause
        assert isinstance(unmatched, UnmatchedFlag)
        step = call_trace.steps[unmatched.position]
        locations = [_sync_location(step, call_trace, "has no partner")]
        why = "Sets and waits with the same pipes and id must alternate, from a set to a wait."
        if hazard := self.problem.hazard_in(call_trace):
            locations += _hazard_locations(call_trace, hazard)
            first, second = (_place(step_at(call_trace, position)) for position in positions_of(hazard))
            why += f" As it is, nothing orders {second} after {first}."
        return self._with_fixes(f"{_place(step)} {_COMPLAINTS[unmatched.problem]}", why, locations)


class Redundant(PipeFinding, frozen=True, kw_only=True):
    """A flag, or a barrier on CUDA, orders nothing that is not ordered without it.

    It does no harm, except that a pipe may wait longer than it needs to. Delete it, unless other inputs need it.
    """

    name, usual_severity = "redundant", "note"
    example = RuleExample("""
          @tl.kernel
          def clear(out):
              tile = tl.fill((1, 8), 0, "float32")
              tl.set_flag("V", "MTE3", 0)
              tl.wait_flag("V", "MTE3", 0)
        -     tl.set_flag("V", "MTE3", 1)
        -     tl.wait_flag("V", "MTE3", 1)
              tl.store(out, (0, 0), tile)
              tl.set_flag("MTE3", "S", 0)
              tl.wait_flag("MTE3", "S", 0)

          print(clear.trace(np.ones((1, 8), "float32")).check())
    """)

    def describe_call(self) -> Message:
        steps = [
            call_trace.steps[at] for call_trace, cause in self.problem.causes.items() for at in positions_of(cause)
        ]
        by_line = {(step.source, step.kind): step for step in steps}.values()
        locations = tuple(_sync_location(step, self.call_trace, "is not needed") for step in by_line)
        lines = list(dict.fromkeys(str(step.source.line) for step in by_line if step.source))
        where = f"line {lines[0]}" if len(lines) == 1 else f"lines {listing(lines)}"
        why = "In every call that was checked, each hazard is ordered without it. Other inputs may need it."
        return Message(f"the {'flag' if steps[0].channel else 'barrier'} at {where} is redundant", why, locations)


class TileOverflow(PipeFinding, frozen=True, kw_only=True):
    """A tile of a C++ kernel passes the end of its memory on this chip.

    The simulator's memories are larger, so the test passes there. Give the tile a lower address, or use smaller tiles.
    """

    name = "tile_overflow"
    example = RuleExample(
        """
          // In the orchestration
          args.add_inout(y);
          rt_submit_aiv_task(KERNEL, args);
          // In the kernel, where `values` points at argument 0
          Tile<TileType::Vec, float, 4, 16> tile;
        - TASSIGN(tile, 192 * 1024 - 128);
        + TASSIGN(tile, 0);
          TEXPANDS(tile, 1.0f);
    """,
        "cpp",
    )

    def describe_call(self) -> Message:
        assert isinstance(self.cause, Misplacement)
        ((position, tile),) = self.cause.uses
        step, size = self.call_trace.steps[position], CHIPS[self.call_trace.chip].kibibytes[tile.memory]
        headline = f"`{tile.name}` passes the end of {tile.memory} by {count(tile.end - (size << 10), 'byte')}"
        why = (
            f"{tile.memory} has {size} KiB on {self.call_trace.chip}, up to {size << 10:#x}. The simulator's is larger."
        )
        fix = Fix("Give it a lower address in its TASSIGN, or make the tiles smaller.")
        return Message(headline, why, (_location(step, f"uses {_extent(tile)}"),), (fix,))


class TileOverlap(PipeFinding, frozen=True, kw_only=True):
    """One tile of a C++ kernel overwrites another before that one has been read.

    TASSIGN puts a tile at any address. Tiles that share memory without losing a value are not reported. Give the two
    tiles addresses that are further apart.
    """

    name = "tile_overlap"
    example = RuleExample(
        """
          // In the orchestration
          args.add_inout(y);
          rt_submit_aiv_task(KERNEL, args);
          // In the kernel, where `values` points at argument 0
          Tile<TileType::Vec, float, 4, 16> ones, twos;  // 256 bytes each
          TASSIGN(ones, 0);
        - TASSIGN(twos, 128);
        + TASSIGN(twos, 256);
          TEXPANDS(ones, 1.0f);
          pipe_barrier(PIPE_V);
          TEXPANDS(twos, 2.0f);
          pipe_barrier(PIPE_V);
          TADD(ones, ones, twos);
    """,
        "cpp",
    )

    def describe_call(self) -> Message:
        assert isinstance(self.cause, Misplacement)
        locations = tuple(
            _location(self.call_trace.steps[position], f"{verb} {_extent(tile)}")
            for (position, tile), verb in zip(self.cause.uses, ("writes", "then writes", "then reads"), strict=True)
        )
        victim, intruder, _ = (tile.name for _, tile in self.cause.uses)
        why = "TASSIGN puts a tile at any address, and nothing checks that it is free."
        if not self.cause.is_certain:
            why += " If that is intended, acknowledge this group."
        fix = Fix("Give the two tiles addresses that are further apart.")
        return Message(f"`{intruder}` overlaps `{victim}`, and overwrites it before it is read", why, locations, (fix,))


def finding_of(
    problem: Problem, call_trace: InstructionTrace, tasks: tuple[int, ...] = (), calls: int = 0
) -> PipeFinding:
    """Give a problem its kind and severity. An error whose evidence is not certain is a warning."""
    rule: type[PipeFinding]
    match cause := problem.causes[call_trace]:
        case RedundantFlags():
            rule = Redundant
        case UnmatchedFlag():
            rule = Unmatched
        case Misplacement():
            rule = TileOverflow if cause.kind == "overflow" else TileOverlap
        case Hazard():
            rule = VectorBarrier if common_pipe(call_trace, cause) == "V" else Missing
    is_doubtful = isinstance(cause, Hazard | Misplacement) and not cause.is_certain
    severity: Severity = "warning" if is_doubtful else rule.usual_severity
    return rule(severity=severity, tasks=tasks, problem=problem, call_trace=call_trace, calls=calls)


def finding_inside(problem: Problem, call_trace: InstructionTrace, task_of: Mapping[int, int]) -> PipeFinding:
    """Return the finding for a Program whose tasks are the instructions. `task_of` maps their positions to tasks."""
    positions = positions_of(problem.hazard_in(call_trace) or problem.causes[call_trace])
    return finding_of(problem, call_trace, tuple(task_of[at] for at in positions if at in task_of))


def pipe_checks(call_traces: InstructionTraces) -> Iterator[Check]:
    """Say what holds on the pipes of a graph's real kernels, and what could not be checked there."""
    yield from checks_of(call_traces.calls, diagnoses(call_traces))
    if call_traces.dropped:
        yield from not_checked(
            f"{listing(list(call_traces.dropped))} made so many different calls that not all were checked."
        )


def checks_of(call_traces: Iterable[InstructionTrace], by_kernel: Mapping[str, Diagnosis]) -> Iterator[Check]:
    """Say what holds in these calls apart from the findings, and what could not be checked."""
    for call_trace in call_traces:
        if call_trace.whole and not call_trace.unknown:
            yield Check("passed", "the flags inside kernels")
        for name in call_trace.unknown:
            reason = f"The pipe or the operands of {name} are not known"
            yield from not_checked(
                f"{reason}, so hazards with it or across it were not checked in {call_trace.kernel}."
            )
        if not call_trace.whole:
            yield from not_checked(
                f"The pipes of {call_trace.kernel} were checked only for the first {MOST_STEPS:,} steps."
            )
        if not by_kernel[call_trace.kernel].tried_deletions:
            yield from not_checked(f"The calls of {call_trace.kernel} are too long to try which flags are redundant.")


def _fingerprint(steps: list[Step], call_trace: InstructionTrace) -> str:
    """Tell these steps from others by the code on their lines, which stays the same when lines are added elsewhere."""

    def code_of(source: SourceLine) -> str:
        return re.sub(r"\s|(//|#).*", "", source.text)

    sources = {step.source for step in call_trace.steps if step.source}
    parts = []
    for step in steps:
        if source := step.source:
            equal_before = {
                each.line for each in sources if each.line < source.line and code_of(each) == code_of(source)
            }
            parts.append((code_of(source), len(equal_before), step.pipe, step.channel))
    return "".join(ascii_lowercase[byte % 26] for byte in hashlib.sha256(ascii(parts).encode()).digest()[:4])


def _hazard_locations(call_trace: InstructionTrace, hazard: Hazard) -> list[Location]:
    steps = call_trace.steps[hazard.producer], step_at(call_trace, hazard.consumer)
    parts = zip(steps, VERBS[hazard.kind], _names(call_trace, hazard), strict=True)
    return [_location(step, f"{verb} {name}") for step, verb, name in parts if step is not END]


def _names(call_trace: InstructionTrace, hazard: Hazard) -> list[str]:
    """What each of the two instructions calls the data."""
    if hazard.tiles:
        return [f"`{tile.name}`" for tile in hazard.tiles]
    names = [hazard.name or step_at(call_trace, position).tensor for position in positions_of(hazard)]
    return [f"`{name}`" if name else "global memory" for name in names]


def _fix(fix: SourceFix, call_trace: InstructionTrace) -> Fix:
    advice = listing(
        [
            f"{'replace' if edit.new else 'delete'} the {edit.old.name} at {edit.line}"
            if edit.old
            else f"insert this {edit.where} {edit.line}"
            for edit in fix
        ]
    )
    advice, code = f"{advice[0].upper()}{advice[1:]}.", [_code(step, call_trace) for edit in fix for step in edit.new]
    if call_trace.language == "tile":
        return Fix(advice, python="; ".join(code))
    return Fix(advice, cpp=" ".join(f"{statement};" for statement in code))


def _code(step: Step, call_trace: InstructionTrace) -> str:
    """Spell a flag or a barrier in the kernel's language."""
    if step.channel:
        form = 'tl.{}("{}", "{}", {})' if call_trace.language == "tile" else "{}(PIPE_{}, PIPE_{}, EVENT_ID{})"
        return form.format(step.name, *step.channel)
    if call_trace.language == "tile":
        return "tl.barrier()" if step.pipe == BLOCK else f'tl.pipe_barrier("{step.pipe}")'
    return f"pipe_barrier(PIPE_{step.pipe})"


def _sync_location(step: Step, call_trace: InstructionTrace, does: str) -> Location:
    return Location(f"`{_code(step, call_trace)}`", step.source, does)


def _location(step: Step, does: str) -> Location:
    return Location(f"`{step.name}`" if step.pipe == BLOCK else f"`{step.name}` on {step.pipe}", step.source, does)


def _extent(tile: TileUse) -> str:
    return f"`{tile.name}`, {tile.memory} {tile.start:#x} to {tile.end:#x}"


def _place(step: Step) -> str:
    return step.name if step is END else f"the `{step.name}`{f' at line {step.source.line}' if step.source else ''}"
