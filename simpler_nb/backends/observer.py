"""Learns what numpy kernels really read and write, by experiments during the reference run."""

from collections.abc import Sequence

from msgspec.structs import replace

from simpler_nb.backends.block_races import CallAccesses, find_block_races
from simpler_nb.backends.executor import Executor
from simpler_nb.backends.numpy.caller import Caller
from simpler_nb.backends.numpy.calls import wrote_input
from simpler_nb.backends.numpy.probes import Call, CallRepeater
from simpler_nb.model.accesses import Accesses, ArgumentAccess, BlockRace, HowKnown, Part
from simpler_nb.model.dtypes import Array, bits, read_only
from simpler_nb.model.errors import KernelFailure
from simpler_nb.model.geometry.elements import project
from simpler_nb.model.geometry.spans import NO_SPANS, Spans
from simpler_nb.model.instructions import InstructionTraces
from simpler_nb.model.kernel import Kernel
from simpler_nb.model.program import Program, Tag, TaskRecord, Use

_PartsOfCalls = list[dict[int, list[Part]]]  # for each call, by the argument's position


class Observer(Executor):
    """An executor that finds out what each task reads and writes.

    It delays a task's calls until the task completes, makes them all, and then experiments on them.
    """

    def __init__(self, program: Program, caller: Caller) -> None:
        super().__init__(program.tasks, program.buffers, caller)
        self._program = program
        self._calls: list[Call] = []
        self._ran: dict[int, HowKnown] = {}
        self._arguments: dict[Use, ArgumentAccess] = {}
        self._poison_matters: dict[Use, float] = {}
        self._block_races: list[BlockRace] = []
        self._blocks_unseen: set[int] = set()
        self._signalling: set[int] = set()
        self._call_traces = InstructionTraces()

    def accesses(self, failure: KernelFailure | None) -> Accesses:
        """Return everything that was observed. Call this after the run."""
        return Accesses(
            self._program,
            ran=self._ran,
            arguments=self._arguments,
            poison_matters=self._poison_matters,
            block_races=tuple(self._block_races),
            blocks_unseen=frozenset(self._blocks_unseen),
            signalling=frozenset(self._signalling),
            at_once=self.at_once,
            call_traces=self._call_traces,
            failure=failure,
        )

    def call(self, task: TaskRecord, kernel: Kernel, block: int, sub_block: int) -> None:
        """Remember a call, which `complete` will make."""
        self._calls.append((kernel, block, sub_block))

    def complete(self, task: TaskRecord) -> None:
        """Make the task's calls, and record what they read and write."""
        calls, self._calls = self._calls, []
        results = self.memory.arrays(task.args)
        self._ran[task.index] = "probed"
        if self.caller.waits(task):  # no experiment could repeat them
            self._call_together(task, results)
            self._signalling.add(task.index)
            return
        experiment = self._perform(task, calls, results)
        written = experiment.written(results)
        for position, number in experiment.poison_used(results, written).items():
            self._poison_matters[task.index, position] = number

        partial = [position for position, mask in written.items() if not mask.all()]
        to_watch = list(written) if len(calls) > 1 else partial
        parts = experiment.touches(to_watch, results) if partial or len(calls) > 1 else None
        for position, mask in written.items():
            if position in partial:
                access = ArgumentAccess("probed", None, Spans.of_mask(experiment.views[position], mask))
                asked_for = [part for of_call in parts or () for part in of_call[position]]
                # If the kernel never indexed a declared argument, it may still use that argument with other inputs.
                if asked_for or (parts and task.args[position].tag is Tag.NO_DEP):
                    access = replace(_watched(asked_for), written=access.written)
                self._arguments[task.index, position] = access
            elif task.args[position].tag is Tag.INPUT:
                self._arguments[task.index, position] = ArgumentAccess("probed", None, None)
        if len(calls) > 1:
            self._look_for_block_races(experiment, results, parts)

    def _look_for_block_races(
        self, experiment: CallRepeater, results: Sequence[Array], parts: _PartsOfCalls | None
    ) -> None:
        """Record the races between a task's calls.

        A race can be ruled out only if every access to a writable buffer was watched. Otherwise the task is recorded as
        not checked.
        """
        task, views = experiment.task.index, experiment.views
        writable = {views[position].buffer for position in experiment.writable}
        all_watched = not any(view.buffer in writable for at, view in enumerate(views) if at not in experiment.writable)
        if (
            parts is not None
            and all_watched
            and not find_block_races(task, views, _possible_accesses(experiment, parts))
        ):
            return
        races = find_block_races(task, views, _actual_accesses(experiment, parts))
        races = [race for race in races if race.how == "write"] or _order_matters(experiment, results) or races
        self._block_races += races
        if not races and (parts is None or not all_watched):
            self._blocks_unseen.add(task)

    def _perform(self, task: TaskRecord, calls: list[Call], arrays: list[Array]) -> CallRepeater:
        """Call the kernels on the run's own memory, and return a CallRepeater that can repeat the calls.

        An Input that a kernel writes is listed as writable in the CallRepeater.
        """
        views = [arg.view for arg in task.args if arg.view is not None]
        declared = [position for position, array in enumerate(arrays) if array.flags.writeable]
        experiment = CallRepeater(
            self.caller, task, calls, views, [read_only(array.copy()) for array in arrays], declared
        )
        try:
            for kernel, block, sub_block in calls:
                self.caller.call(task, kernel, arrays, block, sub_block)
            inputs = [
                at for at in range(len(views)) if at not in declared and _changed_itself(experiment, at, arrays[at])
            ]
        except KernelFailure as error:
            if not wrote_input(error.__cause__):
                raise
            inputs = experiment.written_inputs()
            for position in (*declared, *inputs):
                arrays[position] = self.memory.array(views[position], writable=True)
                arrays[position][...] = experiment.before[position]
            for kernel, block, sub_block in calls:
                self.caller.call(task, kernel, arrays, block, sub_block)
        return replace(experiment, writable=[*declared, *inputs])


