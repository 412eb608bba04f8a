"""Compiled tile kernels against numpy, and planning an offload or writing C++ against building its graph."""

from functools import partial

import numpy as np

import simpler_nb as snb
from simpler_nb import Input, New, Output
from simpler_nb.examples import tiles
from simpler_nb.lowering import compile_incore, offload
from tests.bench.measure import Row, ratio

LAYERS, WIDTH = 10, 1000


@snb.kernel("aiv")
def add_on_host(a, b, c):
    c[...] = a + b


def layered(kernels, inputs=WIDTH):
    """Each task reads two of the layer before it, and the layers take the kernels in turn."""
    g = snb.Graph()
    layer = [g.tensor(np.ones((4, 8), "float32")) for _ in range(inputs)] * (WIDTH // inputs)
    for depth in range(LAYERS):
        kernel = kernels[depth % len(kernels)]
        pairs = ((layer[n], layer[(7 * n + 1) % WIDTH]) for n in range(WIDTH))
        layer = [g.submit(kernel, Input(a), Input(b), New((4, 8))).output for a, b in pairs]
    return g


def regular():
    g = snb.Graph()
    x, y = (g.tensor(np.ones((LAYERS * WIDTH, 8), "float32"), name) for name in "xy")
    for row in range(0, LAYERS * WIDTH, 2):
        part = g.submit(tiles.vadd_scalar, Input(x[row : row + 2]), New((2, 8), name="part"), 1.0).output
        g.submit(tiles.vadd_scalar, Input(part), Output(y[row : row + 2]), 2.0)
    return g


def rows():
    a, b, out = np.random.default_rng(0).standard_normal((3, 1024, 1024), "float32")

    def softmax():
        weights = np.exp(a - a.max(1, keepdims=True))
        np.divide(weights, weights.sum(1, keepdims=True), out=out)

    def chain():
        c = a + b
        np.add((c + 1) * (c + 2), c, out=out)

    for what, kernel, arguments, with_numpy, limit, repeats in [
        ("softmax", tiles.softmax, (a, out), softmax, 1.5, 20),
        ("fused elementwise chain", tiles.fused_vector_example, (a, b, out), chain, 1.5, 20),
        ("matmul", tiles.matmul, (a, b, out), lambda: np.matmul(a, b, out=out), None, 3),
    ]:
        compiled = compile_incore(kernel)
        with_numpy()
        expected = out.copy()
        out[...] = 0
        compiled(*arguments)
        np.testing.assert_allclose(out, expected, rtol=1e-4, atol=1e-3 if limit is None else 0)
        label = f"Compiled {what} on 1024×1024 float32, against numpy"
        yield ratio(label, lambda f=compiled, args=arguments: f(*args), with_numpy, limit, repeats)

    for what, kernels in [("tile", [tiles.vadd]), ("tile and numpy", [tiles.vadd, add_on_host])]:
        g = layered(kernels)
        label = f"Planning {LAYERS * WIDTH:,} {what} tasks on 4 streams, against building them"
        yield ratio(label, lambda g=g: offload(g, streams=4), lambda kernels=kernels: layered(kernels), 5)
    yield ratio("`to_cpp` of a regular loop of 10,000 tasks, against building them", regular().to_cpp, regular, 2)
    yield Row("The same", "its length", len(regular().to_cpp().splitlines()), 100, "lines")
    irregular = partial(layered, [add_on_host], inputs=200)
    yield ratio(
        "`to_cpp` of 10,000 tasks with irregular edges, against building them", irregular().to_cpp, irregular, 2
    )
