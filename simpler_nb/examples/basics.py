"""Small workloads, one for each kind of task."""

import numpy as np

from simpler_nb.api.graph import Graph
from simpler_nb.api.tensor import InOut, Input, New, Output
from simpler_nb.examples.example import Example, random_values, tiles_of
from simpler_nb.model.dtypes import Array
from simpler_nb.model.kernel import Block, Mix, kernel
from simpler_nb.simulator.runtimes import DEFAULT_RUNTIME


@kernel("aiv")
def add(a: Array, b: Array, out: Array) -> None:
    """Compute out = a + b."""
    out[...] = a + b


@kernel("aiv")
def add_scalar(a: Array, out: Array, scalar: float) -> None:
    """Compute out = a + scalar."""
    out[...] = a + scalar


@kernel("aiv")
def mul(a: Array, b: Array, out: Array) -> None:
    """Compute out = a * b, element by element."""
    out[...] = a * b


@kernel("aic", cost=2)
def matmul(a: Array, b: Array, out: Array) -> None:
    """Compute the matrix product out = a @ b."""
    out[...] = a @ b


@kernel("aiv")
def accumulate(part: Array, total: Array) -> None:
    """Add `part` to `total`."""
    total += part


def vector(size: int = 8, runtime: str = DEFAULT_RUNTIME) -> Example:
    """Return an example that computes f = (a + b + 1) * (a + b + 2) + (a + b), as five vector tasks on two rings."""
    left, right = np.arange(size, dtype="float32") % 16, np.full(size, 0.5, "float32")
    g = Graph(runtime)
    a, b, f = g.tensor(left, name="a"), g.tensor(right, name="b"), g.tensor(left, name="f", direction="out")
    c = g.submit(add, Input(a), Input(b), New(size, name="c")).output
    with g.scope():
        d = g.submit(add_scalar, Input(c), New(size, name="d"), 1.0).output
        e = g.submit(add_scalar, Input(c), New(size, name="e"), 2.0).output
        p = g.submit(mul, Input(d), Input(e), New(size, name="p")).output
        g.submit(add, Input(p), Input(c), Output(f))
    total = left + right
    return Example(g, {"f": (total + 1) * (total + 2) + total})


def batched_matmul(batch: int = 2, size: int = 32, tile: int = 16, runtime: str = DEFAULT_RUNTIME) -> Example:
    """Return an example that computes c = a @ b for a batch of square matrices.

    Cube cores multiply the tiles, and vector cores add up the products.
    """
    left, right = random_values(1, batch, size, size), random_values(2, batch, size, size)
    g = Graph(runtime)
    a, b, c = g.tensor(left, name="a"), g.tensor(right, name="b"), g.tensor(np.zeros_like(left), name="c")
    tiles = tiles_of(size, tile)
    for n in range(batch):
        for rows, columns in ((rows, columns) for rows in tiles for columns in tiles):
            with g.scope():
                target = c[n][rows, columns]
                for inner in tiles:
                    part = g.submit(matmul, Input(a[n][rows, inner]), Input(b[n][inner, columns]), New(target.shape))
                    g.submit(accumulate, Input(part.output), InOut(target))
    return Example(g, {"c": left.astype(float) @ right}, tolerance=1e-4)


def mix(size: int = 16, runtime: str = DEFAULT_RUNTIME) -> Example:
    """Return an example with a MIX task: the cube core multiplies, while each vector core adds half of the rows."""

    @kernel("aic")
    def product(a: Array, b: Array, ab: Array, total: Array) -> None:
        ab[...] = a @ b

    @kernel("aiv")
    def half_sum(a: Array, b: Array, ab: Array, total: Array, *, block: Block) -> None:
        rows = slice(block.lane, None, 2)
        total[rows] = a[rows] + b[rows]

    left, right = random_values(3, size, size), random_values(4, size, size)
    g = Graph(runtime)
    a, b, out = g.tensor(left, name="a"), g.tensor(right, name="b"), g.tensor(left, name="out", direction="out")
    cluster = Mix(aic=product, aiv0=half_sum, aiv1=half_sum)
    ab, total = g.submit(cluster, Input(a), Input(b), New(a.shape, name="ab"), New(a.shape, name="total")).outputs
    g.submit(add, Input(ab), Input(total), Output(out))
    return Example(g, {"out": left.astype(float) @ right + left + right}, tolerance=1e-4)


def spmd(rows: int = 64, columns: int = 16, blocks: int = 32, runtime: str = DEFAULT_RUNTIME) -> Example:
    """Return an example that scales each row to length 1, with two tasks that divide the rows among their blocks."""

    @kernel("aiv")
    def row_lengths(x: Array, lengths: Array, *, block: Block) -> None:
        mine = slice(block.index, None, block.count)
        lengths[mine] = np.sqrt((x[mine] ** 2).sum(axis=1, keepdims=True))

    @kernel("aiv")
    def divide(x: Array, lengths: Array, out: Array, *, block: Block) -> None:
        mine = slice(block.index, None, block.count)
        out[mine] = x[mine] / lengths[mine]

    values = random_values(5, rows, columns)
    g = Graph(runtime)
    x, out = g.tensor(values, name="x"), g.tensor(values, name="out", direction="out")
    lengths = g.submit(row_lengths, Input(x), New((rows, 1), name="lengths"), blocks=blocks).output
    g.submit(divide, Input(x), Input(lengths), Output(out), blocks=max(blocks // 2, 1))
    return Example(g, {"out": values / np.linalg.norm(values.astype(float), axis=1, keepdims=True)})
