"""Tries a few changes that could make a run faster, and ranks them by the time that the model says they save."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from msgspec import Struct

from simpler_nb.analysis.timing.chain import Stretch
from simpler_nb.analysis.timing.timeline import Timeline
from simpler_nb.analysis.timing.usage import KernelTime
from simpler_nb.analysis.timing.what_if import Change, TimingModel
from simpler_nb.model.kernel import family_of
from simpler_nb.model.program import Program
from simpler_nb.simulator.machine import PLATFORM_CLUSTERS
from simpler_nb.support.text import count, listing

MOST_EDGE_GROUPS = 6
_EFFORT = 30_000  # kernel calls replayed to try kernels, though 2 to 8 are tried by each measure


class FalseEdges(Struct, frozen=True):
    """One group of false edges on one buffer, as (pred, succ) pairs."""

    buffer: str
    pairs: Sequence[tuple[int, int]]


class Suggestion(Struct, frozen=True):
    """A change to try. `gain` is the modelled time that it saves, and `source` is the line to look at."""

    text: str
    gain: float
    source: str | None


def suggestions(
    timing_model: TimingModel,
    made: Change | None,
    timeline: Timeline,
    stretches: Sequence[Stretch],
    kernels: Mapping[str, KernelTime],
    false_edges: Sequence[FalseEdges],
) -> list[Suggestion]:
    """Try each candidate change on top of the change that was already `made`, and list them with the best first."""
    before, made = timeline.makespan if made else timing_model.unchanged, made or Change()
    candidates = [*_faster(timeline, stretches, kernels), *_roomier(timing_model, timeline)]
    on_chain = {stretch.task for stretch in stretches}
    for group in [group for group in false_edges if not made.without.issuperset(group.pairs)][:MOST_EDGE_GROUPS]:
        waiter = next((succ for _, succ in group.pairs if succ in on_chain), group.pairs[0][1])
        text = f"without {count(len(group.pairs), 'false edge')} on `{group.buffer}`"
        candidates.append((text, Change(without=frozenset(group.pairs)), waiter))
    found = []
    for text, change, task in candidates:
        source = None if task is None else _place(timeline.program, task)
        with suppress(ValueError):  # the run would stop
            found.append(Suggestion(text, before - timing_model.timeline(made.then(change)).makespan, source))
    return sorted(found, key=lambda suggestion: -suggestion.gain)


_Candidate = tuple[str, Change, int | None]  # with the task whose line it names


def _faster(
    timeline: Timeline, stretches: Sequence[Stretch], kernels: Mapping[str, KernelTime]
) -> Iterator[_Candidate]:
    """Propose doubling the speed of the kernels that take the most time, on the chain or in total.

    The kernels of a MIX task are changed together, and so are numbered copies of one kernel.
    """
    tasks, spent = timeline.program.tasks, defaultdict[tuple[str, ...], list[tuple[float, int]]](list)

    def families(task: int) -> tuple[str, ...]:
        return tuple({family_of(kernel.name): None for kernel in tasks[task].kernels if kernel})

    for stretch in (stretch for stretch in stretches if stretch.part == "kernels"):
        spent[families(stretch.task)].append((stretch.end - stretch.start, stretch.task))
    most = min(max(_EFFORT // len(timeline.calls), 2), 8)
    ranked = sorted(spent.values(), key=lambda own: -sum(time for time, _ in own))[:most]
    busiest = map(timeline.kernel_names.index, sorted(kernels, key=lambda name: -kernels[name].total)[:most])
    chosen = [*timeline.calls["task"][list(busiest)].tolist(), *(max(own)[1] for own in ranked)]
    for group, task in {families(task): task for task in chosen}.items():
        names = [name for name in kernels if family_of(name) in group]
        copies = f" ({len(names)} copies)" if len(names) > len(group) else ""
        formatted = listing([f"`{name}`" for name in (group if copies else names)])
        if names:
            yield f"{formatted}{copies} twice as fast", Change(dict.fromkeys(names, 2)), task


def _place(program: Program, index: int) -> str | None:
    """Return a task's source line. In a capture only the line of its scope is known."""
    task = program.tasks[index]
    scope = program.scopes[task.scope].source
    return str(task.source) if task.source else f"in the scope at {scope}" if scope else None


def _roomier(timing_model: TimingModel, timeline: Timeline) -> Iterator[_Candidate]:
    """Propose more clusters, up to as many as this chip has, and larger rings."""
    clusters = len(timeline.lanes) // (3 * max(len(timeline.program.chips), 1))
    chip = timing_model.execution.settings.machine.platform.removesuffix("sim")
    if not timeline.program.lanes and clusters < (more := min(2 * clusters, PLATFORM_CLUSTERS[chip])):
        yield f"{more} clusters instead of {clusters}", Change(clusters=more), None
    if timeline.blocked and timing_model.reschedules:
        yield "rings that never fill", Change(ample_rings=True), timeline.blocked[0]