def _changed_itself(experiment: CallRepeater, position: int, now: Array) -> bool:
    """Return whether a read-only argument changed, other than through an overlapping writable argument.

    This can happen because some numpy functions, such as `np.add.at`, ignore the read-only flag.
    """
    changed, view = bits(now) != bits(experiment.before[position]), experiment.views[position]
    if not changed.any():
        return False
    for other in experiment.writable:
        if experiment.views[other].buffer == view.buffer:
            changed &= ~project(experiment.views[other], None, view)
    return bool(changed.any())


def _watched(parts: Sequence[Part]) -> ArgumentAccess:
    read = Spans.union(Spans.of(view) for view, writable in parts if not writable)
    lent = Spans.union(Spans.of(view) for view, writable in parts if writable)
    return ArgumentAccess("watched", read, NO_SPANS, lent=lent)


def _possible_accesses(experiment: CallRepeater, parts: _PartsOfCalls) -> list[CallAccesses]:
    """Return the most that each call can have accessed, by assuming that it wrote every slice that it took."""
    calls = []
    for (_, block, _), of_call in zip(experiment.calls, parts, strict=True):
        watched = {position: _watched(asked_for) for position, asked_for in of_call.items()}
        calls.append(CallAccesses(block, {at: replace(each, written=each.lent) for at, each in watched.items()}))
    return calls


def _actual_accesses(experiment: CallRepeater, parts: _PartsOfCalls | None) -> list[CallAccesses]:
    """Find what each call really writes, by making the calls one at a time. Whatever it indexes counts as read."""
    calls, state = [], experiment.before
    for number, call in enumerate(experiment.calls):
        step = replace(experiment, calls=[call], before=state)
        state = step.run() or state
        arguments = {}
        for position, mask in step.written(state).items():
            read = Spans.union(Spans.of(view) for view, _ in parts[number][position]) if parts else NO_SPANS
            arguments[position] = ArgumentAccess("probed", read, Spans.of_mask(experiment.views[position], mask))
        calls.append(CallAccesses(call[1], arguments))
    return calls


def _order_matters(experiment: CallRepeater, results: Sequence[Array]) -> list[BlockRace]:
    """Return a race for each argument that ends up different when the calls are made in reverse order."""
    forwards, backwards = experiment.run(), replace(experiment, calls=experiment.calls[::-1]).run()
    if forwards is None or any((bits(forwards[at]) != bits(results[at])).any() for at in experiment.writable):
        return []  # the kernel is not deterministic
    differing = {at: bits((backwards or experiment.before)[at]) != bits(results[at]) for at in experiment.writable}
    return [
        BlockRace(experiment.task.index, position, "order", None, Spans.of_mask(experiment.views[position], mask))
        for position, mask in differing.items()
        if mask.any()
    ]
