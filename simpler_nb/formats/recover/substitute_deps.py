"""Lists a capture's tasks when it has no deps.json."""

from math import prod

from simpler_nb.formats.recover.assemble import UNKNOWN_KERNEL
from simpler_nb.formats.upstream.args_dump import ArgsDump, DumpRow
from simpler_nb.formats.upstream.deps import ArgRow, Deps, EdgeRow, TaskRow, TensorRow
from simpler_nb.formats.upstream.swimlane import Swimlane
from simpler_nb.model.logged import Logged

_TYPE_OF_ROLE = {"input": "INPUT", "output": "OUTPUT_EXISTING", "inout": "INOUT"}


def deps_without_graph(dumped: ArgsDump | None, timing: Swimlane | None, logged: Logged | None) -> Deps:
    """Build a substitute for a missing deps.json from the tasks that the dump, the timing and the log name."""
    core_types: dict[int, set[str]] = {}
    if timing:
        for core, task_id in timing.calls[["core", "task"]].tolist():
            core_types.setdefault(task_id, set()).add(timing.core_types[core])
    records = dumped.rows if dumped else {}
    deps = Deps([EdgeRow(*edge) for edge in timing.edges or ()] if timing else [])
    for task_id in sorted(core_types.keys() | records.keys()):
        rows = records.get(task_id, [])
        listed = [*(rows[0].func_ids if rows else ()), timing.func_ids.get(task_id, -1) if timing else -1]
        func_ids = [func_id for func_id in listed if func_id >= 0] or [UNKNOWN_KERNEL]
        types = core_types.get(task_id, set())
        on_aic = "aic" in types or len(func_ids) == 3
        slots = list(func_ids) if on_aic else [-1, *func_ids]
        if len(types) > len(func_ids):  # it ran on both kinds of core, but only one kernel is named
            slots.append(func_ids[0])
        deps.tasks.append(TaskRow(task_id, kernel_ids=tuple(slots[:3]), args=_args(rows, deps.tensors)))
    if logged:
        ring, known = logged.ring, {row.task_id for row in deps.tasks}
        named = dict.fromkeys([ring.id_of(ring.tail), ring.id_of(ring.refused), logged.awaited], None)
        kernels = named | {task.id: task.kernel_ids for task in logged.tasks}
        deps.tasks += [TaskRow(at, kernel_ids=ids) for at, ids in kernels.items() if at is not None and at not in known]
    deps.tasks.sort(key=lambda row: row.task_id)
    return deps


def _args(rows: list[DumpRow], tensors: list[TensorRow]) -> tuple[ArgRow, ...]:
    by_position = {row.arg_index: row for row in rows if row.is_tensor}
    args = []
    for position in range(max(by_position, default=-1) + 1):
        if row := by_position.get(position):
            tensors.append(TensorRow(len(tensors), 0, row.dtype, prod(row.shape)))
            args.append(
                ArgRow(position, _TYPE_OF_ROLE.get(row.role.lower(), "UNKNOWN"), len(tensors) - 1, row.dtype, row.shape)
            )
        else:
            args.append(ArgRow(position, "UNKNOWN"))
    return tuple(args)
