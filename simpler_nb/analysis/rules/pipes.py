"""Rules about the instructions of one kernel on a core's pipes. They apply alike to C++ kernels and tile kernels."""

from collections.abc import Iterable, Iterator, Mapping

from simpler_nb.analysis.evidence import Check, not_checked
from simpler_nb.analysis.findings.diagnostic import GroupRecord, Severity
from simpler_nb.analysis.findings.examples import RuleExample
from simpler_nb.analysis.findings.facts import Facts
from simpler_nb.analysis.ordering.pairs import RACE_NAMES
from simpler_nb.analysis.rules.kernel.addresses import (
    MissingArgument,
    ReservedMemory,
    TileOverflow,
    TileOverlap,
    UnalignedTile,
)
from simpler_nb.analysis.rules.kernel.cache import MixedStores
from simpler_nb.analysis.rules.kernel.finding import PipeFinding, location_of_step, location_of_sync, place_of
from simpler_nb.analysis.rules.kernel.garbage import Garbage
from simpler_nb.analysis.rules.kernel.signals import EventId, UnitFlag, UnpoppedPush
from simpler_nb.analysis.sync.breaches import Breach, BreachKind
from simpler_nb.analysis.sync.hazards import VERBS, Hazard
from simpler_nb.analysis.sync.ordering import END, UnmatchedFlag, common_pipe, step_at
from simpler_nb.analysis.sync.placement import Misplacement
from simpler_nb.analysis.sync.problems import Diagnosis, HarmfulLeak, Problem, RedundantFlags, diagnoses, positions_of
from simpler_nb.backends.native.tile_memory import leaks_of
from simpler_nb.model.instructions import MOST_STEPS, InstructionTrace, InstructionTraces
from simpler_nb.model.message import Location, Message
from simpler_nb.support.text import listing
from simpler_nb.targets.chips import BLOCK

ASSUMPTION = "Pipes overlap their own instructions only where pto-isa or PTOAS says so. Only code that ran is checked."
_RULE_OF_BREACH: dict[BreachKind, type[PipeFinding]] = {
    "unaligned": UnalignedTile,
    "reserved": ReservedMemory,
    "beyond the SIMT room": ReservedMemory,
    "no such event": EventId,
    "event in use": EventId,
    "flag never cleared": UnitFlag,
    "flag still set": UnitFlag,
    "flag never set": UnitFlag,
    "never popped": UnpoppedPush,
    "missing argument": MissingArgument,
    "load past the cache": MixedStores,
    "store under the cache": MixedStores,
    "cache over the store": MixedStores,
}
_WHY_OVERTAKEN = {
    "V": "On a2a3 a vector instruction may start before the one that it depends on has finished.",
    "M": "A small product may still be under way when the next product starts.",
}
_COMPLAINTS = {
    "no set": "has no earlier set, so its pipe would wait for ever",
    "repeated": "sets a flag that is still set",
    "left over": "is never waited for, and would release a wait in a later kernel",
}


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
        headline = f"{place_of(second)} does not wait for {place_of(first)}: a {RACE_NAMES[hazard.kind]} on {name}"
        why = f"Pipes {first.pipe} and {second.pipe} run side by side, and only a flag makes one wait for the other."
        if second is END:
            headline = f"the kernel returns before {place_of(first)} has finished"
            why = "The task would complete before its store reaches memory, and the next task could read old values."
        elif first.pipe == BLOCK:
            why = "Other threads touch these elements, and threads wait for each other only at barriers."
        elif first.pipe == second.pipe:
            why = _WHY_OVERTAKEN.get(first.pipe, f"Pipe {first.pipe} may finish two of its transfers in either order.")
        replaced = (edit.old for fix in self.problem.fixes for edit in fix)
        if (wrong := next(filter(None, replaced), None)) and wrong.channel:
            headline += f"; the flag between them goes from {wrong.channel[0]} to {wrong.channel[1]}"
            locations.append(location_of_sync(wrong, call_trace, "joins the wrong pipes"))
        if not hazard.is_certain:
            why += " One of the tiles is a scratch tile, of which the instruction may use only a part."
        return self._with_fixes(headline, why, locations)


class VectorBarrier(Missing, frozen=True, kw_only=True):
    """On a2a3, a vector instruction depends on an earlier one, and no barrier lies between them.

    Put `pipe_barrier(PIPE_V)` between the two. This is a warning, because the barrier is not always needed. The PTOAS
    compiler usually inserts it, but not in chains that the hardware keeps in order (InsertSyncAnalysis.cpp).
    """

    name, usual_severity, is_one_group = "vector_barrier", "warning", True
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


