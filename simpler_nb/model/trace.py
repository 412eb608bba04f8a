"""The Trace: the events of one run, stored in columns.

Step n is the moment after n events. A task only moves forwards through its states, and the steps at which it does are
called its milestones. They give its state at any step directly, so stepping back is as quick as stepping forwards.
"""

import struct
from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from simpler_nb.model import events
from simpler_nb.model.dtypes import Array, read_only
from simpler_nb.model.program import Program, SourceLine

NEVER = np.iinfo(np.int32).max
NONE = -1  # in the task and lane columns
EVENT = np.dtype([("code", "u1"), ("task", "i4"), ("lane", "i2"), ("detail", "i4"), ("time", "f8")])
SPAN = np.dtype([("lane", "i2"), ("task", "i4"), ("block", "i4"), ("start", "i4"), ("end", "i4")])
Row = tuple[int, int, int, int, float]
_pack = struct.Struct("=Bihid").pack  # one EVENT


class State(IntEnum):
    """How far a task has got. It is consumed once nothing needs it, and reclaimed once its ring has freed its room."""

    UNSUBMITTED = 0
    WAITING = 1
    READY = 2
    RUNNING = 3
    COMPLETED = 4
    CONSUMED = 5
    RECLAIMED = 6


_KIND_THAT_ENTERS = ("submit", "ready", "start", "complete", "consumed", "reclaim")


class Text(Struct, frozen=True, gc=False):
    """Words for a sentence, and the orchestration's line that they are about."""

    words: str
    source: SourceLine | None = None


class RingSizes(Struct, frozen=True):
    """The capacity of one ring."""

    slots: int
    heap_bytes: int
    dep_pool: int


class ScopeStat(Struct, frozen=True, gc=False):
    """The state of one ring when a scope begins or ends, as in a line of scope_stats.jsonl.

    For each resource, the amount in use is its end minus its start.
    """

    site: str
    phase: str
    depth: int
    ring: int
    task_window_start: int = 0
    task_window_end: int = 0
    heap_start: int = 0
    heap_end: int = 0
    dep_pool_start: int = 1
    dep_pool_end: int = 1
    tensormap: int = 0


class Trace(Struct, frozen=True, eq=False, dict=True):
    """The events of one run. Times are in microseconds if `measured`, and in modelled ticks otherwise."""

    events: Array  # of EVENT
    task_count: int
    lanes: tuple[str, ...]
    texts: tuple[Text, ...] = ()
    measured: bool = False
    presubmitted: bool = False  # there are no submit events: every task exists from step 0
    rings: tuple[RingSizes, ...] = ()
    addresses: Array | None = None  # each task's place in its ring's heap
    links: Array | None = None  # the dep pool links in use on each task's ring, just after its submit

    def __post_init__(self) -> None:
        for column in (self.events, self.addresses, self.links):
            if column is not None:
                read_only(column)

    def __len__(self) -> int:
        return len(self.events)

    @cached_property
    def milestones(self) -> NDArray[np.int32]:
        """The step at which each task reached each state or a later one, indexed as `[state - 1, task]`."""
        steps = np.full((len(_KIND_THAT_ENTERS), self.task_count), NEVER, np.int32)
        for row, kind in zip(steps, _KIND_THAT_ENTERS, strict=True):
            at = np.flatnonzero(np.isin(self.events["code"], events.of_kind(kind)))
            np.minimum.at(row, self.events["task"][at], at + 1)
        if self.presubmitted:
            steps[0] = 0
        return read_only(np.minimum.accumulate(steps[::-1])[::-1])

    @cached_property
    def spans(self) -> Array:
        """The periods that tasks spend on lanes, with their start and end steps, ordered by lane and then by start."""
        starts, finishes = (self._on_lanes(codes) for codes in (events.STARTS, events.FINISHES))
        spans = np.zeros(len(starts), SPAN)
        for field, column in (("lane", "lane"), ("task", "task"), ("block", "detail")):
            spans[field] = self.events[column][starts]
        spans["start"], spans["end"] = starts + 1, NEVER
        finish_lanes = self.events["lane"][finishes]
        rank_on_lane = np.arange(len(finishes)) - np.searchsorted(finish_lanes, finish_lanes)
        spans["end"][np.searchsorted(spans["lane"], finish_lanes) + rank_on_lane] = finishes + 1
        return read_only(spans)

    @cached_property
    def skipped(self) -> frozenset[int]:
        """The tasks whose predicate was false."""
        return frozenset(self.events["task"][self.events["code"] == events.SKIP].tolist())

    def step_of(self, task: int, state: State) -> int:
        """Return the step at which a task reached this state, or NEVER."""
        return int(self.milestones[state - 1, task])

    def states_at(self, step: int) -> Array:
        """Return the State of every task at this step."""
        return np.asarray((self.milestones <= step).sum(axis=0))

    def time_at(self, step: int) -> float:
        """Return the time at this step."""
        return float(self.events["time"][min(step, len(self)) - 1]) if step and len(self) else 0.0

    def narrate(self, program: Program, step: int) -> str:
        """Return the sentence that describes this step's event."""
        code, task, lane, detail, _ = self.events[step - 1].item()
        sentence = events.TEMPLATES[int(code)].sentence
        return sentence.format(
            task=program.tasks[task].label if task != NONE else "",
            lane=self.lanes[lane] if lane != NONE else "",
            n=detail,
            other=program.tasks[detail].label if "{other}" in sentence else "",
            text=self.texts[detail].words if "{text}" in sentence else "",
        )

    def _on_lanes(self, codes: Sequence[int]) -> Array:
        at = np.flatnonzero(np.isin(self.events["code"], codes))
        return at[np.argsort(self.events["lane"][at], kind="stable")]


class EventLog:
    """Collects the events of a run that is in progress. `now` is the current time."""

    def __init__(self) -> None:
        self.now = 0.0
        self.packed = bytearray()
        self.texts: dict[Text, int] = {}

    @property
    def steps(self) -> int:
        return len(self.packed) // EVENT.itemsize

    def add(self, code: int, task: int = NONE, lane: int = NONE, detail: int = 0) -> None:
        """Add an event at the current time."""
        self.packed += _pack(code, task, lane, detail, self.now)

    def say(self, code: int, task: int, words: str, source: SourceLine | None, lane: int = NONE) -> None:
        """Add an event whose sentence includes these words."""
        self.add(code, task, lane, self.texts.setdefault(Text(words, source), len(self.texts)))
