from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import simpler_nb as snb
from simpler_nb.model.trace import State
from tests.kernels import steps_of
from tests.programs import build, recipes

seeds = st.none() | st.integers(0, 1000)
STATE_AFTER = {"submit": 1, "ready": 2, "start": 3, "complete": 4, "consumed": 5, "reclaim": 6}


def tight_run(g, seed):
    """On the smallest heap, so that it wraps and is reused; a fault leaves the run up to there."""
    machine = snb.Machine(clusters=1, heap_bytes=g.smallest_machine().heap_bytes)
    try:
        return g.run(machine, seed)
    except snb.Fault as fault:
        return fault.run


@given(recipes, seeds)
def test_every_schedule_respects_every_edge(recipe, seed):
    g = build(recipe)
    run = g.run(seed=seed)
    starts, completions = steps_of(run, "start"), steps_of(run, "complete")
    assert len(completions) == len(g.tasks)
    assert all(completions[edge.pred.index] < starts[edge.succ.index] for edge in g.edges)


@given(recipes, seeds)
def test_live_heap_blocks_never_overlap(recipe, seed):
    run = tight_run(build(recipe), seed)
    trace = run._execution.trace
    for step in range(len(trace) + 1):
        live = [
            task for task, state in zip(run.tasks, trace.states_at(step), strict=True) if 0 < state < State.RECLAIMED
        ]
        blocks = [(t.id >> 32, trace.addresses[t.index], 1024 * len(t.outputs)) for t in live if t.outputs]
        assert all(start + size <= trace.rings[ring].heap_bytes for ring, start, size in blocks)
        for (ring, start, size), (other_ring, other, other_size) in combinations(blocks, 2):
            assert ring != other_ring or start + size <= other or other + other_size <= start


@given(recipes, seeds)
def test_stepping_back_restores_the_state_that_stepping_forward_reached(recipe, seed):
    run = tight_run(build(recipe), seed)
    trace, states, history = run._execution.trace, np.zeros(len(run.tasks), int), []
    for event in run.events:
        history.append(states.copy())
        if event.kind in STATE_AFTER:
            states[event.task.index] = STATE_AFTER[event.kind]
    for step, expected in reversed(list(enumerate([*history, states]))):
        assert (trace.states_at(step) == expected).all()
        on_cores = trace.spans[(trace.spans["start"] <= step) & (step < trace.spans["end"])]
        assert sorted(on_cores["task"]) == np.flatnonzero(expected == State.RUNNING).tolist()


@given(recipes)
def test_a_program_without_findings_gives_the_same_values_under_every_schedule(recipe):
    """A random program nearly always races, so it is first mended with the edges that its findings ask for."""
    recipe = (
        [op for op in recipe if op not in ("read", "write")]
        if any(f.kind == "host_race" for f in build(recipe).check(values=False).findings)
        else recipe
    )
    pairs = [
        tuple(task.index for task in f.tasks)
        for f in build(recipe).check(values=False).findings
        if f.severity != "note"
    ]
    g = build(recipe, pairs)
    assert [finding for finding in g.check().findings if finding.severity != "note"] == []
    assert len(g.explore(6).outcomes) == 1
    for seed in range(3):
        run = tight_run(g, seed)
        assert run.error or not g.tasks or run.compare(rtol=0, atol=0).status != "mismatch"
