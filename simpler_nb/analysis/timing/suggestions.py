"""The few changes that are worth trying, ranked by what the replay gains from each."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from msgspec import Struct

from simpler_nb.analysis.timing.chain import Stretch
from simpler_nb.analysis.timing.timeline import Timeline
from simpler_nb.analysis.timing.usage import KernelTime
from simpler_nb.analysis.timing.what_if import Change, Replayer
from simpler_nb.machine import events
from simpler_nb.machine.config import PLATFORM_CLUSTERS
from simpler_nb.program.records import SourceLine
from simpler_nb.program.text import count

MOST_KERNELS, MOST_EDGE_GROUPS = 4, 6


class FalseEdges(Struct, frozen=True):
    """One group of `check()`, as (pred, succ) pairs."""

    buffer: str
    pairs: Sequence[tuple[int, int]]


class Suggestion(Struct, frozen=True):
    """`gain` is modelled, in the timeline's unit."""

    text: str
    gain: float
    source: SourceLine | None


def suggestions(
    replayer: Replayer,
    made: Change,
    timeline: Timeline,
    stretches: Sequence[Stretch],
    kernels: Mapping[str, KernelTime],
    false_edges: Sequence[FalseEdges],
) -> list[Suggestion]:
    """Each beside the change that is `made` already, and against the replay with only that."""
    candidates = [*_faster(timeline, stretches, kernels), *_roomier(replayer, timeline)]
    tasks, on_chain = timeline.program.tasks, {stretch.task for stretch in stretches}
    for group in [group for group in false_edges if not made.without.issuperset(group.pairs)][:MOST_EDGE_GROUPS]:
        waiter = next((succ for _, succ in group.pairs if succ in on_chain), group.pairs[0][1])
        text = f"without {count(len(group.pairs), 'false edge')} on `{group.buffer}`"
        candidates.append((text, Change(without=frozenset(group.pairs)), tasks[waiter].source))
    before, found = replayer.timeline(made).makespan, []
    for text, change, source in candidates:
        with suppress(ValueError):  # the run would stop
            found.append(Suggestion(text, before - replayer.timeline(made.then(change)).makespan, source))
    return sorted(found, key=lambda suggestion: -suggestion.gain)


_Candidate = tuple[str, Change, SourceLine | None]


def _faster(timeline: Timeline, stretches: Sequence[Stretch], kernels: Mapping[str, KernelTime]) -> Iterator[_Candidate]:
    """Those with most of the chain, and the one that keeps the cores busiest."""
    tasks, busiest = timeline.program.tasks, max(kernels, key=lambda name: kernels[name].total)
    longest = sorted((s for s in stretches if s.part == "kernels"), key=lambda stretch: stretch.start - stretch.end)
    for name in dict.fromkeys([*[name for name, row in kernels.items() if row.share][: MOST_KERNELS - 1], busiest]):
        on_chain = (s.task for s in longest if any(k and k.name == name for k in tasks[s.task].kernels))
        task = next(on_chain, int(timeline.calls["task"][timeline.kernel_names.index(name)]))
        yield f"`{name}` twice as fast", Change({name: 2}), tasks[task].source


def _roomier(replayer: Replayer, timeline: Timeline) -> Iterator[_Candidate]:
    clusters, trace = len(timeline.lanes) // 3, replayer.execution.trace
    if not timeline.program.lanes and clusters < (more := min(2 * clusters, max(PLATFORM_CLUSTERS.values()))):
        yield f"{more} clusters instead of {clusters}", Change(clusters=more), None
    if len(blocked := trace.events["task"][trace.events["code"] == events.BLOCKED]) and replayer.reschedules:
        yield "rings that never fill", Change(ample_rings=True), timeline.program.tasks[blocked[0]].source
