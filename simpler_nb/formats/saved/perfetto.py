"""A run in the Chrome trace format, which Perfetto opens: a track for each core, and an arrow for each edge."""

from typing import Any

from simpler_nb.model.ids import id_label
from simpler_nb.model.trace import NEVER
from simpler_nb.simulator.execution import Execution


def perfetto_json(execution: Execution) -> dict[str, Any]:
    program, trace = execution.program, execution.trace
    title = "measured time" if trace.measured else "modelled time (1 µs stands for 1 tick)"
    events: list[dict[str, Any]] = [{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": title}}]
    events += [
        {"ph": "M", "pid": 1, "tid": lane, "name": "thread_name", "args": {"name": name}}
        for lane, name in enumerate(trace.lanes)
    ]
    anchors: dict[int, dict[str, Any]] = {}
    for lane, index, block, start, end in trace.spans[trace.spans["end"] != NEVER].tolist():
        task, place = program.tasks[index], {"pid": 1, "tid": lane, "ts": trace.time_at(start)}
        details = {"task": id_label(task.id), "block": block, "source": str(task.source or "")}
        events.append(place | {"ph": "X", "name": task.name, "dur": trace.time_at(end) - place["ts"], "args": details})
        anchors.setdefault(index, place)
    pairs = [(producer, task.index) for task in program.tasks for producer in task.producers]
    for number, (pred, succ) in enumerate(pairs):
        if pred in anchors and succ in anchors:
            flow = {"id": number, "name": "edge", "cat": "edge"}
            events += [anchors[pred] | flow | {"ph": "s"}, anchors[succ] | flow | {"ph": "f", "bp": "e"}]
    return {"traceEvents": events}
