"""Works out why a run is slow and what would help.

The card, the pane, the text and the JSON all show this one record.
"""

from collections.abc import Iterator
from functools import cached_property

from msgspec import Struct

from simpler_nb.analysis.findings.buffer_names import BufferNames
from simpler_nb.analysis.rules.false_edges import false_edges_by_key
from simpler_nb.analysis.timing.chain import PARTS, TimeUse, between_blocks, chain_of, charged_to_rings, stretches_of
from simpler_nb.analysis.timing.suggestions import MOST_EDGE_GROUPS, FalseEdges, Suggestion, suggestions
from simpler_nb.analysis.timing.usage import CoreUse, by_kernel, core_use
from simpler_nb.analysis.timing.waits import waited_for
from simpler_nb.analysis.timing.what_if import UNREPEATABLE, Change, TimingModel
from simpler_nb.analysis.values.writers import Writers
from simpler_nb.backends.backend import Backend
from simpler_nb.simulator.execution import Execution
from simpler_nb.support.text import count

SIMULATOR = "If these times come from the simulator, they measure threads on a CPU, and do not predict times on an NPU."


class Gap(Struct, frozen=True):
    """The time that one kernel, or one kind of wait, takes on the critical chain in each of two runs."""

    what: str
    is_kernel: bool
    here: float
    there: float


class TimingRecord:
    """The timing of a run, or the modelled timing of the run after a `change`.

    `lost_to_rings` is the time that larger rings would save.
    """

    def __init__(self, timing_model: TimingModel, backend: Backend | None, change: Change | None = None) -> None:
        self.timing_model, self.backend, self.change = timing_model, backend, change
        self.timeline = timeline = timing_model.recorded if change is None else timing_model.timeline(change)
        self.chain = chain_of(timeline)
        self.stretches, self.lost_to_rings = stretches_of(timeline, self.chain), 0.0
        if timeline.blocked and timing_model.reschedules:
            ample = timing_model.timeline((change or Change()).then(Change(ample_rings=True)))
            self.lost_to_rings = max(timeline.makespan - ample.makespan, 0)
            self.stretches = charged_to_rings(self.stretches, self.lost_to_rings)
        self.by_kernel = by_kernel(timeline, self.stretches, timing_model.execution.counters if change is None else {})
        self.between_blocks = between_blocks(timeline, self.stretches)
        self.measured = timeline.real and change is None
        self.breakdown: dict[TimeUse, float] = dict.fromkeys(PARTS, 0.0)
        for stretch in self.stretches:
            self.breakdown[stretch.part] += stretch.end - stretch.start

    @cached_property
    def waited_for(self) -> list[tuple[int, float]]:
        """Each chip with the time that other chips waited for its signals, longest first."""
        return waited_for(self.timeline.program, self.timeline.waits)

    @cached_property
    def core_use(self) -> list[CoreUse]:
        return core_use(self.timeline)

    @cached_property
    def suggestions(self) -> list[Suggestion]:
        """The changes that were tried, with the largest saving first."""
        if not self.timeline.program.known.edges or (self.timeline.waits and not self.timing_model.reschedules):
            return []
        parts = self.timeline, self.stretches, self.by_kernel, self._false_edges
        return suggestions(self.timing_model, self.change, *parts)

    @cached_property
    def model_notes(self) -> list[str]:
        """Sentences on what the modelled savings leave out."""
        if not self.timeline.program.known.edges:
            return ["Without deps.json, the effect of a change cannot be predicted."]
        if self.timeline.waits and not self.timing_model.reschedules:
            return [UNREPEATABLE]
        kept = (
            "The model keeps each call's overhead and each submit's time, so it cannot predict a faster orchestrator."
        )
        unpriced = len(self._false_edges) - MOST_EDGE_GROUPS
        edges = f"The cost of {count(unpriced, 'more group')} of false edges was not estimated."
        notes = [] if self.timing_model.reschedules else [kept]
        return [*notes, edges] if unpriced > 0 else notes

    @cached_property
    def notes(self) -> list[str]:
        return list(self._notes())

    def gaps(self, other: "TimingRecord") -> list[Gap]:
        """List the differences from another run, largest first. They add up to the difference in total time."""
        if self.timeline.real != other.timeline.real:
            raise ValueError("One of these runs has measured microseconds and the other modelled ticks.")
        found = [Gap(part, False, self.breakdown[part], other.breakdown[part]) for part in PARTS[1:]]
        for name in self.by_kernel | other.by_kernel:
            found.append(Gap(name, True, self._on_chain(name), other._on_chain(name)))
        return sorted((gap for gap in found if gap.here or gap.there), key=lambda gap: -abs(gap.here - gap.there))

    def _on_chain(self, name: str) -> float:
        return self.by_kernel[name].share * self.timeline.makespan if name in self.by_kernel else 0.0

    @cached_property
    def _false_edges(self) -> list[FalseEdges]:
        """The groups of false edges. The group that delays the most tasks of the chain comes first."""
        execution = self.timing_model.execution
        program, accesses = execution.program, Writers(execution, self.backend).accesses
        on_chain, groups = {link.task for link in self.chain}, []
        for edges in false_edges_by_key(program, accesses, BufferNames(program)).values():
            first = next(iter(edges.values()))
            groups.append(FalseEdges(program.buffer_name(program.view_of(first.succ, first.arg).buffer), list(edges)))
        return sorted(groups, key=lambda group: -sum(succ in on_chain for _, succ in group.pairs))

    def _notes(self) -> Iterator[str]:
        execution, timeline = self.timing_model.execution, self.timeline
        program, first = timeline.program, timeline.intervals[0]
        if execution.failure:
            yield "The run did not finish. These times cover only the kernel calls that finished."
        if not program.known.edges:
            yield (
                "Without deps.json, the chain only follows tasks that shared a core, and the reasons for its waits "
                "are not known."
            )
        elif timeline.submitted is None:
            yield (
                "Submit times were not recorded, so time in the orchestrator counts as time in the scheduler. "
                "Swimlane level 4 records them."
            )
        skipped = execution.trace.skipped
        untimed = sum(
            t.runs_kernel and first[t.index] == float("inf") and t.index not in skipped for t in program.tasks
        )
        if untimed and not execution.failure:
            yield (
                f"There are no times for {count(untimed, 'task')}. "
                "A predicate may have skipped them, or the records were lost."
            )
        if execution.counters and not any(value for row in execution.counters.values() for value in row.values()):
            yield "Every counter in pmu.csv is 0, as on a simulator."
        if timeline.real:
            yield SIMULATOR
        elif all(kernel.cost == 1 for kernel in program.func_ids):
            yield (
                "Each kernel call counts as one tick. "
                "For more realistic times, give the kernels a cost=, or open a capture that has timing."
            )


def timing_of(execution: Execution, backend: Backend | None) -> TimingRecord:
    """Return the timing of a run. The backend gives the accesses and the signals of its kernels."""
    return TimingRecord(TimingModel(execution, lambda: Writers(execution, backend).accesses.signals), backend)
