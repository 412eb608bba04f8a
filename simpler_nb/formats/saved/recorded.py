"""Converts the recorded accesses of C++ kernels to and from the rows of simpler_nb.json, checking every index."""

from collections.abc import Callable
from itertools import pairwise

from msgspec.structs import astuple, replace

from simpler_nb.backends.native.interface import KernelStop
from simpler_nb.formats.saved.schema import InstructionTraceRow, Pipes, RaceRow, Recorded, StepRow, StopRow, UsageRow
from simpler_nb.formats.saved.signals import restored_signals, signals_form
from simpler_nb.model.accesses import Accesses, ArgumentAccess, BlockRace, Where, line_of
from simpler_nb.model.errors import KernelFailure
from simpler_nb.model.geometry.spans import Spans
from simpler_nb.model.geometry.view import View
from simpler_nb.model.instructions import MOST_STEPS_KEPT, InstructionTrace, InstructionTraces, Step, TileUse
from simpler_nb.model.program import Program, SourceLine
from simpler_nb.model.signals import Signals
from simpler_nb.simulator.pauses import deadlock_of
from simpler_nb.targets.chips import PIPES

_LARGEST_TILE, _FARTHEST = 1 << 22, 1 << 62


def recorded_form(accesses: Accesses, source: Callable[[SourceLine | None], int | None]) -> Recorded:
    """Convert the accesses of C++ kernels to rows. `source` returns the number under which a line is saved."""

    def line(where: Where) -> int | None:
        return source(line_of(where))

    def usage_row(usage: ArgumentAccess) -> UsageRow:
        parts = usage.read, usage.written, usage.added, usage.scalar
        sets = (None if spans is None else spans.edges.tolist() for spans in parts)
        places = line(usage.read_at), line(usage.write_at), line(usage.beyond_at)
        cached = usage.cached.edges.tolist(), line(usage.cached_at)
        return UsageRow(*sets, usage.beyond.edges.tolist(), places, *cached)  # type: ignore[call-arg, arg-type]

    numbers: dict[ArgumentAccess, int] = {}
    tasks: dict[int, list[int]] = {task: [] for task in accesses.ran if accesses.is_recorded(task)}
    for (task, _), access in accesses.recorded.items():
        tasks[task].append(numbers.setdefault(access, len(numbers)))
    races = [
        RaceRow(
            race.task,
            race.arg,
            race.how,
            race.blocks,
            race.elements.edges.tolist(),
            (line(race.places[0]), line(race.places[1])),
        )
        for race in accesses.block_races
        if race.task in tasks and race.blocks and race.how != "order"
    ]
    harmful = [use for use in accesses.poison_matters if use[0] in tasks]
    stop_row = None
    if isinstance(stop := accesses.failure, KernelStop):
        reached = (stop.access.offset, stop.access.shape, stop.access.strides) if stop.access else None
        stop_row = StopRow(
            stop.task, stop.kind, str(stop), stop.does, stop.printed, source(stop.source), stop.arg, reached
        )
    signalling, at_once = sorted(accesses.signalling), list(accesses.at_once.items())
    pipes = pipes_form(accesses.call_traces, source)
    signals = signals_form(accesses.signals, {each: at for at, each in enumerate(accesses.call_traces.calls)}, source)
    usages = list(map(usage_row, numbers))
    return Recorded(usages, list(tasks.items()), harmful, races, signalling, stop_row, at_once, pipes, signals)


def restored(recorded: Recorded, program: Program, source: Callable[[int | None], SourceLine | None]) -> Accesses:
    """Rebuild the accesses from their rows. Raise LookupError or ValueError if the rows do not fit the Program."""
    arguments = {}
    for task, numbers in recorded.tasks:
        for position, (arg, number) in enumerate(zip(program.tasks[task].args, numbers, strict=True)):
            row = recorded.usages[number]
            read, written, added, scalar = (
                None if edges is None else _spans(edges, program, arg.view)
                for edges in (row.read, row.written, row.added, row.scalar)
            )
            read_at, write_at, beyond_at = map(source, row.sources)
            beyond = _spans(row.beyond, program, program.view_of(task, position))
            access = ArgumentAccess("recorded", read, written, added, scalar, beyond, read_at, write_at, beyond_at)
            cached, cached_at = _spans(row.cached, program, arg.view), source(row.cached_source)
            arguments[program.tasks[task].index, position] = replace(access, cached=cached, cached_at=cached_at)
    races = []
    for race in recorded.races:
        spans = _spans(race.spans, program, program.view_of(race.task, race.arg))
        places = source(race.sources[0]), source(race.sources[1])
        races.append(BlockRace(race.task, race.arg, race.how, race.blocks, spans, places))
    call_traces, listed = (
        restored_traces(recorded.pipes, program, source) if recorded.pipes else (InstructionTraces(), [])
    )
    signals = restored_signals(recorded.signals, program, listed, source) if recorded.signals else Signals()
    failure: KernelFailure | None = (
        _stop(recorded.stop, program, source(recorded.stop.source)) if recorded.stop else None
    )
    if signals.standstill:
        failure = deadlock_of(program, signals.standstill.waits)
    return Accesses(
        program,
        ran={program.tasks[task].index: "recorded" for task, _ in recorded.tasks},
        arguments=arguments,
        poison_matters={use: 0.0 for use in recorded.harmful_reads if program.view_of(*use)},
        block_races=tuple(races),
        signalling=frozenset(program.tasks[task].index for task in recorded.signalling),
        at_once={program.tasks[task].index: blocks for task, blocks in recorded.at_once},
        call_traces=call_traces,
        failure=failure,
        signals=signals,
    )


