"""Adds the tasks inside recorded graphs to a capture of the host_build_graph runtime."""

from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace

from simpler_nb.formats.recover.assemble import SUB_GRAPH, TAGS
from simpler_nb.formats.upstream.deps import Deps, TaskRow
from simpler_nb.model.ids import LOCAL_MASK, MAX_NODES, RING_SHIFT
from simpler_nb.model.kernel import Slots
from simpler_nb.model.program import (
    Arg,
    EdgeRecord,
    GraphPart,
    Op,
    Program,
    TaskKind,
    TaskRecord,
    renumbered,
)

Launcher = Callable[[tuple[int, ...] | None], tuple[str, TaskKind, Slots]]


def nodes_by_graph(deps: Deps, others: Iterable[TaskRow]) -> dict[int, list[TaskRow]]:
    """Find the tasks inside recorded graphs, which deps.json does not list, and group them by outer task id.

    `others` are the tasks that the other files name. Each outer task is also marked in `deps` as a recorded graph.
    """
    rows, found = {row.task_id: row for row in deps.tasks}, dict[int, list[TaskRow]]()
    for node in (node for node in others if node.task_id not in rows):
        if node.task_id >> 62 == 1:
            outer = rows.get(node.task_id >> RING_SHIFT & 0xFFFFF)
        else:
            outer = rows.get((node.task_id & LOCAL_MASK) // MAX_NODES) if node.task_id >> RING_SHIFT == 1 else None
        if outer and max(outer.kernel_ids or [0]) < 0:
            outer.kernel_ids = (-1, SUB_GRAPH, -1)
            found.setdefault(outer.task_id, []).append(node)
    return found


def with_nodes(program: Program, nodes: Mapping[int, list[TaskRow]], launch: Launcher) -> Program:
    """Return the Program with the inner tasks of each recorded graph inserted before that graph's task.

    Their buffers and the edges among them are unknown, so each waits for the same producers as its graph.
    """
    moved, total = [], 0
    for task in program.tasks:
        total += len(nodes.get(task.id, ()))
        moved.append(task.index + total)
    ops: list[Op] = []
    for op in program.ops:
        if isinstance(op, TaskRecord):
            op = renumbered(op, moved.__getitem__)
            if rows := nodes.get(op.id):
                held = [_node(op, index, row, launch) for index, row in enumerate(rows, op.index - len(rows))]
                endings = tuple(EdgeRecord(node.index, op.index, -1, "explicit", False) for node in held)
                waits = (*op.producers, *(node.index for node in held))
                ops += held
                op = replace(op, edges=op.edges + endings, producers=waits, replayed=GraphPart(False, len(held)))
        ops.append(op)
    buffers = tuple(replace(b, owner=moved[b.owner]) if b.owner >= 0 else b for b in program.buffers)
    tasks = tuple(op for op in ops if isinstance(op, TaskRecord))
    return replace(program, ops=tuple(ops), tasks=tasks, buffers=buffers)


def _node(graph: TaskRecord, index: int, row: TaskRow, launch: Launcher) -> TaskRecord:
    args = tuple(Arg(TAGS[arg.type], None) for arg in row.args)
    edges = tuple(EdgeRecord(task, index, -1, "explicit", False) for task in graph.producers)
    name, kind, kernels = launch(row.kernel_ids)
    node = TaskRecord(
        index, row.task_id, name, kind, kernels, args, (), edges, graph.producers, (), (), graph.scope, graph.manual
    )
    return replace(node, inferred=True, replayed=GraphPart(True))
