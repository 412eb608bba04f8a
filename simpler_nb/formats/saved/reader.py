"""Reads simpler_nb.json back into the Program and Trace that were saved. Every index in the file is checked."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import TypeVar

import msgspec
import numpy as np
from msgspec.structs import replace

from simpler_nb.formats.files import BadFile, File, decode
from simpler_nb.formats.recover.assemble import TAGS
from simpler_nb.formats.saved.recorded import restored
from simpler_nb.formats.saved.schema import FORMAT, NAME, VERSIONS, BufferRow, Header, Saved, SavedTask, ViewRow
from simpler_nb.formats.upstream.deps import Deps, graph_of
from simpler_nb.formats.upstream.writer import deps_json
from simpler_nb.model import events
from simpler_nb.model.dtypes import BY_UPSTREAM_NAME
from simpler_nb.model.dump import NoDump
from simpler_nb.model.geometry.view import Buffer, View, WindowPart
from simpler_nb.model.ids import MOST_CHIPS
from simpler_nb.model.kernel import Kernel
from simpler_nb.model.known import Known
from simpler_nb.model.program import (
    Alias,
    Arg,
    Dispatch,
    EdgeRecord,
    Fatal,
    GraphPart,
    HostAccess,
    Op,
    Predicate,
    Program,
    Scope,
    ScopeEnd,
    SourceLine,
    Tag,
    TaskRecord,
    kind_of,
)
from simpler_nb.model.source_text import keep_text
from simpler_nb.model.trace import EVENT, NONE, RingSizes, Text, Trace
from simpler_nb.simulator.execution import Execution, Failure
from simpler_nb.targets.target import DEFAULT_TARGET

SavedValue = TypeVar("SavedValue")


def is_ours(text: bytes) -> bool:
    """Return whether this text is a simpler_nb.json, of any version."""
    try:
        return decode(text, Header, NAME).format == FORMAT
    except BadFile:
        return False


def read_versioned(file: File, schema: type[SavedValue], format_name: str, versions: Sequence[int]) -> SavedValue:
    """Decode one of our own JSON files. Raise BadFile if it has another format name or version."""
    text = file.text()
    header = decode(text, Header, file.name)
    if header.format != format_name or header.version not in versions:
        problem = f"`version` {header.version} of {header.format!r} is not known to this release"
        raise BadFile(f"{file.name}: {problem}, so only upstream's files are read. Upgrade simpler_nb.")
    return decode(text, schema, file.name)


def read_own_file(file: File, deps: Deps | None) -> Execution:
    """Read a simpler_nb.json, and return the saved run."""
    return restore(read_versioned(file, Saved, FORMAT, VERSIONS), file.name, deps)


def restore(saved: Saved, name: str, deps: Deps | None = None) -> Execution:
    """Rebuild a saved run. Raise BadFile if the file is inconsistent, or if its graph differs from `deps`."""
    try:
        execution = _Restorer(saved).execution()
        expected = deps and msgspec.convert(deps_json(execution.program, execution.trace), Deps, strict=False)
    except (LookupError, ValueError, OverflowError) as error:
        raise BadFile(f"{name} is inconsistent ({error}), so only upstream's files are read.") from None
    if deps and expected and graph_of(deps) != graph_of(expected):
        raise BadFile(f"{name} and deps.json describe different graphs, so only upstream's files are read.")
    return execution


class _Restorer:
    """Turns the rows of a saved run into records. It raises ValueError or LookupError if they are inconsistent."""

    def __init__(self, saved: Saved) -> None:
        self._saved = saved
        paths: dict[int, str] = {}
        for text, lines in saved.listings:
            paths.update(dict.fromkeys(lines, keep_text(text)))
        self._sources = [SourceLine(*row, paths.get(line, "")) for line, row in enumerate(saved.sources)]
        for line, frames in saved.generated:
            generated = tuple(_at(self._sources, frame).frames[0] for frame in frames)
            self._sources[line] = replace(_at(self._sources, line), generated=generated)
        self._kernels = [Kernel(core, None, *rest) for core, *rest in saved.kernels]  # type: ignore[arg-type]
        self._buffers = [_buffer(index, row) for index, row in enumerate(saved.buffers)]
        self._scopes: list[Scope] = []
        for index, (parent, manual, source) in enumerate(saved.scopes):
            depth = _at(self._scopes, parent).depth + 1 if index else 0
            self._scopes.append(Scope(index, parent, depth, manual, self._source(source)))
        self._dispatches = tuple(self._dispatches_in_order())
        self._chips = [each.chip for each in self._dispatches for _ in range(len(each.tasks) + (each.end is not None))]
        self._tasks = [self._task(index, row) for index, row in enumerate(saved.tasks)]

    def _dispatches_in_order(self) -> Iterator[Dispatch]:
        """Yield the dispatches, which have to hold all the operations and all the tasks between them."""
        saved, next_op, next_task, ends = self._saved, 0, 0, set[int | None]()
        for row in saved.dispatches:
            ops, tasks, end = range(*row.ops), range(*row.tasks), row.tasks[1] if row.has_end else None
            _require((ops.start, tasks.start) == (next_op, next_task) and ends.issuperset(row.waits), "`dispatches`")
            submits = sum(kind == "task" for kind, _, _ in saved.ops[ops.start : ops.stop])
            _require(submits == len(tasks) and row.chip < MOST_CHIPS, "`dispatches`")
            yield Dispatch(row.name, row.chip, ops, tasks, row.waits, end, self._source(row.source))
            next_op, next_task = ops.start + len(ops) + row.has_end, tasks.start + len(tasks) + row.has_end
            ends.add(end)
        _require(not saved.dispatches or (next_op, next_task) == (len(saved.ops), len(saved.tasks)), "`dispatches`")

    def execution(self) -> Execution:
        saved = self._saved
        owners = {output: task.index for task in self._tasks for output in task.outputs}
        _require(all(buffer.owner == owners.get(buffer.index, -1) for buffer in self._buffers), "a buffer's `owner`")
        held = {node for task in self._tasks for node in task.nodes}
        _require(held == {task.index for task in self._tasks if task.is_node}, "`replayed`")
        parts = tuple(self._ops()), tuple(self._tasks), tuple(self._buffers), tuple(self._scopes)
        failure = Failure(_at(self._tasks, saved.failure[0]).index, *saved.failure[1:]) if saved.failure else None
        target = saved.target or replace(DEFAULT_TARGET, chip=saved.chip)
        program = Program(
            saved.runtime,
            *parts,
            known=Known(kernels=False, generated=bool(saved.generated)),
            target=target,
            dispatches=self._dispatches,
        )
        accesses = restored(saved.recorded, program, self._source) if saved.recorded else None
        return Execution(program, self._trace(), NoDump(""), failure=failure, notes=saved.notes, accesses=accesses)

    def _task(self, index: int, row: SavedTask) -> TaskRecord:
        aic, aiv0, aiv1 = (None if number is None else _at(self._kernels, number) for number in row.kernels)
        new_handle = [each and Alias(*each) for each in row.remade] or [None] * len(row.args)
        made = zip(row.args, row.aliases or [0] * len(row.args), new_handle, strict=True)
        args = tuple(
            Arg(TAGS[tag], self._view(view), manual, alias, handle) for (tag, view, manual), alias, handle in made
        )
        part = row.replayed
        _require(
            not part or (part.nodes <= index and (part.recorded >= 0 or not (part.frozen or part.diverges))),
            "`replayed`",
        )
        _require(not part or part.recorded < index, "`replayed`")
        _require(len(row.tagged_at) in (0, len(args)), "a task's `tagged_at`")
        edges = tuple(
            EdgeRecord(pred, index, arg, source, retain, overlap, self._view(view) if view else None)
            for pred, arg, source, retain, overlap, view in row.edges
        )
        producers = tuple(dict.fromkeys(edge.pred for edge in edges))
        _require(
            all(0 <= e.pred < index and (0 if e.producer_view else -1) <= e.arg < len(args) for e in edges),
            "a task's `edges`",
        )
        _require(set(row.retained) <= set(producers) and 0 < row.blocks < 1 << 15, "a task's `retained` or `blocks`")
        _require(kind_of((aic, aiv0, aiv1)) == row.kind.replace("alloc", "dummy"), "a task's `kind`")
        outputs = tuple(arg.view.buffer for arg in args if arg.tag is Tag.NEW and arg.view)
        scope, test = _at(self._scopes, row.scope), row.predicate
        launch = row.blocks, row.sync_start, Predicate(self._view(test[0]), *test[1:]) if test else None
        head = index, int(row.id), row.name, row.kind, (aic, aiv0, aiv1), args, (), edges, producers, row.retained
        return TaskRecord(
            *head,
            outputs,
            scope.index,
            scope.manual,
            self._source(row.source),
            *launch,
            early=row.early,
            tagged_at=tuple(_at(self._sources, line) for line in row.tagged_at),
            replayed=GraphPart(part.is_node, part.nodes, None, part.recorded, part.frozen, part.diverges)
            if part
            else None,
            fatal=Fatal(*row.fatal) if row.fatal else None,
            chip=self._chips[index] if self._chips else 0,
        )

    def _ops(self) -> Iterator[Op]:
        submitted, begun, open_scopes = 0, 0, [0]
        for kind, position, source in self._saved.ops:
            if kind == "task":
                _require(position == submitted and _at(self._tasks, position).scope == open_scopes[-1], "`ops`")
                submitted += 1
                yield self._tasks[position]
            elif kind == "begin":
                begun += 1
                _require(position == begun and _at(self._scopes, position).parent == open_scopes[-1], "`ops`")
                open_scopes.append(position)
                yield self._scopes[position]
            elif kind == "end":
                _require(0 < position == open_scopes.pop(), "`ops`")
                yield ScopeEnd(position, self._source(source))
            else:
                row = _at(self._saved.host_accesses, position)
                _require(all(0 <= task < submitted for task in row.waits), "a host access's `waits`")
                view = self._view(row.view)
                value = np.frombuffer(row.value, view.dtype)[0]
                yield HostAccess(row.writes, view, value, row.waits, submitted, self._source(row.source))
        _require(submitted == len(self._tasks), "`ops`")

    def _trace(self) -> Trace:
        saved, total = self._saved, len(self._tasks)
        texts = tuple(Text(words, self._source(source)) for words, source in saved.texts)
        busy: set[int] = set()
        for code, task, lane, detail, _ in saved.events:
            sentence = _at(events.TEMPLATES, code).sentence
            limits = {"{task}": (task, total), "{other}": (detail, total), "{text}": (detail, len(texts))}
            limits["{lane}"] = (lane, len(saved.lanes))
            _require(NONE <= task < total and NONE <= lane < len(saved.lanes), "`events`")
            _require(
                all(0 <= value < limit for field, (value, limit) in limits.items() if field in sentence), "`events`"
            )
            if code == events.RECEIVE:
                _require(_at(saved.events, detail - 1)[0] == events.SEND, "`events`")
            if code in events.STARTS or code in events.FINISHES:
                _require((lane in busy) == (code in events.FINISHES), "`events`")
                busy ^= {lane}
        _require(len(saved.addresses) == len(saved.links) == total, "`addresses` or `links`")
        _require(all(0 <= task.ring < len(saved.rings) for task in self._tasks), "`rings`")
        rings = tuple(RingSizes(*row) for row in saved.rings)
        addresses, links = np.array(saved.addresses, np.int64), np.array(saved.links, np.int32)
        return Trace(
            np.array(saved.events, EVENT), total, saved.lanes, texts, rings=rings, addresses=addresses, links=links
        )

    def _view(self, row: ViewRow) -> View:
        buffer = _at(self._buffers, row.buffer)
        view = View(
            row.buffer, row.offset, row.shape, row.strides, BY_UPSTREAM_NAME[row.dtype] if row.dtype else buffer.dtype
        )
        _require(0 < len(view.shape) == len(view.strides) and 0 not in view.strides, "a view")
        _require(max(view.offset + view.extent, view.size) * view.dtype.itemsize <= buffer.nbytes, "a view")
        return view

    def _source(self, number: int | None) -> SourceLine | None:
        return None if number is None else _at(self._sources, number)


def _buffer(index: int, row: BufferRow) -> Buffer:
    dtype, initial = BY_UPSTREAM_NAME[row.dtype], None
    _require(bool(row.shape) and prod(row.shape) * dtype.itemsize <= row.nbytes < 1 << 48, "a buffer's `shape`")
    if row.initial is not None:
        initial = np.frombuffer(row.initial, dtype).reshape(row.shape if row.owner < 0 else ())
    window = WindowPart(*row.window) if row.window else None
    head = index, row.name, row.shape, dtype, row.nbytes, row.owner
    return Buffer(*head, initial, row.input_only, row.initial_left_out, window=window)


def _at(items: Sequence[SavedValue], position: int) -> SavedValue:
    _require(0 <= position < len(items), f"position {position}")
    return items[position]


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} does not agree with the rest of the file")
