"""The edits that might mend a fault. None is offered before the kernel has been checked again with it."""

from collections.abc import Iterator, Sequence

from simpler_nb.analysis.sync.hazards import Hazard
from simpler_nb.analysis.sync.ordering import END, Edit, Loose, flag, step_at
from simpler_nb.model.instructions import Channel, Pattern, Step
from simpler_nb.targets.chips import EVENT_IDS

Remedy = tuple[Edit, ...]
_MOST_SUSPECTS = 4


def insertions(patterns: Sequence[Pattern], pattern: Pattern, hazard: Hazard) -> Iterator[Remedy]:
    """A set with its wait right behind it stays matched in any loop or branch."""
    first, second = pattern.steps[hazard.producer], step_at(pattern, hazard.consumer)
    if first.pipe == second.pipe:
        choices: list[tuple[Step, ...]] = [(Step("barrier", "pipe_barrier", first.pipe, None),)]
    else:
        choices = [(flag("set", each), flag("wait", each)) for each in _channels(patterns, first.pipe, second.pipe)]
    for new in choices:
        if second.source and second is not END:
            yield (Edit("before", second.source, new),)
        if first.source:
            yield (Edit("after", first.source, new),)


def redirections(patterns: Sequence[Pattern], pattern: Pattern, hazard: Hazard) -> Iterator[Remedy]:
    """For each flag between the two that has one of their pipes right."""
    wanted = pattern.steps[hazard.producer].pipe, step_at(pattern, hazard.consumer).pipe
    raised: dict[Channel, Step] = {}
    pairs: dict[tuple[Step, Step], None] = {}
    for step in pattern.steps[hazard.producer : hazard.consumer] if wanted[0] != wanted[1] else ():
        if (channel := step.channel) and _is_spelled_out(step):
            half_right = (channel[0] == wanted[0]) != (channel[1] == wanted[1]) or channel[1::-1] == wanted
            if step.kind == "set" and half_right:
                raised[channel] = step
            elif step.kind == "wait" and channel in raised:
                pairs[raised.pop(channel), step] = None
    for pair in list(pairs)[-_MOST_SUSPECTS:]:
        channel = _channels(patterns, *wanted)[0]
        yield tuple(_swap(step, channel) for step in pair)


def partners(pattern: Pattern, loose: Loose, others: Sequence[Hazard | Loose]) -> Iterator[Remedy]:
    """`others` are the pattern's other faults."""
    step = pattern.steps[loose.position]
    if not (step.source and step.channel):
        return
    strangers = dict.fromkeys(pattern.steps[each.position] for each in others if isinstance(each, Loose))
    for other in [each for each in strangers if each.kind != step.kind and each.source][:_MOST_SUSPECTS]:
        if other.channel and sum(a != b for a, b in zip(step.channel, other.channel, strict=True)) == 1:
            yield from ((_swap(step, other.channel),), (_swap(other, step.channel),))
    if step.kind == "wait":
        yield (Edit("before", step.source, (flag("set", step.channel),)),)
    else:
        later = (step_at(pattern, h.consumer) for h in others if isinstance(h, Hazard) and h.consumer > loose.position)
        if (line := next((each.source for each in later if each.pipe == step.channel[1]), None)) is not None:
            yield (Edit("before", line, (flag("wait", step.channel),)),)
        yield (Edit("after", step.source, (flag("wait", step.channel),)),)
    yield (Edit("instead", step.source, (), step),)


def _is_spelled_out(step: Step) -> bool:
    """Not inside one of upstream's helpers, such as pipe_sync(), which the user cannot edit."""
    return not step.implied and step.source is not None and step.name in step.source.text


def _swap(step: Step, channel: Channel) -> Edit:
    assert step.source is not None
    return Edit("instead", step.source, (flag(step.kind, channel),), step)


def _channels(patterns: Sequence[Pattern], source: str, destination: str) -> list[Channel]:
    """One that the kernel never uses; or else all, since some may be free at that place."""
    used = {step.channel for pattern in patterns for step in pattern.steps}
    channels = [(source, destination, event) for event in range(EVENT_IDS)]
    return [channel for channel in channels if channel not in used][:1] or channels
