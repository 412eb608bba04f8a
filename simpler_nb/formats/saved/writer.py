"""Converts a run to the rows of simpler_nb.json."""

from collections.abc import Iterator
from typing import Literal

from msgspec.structs import astuple, replace

from simpler_nb.formats.saved.recorded import recorded_form
from simpler_nb.formats.saved.schema import (
    FORMAT,
    VERSIONS,
    BufferRow,
    DispatchRow,
    GraphPartRow,
    HostRow,
    Saved,
    SavedTask,
    ViewRow,
)
from simpler_nb.model import events
from simpler_nb.model.dtypes import UPSTREAM_NAME
from simpler_nb.model.geometry.view import View
from simpler_nb.model.program import Op, Program, Scope, ScopeEnd, SourceLine, TaskRecord
from simpler_nb.model.source_text import by_file, unchanged_text
from simpler_nb.simulator.execution import Execution
from simpler_nb.targets.target import DEFAULT_TARGET

MAX_INITIAL_BYTES = 16 << 20
MAX_LISTING_CHARACTERS = 4 << 20


def saved_form(execution: Execution) -> Saved:
    """Return the contents of simpler_nb.json for this run."""
    program, trace, failure = execution.program, execution.trace, execution.failure
    sources: dict[SourceLine, int] = {}
    kernels = {kernel: number for number, kernel in enumerate(program.func_ids)}
    hosts = {op: number for number, op in enumerate(program.host_accesses.values())}

    def source(line: SourceLine | None) -> int | None:
        return None if line is None else number_of(line)

    def number_of(line: SourceLine) -> int:
        for frame in (*line.generated, line):
            sources.setdefault(frame, len(sources))
        return sources[line]

    def view_row(view: View) -> ViewRow:
        own_dtype = "" if view.dtype == program.buffers[view.buffer].dtype else UPSTREAM_NAME[view.dtype]
        return ViewRow(view.buffer, view.offset, view.shape, view.strides, own_dtype)

    def task_row(task: TaskRecord) -> SavedTask:
        aic, aiv0, aiv1 = (kernels[kernel] if kernel else None for kernel in task.kernels)
        args = [(arg.tag.upstream, view_row(arg.view), arg.manual_dep) for arg in task.args if arg.view]
        edges = [
            (e.pred, e.arg, e.source, e.retain, e.overlap, view_row(e.producer_view) if e.producer_view else None)
            for e in task.edges
        ]
        test = task.predicate
        launch = task.blocks, task.sync_start, (view_row(test.view), test.operator, test.target) if test else None
        head = str(task.id), task.name, task.kind, (aic, aiv0, aiv1)
        row = SavedTask(*head, args, edges, task.retained, task.scope, source(task.source), *launch, early=task.early)
        if any(arg.alias for arg in task.args):
            row.aliases = tuple(arg.alias for arg in task.args)
        if task.tagged_at:
            row.tagged_at = tuple(map(number_of, task.tagged_at))
        if any(arg.new_handle for arg in task.args):
            row.remade = tuple(astuple(arg.new_handle) if arg.new_handle else None for arg in task.args)
        if part := task.replayed:
            frozen = tuple((position, str(value)) for position, value in part.frozen)
            row.replayed = GraphPartRow(part.is_node, part.nodes, part.recorded, frozen, part.diverges)
        row.fatal = (task.fatal.code, task.fatal.explanation) if task.fatal else None
        return row

    def op_row(op: Op) -> tuple[Literal["task", "begin", "end", "host"], int, int | None]:
        if isinstance(op, TaskRecord | Scope):
            return "task" if isinstance(op, TaskRecord) else "begin", op.index, None
        return ("end", op.scope, source(op.source)) if isinstance(op, ScopeEnd) else ("host", hosts[op], None)

    saved = Saved(
        FORMAT,
        VERSIONS[0],
        program.runtime,
        sources=[],
        kernels=[(k.core, k.name, func_id, k.signature, k.cost) for k, func_id in program.func_ids.items()],
        buffers=list(_buffer_rows(program)),
        scopes=[(scope.parent, scope.manual, source(scope.source)) for scope in program.scopes],
        tasks=[task_row(task) for task in program.tasks],
        host_accesses=[
            HostRow(h.writes, view_row(h.view), h.value.tobytes(), h.waits, source(h.source)) for h in hosts
        ],
        ops=[op_row(op) for op in program.ops],
        lanes=trace.lanes,
        texts=[(text.words, source(text.source)) for text in trace.texts],
        events=trace.events.tolist(),
        rings=[(ring.slots, ring.heap_bytes, ring.dep_pool) for ring in trace.rings],
        addresses=[] if trace.addresses is None else trace.addresses.tolist(),
        links=[] if trace.links is None else trace.links.tolist(),
        failure=(failure.task, failure.message, failure.code) if failure else None,
        notes=execution.notes,
        chip=program.target.chip,
        target=None if replace(program.target, chip=DEFAULT_TARGET.chip) == DEFAULT_TARGET else program.target,
        recorded=recorded_form(execution.accesses, source) if execution.accesses else None,
    )
    saved.dispatches = [
        DispatchRow(
            each.name,
            each.chip,
            _ends(each.ops),
            _ends(each.tasks),
            each.waits,
            each.end is not None,
            source(each.source),
        )
        for each in program.dispatches
    ]
    has_signals = (saved.recorded and saved.recorded.signals) or (trace.events["code"] >= events.SEND).any()
    saved.version = VERSIONS[1] if saved.dispatches or has_signals else VERSIONS[0]
    saved.sources = [(line.place, line.line, line.text) for line in sources]
    saved.generated = [
        (sources[line], [sources[frame] for frame in line.generated]) for line in sources if line.generated
    ]
    logs = execution.accesses.signals.calls if execution.accesses else ()
    signalling = [signal.source for log in logs for signal in log.signals if signal.source]
    saved.listings = list(_listings(program, sources, signalling))
    return saved


def _ends(positions: range) -> tuple[int, int]:
    return positions.start, positions.stop


def _listings(
    program: Program, sources: dict[SourceLine, int], signalling: list[SourceLine]
) -> Iterator[tuple[str, list[int]]]:
    """Yield the text of each C++ or PyPTO file that submits tasks or uses signals, to show on another machine."""
    files, room = by_file(sources), MAX_LISTING_CHARACTERS
    submits = dict.fromkeys([*(task.source for task in program.tasks if task.source), *signalling])
    for file in by_file(frame for source in submits for frame in source.frames if frame.is_cpp or source.generated):
        if 0 < len(text := "\n".join(line.rstrip("\n") for line in unchanged_text(files[file]))) <= room:
            room -= len(text)
            yield text, [sources[line] for line in files[file]]


def _buffer_rows(program: Program) -> Iterator[BufferRow]:
    room = MAX_INITIAL_BYTES
    for buffer in program.buffers:
        row = BufferRow(buffer.shape, UPSTREAM_NAME[buffer.dtype], buffer.nbytes, buffer.owner, buffer.name)
        if buffer.initial is not None and buffer.initial.nbytes <= room:
            row.initial, room = buffer.initial.tobytes(), room - buffer.initial.nbytes
        else:
            row.initial_left_out = buffer.initial is not None
        row.input_only, row.window = buffer.input_only, astuple(buffer.window) if buffer.window else None
        yield row
