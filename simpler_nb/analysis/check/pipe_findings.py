"""Words the problems on the pipes of real kernels: each once, however many calls have it."""

from collections.abc import Iterable, Iterator
from functools import partial

from msgspec.structs import replace

from simpler_nb.analysis.check.findings import keyed, worded
from simpler_nb.analysis.evidence import Obligation, unseen
from simpler_nb.analysis.findings.diagnostic import Group, Severity
from simpler_nb.analysis.pipes.hazards import Hazard
from simpler_nb.analysis.pipes.ordering import END, Loose, step_at
from simpler_nb.analysis.pipes.placement import Misplacement
from simpler_nb.analysis.pipes.problems import Cause, Diagnosis, Problem, Spare, diagnose
from simpler_nb.analysis.pipes.remedies import Remedy
from simpler_nb.lanes.history import VERBS
from simpler_nb.machine.chips import CHIPS
from simpler_nb.machine.patterns import MOST_STEPS, CallPatterns, Pattern, Step, TileUse
from simpler_nb.program.message import Fix, Location, Message
from simpler_nb.program.records import Program, TaskRecord
from simpler_nb.program.text import count, listing

ASSUMPTION = "A pipe finishes its own instructions in order, but for a2a3's vector pipe. Only code that ran is checked."
_HIDDEN = "The simulator ignores flags, so only the device shows it."
_COMPLAINTS = {
    "no set": "has no earlier set, so its pipe would wait for ever",
    "repeated": "sets a flag that is still set",
    "left over": "is never waited for, and would release a wait in a later kernel",
}


def diagnoses(patterns: CallPatterns) -> dict[str, Diagnosis]:
    by_kernel: dict[str, list[Pattern]] = {}
    for pattern in patterns.calls:
        by_kernel.setdefault(pattern.kernel, []).append(pattern)
    return {kernel: diagnose(tuple(own)) for kernel, own in by_kernel.items()}


def pipe_groups(program: Program, patterns: CallPatterns) -> list[Group]:
    """`times` counts calls. A finding's task is the first that has it."""
    groups: list[Group] = []
    first_tasks = patterns.first_tasks()
    for problem in (problem for diagnosis in diagnoses(patterns).values() for problem in diagnosis.problems):
        pattern, calls = next(iter(problem.causes)), sum(patterns.calls[each] for each in problem.causes)
        task, (kind, severity) = program.tasks[first_tasks[pattern]], grade(pattern, problem.causes[pattern])
        finding = worded(kind, severity, (task.index,), None, partial(_in_task, problem, pattern, task, calls))
        groups.append(keyed(key_of(pattern, problem.causes[pattern]), severity, [finding], rank=(1, 2)))
    return groups


def pipe_obligations(patterns: CallPatterns) -> Iterator[Obligation]:
    if any(pattern.whole and not pattern.unknown for pattern in patterns.calls):
        yield Obligation("held", "Every other hazard between the pipes of a real kernel is ordered.")
    yield from unseen_in(patterns.calls)
    if untried := [kernel for kernel, diagnosis in diagnoses(patterns).items() if not diagnosis.tried_deletions]:
        yield from unseen(f"The calls of {listing(untried)} are too long to try which flags are redundant.")
    if patterns.dropped:
        yield from unseen(f"{listing(list(patterns.dropped))} had too many different calls for the pipes of all.")


def unseen_in(patterns: Iterable[Pattern]) -> list[Obligation]:
    reasons: dict[str, None] = {}
    for pattern in patterns:
        for name in pattern.unknown:
            reason = f"The pipe or the operands of {name} are not known"
            reasons[f"{reason}, so hazards with it or across it are unseen in {pattern.kernel}."] = None
        if not pattern.whole:
            reasons[f"The pipes of {pattern.kernel} were checked only for the first {MOST_STEPS:,} steps."] = None
    return unseen(*reasons)


