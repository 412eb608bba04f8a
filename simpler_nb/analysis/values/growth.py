"""Follows the error of a mismatch along the chain of tasks that leads through the first wrong task.

An error that grows a little in every task points to precision. An error that jumps in one task points to that task.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from msgspec import Struct

from simpler_nb.analysis.values.difference import Difference
from simpler_nb.analysis.values.verdict import Verdict
from simpler_nb.model.dump import BEFORE
from simpler_nb.model.program import Program

ROUNDING_FLOOR = 1e-8  # a relative error that float32 cannot show, which stands in for 0 on a logarithmic scale


class TaskError(Struct, frozen=True, gc=False):
    """The largest relative L2 error among a task's outputs. It is infinite if a wrong element is not finite."""

    task: int
    error: float
    is_wrong: bool  # whether it is outside the tolerance


def error_chain(program: Program, comparison: Verdict) -> list[TaskError]:
    """Return the compared tasks on one path of edges through the first wrong task. The path has as many as possible."""
    first = comparison.first.item if comparison.first else None
    if first is None or first.source == "submission order":
        return []
    errors, wrong = dict[int, TaskError](), set(comparison.mismatches)
    for item in comparison.items:
        found, counts = item.outcome, item.source == first.source and (item.agrees or item in wrong)
        if counts and item.task >= 0 and item.stage != BEFORE and isinstance(found, Difference):
            own = TaskError(item.task, math.inf if found.not_finite else found.relative_l2, item.differs)
            errors[item.task] = max(own, errors.get(item.task, own), key=lambda each: (each.is_wrong, each.error))
    if len(errors) < 2 or first.task < 0:
        return []
    consumers = defaultdict[int, list[int]](list)
    for task in program.tasks[first.task :]:
        for producer in task.producers:
            consumers[producer].append(task.index)
    before = _best_path(range(first.task + 1), lambda task: program.tasks[task].producers, errors)
    after = _best_path(range(len(program.tasks) - 1, first.task - 1, -1), consumers.__getitem__, errors)
    return [errors[task] for task in (*reversed(before), *after[1:]) if task in errors]


def _best_path(order: range, neighbours: Callable[[int], Iterable[int]], errors: Mapping[int, TaskError]) -> list[int]:
    """Return the path from the last task of `order` that has the most tasks with an error, and then the most compared.

    A task's neighbours come before it in `order`.
    """
    scores: dict[int, tuple[int, int]] = {}
    following: dict[int, int | None] = {}
    for task in order:
        best = following[task] = max(
            filter(scores.__contains__, neighbours(task)), key=scores.__getitem__, default=None
        )
        inexact, compared = (0, 0) if best is None else scores[best]
        scores[task] = inexact + (task in errors and errors[task].error > 0), compared + (task in errors)
    path = [order[-1]]
    while (step := following[path[-1]]) is not None:
        path.append(step)
    return path
