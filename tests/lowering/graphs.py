"""Small kernels, and a seeded maker of sound graphs, for the offload tests."""

import random

import numpy as np

import simpler_nb as snb
from simpler_nb import InOut, Input, New, Output
from simpler_nb import tile as tl


def whole(tensor):
    return tl.load(tensor, (0, 0), tensor.shape)


@tl.kernel
def add(a, b, out):
    tl.store(out, (0, 0), whole(a) + whole(b))


@tl.kernel
def scale(a, out, by):
    tl.store(out, (0, 0), whole(a) * by)


@tl.kernel
def bump(x):
    tl.store(x, (0, 0), whole(x) + 1)


@tl.kernel
def keep_positive(a, out):
    x = whole(a)
    tl.store(out, (0, 0), x, mask=x > 0)


@tl.kernel
def first_row_only(a, out):
    tl.store(out, (0, 0), tl.load(a, (0, 0), (1, a.shape[-1])))


@snb.kernel("aiv")
def host_copy(a, out):
    out[...] = a


@snb.kernel("aiv")
def host_bump(x):
    x += 1


@snb.kernel("aiv")
def host_fill(out, value):
    out[...] = value


def external(g, name, shape=(4, 8), seed=0):
    return g.tensor(np.random.default_rng(seed).standard_normal(shape).astype("float32"), name=name)


def diamond():
    g = snb.Graph()
    x, bias, y = (external(g, name, seed=seed) for seed, name in enumerate(["x", "bias", "y"]))
    a = g.submit(scale, Input(x), New((4, 8), name="a"), 2.0, name="A").output
    b = g.submit(add, Input(a), Input(bias), New((4, 8), name="b"), name="B").output
    c = g.submit(scale, Input(a), New((4, 8), name="c"), 3.0, name="C").output
    g.submit(add, Input(b), Input(c), Output(y), name="D")
    return g


def random_graph(seed, size=14):
    """Tasks on both sides over overlapping views, with predicates, partial writes and host accesses. Returns the
    graph and its external tensors. Each task is submitted after all that it conflicts with."""
    rng, g = random.Random(seed), snb.Graph()
    tensors = [external(g, f"t{n}", (8, 8), seed + n) for n in range(3)]
    switches = g.tensor(np.array([0, 1], "int32"), name="switches")
    pool, users = list(tensors), {}

    def window():
        tensor = rng.choice(pool)
        if tensor.shape == (4, 4):
            return rng.choice([tensor, tensor.T])
        row, column = rng.randrange(5), rng.randrange(5)
        return rng.choice([tensor[row : row + 4, column : column + 4], tensor[row % 2 :: 2, column % 2 :: 2]])

    def submit(kernel, reads, writes, *scalars, tag=InOut, when=None):
        touched = [t._buffer.index for t in writes if not isinstance(t, New)]
        after = [task for buffer in touched for task in users.get(buffer, [])]
        tagged = [t if isinstance(t, New) else tag(t) for t in writes]
        task = g.submit(kernel, *map(Input, reads), *tagged, *scalars, after=after, when=when)
        for buffer in [*touched, *(t._buffer.index for t in reads)]:
            users.setdefault(buffer, []).append(task)
        pool.extend(task.outputs)

    for _ in range(size):
        roll, when = rng.random(), (switches, rng.randrange(2), ">", 0) if rng.random() < 0.25 else None
        if roll < 0.2:
            submit(add, [window(), window()], [New((4, 4))])
        elif roll < 0.3:
            submit(keep_positive, [window()], [New((4, 4), fill=5)], when=when)
        elif roll < 0.7:
            kernel, scalars = rng.choice([(scale, [0.5]), (keep_positive, []), (first_row_only, []), (host_copy, [])])
            submit(kernel, [window()], [window()], *scalars, tag=rng.choice([InOut, Output]), when=when)
        elif roll < 0.92:
            submit(rng.choice([bump, host_bump]), [], [window()], when=when)
        else:
            g.read(window(), (0, 0))
    return g, tensors
