"""Building, running and checking graphs."""

from functools import partial

import dask
import numpy as np

import simpler_nb as snb
from simpler_nb import InOut, Input, New, Output, examples
from tests.bench.measure import Row, peak_bytes, ratio
from tests.kernels import add, nothing

ROOMY = snb.Machine(task_window=1 << 17, dep_pool=1 << 18)
LAYERS, WIDTH = 10, 2000


def layered(kernel):
    g = snb.Graph()
    layer = [g.tensor(np.zeros(16, "float32"))] * WIDTH
    for _ in range(LAYERS):
        layer = [
            g.submit(kernel, Input(layer[n - 1]), Input(layer[n]), New((16,), "float32")).output for n in range(WIDTH)
        ]
    return g.run(snb.Machine(task_window=32768))


def layered_in_dask(function):
    task, layer = dask.delayed(function), [np.zeros(16, "float32")] * WIDTH
    for _ in range(LAYERS):
        layer = [task(layer[n - 1], layer[n]) for n in range(WIDTH)]
    return dask.compute(*layer, scheduler="synchronous")


def chain(tasks):
    g = snb.Graph()
    x = g.tensor(np.zeros(4, "float32"))
    for _ in range(tasks):
        g.submit(nothing, InOut(x))
    return g.run(ROOMY)


def wide_fan_in(tasks):
    g = snb.Graph()
    x = g.tensor(np.zeros((tasks, 4), "float32"))
    for row in range(tasks):
        g.submit(nothing, Output(x[row : row + 1]))
    g.submit(nothing, Input(x))
    return g.run(ROOMY)


def disjoint_tiles(tasks):
    g = snb.Graph()
    x = g.tensor(np.zeros((20, tasks // 5), "float32"))
    for n in range(tasks):
        row, column = 2 * (n % 10), 2 * (n // 10)
        g.submit(nothing, InOut(x[row : row + 2, column : column + 2]))
    return g.run(ROOMY)


def large_attention():
    return examples.paged_attention(batch=252, pages=64, heads=16, head_dim=16)


def verify_large_attention():
    assert large_attention().verify().ok


def check_large_attention():
    assert large_attention().graph.check(values=False).ok


def matmul_rows(calls=400):
    a, b = np.random.default_rng(0).random((2, 256, 256), "float32")
    matmul = snb.kernel("aic")(lambda a, b, out: np.matmul(a, b, out=out))
    g = snb.Graph()
    left, right = g.tensor(a), g.tensor(b)
    for _ in range(calls):
        g.submit(matmul, Input(left), Input(right), New((256, 256)))

    def directly():
        return [a @ b for _ in range(calls)]

    what = f"{calls} matmuls of 256×256 against numpy keeping the same results"
    yield ratio(f"{what}, `Profile.NONE`", lambda: g.run(profile=snb.Profile.NONE), directly, 1.5, repeats=7)
    yield ratio("The same with the default profile", g.run, directly, repeats=7)

    in_place, out = snb.Graph(), np.zeros_like(a)
    left, right, result = map(in_place.tensor, (a, b, out))
    for _ in range(calls):
        in_place.submit(matmul, Input(left), Input(right), InOut(result))

    def into_one_array():
        return [np.matmul(a, b, out=out) for _ in range(calls)]

    yield ratio(
        "Both writing into one array, `Profile.NONE`",
        lambda: in_place.run(profile=snb.Profile.NONE),
        into_one_array,
        1.5,
        repeats=7,
    )
    yield ratio("The same with the default profile", in_place.run, into_one_array, repeats=7)


def rows():
    for what, kernel, function, limit in (
        ("Build and run 20,000 empty tasks in 10 layers, against `dask.delayed`", nothing, nothing.function, 0.2),
        ("The same with numpy adds", add, np.add, 0.25),
    ):
        yield ratio(what, partial(layered, kernel), partial(layered_in_dask, function), limit)
    for shape in (chain, wide_fan_in, disjoint_tiles):
        name = shape.__name__.replace("_", " ").replace("fan in", "fan-in").capitalize()
        yield ratio(
            f"{name}: time for 40,000 tasks against 4,000",
            lambda s=shape: s(40_000),
            lambda s=shape: s(4_000),
            13,
            repeats=5,
        )
        large, small = (peak_bytes(shape, tasks)[1] for tasks in (40_000, 4_000))
        yield Row(
            f"{name}: memory for the same", f"{large / 1e6:.0f} MB against {small / 1e6:.1f} MB", large / small, 13
        )
    yield from matmul_rows()
    yield Row(
        "Paged attention, 65,016 tasks: build, run and compare",
        "peak of the process",
        peak_bytes(verify_large_attention)[0] / 1e6,
        1000,
        "MB",
    )
    graph = large_attention().graph
    yield ratio(
        "`check(values=False)` on it, against building it", lambda: graph.check(values=False), large_attention, 3
    )
    yield Row("Building and checking it", "peak of the process", peak_bytes(check_large_attention)[0] / 1e6, 1000, "MB")
