"""Exercises whose answer is a diagnosis."""

from simpler_nb.examples.exercises.demands import demand
from simpler_nb.examples.grading import Grade
from simpler_nb.program.text import listing

_MYSTERY_KERNELS = ["stage", "project", "add_bias", "relu", "scale"]


def wrong_kernel(name: object, column: object) -> Grade:
    demand(name in _MYSTERY_KERNELS, f"No kernel is called {name!r}.", f"They are {listing(_MYSTERY_KERNELS, most=5)}.")
    demand(name == "add_bias", f"`{name}` is right on the inputs that it got.")
    demand(column in (7, -1), f"The kernel is `{name}`, but not column {column!r}.", "The comparison says where.")
    return Grade(True, "`add_bias` skips the last column.")
