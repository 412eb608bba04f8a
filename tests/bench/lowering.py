"""Compiled tile kernels against numpy, and planning an offload against building its graph."""

import numpy as np

import simpler_nb as snb
from simpler_nb import Input, New
from simpler_nb.examples import tiles
from simpler_nb.lowering import compile_incore, offload
from tests.bench.measure import ratio

LAYERS, WIDTH = 10, 1000


@snb.kernel("aiv")
def add_on_host(a, b, c):
    c[...] = a + b


def layered(kernels):
    """Each task reads two of the layer before it, and the layers take the kernels in turn."""
    g = snb.Graph()
    layer = [g.tensor(np.ones((4, 8), "float32")) for _ in range(WIDTH)]
    for depth in range(LAYERS):
        kernel = kernels[depth % len(kernels)]
        pairs = ((layer[n], layer[(7 * n + 1) % WIDTH]) for n in range(WIDTH))
        layer = [g.submit(kernel, Input(a), Input(b), New((4, 8))).output for a, b in pairs]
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
