"""The Trace and the tasks as the columns that the browser steps through by itself."""

from typing import Any

import numpy as np

from simpler_nb.machine import events
from simpler_nb.machine.execution import Execution
from simpler_nb.machine.trace import NEVER
from simpler_nb.program.dtypes import Array
from simpler_nb.program.records import ScopeEnd, SourceLine

EVENTS_PER_CHUNK = 16384
KINDS = ("aic", "aiv", "mix", "dummy", "alloc")
_MOST_ARROWS = 600
_WORDED = [code for code, template in enumerate(events.TEMPLATES) if "{text}" in template.sentence]
_WORKING, _BLOCKED, _FINISHED, _STOPPED = range(4)  # the orchestrator's states


def task_columns(execution: Execution) -> dict[str, Any]:
    program, trace = execution.program, execution.trace
    names = {name: number for number, name in enumerate(dict.fromkeys(task.name for task in program.tasks))}
    ids = np.array([task.id & (1 << 64) - 1 for task in program.tasks], np.uint64)
    columns = {
        "names": list(names),
        "name": np.array([names[task.name] for task in program.tasks], np.int32),
        "kind": np.array([KINDS.index(task.kind) for task in program.tasks], np.uint8),
        "ring": (ids >> np.uint64(32)).astype(np.uint32),
        "local": ids.astype(np.uint32),
        "milestones": list(trace.milestones),
    }
    if program.lanes:
        columns["lane"] = np.array([task.lane for task in program.tasks], np.int16)
    if trace.addresses is None or trace.links is None:
        return columns
    nbytes = [sum(program.buffers[output].nbytes for output in task.outputs) for task in program.tasks]
    heap = {"address": trace.addresses.astype(float), "nbytes": np.array(nbytes, float), "links": trace.links}
    return columns | heap | {"scopeEnd": _scope_ends(execution)[[task.scope for task in program.tasks]]}


def span_columns(execution: Execution) -> dict[str, Any]:
    """With pipes or streams, also the edges that cross from one to another."""
    program, trace = execution.program, execution.trace
    spans, times = trace.spans, trace.events["time"]
    tasks = program.tasks if program.lanes else ()
    arrows = [(p, task.index) for task in tasks for p in task.producers if program.tasks[p].lane != task.lane]
    return {
        **{field: np.ascontiguousarray(spans[field]) for field in ("lane", "task", "start", "end")},
        "from": times[spans["start"] - 1],
        "to": times[np.minimum(spans["end"], len(trace)) - 1],
        "arrows": arrows[:_MOST_ARROWS],
    }


class EventColumns:
    """Adds to each event what the orchestrator is doing, and at which of `sources` it stands."""

    def __init__(self, execution: Execution) -> None:
        program, trace = execution.program, execution.trace
        self._trace, codes = trace, trace.events["code"]
        numbers: dict[SourceLine | None, int] = {}
        of_task, of_text = (
            np.array([numbers.setdefault(item.source, len(numbers)) for item in items], np.int32)
            for items in (program.tasks, trace.texts)
        )
        self.sources = [source_json(source) for source in numbers]
        submits = np.isin(codes, events.of_kind("submit"))
        speaks = np.isin(codes, _WORDED)
        line = np.zeros(len(trace), np.int32)
        line[submits], line[speaks] = of_task[trace.events["task"][submits]], of_text[trace.events["detail"][speaks]]
        states = [np.isin(codes, events.of_kind("blocked")), codes == events.ORCHESTRATED, codes == events.FAULT]
        state = np.select(states, [_BLOCKED, _FINISHED, _STOPPED], _WORKING).astype(np.uint8)
        self._line = line[_latest(submits | speaks)]
        self._state = state[_latest(submits | speaks | states[1])]
        self.chunks = -(-len(trace) // EVENTS_PER_CHUNK)

    def chunk(self, number: int) -> dict[str, Any]:
        rows = slice(number * EVENTS_PER_CHUNK, (number + 1) * EVENTS_PER_CHUNK)
        chunk = self._trace.events[rows]
        texts = np.unique(chunk["detail"][np.isin(chunk["code"], _WORDED)]).tolist()
        columns: dict[str, Any] = {
            field: np.ascontiguousarray(chunk[field]) for field in ("code", "task", "lane", "detail", "time")
        }
        words = {str(text): self._trace.texts[text].words for text in texts}
        return columns | {"line": self._line[rows], "orchestrator": self._state[rows], "texts": words}


def source_json(source: SourceLine | None) -> dict[str, str] | None:
    return {"place": str(source), "text": source.text} if source else None


def _latest(marked: Array) -> Array:
    """For each position, the latest marked one up to it."""
    return np.maximum.accumulate(np.where(marked, np.arange(len(marked)), 0))


def _scope_ends(execution: Execution) -> Array:
    """The step at which each scope ends: the recorded ends in order, then those left open, innermost first."""
    program, codes = execution.program, execution.trace.events["code"]
    order = [op.scope for op in program.ops if isinstance(op, ScopeEnd)]
    order += sorted(set(range(len(program.scopes))) - set(order), reverse=True)
    steps = (np.flatnonzero(np.isin(codes, events.of_kind("scope_end"))) + 1)[: len(order)]
    ends = np.full(len(program.scopes), NEVER, np.int32)
    ends[order[: len(steps)]] = steps
    return ends
