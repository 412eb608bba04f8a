"""What kernels really read and write, found by watching the reference run."""

from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from simpler_nb.machine.block_races import BlockRace, block_races
from simpler_nb.machine.calls import call_kernel, wrote_input
from simpler_nb.machine.executor import Executor
from simpler_nb.machine.patterns import CallPatterns
from simpler_nb.machine.probes import Call, Replay
from simpler_nb.machine.together import reconsider
from simpler_nb.machine.usage import Usage, parts_of, within
from simpler_nb.machine.watching import Touch
from simpler_nb.program.dtypes import Array, Mask, bits, read_only
from simpler_nb.program.errors import KernelFailure
from simpler_nb.program.geometry.elements import PackedMask, project
from simpler_nb.program.geometry.spans import NO_SPANS, Spans
from simpler_nb.program.geometry.view import View
from simpler_nb.program.kernel import Kernel
from simpler_nb.program.records import Program, Tag, TaskRecord, Use


@dataclass
class Observations:
    """`touched` holds recorded accesses, for some of the arguments that their kernel uses only a part of.

    `usage` has the tasks of real kernels, all of whose accesses are recorded.
    """

    ran: set[int] = field(default_factory=set)
    partial_writes: dict[Use, PackedMask | Spans] = field(default_factory=dict)
    input_writes: set[Use] = field(default_factory=set)
    touched: dict[Use, list[Touch]] = field(default_factory=dict)
    poison_matters: dict[Use, float] = field(default_factory=dict)  # with a number that gives other results
    block_races: list[BlockRace] = field(default_factory=list)
    blocks_unseen: set[int] = field(default_factory=set)  # tasks in which a race between calls could have hidden
    usage: dict[int, tuple[Usage, ...]] = field(default_factory=dict)
    signalling: set[int] = field(default_factory=set)  # tasks whose calls share bytes, but order that themselves
    shared_lines: list[BlockRace] = field(default_factory=list)
    at_once: dict[int, int] = field(default_factory=dict)  # blocks that must run together, where they wait for others
    patterns: CallPatterns = field(default_factory=CallPatterns)
    failure: KernelFailure | None = None

    def add_usage(self, task: TaskRecord, usages: tuple[Usage, ...]) -> None:
        self.ran.add(task.index)
        self.usage[task.index] = usages
        for position, (arg, usage) in enumerate(zip(task.args, usages, strict=True)):
            key, view = (task.index, position), arg.view
            assert view is not None
            if arg.tag is Tag.INPUT and usage.written != NO_SPANS:
                others = (
                    o.view for o in task.args if o.tag is not Tag.INPUT and o.view and o.view.buffer == view.buffer
                )
                if within(usage.written, view) - Spans.union(map(Spans.of, others)):
                    self.input_writes.add(key)
            if usage.written is not None and (arg.tag is not Tag.INPUT or key in self.input_writes):
                self.partial_writes[key] = usage.written
            if (parts := parts_of(usage, view)) != [(view, arg.tag is not Tag.INPUT)]:
                self.touched[key] = parts

    def written(self, task: TaskRecord, position: int) -> Mask | None:
        """The elements that the task wrote through an argument; None for all. For a task not seen, as declared."""
        arg, key = task.args[position], (task.index, position)
        assert arg.view is not None
        if key in self.partial_writes:
            return self.partial_writes[key].over(arg.view)
        wrote = arg.tag.writes or (task.index in self.ran and (arg.tag is Tag.NO_DEP or key in self.input_writes))
        return None if wrote else np.zeros(arg.view.shape, bool)

    def beyond(self, program: Program) -> dict[Use, list[View]]:
        """What real kernels read outside their views."""
        return {
            (task, position): usage.beyond.as_views(program.view_of(task, position))
            for task, usages in self.usage.items()
            for position, usage in enumerate(usages)
            if usage.beyond
        }

    def undeclared(self, program: Program) -> dict[Use, bool]:
        """The accesses that tags hide, each with whether it writes. A NoDep argument is read unless seen untouched."""
        found = dict.fromkeys(self.input_writes, True)
        for task in (program.tasks[index] for index in self.ran):
            for position, arg in enumerate(task.args):
                if arg.tag is Tag.NO_DEP and self.touched.get((task.index, position)) != []:
                    mask = self.written(task, position)
                    found[task.index, position] = mask is None or bool(mask.any())
        return found


class Observer(Executor):
    """Makes a task's calls together when it completes, and then experiments on them."""

    def __init__(self, program: Program) -> None:
        super().__init__(program.tasks, program.buffers)
        self.observations = Observations(at_once=self.at_once)
        self._calls: list[Call] = []

    def call(self, task: TaskRecord, kernel: Kernel, block: int, lane: int) -> None:
        self._calls.append((kernel, block, lane))

    def complete(self, task: TaskRecord) -> None:
        calls, self._calls, seen = self._calls, [], self.observations
        results = self.memory.arrays(task.args)
        if self.calls_wait(task):  # no experiment could repeat them
            self._call_together(task, results)
            seen.ran.add(task.index)
            seen.signalling.add(task.index)
            return
        replay = self._perform(task, calls, results)
        written = replay.written(results)
        partial = [position for position, mask in written.items() if not mask.all()]
        seen.ran.add(task.index)
        seen.partial_writes |= {(task.index, position): PackedMask.of(written[position]) for position in partial}
        seen.poison_matters |= {(task.index, at): number for at, number in replay.poison_used(results, written).items()}
        touches = (
            replay.touches(partial if len(calls) == 1 else written, results) if partial or len(calls) > 1 else None
        )
        for position in partial if touches else ():
            parts = {part: None for of_call in touches or () for part in of_call[position]}
            if parts or task.args[position].tag is Tag.NO_DEP:  # else it only had no need this time
                seen.touched[task.index, position] = list(parts)
        if len(calls) > 1:
            races, complete = block_races(replay, results, touches, self._buffers)
            seen.block_races += races
            seen.blocks_unseen |= set() if complete or races else {task.index}

    def _perform(self, task: TaskRecord, calls: list[Call], arrays: list[Array]) -> Replay:
        """Call the kernels on the run's own memory. An Input that one writes is noted, and counts as writable."""
        views = [arg.view for arg in task.args if arg.view is not None]
        declared = [position for position, array in enumerate(arrays) if array.flags.writeable]
        replay = Replay(task, calls, views, [read_only(array.copy()) for array in arrays], declared)
        try:
            for kernel, block, lane in calls:
                call_kernel(task, kernel, arrays, block, lane)
            inputs = [at for at in range(len(views)) if at not in declared and _changed_itself(replay, at, arrays[at])]
        except KernelFailure as error:
            if not wrote_input(error.__cause__):
                reconsider(task, error)
                raise
            inputs = replay.written_inputs()
            for position in (*declared, *inputs):
                arrays[position] = self.memory.array(views[position], writable=True)
                arrays[position][...] = replay.before[position]
            for kernel, block, lane in calls:
                call_kernel(task, kernel, arrays, block, lane)
        self.observations.input_writes.update((task.index, position) for position in inputs)
        return replace(replay, writable=[*declared, *inputs])


def _changed_itself(replay: Replay, position: int, now: Array) -> bool:
    """Some of numpy, such as `np.add.at`, ignores the read-only flag. A change through another argument is declared."""
    changed, view = bits(now) != bits(replay.before[position]), replay.views[position]
    for other in replay.writable if changed.any() else ():
        if replay.views[other].buffer == view.buffer:
            changed &= ~project(replay.views[other], None, view)
    return bool(changed.any())
