"""The vector example, a matmul, paged attention's softmax and RMSNorm, in the tile language."""

from typing import Any

import numpy as np

from simpler_nb import tile as tl


@tl.kernel
def vadd(a: Any, b: Any, c: Any) -> None:
    """Compute c = a + b, 32 rows at a time, with double buffering."""
    for i in tl.range(0, c.shape[0], 32, slots=2):
        x = tl.load(a, (i, 0), (32, c.shape[1]))
        y = tl.load(b, (i, 0), (32, c.shape[1]))
        tl.store(c, (i, 0), x + y)


@tl.kernel
def vadd_scalar(a: Any, c: Any, number: Any) -> None:
    """Compute c = a + number."""
    for i in tl.range(0, c.shape[0], 32, slots=2):
        x = tl.load(a, (i, 0), (32, c.shape[1]))
        tl.store(c, (i, 0), x + number)


@tl.kernel
def vmul(a: Any, b: Any, c: Any) -> None:
    """Compute c = a * b."""
    for i in tl.range(0, c.shape[0], 32, slots=2):
        tl.store(c, (i, 0), tl.load(a, (i, 0), (32, c.shape[1])) * tl.load(b, (i, 0), (32, c.shape[1])))


@tl.kernel
def fused_vector_example(a: Any, b: Any, f: Any) -> None:
    """Compute f = (a + b + 1) * (a + b + 2) + (a + b) in one kernel, so that no intermediate leaves the core."""
    shape = (max(1024 // f.shape[1], 1), f.shape[1])
    for i in tl.grid(0, f.shape[0], shape[0]):
        c = tl.load(a, (i, 0), shape) + tl.load(b, (i, 0), shape)
        tl.store(f, (i, 0), tl.fma(c + 1, c + 2, c))


@tl.kernel
def matmul(a: Any, b: Any, c: Any) -> None:
    """Compute c = a @ b in float32, from float16 or float32 operands."""
    for i in tl.grid(0, c.shape[0], 16):
        for j in tl.grid(0, c.shape[1], 16):
            acc = tl.fill((16, 16), 0, "float32")
            for k in tl.range(0, a.shape[1], 16, slots=2):
                tl.mma(acc, tl.load(a, (i, k), (16, 16)), tl.load(b, (k, j), (16, 16)))
            tl.store(c, (i, j), acc)


@tl.kernel
def softmax(x: Any, y: Any) -> None:
    """Compute the softmax of each row."""
    for i in tl.grid(0, x.shape[0], 8):
        rows = tl.load(x, (i, 0), (8, x.shape[1]))
        rows -= tl.reduce(rows, "max", 1)
        weights = tl.exp(rows)
        weights /= tl.reduce(weights, "sum", 1)
        tl.store(y, (i, 0), weights)


@tl.kernel
def softmax_prepare(sij: Any, pij: Any, mij: Any, lij: Any, scale: Any) -> None:
    """Compute one block of paged attention's softmax: the unnormalised weights, and each row's maximum and sum.

    `sij` may be narrower than `pij`, as in a sequence's last block. The missing columns get a weight of 0.
    """
    rows, columns = pij.shape
    scores = tl.load(sij, (0, 0), (rows, columns), pad=0) * scale
    scores[...] = tl.where(tl.iota((1, columns), 1) < sij.shape[1], scores, -np.inf)
    peak = tl.reduce(scores, "max", 1)
    weights = tl.cast(tl.exp(scores - peak), pij.dtype)
    tl.store(pij, (0, 0), weights)
    tl.store(mij, (0, 0), peak)
    tl.store(lij, (0, 0), tl.reduce(tl.cast(weights, "float32"), "sum", 1))


@tl.kernel
def rms_norm(x: Any, weight: Any, y: Any, epsilon: Any) -> None:
    """Divide each row by its root mean square, and then multiply each column by its weight."""
    columns = x.shape[1]
    weights = tl.load(weight, (0, 0), (1, columns))
    for i in tl.range(0, x.shape[0], 8, slots=2):
        rows = tl.load(x, (i, 0), (8, columns))
        mean_square = tl.reduce(rows * rows, "sum", 1) / columns
        tl.store(y, (i, 0), rows / tl.sqrt(mean_square + epsilon) * weights)
