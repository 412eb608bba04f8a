"""Advised ring sizes hold in every schedule."""

import random
import re

import pytest

import simpler_nb as snb
from simpler_nb import Input, New
from tests.timed import taking


def scoped(seed, tasks):
    """A random graph of nested scopes, whose tasks read recent outputs, and sometimes old ones."""
    rng, g, depth = random.Random(seed), snb.Graph(), 0
    made = [g.alloc(New((256,), fill=0)).output]
    while len(made) < tasks:
        if (roll := rng.random()) < 0.25 and depth < (5 if seed % 2 else 1):
            g.begin_scope()
            depth += 1
        elif roll < 0.45 and depth:
            g.end_scope()
            depth -= 1
        else:
            inputs = [Input(rng.choice(made if rng.random() < 0.01 else made[-4:])) for _ in range(rng.randint(0, 3))]
            made.append(g.submit(taking(rng.choice([0.05, 1, 9])), *inputs, New((256 * rng.randint(1, 3),))).output)
    return g


def run_in_many_schedules(g, machine):
    for seed in (None, *range(5)):
        g.run(machine, seed, profile=snb.Profile.NONE)


@pytest.mark.parametrize("seed", range(12))
def test_the_smallest_machine_runs_in_other_schedules(seed):
    g = scoped(seed, 150 if seed < 2 else 30)
    run_in_many_schedules(g, g.smallest_machine(per_ring=seed % 3 == 0))


@pytest.mark.parametrize("seed", range(4))
def test_the_sizes_in_a_fault_run_in_other_schedules(seed):
    g = scoped(seed, 30)
    with pytest.raises(snb.Fault) as caught:
        g.run(snb.Machine(heap_bytes=1024))
    sizes = re.findall(r"(task_window|heap_bytes|dep_pool)=(\d+)", str(caught.value))
    assert len(sizes) == 3
    run_in_many_schedules(g, snb.Machine(**{name: int(size) for name, size in sizes}))


def test_the_dep_pool_does_not_grow_with_a_loop():
    def pool(turns):
        g = snb.Graph()
        for _ in range(turns):
            with g.scope():
                g.submit(taking(1), Input(g.submit(taking(5), New((256,))).output))
        return g.smallest_machine().dep_pool

    assert pool(50) == pool(150)