def _stop(row: StopRow, program: Program, source: SourceLine | None) -> KernelStop:
    stop = KernelStop(row.message, program.tasks[row.task].index)
    stop.kind, stop.does, stop.printed, stop.source = row.kind, row.does, row.printed, source
    if row.arg >= 0:
        stop.arg, view = row.arg, program.view_of(row.task, row.arg)
        if row.access and 0 < len(row.access[1]) == len(row.access[2]):
            stop.access = View(view.buffer, *row.access, view.dtype)
    return stop


def _spans(edges: list[int], program: Program, view: View | None) -> Spans:
    nbytes = program.buffers[view.buffer].nbytes if view else 0
    if len(edges) % 2 or not all(low < high for low, high in pairwise([-1, *edges, nbytes + 1])):
        raise ValueError("a recorded access does not fit its buffer")
    return Spans(edges)


def pipes_form(call_traces: InstructionTraces, source: Callable[[SourceLine | None], int | None]) -> Pipes:
    """Convert the instruction traces of C++ kernels to rows. Equal steps are stored once."""
    steps: dict[Step, int] = {}
    rows = [
        InstructionTraceRow(
            call_trace.kernel,
            "a5" if call_trace.chip == "a5" else "a2a3",
            [steps.setdefault(step, len(steps)) for step in call_trace.steps],
            call_trace.whole,
            call_trace.unknown,
            call_trace.excerpts,
            calls,
            [(tile, source(line)) for tile, line in call_trace.placed_at.items()] if call_trace.is_detailed else None,
            call_trace.branches,
        )
        for call_trace, calls in call_traces.calls.items()
    ]
    numbers = {call_trace: number for number, call_trace in enumerate(call_traces.calls)}
    tasks = [(task, [numbers[call_trace] for call_trace in own]) for task, own in call_traces.of_task.items()]
    step_rows = [StepRow(step.kind, step.name, step.pipe, source(step.source), *astuple(step)[4:]) for step in steps]
    return Pipes(step_rows, rows, tasks, list(call_traces.dropped), call_traces.garbage)


def restored_traces(
    pipes: Pipes, program: Program, source: Callable[[int | None], SourceLine | None]
) -> tuple[InstructionTraces, list[InstructionTrace]]:
    """Rebuild the instruction traces, and list them too. Raise LookupError or ValueError if they are inconsistent."""
    if sum(len(row.steps) for row in pipes.patterns) > MOST_STEPS_KEPT:
        raise ValueError(f"its kernels have over {MOST_STEPS_KEPT:,} steps")
    steps = [_step(row, source(row.source)) for row in pipes.steps]
    call_traces = [_call_trace(row, steps, source) for row in pipes.patterns]
    restored = InstructionTraces(dropped=dict.fromkeys(pipes.dropped), garbage=pipes.garbage)
    restored.of_task = {
        program.tasks[task].index: tuple(call_traces[n] for n in own) for task, own in pipes.tasks if own
    }
    used = restored.first_tasks()
    restored.calls.update(
        {each: row.calls for each, row in zip(call_traces, pipes.patterns, strict=True) if each in used}
    )
    return restored, call_traces


def _step(row: StepRow, source: SourceLine | None) -> Step:
    on_a_pipe = row.pipe in PIPES or (row.kind, row.pipe) == ("barrier", "ALL")
    if not on_a_pipe or (row.channel is None) == (row.kind in ("set", "wait")):
        raise ValueError("a step has no pipe or no flag")
    if row.kind != "work" and (row.tiles or row.follows or row.stores):
        raise ValueError("a flag touches memory")
    if not all(
        0 < t.width <= t.pitch <= t.rows * t.pitch <= _LARGEST_TILE and abs(t.start) < _FARTHEST for t in row.tiles
    ):
        raise ValueError("a tile has an impossible size")
    if not all(map(_fits_its_layout, row.tiles)):
        raise ValueError("a tile has an impossible layout")
    return Step(row.kind, row.name, row.pipe, source, *astuple(row)[4:])


def _fits_its_layout(tile: TileUse) -> bool:
    if (its := tile.layout) is None:
        return True
    if min(its.rows, its.columns, its.inner_rows, its.inner_columns) < 1 or its.itemsize not in (1, 2, 4, 8):
        return False
    is_boxed = its.rows % its.inner_rows == its.columns % its.inner_columns == 0 and its.inner_row_major in (0, 1)
    return is_boxed and its.rows * its.columns * its.itemsize <= tile.nbytes


def _call_trace(
    row: InstructionTraceRow, steps: list[Step], source: Callable[[int | None], SourceLine | None]
) -> InstructionTrace:
    own = tuple(steps[number] for number in row.steps)
    links = [(earlier, position) for position, step in enumerate(own) for earlier, _, _ in step.follows]
    links += [(step.shares_line, position) for position, step in enumerate(own) if step.shares_line is not None]
    if not all(earlier < position and own[earlier].kind == "work" for earlier, position in links):
        raise ValueError("a step follows no earlier instruction")
    placed_at = {tile: line for tile, number in row.placed_at or () if (line := source(number))}
    details = placed_at, row.branches, row.placed_at is not None
    return InstructionTrace(row.kernel, row.chip, own, row.whole, row.unknown, row.excerpts, "C++", *details)
