"""Exercises about memory and time."""

from collections.abc import Callable

import numpy as np

from simpler_nb.api.graph import Graph
from simpler_nb.examples.attention import paged_attention
from simpler_nb.examples.exercises.demands import kept_tasks, with_true_tags
from simpler_nb.examples.grading import Grade, demand, grade
from simpler_nb.simulator.machine import Machine
from simpler_nb.support.text import count, listing

_STEPS, _DEADLINE, _MOST_CLUSTERS = 40, 30, 8


def shorter_lives(attempt: Callable[..., object]) -> Grade:
    """Grade lesson 16: the temporary tensors must be freed early enough to fit in a small heap."""
    g = Graph()
    attempt(g, g.tensor(np.ones(256, "float32"), "x"), g.tensor(np.zeros(256, "float32"), "y"), _STEPS)
    demand(
        sum(len(task.outputs) for task in g.tasks) == _STEPS + 1,
        f"With {_STEPS} steps there should be {_STEPS + 1} `New` tensors.",
        "Keep a `New` for each step: one tensor for all of them would make the steps wait for each other.",
    )
    kept_tasks(g, "scale", *["scale", "accumulate"] * _STEPS)
    return with_true_tags(grade(g, {"y": np.full(256, _STEPS * (_STEPS - 1))}, Machine(heap_bytes=9216)), g)


def cheapest_change(kernel: object, clusters: object) -> Grade:
    """Grade lesson 17: the kernel to speed up, and the fewest clusters, that meet the deadline."""
    timing = paged_attention(batch=4, pages=4).graph.run(Machine(clusters=1)).timing()
    names = list(timing.by_kernel)
    demand(kernel in names, f"No kernel is called {kernel!r}.", f"The kernels are {listing(names, most=len(names))}.")
    demand(clusters in range(1, _MOST_CLUSTERS + 1), f"There can be 1 to {_MOST_CLUSTERS} clusters, not {clusters!r}.")
    assert isinstance(kernel, str) and isinstance(clusters, int | float)

    def ticks(name: str, number: int) -> float:
        return timing.what_if({name: 2}, number).makespan

    taken = f"With `{kernel}` twice as fast and {count(int(clusters), 'cluster')}, it takes"
    demand((time := ticks(kernel, int(clusters))) <= _DEADLINE, f"{taken} {time:g} ticks.")
    fewer = clusters > 1 and any(ticks(name, int(clusters) - 1) <= _DEADLINE for name in names)
    demand(
        not fewer,
        f"{taken} {time:g} ticks, but fewer clusters can meet the deadline too.",
        "Speed up a kernel that runs on the busiest cores.",
    )
    return Grade(True, f"{taken} {time:g} modelled ticks.")
