"""Sums up what the cores did: the time in each kernel, how many cores were busy, and when cores idled while tasks were
ready.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct

from simpler_nb.analysis.timing.chain import Stretch
from simpler_nb.analysis.timing.timeline import Timeline
from simpler_nb.model.dtypes import Array

BINS = 240


class KernelTime(Struct, frozen=True):
    """Statistics on the calls of one kernel.

    `spread` is the standard deviation of a call's duration. `share` is the fraction of the run that the critical chain
    spent in this kernel. `counters` has the mean of each column of pmu.csv.
    """

    calls: int
    total: float
    mean: float
    spread: float
    longest: float
    share: float
    counters: Mapping[str, float]


class Idle(Struct, frozen=True):
    """A period in which a core was idle although a task was ready for it. `task` is the one that had waited longest."""

    start: float
    end: float
    task: int


class CoreUse(Struct, frozen=True):
    """How one kind of core was used over time.

    The run is cut into equal bins. For each bin, `busy` is the mean number of cores in use, and `starved` is the mean
    number that were idle although a task was ready.
    """

    kind: str
    cores: int
    busy: Array
    starved: Array
    idle_total: float
    longest_idle: list[Idle]


def by_kernel(
    timeline: Timeline, stretches: Sequence[Stretch], counters: Mapping[int, Mapping[str, float]]
) -> dict[str, KernelTime]:
    """Return each kernel's statistics, with the largest share first.

    A MIX task counts for the kernel that ended last.
    """
    calls, names = timeline.calls, timeline.kernel_names
    by_end = np.argsort(calls["end"], kind="stable")
    last_call = np.zeros(len(timeline.program.tasks), int)
    last_call[calls["task"][by_end]] = by_end
    on_chain = defaultdict[str, float](float)
    for stretch in (stretch for stretch in stretches if stretch.part == "kernels"):
        on_chain[names[last_call[stretch.task]]] += stretch.end - stretch.start

    durations: dict[str, list[float]] = {}
    for name, duration in zip(names, (calls["end"] - calls["start"]).tolist(), strict=True):
        durations.setdefault(name, []).append(duration)
    counted = {kernel.name: counters.get(func_id, {}) for kernel, func_id in timeline.program.func_ids.items()}
    rows = {
        name: KernelTime(
            len(own),
            sum(own),
            sum(own) / len(own),
            float(np.std(own)),
            max(own),
            on_chain[name] / (timeline.makespan or 1),
            counted.get(name, {}),
        )
        for name, own in durations.items()
    }
    return dict(sorted(rows.items(), key=lambda row: (-row[1].share, -row[1].total)))


def core_use(timeline: Timeline) -> list[CoreUse]:
    """Return the use over time of each kind of core that ran anything."""
    uses, bins = [], timeline.began + np.linspace(0, timeline.makespan or 1, BINS + 1)
    for kind, lanes in timeline.kinds.items():
        if not len(calls := timeline.calls[np.isin(timeline.calls["lane"], lanes)]):
            continue
        able = np.clip(timeline.able[calls["task"]], timeline.began, calls["start"])
        moments = np.unique(np.concatenate([able, calls["start"], calls["end"], bins]))
        became_able, started, ended = (
            np.searchsorted(np.sort(times), moments[:-1], "right") for times in (able, calls["start"], calls["end"])
        )
        busy = started - ended
        starved = np.clip(len(lanes) - busy, 0, became_able - started) * timeline.program.known.edges

        begins, ends = moments[np.flatnonzero(np.diff(starved > 0, prepend=False, append=False))].reshape(-1, 2).T
        longest = []
        for at in np.argsort(begins - ends, kind="stable")[:3]:
            longest_ready = np.argmin(np.where(calls["start"] > begins[at], able, np.inf))
            longest.append(Idle(float(begins[at]), float(ends[at]), int(calls["task"][longest_ready])))
        means = (_binned(cores, moments, bins) for cores in (busy, starved))
        uses.append(CoreUse(kind, len(lanes), next(means), next(means), float((ends - begins).sum()), longest))
    return uses


def _binned(level: Array, moments: Array, bins: Array) -> Array:
    """Average a step function over each bin. The function has the value `level[i]` from `moments[i]` to the next
    moment.
    """
    area = np.concatenate([[0], np.cumsum(level * np.diff(moments))])
    return np.asarray(np.diff(np.interp(bins, moments, area)) / np.diff(bins))
