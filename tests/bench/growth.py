"""Ten times the work, in the shapes that are hardest to keep linear."""

import tempfile
import tracemalloc
from functools import partial
from pathlib import Path
from statistics import fmean

import simpler_nb as snb
from simpler_nb import InOut, Input, New, Output
from simpler_nb.analysis.ordering.hazards import find_conflicts
from tests.bench.measure import Row, in_a_fresh_process, peak_bytes, ratio, seconds
from tests.kernels import bump, fill, nothing, zeros

LARGE = 650_000


def many_writers(tasks):
    g = snb.Graph()
    x = zeros(g, 4, "x")
    for _ in range(tasks):
        g.submit(bump, InOut(x))
    return g.run()


def siblings(tasks):
    g, own = snb.Graph(), snb.kernel("aiv", name="own")(lambda x, at: x[at : at + 1].fill(1))
    x = zeros(g, tasks)
    with g.scope(manual=True):
        for at in range(tasks):
            g.submit(own, InOut(x), at)
    return g


def many_blocks(blocks):
    @snb.kernel("aiv")
    def row(a, b, *, block):
        b[block.index] = a[block.index] + 1

    g = snb.Graph()
    g.submit(row, Input(zeros(g, (blocks, 16))), Output(zeros(g, (blocks, 16))), blocks=blocks)
    return g


def reading_tasks(tasks):
    g = snb.Graph()
    g.submit(nothing)
    for _ in range(tasks):
        g.submit(nothing, after=g.tasks[-1])


def pipelines(tasks):
    """Each of 500 rows is updated through a temporary, again and again."""
    g = snb.Graph()
    rows = list(map(zeros(g, (500, 4)).__getitem__, range(500)))
    for _ in range(tasks // 1000):
        with g.scope():
            for row in rows:
                g.submit(nothing, Input(g.submit(nothing, Input(row), New((4,))).output), InOut(row))
    return g


def all_then_all(tasks):
    """No row is read until all are written, so every writer is still needed halfway."""
    g = snb.Graph()
    rows = list(map(zeros(g, (tasks // 2, 4)).__getitem__, range(tasks // 2)))
    for tag in (Output, Input):
        for row in rows:
            g.submit(nothing, tag(row))
    return g


def distinct_races(pairs, manual):
    """Each pair of tasks races on a tensor of its own, so each is a group of findings."""
    g = snb.Graph()
    for number in range(pairs):
        tensor = zeros(g, 4, "t" + "".join(chr(97 + int(digit)) for digit in str(number)))
        with g.scope(manual=manual):
            for _ in range(2):
                g.submit(fill, Output(tensor), 1.0)
    return g


def build_check_and_run(tasks):
    g = pipelines(tasks)
    assert g.check(values=False).ok
    return g.run()


def _seconds_for(tasks):
    return seconds(partial(build_check_and_run, tasks))


def _large_among_small():
    """The small graph's time is a mean of ten, so that both sizes meet as much of a busy host."""
    sizes = [LARGE // 10] * 5 + [LARGE] + [LARGE // 10] * 5
    times = [in_a_fresh_process(_seconds_for, tasks) for tasks in sizes]
    return times.pop(5), fmean(times)


def _saved_bytes(run):
    with tempfile.TemporaryDirectory() as folder:
        return sum(path.stat().st_size for path in run.save(Path(folder, "run")).rglob("*"))


def _bytes_to_find_races(g):
    program = g._catalog.program
    tracemalloc.start()
    find_conflicts(program)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def tenfold(what, prepare, size):
    return ratio(f"{what}: {10 * size:,} against {size:,}", prepare(10 * size), prepare(size), 13)


def in_bytes(what, measure, size):
    large, small = measure(10 * size), measure(size)
    return Row(
        f"{what}: {10 * size:,} against {size:,}",
        f"{large / 1e6:.3g} MB against {small / 1e6:.3g} MB",
        large / small,
        13,
    )


def rows():
    with tempfile.TemporaryDirectory() as folder:
        yield tenfold(
            "Export, writers of one tensor", lambda n: partial(many_writers(n).to_html, Path(folder, "page")), 100
        )
        yield tenfold(
            "Export, distinct errors",
            lambda n: partial(distinct_races(n, False).run().to_html, Path(folder, "page")),
            10,
        )
    yield tenfold("Check, distinct warnings", lambda n: distinct_races(n, True).check, 100)
    yield tenfold("Compare, writers of one tensor", lambda n: partial(many_writers(n).compare, {"x": [-1] * 4}), 1000)
    yield tenfold("Build and check, siblings in a manual scope", lambda n: lambda: siblings(n).check(), 400)
    yield tenfold("Build and check, blocks", lambda n: lambda: many_blocks(n).check(), 500)
    yield in_bytes("Saved size, blocks", lambda n: _saved_bytes(many_blocks(n).run()), 500)
    yield tenfold("Reading `g.tasks` after each submit", lambda n: partial(reading_tasks, n), 4000)
    yield in_bytes("Memory to find races, tasks", lambda n: _bytes_to_find_races(all_then_all(n)), 8000)
    large, small = map(min, zip(*(_large_among_small() for _ in range(2)), strict=True))
    what = f"Build, `check(values=False)` and run: {LARGE:,} tasks against 65,000"
    yield Row(what, f"{large:.3g} s against {small:.3g} s", large / small, 12)
    yield Row("The same", "peak of the process", peak_bytes(build_check_and_run, LARGE)[0] / 1e6, 1400, "MB")
