"""Proposes edits to a kernel's source that may order a hazard, or give a flag its partner. `problems` tests them."""

from collections.abc import Iterator, Sequence

from simpler_nb.analysis.sync.hazards import Hazard
from simpler_nb.analysis.sync.ordering import END, Edit, UnmatchedFlag, flag, step_at
from simpler_nb.model.instructions import Channel, InstructionTrace, Step
from simpler_nb.targets.chips import EVENT_IDS

SourceFix = tuple[Edit, ...]
_MOST_SUSPECTS = 4


def insertions(
    call_traces: Sequence[InstructionTrace], call_trace: InstructionTrace, hazard: Hazard
) -> Iterator[SourceFix]:
    """Yield edits that order a hazard by adding a barrier, or a set followed at once by its wait.

    Such a pair stays matched in any loop or branch.
    """
    first, second = call_trace.steps[hazard.producer], step_at(call_trace, hazard.consumer)
    if first.pipe == second.pipe:
        choices: list[tuple[Step, ...]] = [(Step("barrier", "pipe_barrier", first.pipe, None),)]
    else:
        choices = [(flag("set", each), flag("wait", each)) for each in _channels(call_traces, first.pipe, second.pipe)]
    for new in choices:
        if second.source and second is not END:
            yield (Edit("before", second.source, new),)
        if first.source:
            yield (Edit("after", first.source, new),)


def redirections(
    call_traces: Sequence[InstructionTrace], call_trace: InstructionTrace, hazard: Hazard
) -> Iterator[SourceFix]:
    """Yield edits that correct the pipes of a flag that lies between a hazard's two steps and has only one
    pipe right.
    """
    wanted = call_trace.steps[hazard.producer].pipe, step_at(call_trace, hazard.consumer).pipe
    if wanted[0] == wanted[1]:
        return
    raised: dict[Channel, Step] = {}
    pairs: dict[tuple[Step, Step], None] = {}
    for step in call_trace.steps[hazard.producer : hazard.consumer]:
        if (channel := step.channel) and _is_spelled_out(step):
            half_right = (channel[0] == wanted[0]) != (channel[1] == wanted[1]) or channel[1::-1] == wanted
            if step.kind == "set" and half_right:
                raised[channel] = step
            elif step.kind == "wait" and channel in raised:
                pairs[raised.pop(channel), step] = None
    for pair in list(pairs)[-_MOST_SUSPECTS:]:
        channel = _channels(call_traces, *wanted)[0]
        yield tuple(_swap(step, channel) for step in pair)


def partners(
    call_trace: InstructionTrace, unmatched: UnmatchedFlag, others: Sequence[Hazard | UnmatchedFlag]
) -> Iterator[SourceFix]:
    """Yield edits that give an unmatched flag a partner, or delete it. `others` are the call's other faults."""
    step = call_trace.steps[unmatched.position]
    if not (step.source and step.channel):
        return
    unmatched_steps = dict.fromkeys(
        call_trace.steps[each.position] for each in others if isinstance(each, UnmatchedFlag)
    )
    for other in [each for each in unmatched_steps if each.kind != step.kind and each.source][:_MOST_SUSPECTS]:
        if other.channel and sum(a != b for a, b in zip(step.channel, other.channel, strict=True)) == 1:
            yield from ((_swap(step, other.channel),), (_swap(other, step.channel),))
    if step.kind == "wait":
        yield (Edit("before", step.source, (flag("set", step.channel),)),)
    else:
        later = (
            step_at(call_trace, h.consumer) for h in others if isinstance(h, Hazard) and h.consumer > unmatched.position
        )
        if (line := next((each.source for each in later if each.pipe == step.channel[1]), None)) is not None:
            yield (Edit("before", line, (flag("wait", step.channel),)),)
        yield (Edit("after", step.source, (flag("wait", step.channel),)),)
    yield (Edit("instead", step.source, (), step),)


def _is_spelled_out(step: Step) -> bool:
    """Return whether the user wrote this flag. A flag inside one of upstream's helpers cannot be edited."""
    return not step.implied and step.source is not None and step.name in step.source.text


def _swap(step: Step, channel: Channel) -> Edit:
    assert step.source is not None
    return Edit("instead", step.source, (flag(step.kind, channel),), step)


def _channels(call_traces: Sequence[InstructionTrace], source: str, destination: str) -> list[Channel]:
    """Return one flag between two pipes that the kernel never uses.

    If it uses them all, return them all to be tried.
    """
    used = {step.channel for call_trace in call_traces for step in call_trace.steps}
    channels = [(source, destination, event) for event in range(EVENT_IDS)]
    return [channel for channel in channels if channel not in used][:1] or channels