def grade(pattern: Pattern, cause: Cause) -> tuple[str, Severity]:
    if isinstance(cause, Spare):
        return "redundant", "note"
    if isinstance(cause, Loose):
        return "unmatched", "error"
    if isinstance(cause, Misplacement):
        return f"tile_{cause.kind}", "error" if cause.is_certain else "warning"
    if pattern.steps[cause.producer].pipe == step_at(pattern, cause.consumer).pipe:
        return "vector_barrier", "warning"
    return "missing", "error" if cause.is_certain else "warning"


def positions_of(cause: Cause) -> tuple[int, ...]:
    if isinstance(cause, Hazard):
        return cause.producer, cause.consumer
    if isinstance(cause, Misplacement):
        return tuple(dict.fromkeys(position for position, _ in cause.uses))
    return (cause.position,) if isinstance(cause, Loose) else cause.positions


def key_of(pattern: Pattern, cause: Cause) -> str:
    """Missing barriers make one group for each kernel, and so do redundant flags."""
    kind = grade(pattern, cause)[0]
    if kind in ("vector_barrier", "redundant"):
        return f"{kind}:{pattern.kernel}"
    sources = (step_at(pattern, position).source for position in positions_of(cause))
    return f"{kind}:{pattern.kernel}@{'-'.join(str(source.line) if source else 'end' for source in sources)}"


def describe(problem: Problem, pattern: Pattern) -> Message:
    cause = problem.causes[pattern]
    if isinstance(cause, Spare):
        return _describe_spare(problem)
    if isinstance(cause, Misplacement):
        return _describe_overflow(pattern, cause) if cause.kind == "overflow" else _describe_overlap(pattern, cause)
    if isinstance(cause, Hazard):
        details = _describe_hazard(pattern, cause, problem.remedies)
    else:
        details = _describe_loose(pattern, cause, problem.exposes if pattern is next(iter(problem.causes)) else None)
    untried = "" if problem.remedies else " No edit that was tried passes the check, so none is offered."
    return replace(details, why=details.why + untried, fixes=tuple(map(_fix, problem.remedies)))


def spell_sync(step: Step) -> str:
    if step.channel is None:
        return f"pipe_barrier(PIPE_{step.pipe})"
    return "{}(PIPE_{}, PIPE_{}, EVENT_ID{})".format(step.name, *step.channel)


def _in_task(problem: Problem, pattern: Pattern, task: TaskRecord, calls: int) -> Message:
    details = describe(problem, pattern)
    others = f", and {count(calls - 1, 'more call')} the same" if calls > 1 else ""
    caller = Location(task.label, task.source, f"makes such a call{others}")
    return replace(details, headline=f"In {pattern.kernel}: {details.headline}", locations=(*details.locations, caller))


def _describe_hazard(pattern: Pattern, hazard: Hazard, remedies: Iterable[Remedy]) -> Message:
    first, second = pattern.steps[hazard.producer], step_at(pattern, hazard.consumer)
    sites, name = _hazard_sites(pattern, hazard), _names(pattern, hazard)[1]
    headline = f"nothing orders {_place(second)} after {_place(first)}: {hazard.kind.upper()} on {name}"
    rule = f"Pipes {first.pipe} and {second.pipe} run side by side, and only a flag holds one for the other."
    if second is END:
        headline = f"the kernel returns before {_place(first)} has finished"
        rule = "The task would complete before its store lands, and the next task could read stale memory."
    elif first.pipe == second.pipe:
        rule = "On a2a3 a vector instruction may start before the one that it depends on has finished."
    if wrong := [edit.old for remedy in remedies for edit in remedy if edit.old and edit.old.channel]:
        source, destination, _ = wrong[0].channel or ("", "", 0)
        headline += f"; the flag between them goes from {source} to {destination}"
        sites += (Location(f"`{spell_sync(wrong[0])}`", wrong[0].source, "joins the wrong pipes"),)
    doubt = "" if hazard.is_certain else " One is a scratch tile, of which the instruction may use only a part."
    return Message(headline, f"{rule} {_HIDDEN}{doubt}", sites)


def _hazard_sites(pattern: Pattern, hazard: Hazard) -> tuple[Location, ...]:
    steps = pattern.steps[hazard.producer], step_at(pattern, hazard.consumer)
    parts = zip(steps, VERBS[hazard.kind], _names(pattern, hazard), strict=True)
    return tuple(Location(_who(step), step.source, f"{verb} {name}") for step, verb, name in parts if step is not END)


