"""Opens a replayed graph as a run of its own, so that the debugger can step through the tasks inside it."""

import numpy as np
from msgspec.structs import replace

from simpler_nb.model import events
from simpler_nb.model.dump import Dump, Record
from simpler_nb.model.geometry.view import EXTERNAL
from simpler_nb.model.program import Program, TaskRecord, renumbered
from simpler_nb.model.trace import Trace
from simpler_nb.simulator.execution import Execution


class _DumpOfNodes(Dump):
    """The part of a dump that belongs to a replayed graph's tasks, which are numbered from 0."""

    def __init__(self, whole: Dump, first: int) -> None:
        self._whole, self._first = whole, first

    @property
    def level(self) -> int:
        return self._whole.level

    def of_task(self, task: int) -> list[Record]:
        return [replace(record, task=task) for record in self._whole.of_task(self._first + task)]


def nodes_of(execution: Execution, graph: TaskRecord) -> Execution:
    """Return the run of the tasks inside a replayed graph. The graph's arguments become external tensors."""
    whole, trace, nodes = execution.program, execution.trace, graph.nodes

    def position(task: int) -> int:
        return task - nodes.start if task in nodes else EXTERNAL

    tasks = tuple(replace(renumbered(whole.tasks[node], position), scope=0, replayed=None) for node in nodes)
    buffers = tuple(
        replace(
            buffer,
            owner=position(buffer.owner),
            **({} if buffer.owner in nodes else {"initial": None, "inferred": True}),
        )
        for buffer in whole.buffers
    )
    known = replace(whole.known, kernels=False, orchestration=False, edges=whole.known.orchestration)
    codes = [*events.STARTS, *events.of_kind("finish"), *events.of_kind("complete"), events.START_UNTIMED]
    rows = trace.events[np.isin(trace.events["task"], nodes) & np.isin(trace.events["code"], codes)]
    rows["task"] -= nodes.start
    steps = Trace(rows, len(tasks), trace.lanes, measured=trace.measured, presubmitted=True)
    return Execution(
        Program(whole.runtime, tasks, tasks, buffers, known=known, target=whole.target),
        steps,
        _DumpOfNodes(execution.dump, nodes.start),
    )
