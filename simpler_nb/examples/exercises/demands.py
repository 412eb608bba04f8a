"""What an exercise asks beyond the right values, so that only its lesson's idea passes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from simpler_nb.api.graph import Graph
from simpler_nb.model.program import HostAccess, TaskRecord
from simpler_nb.support.text import listing

if TYPE_CHECKING:
    from simpler_nb.render.debugger.widget import Debugger


@dataclass
class NotYet(Exception):
    """Without a hint of its own, it gets the exercise's."""

    reason: str
    hint: str = ""
    evidence: Callable[[], "Debugger"] | None = None


def demand(met: object, reason: str, hint: str = "", graph: Graph | None = None) -> None:
    if not met:
        raise NotYet(reason, hint, graph.debug if graph else None)


def kept_tasks(graph: Graph, *kernels: str) -> list[TaskRecord]:
    """The tasks that run a kernel. They must be the exercise's own, and be ordered by their tags alone."""
    program = graph._catalog.program
    tasks = [task for task in program.tasks if task.kind != "alloc"]
    demand(
        sorted(task.kernel_name for task in tasks) == sorted(kernels) and all(task.blocks == 1 for task in tasks),
        f"The tasks run {listing([task.kernel_name for task in tasks], most=8) or 'nothing'}.",
        f"Keep the exercise's {len(kernels)} tasks: {listing(list(kernels), most=8)}.",
    )
    demand(
        not any(edge.source == "explicit" for edge in program.edges),
        "`after=` makes an edge by hand.",
        "Take it out: here the tags can make every edge.",
    )
    demand(
        not any(task.manual or any(arg.manual_dep for arg in task.args) for task in tasks),
        "That turns the TensorMap off.",
        "Leave it on, and tell it the truth about each argument.",
    )
    demand(
        not any(isinstance(op, HostAccess) for op in program.ops),
        "`g.read` and `g.write` stop the orchestrator until the tasks before them are done.",
        "Take them out, and leave the work to the tasks.",
    )
    return tasks


def buffer_of(task: TaskRecord, position: int) -> int:
    view = task.args[position].view
    return view.buffer if view else -1