def _names(pattern: Pattern, hazard: Hazard) -> list[str]:
    if hazard.tiles:
        return [f"`{tile.name}`" for tile in hazard.tiles]
    names = [step_at(pattern, position).tensor for position in (hazard.producer, hazard.consumer)]
    return [f"`{name}`" if name else "global memory" for name in names]


def _describe_loose(pattern: Pattern, loose: Loose, exposes: Hazard | None) -> Message:
    step = pattern.steps[loose.position]
    sites: tuple[Location, ...] = (Location(f"`{spell_sync(step)}`", step.source, "has no partner"),)
    rule = "Sets and waits with the same pipes and id must alternate, from a set to a wait."
    if exposes:
        sites += _hazard_sites(pattern, exposes)
        rule += f" As it is, nothing orders {_place(step_at(pattern, exposes.consumer))} after "
        rule += f"{_place(pattern.steps[exposes.producer])}."
    return Message(f"{_place(step)} {_COMPLAINTS[loose.problem]}", f"{rule} {_HIDDEN}", sites)


def _describe_spare(problem: Problem) -> Message:
    steps = (pattern.steps[position] for pattern, cause in problem.causes.items() for position in positions_of(cause))
    by_line = {(step.source, step.kind): step for step in steps}.values()
    sites = tuple(Location(f"`{spell_sync(step)}`", step.source, "is not needed") for step in by_line)
    lines = list(dict.fromkeys(str(step.source.line) for step in by_line if step.source))
    rule = "In every call that ran, each hazard that it orders is ordered without it. Other inputs may need it."
    return Message(f"the flag at line{'s' * (len(lines) > 1)} {listing(lines)} is redundant", rule, sites)


def _describe_overflow(pattern: Pattern, found: Misplacement) -> Message:
    ((position, tile),) = found.uses
    step, size = pattern.steps[position], CHIPS[pattern.chip].kibibytes[tile.memory]
    headline = f"`{tile.name}` passes the end of {tile.memory} by {count(tile.end - (size << 10), 'byte')}"
    rule = f"{tile.memory} has {size} KiB on {pattern.chip}, up to {size << 10:#x}. The simulator's is larger."
    fix = Fix("Give it a lower address in its TASSIGN, or make the tiles smaller.")
    return Message(headline, rule, (Location(_who(step), step.source, f"uses {_extent(tile)}"),), (fix,))


def _describe_overlap(pattern: Pattern, found: Misplacement) -> Message:
    steps, tiles = [pattern.steps[position] for position, _ in found.uses], [tile for _, tile in found.uses]
    sites = tuple(
        Location(_who(step), step.source, f"{verb} {_extent(tile)}")
        for step, verb, tile in zip(steps, ("writes", "then writes", "then reads"), tiles, strict=True)
    )
    headline = f"`{tiles[1].name}` overlaps `{tiles[0].name}`, and overwrites it before it is read"
    rule = "TASSIGN puts a tile at any address, and nothing checks that it is free."
    rule += "" if found.is_certain else " If that is meant, acknowledge this group."
    return Message(headline, rule, sites, (Fix("Give the two tiles addresses that are further apart."),))


def _fix(remedy: Remedy) -> Fix:
    advice = [
        f"{'replace' if edit.new else 'delete'} the {edit.old.name} at {edit.line}"
        if edit.old
        else f"insert this {edit.where} {edit.line}"
        for edit in remedy
    ]
    sentence, code = listing(advice), " ".join(f"{spell_sync(step)};" for edit in remedy for step in edit.new)
    return Fix(f"{sentence[0].upper()}{sentence[1:]}.", cpp=code)


def _extent(tile: TileUse) -> str:
    return f"`{tile.name}`, {tile.memory} {tile.start:#x} to {tile.end:#x}"


def _who(step: Step) -> str:
    return f"`{step.name}` on {step.pipe}"


def _place(step: Step) -> str:
    return step.name if step is END else f"the `{step.name}`{f' at line {step.source.line}' if step.source else ''}"
