"""The program of the last lesson on graphs. It has two bugs for you to find, so reading this file spoils the lesson."""

import numpy as np

from simpler_nb.api.graph import Graph
from simpler_nb.api.tensor import InOut, Input, New, Output
from simpler_nb.examples.example import Example, random_values
from simpler_nb.model.dtypes import Array
from simpler_nb.model.kernel import kernel


@kernel("aiv")
def stage(rows: Array, staging: Array) -> None:
    """Copy some rows into the staging tensor."""
    staging[...] = rows


@kernel("aic", cost=2)
def project(staging: Array, weight: Array, out: Array) -> None:
    """Multiply the staged rows by the weight."""
    out[...] = staging @ weight


@kernel("aiv")
def relu(x: Array, out: Array) -> None:
    """Replace negative elements with 0."""
    out[...] = np.maximum(x, 0)


@kernel("aiv")
def add_bias(x: Array, bias: Array, out: Array) -> None:
    """Add the bias to each row."""
    out[...] = x
    out[:, :-1] += bias[:, :-1]


@kernel("aiv")
def scale(x: Array, out: Array, factor: float) -> None:
    """Multiply each element by `factor`."""
    out[...] = x * factor


def mystery() -> Example:
    """Return an example that is meant to compute y = 0.5 * relu(x @ weight + bias), two rows at a time."""
    inputs, weights, biases = random_values(11, 4, 8), random_values(12, 8, 8), np.abs(random_values(13, 1, 8)) + 6
    g = Graph()
    x, weight, bias = g.tensor(inputs, name="x"), g.tensor(weights, name="weight"), g.tensor(biases, name="bias")
    y = g.tensor(inputs, name="y", direction="out")
    with g.scope():
        staging, product = g.alloc(New((2, 8), name="staging"), New((4, 8), name="product")).outputs
        g.submit(stage, Input(x[0:2]), InOut(staging))
        g.submit(project, Input(staging), Input(weight), Output(product[0:2]))
        g.submit(stage, Input(x[2:4]), InOut(staging))
        g.submit(project, Input(staging), Input(weight), Output(product[2:4]))
        biased = g.submit(add_bias, Input(product), Input(bias), New((4, 8), name="biased")).output
        active = g.submit(relu, Input(biased), New((4, 8), name="active")).output
        g.submit(scale, Input(active), Output(y), 0.5)
    return Example(g, {"y": 0.5 * np.maximum(inputs.astype(float) @ weights + biases, 0)}, tolerance=1e-4)
