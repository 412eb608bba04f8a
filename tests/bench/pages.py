"""Exported pages: their time and size."""

import tempfile
from functools import partial
from pathlib import Path

import simpler_nb as snb
from simpler_nb import InOut, examples
from simpler_nb.render.graph import dot
from tests.bench.measure import Row, best_times, ratio, real_capture
from tests.kernels import bump, counting


def export(subject, path, golden=None):
    dot._kept.clear()  # so that each turn lays out its pictures
    subject.to_html(path, golden)


def on_one_tensor(tasks):
    g = snb.Graph()
    x = counting(g, 4)
    for _ in range(tasks):
        g.submit(bump, InOut(x))
    return g.run()


def page_rows(what, capture, path, golden=None):
    (took,) = best_times(partial(export, capture, path, golden))
    yield Row(f"`to_html` of {what}", f"{len(capture.tasks):,} tasks", took, 5, "s")
    yield Row("The same", "its size", path.stat().st_size / 1e6, 8, "MB")


def rows():
    with tempfile.TemporaryDirectory() as scratch:
        short, long, page = (Path(scratch, f"{name}.html") for name in ("short", "long", "page"))
        chains = partial(export, on_one_tensor(10_000), long), partial(export, on_one_tensor(1000), short)
        yield ratio("`to_html` of 10,000 tasks on one small tensor, against 1,000", *chains, 13)
        sizes = [path.stat().st_size / 1e6 for path in (long, short)]
        yield Row("The same", "{:.2f} MB against {:.2f} MB".format(*sizes), sizes[0] / sizes[1], 13)
        example = examples.decoder(38, hidden=256, heads=16, mlp=512, tile=8)
        capture = snb.load(example.graph.run().save(Path(scratch, "decoder")))
        yield from page_rows("a saved decoder, with its dump and golden values", capture, page, example.golden)
        if path := real_capture("qwen3_14b_decode"):
            yield from page_rows("`qwen3_14b_decode`", snb.load(path), page)
