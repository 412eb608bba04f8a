"""The recorded accesses of real kernels, to the rows of simpler_nb.json and back. No position in a row is trusted."""

from collections.abc import Callable
from itertools import pairwise

from simpler_nb.formats.saved.pipes import pipes_form, restored_patterns
from simpler_nb.formats.saved.schema import Edges, RaceRow, Recorded, StopRow, UsageRow
from simpler_nb.machine.block_races import BlockRace
from simpler_nb.machine.native import KernelStop
from simpler_nb.machine.observation import Observations
from simpler_nb.machine.usage import Usage, Where, line_of
from simpler_nb.program.geometry.spans import Spans
from simpler_nb.program.geometry.view import View
from simpler_nb.program.records import Program, SourceLine


def recorded_form(observed: Observations, source: Callable[[SourceLine | None], int | None]) -> Recorded:
    def line(where: Where) -> int | None:
        return source(line_of(where))

    def usage_row(usage: Usage) -> UsageRow:
        sets = (_edges(spans) for spans in (usage.read, usage.written, usage.added, usage.scalar))
        places = line(usage.read_at), line(usage.write_at), line(usage.beyond_at)
        return UsageRow(*sets, usage.beyond.edges.tolist(), places)  # type: ignore[call-arg, arg-type]

    numbers: dict[Usage, int] = {}
    tasks = [
        (task, [numbers.setdefault(each, len(numbers)) for each in usages]) for task, usages in observed.usage.items()
    ]
    races = [
        RaceRow(
            race.task,
            race.arg,
            race.how,
            race.blocks,
            race.elements.edges.tolist(),
            (line(race.places[0]), line(race.places[1])),
        )
        for race in (*observed.block_races, *observed.shared_lines)
        if race.places and race.blocks and race.how != "order" and isinstance(race.elements, Spans)
    ]
    harmful = [use for use in observed.poison_matters if use[0] in observed.usage]
    stop_row = None
    if isinstance(stop := observed.failure, KernelStop):
        access = (stop.access.offset, stop.access.shape, stop.access.strides) if stop.access else None
        stop_row = StopRow(
            stop.task, stop.kind, str(stop), stop.does, stop.printed, source(stop.source), stop.arg, access
        )
    signalling, at_once = sorted(observed.signalling), list(observed.at_once.items())
    pipes = pipes_form(observed.patterns, source)
    return Recorded(list(map(usage_row, numbers)), tasks, harmful, races, signalling, stop_row, at_once, pipes)


def restored(recorded: Recorded, program: Program, source: Callable[[int | None], SourceLine | None]) -> Observations:
    """Raises LookupError or ValueError where the rows do not fit the Program."""
    observed = Observations()
    for task, numbers in recorded.tasks:
        rows = [recorded.usages[number] for number in numbers]
        usages = []
        for arg, row in zip(program.tasks[task].args, rows, strict=True):
            read, written, added, scalar = (
                None if edges is None else _spans(edges, program, arg.view)
                for edges in (row.read, row.written, row.added, row.scalar)
            )
            beyond = _spans(row.beyond, program, arg.view)
            usages.append(Usage(read, written, added, scalar, beyond, *map(source, row.sources)))
        observed.add_usage(program.tasks[task], tuple(usages))
    observed.poison_matters = {use: 0.0 for use in recorded.harmful_reads if program.view_of(*use)}
    observed.signalling = {program.tasks[task].index for task in recorded.signalling}
    observed.at_once = {program.tasks[task].index: blocks for task, blocks in recorded.at_once}
    for race in recorded.races:
        spans = _spans(race.spans, program, program.view_of(race.task, race.arg))
        found = BlockRace(
            race.task, race.arg, race.how, race.blocks, spans, (source(race.sources[0]), source(race.sources[1]))
        )
        (observed.shared_lines if race.how == "line" else observed.block_races).append(found)
    if recorded.pipes:
        observed.patterns = restored_patterns(recorded.pipes, program, source)
    if row_of_stop := recorded.stop:
        observed.failure = _stop(row_of_stop, program, source(row_of_stop.source))
    return observed


def _stop(row: StopRow, program: Program, source: SourceLine | None) -> KernelStop:
    stop = KernelStop(row.message, program.tasks[row.task].index)
    stop.kind, stop.does, stop.printed, stop.source = row.kind, row.does, row.printed, source
    if row.arg >= 0:
        stop.arg, view = row.arg, program.view_of(row.task, row.arg)
        if row.access and 0 < len(row.access[1]) == len(row.access[2]):
            stop.access = View(view.buffer, *row.access, view.dtype)
    return stop


def _edges(spans: Spans | None) -> Edges:
    return None if spans is None else list(spans.edges.tolist())


def _spans(edges: list[int], program: Program, view: View | None) -> Spans:
    nbytes = program.buffers[view.buffer].nbytes if view else 0
    if len(edges) % 2 or not all(low < high for low, high in pairwise([-1, *edges, nbytes + 1])):
        raise ValueError("a recorded access does not fit its buffer")
    return Spans(edges)
