"""What several exercises demand of the learner's graph, beyond the right values."""

from collections.abc import Sequence

import numpy as np

from simpler_nb.api.graph import Graph
from simpler_nb.backends.backend import Backend
from simpler_nb.examples.grading import Grade, demand
from simpler_nb.model.dtypes import Array
from simpler_nb.model.program import HostAccess, Tag, TaskRecord
from simpler_nb.support.text import listing

_ORDINALS = ("first", "second", "third", "fourth")


def tagged_tasks(graph: Graph) -> list[TaskRecord]:
    """Return the graph's tasks, except alloc tasks. Raise NotYet unless only their tags order them."""
    program = graph._catalog.program
    tasks = [task for task in program.tasks if task.kind != "alloc"]
    demand(
        not any(edge.source == "explicit" for edge in program.edges),
        "`after=` makes an edge by hand.",
        "Remove `after=`. In this exercise the tags can make every edge.",
    )
    demand(
        not any(task.manual or any(arg.manual_dep for arg in task.args) for task in tasks),
        "A manual scope or `manual_dep` turns the TensorMap off.",
        "Leave the TensorMap on, and tag each argument with what its kernel really does.",
    )
    demand(
        not any(isinstance(op, HostAccess) for op in program.ops),
        "`g.read` and `g.write` make your code wait until the tasks before them are done.",
        "Remove those calls, and leave the work to the tasks.",
    )
    return tasks


def kept_tasks(graph: Graph, *kernels: str) -> list[TaskRecord]:
    """Return the graph's tasks, as `tagged_tasks` does. Raise NotYet unless they run exactly these kernels."""
    tasks = tagged_tasks(graph)
    demand(
        sorted(task.kernel_name for task in tasks) == sorted(kernels) and all(task.blocks == 1 for task in tasks),
        f"The tasks run {listing([task.kernel_name for task in tasks], most=8) or 'nothing'}.",
        f"Keep the exercise's {len(kernels)} tasks: {listing(list(kernels), most=8)}.",
    )
    return tasks


def buffer_of(task: TaskRecord, position: int) -> int:
    """Return the index of the buffer behind a task's argument, or -1 if the argument has no view."""
    view = task.args[position].view
    return view.buffer if view else -1


def with_true_tags(result: Grade, graph: Graph) -> Grade:
    """Return a grade. If it is a pass, first demand that every tag is true."""
    if result.passed:
        demand_true_tags(graph)
    return result


def demand_true_tags(graph: Graph, hint: str = "Tag each argument with what its kernel really does to it.") -> None:
    """Raise NotYet if a tag does not say what its kernel does. A task whose kernel fails is not judged.

    `InOut` is also allowed on a tensor that is only written, if it makes the task wait for an earlier writer.
    """
    program = graph._catalog.program
    accesses = Backend(program).observe()
    failed = accesses.failure.task if accesses.failure else -1
    for task in (program.tasks[index] for index in accesses.ran if index != failed):
        for position, arg in enumerate(task.args):
            if arg.tag is Tag.NEW:
                continue
            written = accesses.written(task, position)
            if written is not None and not written.any() and not _changes_other_values(task, position):
                action, true_tags = "does not write", [Tag.INPUT]
            elif _uses_old_values(task, position):
                action, true_tags = "reads and writes", [Tag.INOUT]
            else:
                waits = any(edge.arg == position and edge.source == "tensormap" for edge in task.edges)
                action, true_tags = "only writes", [Tag.OUTPUT, Tag.INOUT] if waits else [Tag.OUTPUT]
            which = f"{_ORDINALS[position]} argument" if position < len(_ORDINALS) else f"argument {position}"
            reason = f"`{task.kernel_name}` {action} its {which}, and `{arg.tag.spelling}` does not say so."
            demand(arg.tag in true_tags, reason, hint, graph)


def _changes_other_values(task: TaskRecord, position: int) -> bool:
    """Whether a task changes an argument when it is given other data. Adding 0, for example, changes nothing."""
    inputs = _random_inputs(task)
    return not np.array_equal(_results(task, inputs)[position], inputs[position])


def _uses_old_values(task: TaskRecord, position: int) -> bool:
    """Whether what a task writes to an argument depends on what the argument held before."""
    first = _random_inputs(task)
    second = [array + np.array(50, array.dtype) if at == position else array for at, array in enumerate(first)]
    one, other = (_results(task, inputs)[position] for inputs in (first, second))
    written = (one != first[position]) | (other != second[position])
    return not np.array_equal(one[written], other[written], equal_nan=True)


def _random_inputs(task: TaskRecord) -> list[Array]:
    random = np.random.default_rng(0)
    return [random.integers(1, 50, arg.view.shape).astype(arg.view.dtype) for arg in task.args if arg.view]


def _results(task: TaskRecord, inputs: Sequence[Array]) -> list[Array]:
    arrays = [array.copy() for array in inputs]
    for kernel in filter(None, task.kernels):
        kernel(*arrays, *task.scalars)
    return arrays
