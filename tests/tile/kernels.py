"""Kernels, and a seeded maker of random ones, that the tile and lowering tests share."""

import random

import numpy as np

from simpler_nb import tile as tl
from simpler_nb.analysis.rules.pipes import finding_of
from simpler_nb.analysis.sync.problems import Examination
from simpler_nb.frontends.tile.sync.hazards import trace_of, unroll_for


def adder(slots=2, rows=32, columns=128):
    @tl.kernel
    def vadd(a, b, c):
        for i in tl.range(0, c.shape[0], rows, slots=slots):
            x = tl.load(a, (i, 0), (rows, columns))
            y = tl.load(b, (i, 0), (rows, columns))
            tl.store(c, (i, 0), x + y)

    return vadd


def multiplier(slots=2, size=16):
    @tl.kernel
    def matmul(a, b, c):
        for i in tl.grid(0, c.shape[0], size):
            for j in tl.grid(0, c.shape[1], size):
                acc = tl.fill((size, size), 0, "float32")
                for k in tl.range(0, a.shape[1], size, slots=slots):
                    tl.mma(acc, tl.load(a, (i, k), (size, size)), tl.load(b, (k, j), (size, size)))
                tl.store(c, (i, j), acc)

    return matmul


@tl.kernel
def exp_then_reduce(a, out):
    tl.store(out, (0, 0), tl.reduce(tl.exp(tl.load(a, (0, 0), a.shape)), "sum", 1))


def arrays(*shapes, dtype="float32", seed=0):
    rng = np.random.default_rng(seed)
    return [(rng.standard_normal(shape) * 3).astype(dtype) for shape in shapes]


def problems(program, target="a2a3"):
    """The findings about sync that `check` would report, without building a Report."""
    unrolled = unroll_for(program._routine, target)
    trace = trace_of(unrolled.routine, unrolled.instances, target)
    return [finding_of(problem, trace) for problem in Examination({trace: unrolled.hazards}).diagnosis().problems]


def is_exposed(program, target):
    """Whether `check` would report a hazard that nothing orders."""
    return any(finding.kind in ("missing", "vector_barrier", "pipe_barrier") for finding in problems(program, target))


def random_kernel(seed, dtype="float32", size=12, by_hand=False, cube=False, on_chip=False):
    """A kernel of (a, b, out, scale) with nested loops, slots, in-place writes, ragged windows and loads of `out`.

    With `on_chip`, its rows and its types are those that an Ascend core takes.
    """

    def body(a, b, out, scale):
        shape = random.Random(seed).choice([(4, 4), (3, 3), (12, 12)] if cube else [(4, 4), (3, 5), (9, 20)])
        if on_chip:
            shape = (8, 8) if cube else (shape[0], 16)
        first = tl.load(a, (0, 0), shape)
        acc = tl.fill(shape, 1, dtype)
        _block(seed, size, [a, b, out], [first], acc, [], scale, by_hand, cube)
        tl.store(out, (1, 1), acc)

    return tl.kernel(body)