class PipeBarrier(Missing, frozen=True, kw_only=True):
    """Two instructions on one pipe depend on each other, and the pipe may finish them in either order.

    Put a `pipe_barrier` of that pipe between them. It is an error for two stores to one address on MTE3, unless both
    add atomically (PTOAS's `docs/isa/micro-isa/01-pipeline-sync.md`).

    It is a warning where PTOAS inserts a barrier by habit (`InsertSyncAnalysis.cpp`): between two stores on FIX, two
    moves to one tile, or a fill and a load of one tile. It is also a warning after a product of fewer than ten blocks
    of 16 by 16, where pto-isa's own kernels have a barrier (`pto_gmm_preload_async_fixpipe_quant.hpp`).
    """

    name = "pipe_barrier"
    example = RuleExample("""
          @tl.kernel
          def twice(first, second, out):
              one, other = tl.load(first, (0, 0), (1, 8)), tl.load(second, (0, 0), (1, 8))
              tl.pipe_barrier("ALL")
              tl.store(out, (0, 0), one)
        +     tl.pipe_barrier("MTE3")
              tl.store(out, (0, 0), other)
              tl.pipe_barrier("ALL")

          print(twice.trace(*np.ones((3, 1, 8), "float32")).check())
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
        locations = [location_of_sync(step, call_trace, "has no partner")]
        why = "Sets and waits with the same pipes and id must alternate, from a set to a wait."
        if hazard := self.problem.hazard_in(call_trace):
            locations += _hazard_locations(call_trace, hazard)
            first, second = (place_of(step_at(call_trace, position)) for position in positions_of(hazard))
            why += f" As it is, nothing orders {second} after {first}."
        return self._with_fixes(f"{place_of(step)} {_COMPLAINTS[unmatched.problem]}", why, locations)


class Redundant(PipeFinding, frozen=True, kw_only=True):
    """A flag, or a barrier on CUDA, orders nothing that is not ordered without it.

    It does no harm, except that a pipe may wait longer than it needs to. Delete it, unless other inputs need it.
    """

    name, usual_severity, is_one_group = "redundant", "note", True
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
        locations = tuple(location_of_sync(step, self.call_trace, "is not needed") for step in by_line)
        lines = list(dict.fromkeys(str(step.source.line) for step in by_line if step.source))
        where = f"line {lines[0]}" if len(lines) == 1 else f"lines {listing(lines)}"
        why = "In every call that was checked, each hazard is ordered without it. Other inputs may need it."
        return Message(f"the {'flag' if steps[0].channel else 'barrier'} at {where} is redundant", why, locations)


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
        case Breach():
            rule = _RULE_OF_BREACH[cause.kind]
        case HarmfulLeak():
            rule = Garbage
        case Hazard():
            pipe = common_pipe(call_trace, cause)
            rule = Missing if pipe in (None, BLOCK) else VectorBarrier if pipe == "V" else PipeBarrier
    severity: Severity = rule.usual_severity
    if isinstance(cause, Breach):
        severity = "error" if cause.is_certain else "warning"
    elif isinstance(cause, Hazard | Misplacement) and not cause.is_certain:
        severity = "warning"
    if rule is PipeBarrier and pipe != "MTE3":
        severity = "warning"
    return rule(severity=severity, tasks=tasks, problem=problem, call_trace=call_trace, calls=calls)


def finding_inside(problem: Problem, call_trace: InstructionTrace, task_of: Mapping[int, int]) -> PipeFinding:
    """Return the finding for a Program whose tasks are the instructions. `task_of` maps their positions to tasks."""
    positions = positions_of(problem.hazard_in(call_trace) or problem.causes[call_trace])
    return finding_of(problem, call_trace, tuple(task_of[at] for at in positions if at in task_of))


def pipe_checks(call_traces: InstructionTraces) -> Iterator[Check]:
    """Say what holds on the pipes of a graph's real kernels, and what could not be checked there."""
    yield from checks_of(call_traces.calls, diagnoses(call_traces))
    leaking = dict.fromkeys(each.kernel for each in call_traces.calls if leaks_of(each))
    if untried := listing([kernel for kernel in leaking if kernel not in call_traces.garbage]):
        yield from not_checked(
            f"{untried} may store tile memory that nothing has written. Whether that reaches an output was not tried."
        )
    if call_traces.dropped:
        yield from not_checked(
            f"{listing(list(call_traces.dropped))} made so many different calls that not all were checked."
        )


def checks_of(call_traces: Iterable[InstructionTrace], by_kernel: Mapping[str, Diagnosis]) -> Iterator[Check]:
    """Say what holds in these calls apart from the findings, and what could not be checked."""
    for call_trace in call_traces:
        if call_trace.whole and not call_trace.unknown:
            yield Check("passed", "the flags inside kernels")
        yield from not_checked(*_unseen_code(call_trace))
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


def _unseen_code(call_trace: InstructionTrace) -> Iterator[str]:
    """Say which lines of a kernel did not run, because only the simulator or only the device compiles them."""
    kernel, branches = call_trace.kernel, call_trace.branches
    if not call_trace.is_detailed:
        yield "This run was saved by an earlier release, which did not record garbage, atomic adds or the data cache."
    if branches.needs_device:
        yield f"{kernel} compiles only for the device, so it ran with our stand-ins for the device's functions."
    if branches.is_for_device and branches.simulator_only:
        lines = listing(list(map(str, branches.simulator_only)))
        yield f"{kernel} was compiled as for the device, so the simulator's branch did not run: {lines}."
    elif not branches.is_for_device and (branches.device_only or branches.simulator_only):
        lines = listing(list(map(str, branches.device_only or branches.simulator_only)))
        where = "" if branches.device_may_order else "the simulator's branch of "
        yield (
            f"The branch at {lines} was not checked as the device has it, because that does not compile for the CPU. "
            f"Nothing is reported about the flags and tiles in {where}{kernel}, since the device's may differ."
        )


def _hazard_locations(call_trace: InstructionTrace, hazard: Hazard) -> list[Location]:
    steps = call_trace.steps[hazard.producer], step_at(call_trace, hazard.consumer)
    parts = zip(steps, VERBS[hazard.kind], _names(call_trace, hazard), strict=True)
    return [location_of_step(step, f"{verb} {name}") for step, verb, name in parts if step is not END]


def _names(call_trace: InstructionTrace, hazard: Hazard) -> list[str]:
    """What each of the two instructions calls the data."""
    if hazard.tiles:
        return [f"`{tile.name}`" for tile in hazard.tiles]
    names = [hazard.name or step_at(call_trace, position).tensor for position in positions_of(hazard)]
    return [f"`{name}`" if name else "global memory" for name in names]
