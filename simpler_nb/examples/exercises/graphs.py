"""Exercises whose answer is a function that submits tasks to the graph that it is given."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from simpler_nb.api.graph import Graph
from simpler_nb.api.tensor import Tensor
from simpler_nb.examples.exercises.demands import buffer_of, demand_true_tags, kept_tasks, tagged_tasks, with_true_tags
from simpler_nb.examples.grading import Grade, demand, grade
from simpler_nb.simulator.machine import Machine
from simpler_nb.support.text import count

Attempt = Callable[..., object]


def _zeros(g: Graph, shape: int | tuple[int, int], name: str) -> Tensor:
    return g.tensor(np.zeros(shape, "float32"), name=name)


def tags(attempt: Attempt) -> Grade:
    """Grade lesson 2: three tasks must be ordered by correct tags."""
    g = Graph()
    attempt(g, _zeros(g, 4, "x"), _zeros(g, 4, "y"))
    kept_tasks(g, "fill", "bump", "copy")
    return with_true_tags(grade(g, {"y": np.full(4, 6)}), g)


def tree(attempt: Attempt) -> Grade:
    """Grade lesson 3: eight tensors must be added with a critical path of 3 ticks."""
    g = Graph()
    attempt(g, [g.tensor(np.full(2, 2**n, "float32"), name=f"x{n}") for n in range(8)], _zeros(g, 2, "out"))
    tasks = kept_tasks(g, *["add"] * 7)
    demand(all(task.cost == 1 for task in tasks), "An addition takes one tick.", "Change the graph, not the kernel.")
    ticks = g.critical_path().length
    result = grade(g, {"out": np.full(2, 255)}, require={f"a critical path of 3 ticks (it is {ticks:g})": ticks == 3})
    return with_true_tags(result, g)


def one_total(attempt: Attempt) -> Grade:
    """Grade lesson 4: the sum must be made in one total that the runtime allocates. Any kernels may be used."""
    g, (a, b) = Graph(), np.array([[1, 2, 3, 4], [10, 30, 50, 70]], "float32")
    attempt(g, g.tensor(a, name="a"), g.tensor(b, name="b"), _zeros(g, 4, "y"))
    tasks, buffers = tagged_tasks(g), g._catalog.program.buffers
    used = [{buffer_of(task, at) for at in range(len(task.args))} for task in tasks]
    totals = {buffer for of_task in used for buffer in of_task if buffers[buffer].owner >= 0}
    demand(len(totals) <= 1, "Each `New` makes a separate tensor, so the additions go into different totals.", graph=g)
    y = next(buffer.index for buffer in buffers if buffer.name == "y")
    y_comes_from_the_total = all(of_task == {y, *totals} for of_task in used if y in of_task)
    demand(
        totals and y_comes_from_the_total and len([buffer for buffer in buffers if buffer.owner < 0]) == 3,
        "The total is a tensor from outside the graph.",
        "Let the runtime allocate it, with `New`. Then copy it to `y`.",
    )
    demand_true_tags(g, "See the table at the top of this lesson.")
    return grade(g, {"y": a + b})


def rows(attempt: Attempt) -> Grade:
    """Grade lesson 5: four tasks must each update their own row, with no edge between them. Any kernel may be used."""
    g, values = Graph(), np.arange(32, dtype="float32").reshape(4, 8)
    attempt(g, g.tensor(values, name="o"))
    tasks = tagged_tasks(g)
    on_o = [task for task in tasks if any(buffer_of(task, at) == 0 for at in range(len(task.args)))]
    demand(
        len(tasks) == len(on_o) == 4,
        f"The graph has {count(len(on_o), 'task')} on `o`, and {len(tasks)} in all.",
        "Keep the exercise's 4 tasks, one for each row.",
    )
    demand_true_tags(g, "A wrong tag also removes edges that are needed. Keep `InOut`, and pass a smaller view.")
    result = grade(g, {"o": values + 1}, require={"no task waits for another": not g.edges})
    out_of_view = result._error and isinstance(result._error.__cause__, IndexError)
    return replace(result, hint="Inside a view, the first row has index 0.") if out_of_view else result


def two_writers(attempt: Attempt) -> Grade:
    """Grade lesson 6: two tasks that write one tensor must be ordered by a tag."""
    g = Graph()
    attempt(g, _zeros(g, 4, "y"))
    *fills, copy = kept_tasks(g, "fill", "fill", "copy")
    demand(
        copy.kernel_name == "copy" and len({buffer_of(task, 0) for task in (*fills, copy)}) == 1,
        "The race is gone only because the tasks no longer all use `t`.",
        "Let both tasks write `t` and `copy` read it, as given, and change one tag.",
    )
    demand(
        [task.scalars for task in fills] == [(0,), (2,)],
        "The first task must still fill `t` with 0, and the second must fill it with 2.",
        "Keep the values and their order, and change one tag.",
    )
    return with_true_tags(grade(g, {"y": np.full(4, 2)}), g)


def lifetime(attempt: Attempt) -> Grade:
    """Grade lesson 7: two temporary tensors must live long enough, and still fit in a small heap."""
    g = Graph()
    attempt(g, _zeros(g, 256, "y"))
    tasks, buffers = kept_tasks(g, "fill", "fill", "accumulate", "accumulate"), g._catalog.program.buffers
    parts = {buffer_of(task, 0) for task in tasks if task.kernel_name == "accumulate"}
    demand(
        len(parts) == 2 and all(buffers[part].owner >= 0 for part in parts),
        "`y` is no longer the sum of two tensors that the runtime allocates.",
        "Keep both `New` tensors, and move a line or a scope.",
    )
    result = grade(g, {"y": np.full(256, 3)}, Machine(heap_bytes=1024))
    result = with_true_tags(result, g)
    return replace(result, hint="Each ring's heap holds one of the two tensors at a time.") if result._error else result


def marked_dump(project: Callable[..., Graph], positions: object) -> Grade:
    """Grade lesson 9: the dump must hold only the output of `make_weight`."""
    g = project(dump=positions)
    kept = [(record.task.name, record.role) for record in g.run(dump_level=1).dump]
    holds = ", ".join(f"the {role} of `{name}`" for name, role in kept) or "nothing"
    demand(kept == [("make_weight", "output")], f"The dump holds {holds}.", graph=g)
    return Grade(True, f"The dump holds only {holds}.")