def _block(seed, size, tensors, tiles, acc, counters, scale, by_hand, cube):
    rng, tiles = random.Random(seed), list(tiles)
    shape, dtype = acc.shape, acc.dtype

    def origin():
        return tuple(rng.randint(-1, 3) + sum(rng.choice([0, 0, 1, 2, -1]) * i for i in counters) for _ in range(2))

    for _ in range(size):
        x, y, roll = rng.choice(tiles), rng.choice(tiles), rng.random()
        if roll < 0.14 and len(counters) < 2:
            inner, start = rng.random(), rng.randint(-1, 2)
            for i in tl.range(start, start + rng.randint(1, 7), rng.randint(1, 2), slots=rng.randint(1, 3)):
                _block(inner, size // 2, tensors, tiles, acc, [*counters, i], scale, by_hand, cube)
        elif roll < 0.4:
            tiles.append(tl.load(rng.choice(tensors), origin(), shape, pad=rng.randint(0, 2)))
        elif roll < 0.55:
            masked = not cube and rng.random() < 0.3
            tl.store(tensors[2], origin(), acc if rng.random() < 0.3 else x, mask=x > y if masked else None)
        elif by_hand and roll < 0.7:
            pipes = rng.sample(["MTE2", "MTE1", "M", "FIX", "S"] if cube else ["MTE2", "V", "MTE3", "S"], 2)
            event = rng.randint(0, 2)
            tl.set_flag(*pipes, event)
            tiles.append(tl.load(tensors[0], origin(), shape))
            tl.wait_flag(*pipes, event)
            rng.choice([tl.barrier, lambda: tl.pipe_barrier("V"), lambda: tl.pipe_barrier("ALL"), lambda: None])()
        elif cube:
            tl.mma(acc, x, y)
        elif roll < 0.8:
            target = rng.choice([acc, x])
            target += y
        else:
            tiles.append(_expression(rng, x, y, scale, counters, dtype))


def _expression(rng, x, y, scale, counters, dtype):
    fold, axis = rng.choice(["sum", "prod", "max", "min"]), rng.randint(0, 1)
    other = rng.choice(["float16", "float32", "float64", "int32", "int64", "bool"])
    if x.shape[1] == 16 and other == "float64":  # only a kernel for a chip has such tiles
        other = "float16"
    return rng.choice(
        [
            lambda: x * y - 2,
            lambda: tl.fma(x, scale, y),
            lambda: tl.maximum(x, -y) + tl.minimum(0, tl.abs(y)),
            lambda: tl.where((x <= y) | ~(x != 1) & (y >= x), x, 3),
            lambda: x - tl.reduce(y, fold, axis),
            lambda: tl.scan(x, fold, axis),
            lambda: tl.cast(tl.cast(x, other), dtype),
            lambda: x + tl.cast(tl.iota(x.shape, axis) + (counters[-1] if counters else 1), dtype),
            lambda: x * tl.const(np.arange(x.shape[1], dtype=dtype) - 2),
            lambda: x & ~y if dtype.kind == "i" else tl.sqrt(x) / y,
        ]
    )()


def random_arguments(seed, dtype="float32"):
    """Views of larger arrays: strided, transposed, reversed, and sometimes overlapping the output."""
    rng = random.Random(seed)
    first, second, third = arrays((40, 40), (40, 40), (40, 40), dtype=dtype, seed=seed)
    out = rng.choice([third[2:12, 3:21], third[:20:2, :18], third.T[:10, :18], third[12:2:-1, :18]])
    a = rng.choice([first[:9, :22], first[::3, ::2], out, third[3:14, 1:12]])
    return [a, rng.choice([second[:11, :7], second.T[:5], second[0]]), out, 3 if np.dtype(dtype).kind == "i" else 0.3]


def every_cast():
    """A kernel that casts edge values from every dtype to every other, and its arguments."""
    names = ["float16", "float32", "float64", "int32", "int64", "bool", "bfloat16", "int8"]
    edges = [0.0, -0.0, np.nan, np.inf, -np.inf, 0.5, -1.5, 2**31, -(2**31) - 1, 2**31 - 0.5, 2**63, -(2**63), 1e300]
    edges += [
        65504,
        65519.99,
        65520,
        2**-25,
        3 * 2**-25,
        2**-14 - 2**-26,
        1 + 2**-8,
        1 + 2**-11,
        1 + 2**-11 + 2**-40,
        2**53 + 2**29,
    ]
    with np.errstate(all="ignore"):
        sources = [np.array(edges).astype(name) for name in names]
    sources[4][:2] = 2**63 - 1, 2**60 + 2**36 + 1

    @tl.kernel
    def casts(*tensors):
        for row, source in enumerate(tensors[: len(names)]):
            x = tl.load(source, 0, source.shape)
            for target in tensors[len(names) :]:
                tl.store(target, (row, 0), tl.cast(x, target.dtype))

    return casts, [*sources, *(np.zeros((len(names), len(edges)), name) for name in names)]


def awkward():
    """A kernel whose names and comments would break or change C++ if they were copied as they are."""

    def main(int, threadIdx, stream, stream_0, errno, NAN, größe, _, int_, index_t):
        for row in tl.grid(0, 2):
            maximum = tl.load(int, (row, 0), (1, 4))  # */ <script> ??/ \
            e = tl.maximum(maximum, tl.load(threadIdx, (row, 0), (1, 4))) * errno + NAN
            for turn in tl.range(2):
                int_at = e + tl.load(stream, (row, turn), (1, 4)) * größe - _ * e
                tl.store(stream_0, (row, 4 * turn), (int_at + int_) * index_t)

    main.__name__ = 'exp"\n*/ x'
    return tl.kernel(main), [*arrays((2, 4), (2, 4), (2, 4), (2, 8)), 1.5, 2, np.float32(3), 4.0, 5.0, True]
