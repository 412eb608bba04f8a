"""Graphs whose kernels only take time, for the tests and the benchmarks of timing."""

import random

import simpler_nb as snb
from simpler_nb import Input, New
from tests.analysis.planted import edit, in_form


def taking(ticks, name="work", core="aiv"):
    return snb.kernel(core, name=name, cost=ticks)(lambda *args: None)


def layered(seed, speedup=None, kept=lambda pred, succ: True, tasks=120):
    """Each task reads up to three recent outputs. `kept` chooses the edges, by position."""
    rng, g, outputs = random.Random(seed), snb.Graph(), []
    costs = {f"k{number}": rng.uniform(4, 40) for number in range(4)}
    kernels = [
        taking(cost / (speedup or {}).get(name, 1), name, ("aic", "aiv")[number % 2])
        for number, (name, cost) in enumerate(costs.items())
    ]
    for task in range(tasks):
        producers = rng.sample(range(max(task - 30, 0), task), min(rng.randint(0, 3), task))
        inputs = [Input(outputs[producer]) for producer in producers if kept(producer, task)]
        outputs.append(g.submit(rng.choice(kernels), *inputs, New((1,), fill=0), blocks=rng.choice([1, 1, 3])).output)
    return g


def with_overhead(run, microseconds, folder):
    """As a measured capture in which each call starts so much later than the one before it would allow."""
    in_form(run, "measured", folder)

    def delay(document):
        ticks = microseconds * document["metadata"]["clock_freq_hz"] // 1_000_000
        for number, row in enumerate(sorted(document["aicore_tasks"], key=lambda row: row[3])):
            row[3:5] = row[3] + number * ticks, row[4] + number * ticks

    edit(folder / "chip_swimlane_records.json", delay)
    return snb.load(folder)
