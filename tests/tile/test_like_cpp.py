"""The same slip gets the same finding in a tile kernel and in a recorded C++ kernel."""

import random
from functools import cache

import numpy as np
import pytest
from msgspec.structs import replace

from simpler_nb import tile as tl
from simpler_nb.analysis.rules.pipes import finding_of
from simpler_nb.analysis.sync.ordering import flag
from simpler_nb.analysis.sync.problems import diagnose
from tests.scenes.pipe_runs import recorded

# The flags of the workshop's pipes.cpp.
LOADED, ADDED, STORED, DONE = FLAGS = ("MTE2", "V", 0), ("V", "MTE3", 0), ("MTE3", "MTE2", 0), ("MTE3", "S", 7)
BARRIER = "barrier", None


def random_slips(seed):
    """Map one or two (kind, channel) pairs to the channel that is written instead, or to None for a deleted line."""
    rng, slips = random.Random(seed), {}
    for channel in rng.sample(FLAGS, rng.randint(1, 2)):
        other_pipes = *rng.sample(["MTE2", "V", "MTE3", "S"], 2), 3
        written = rng.choice([None, None, (*channel[:2], 5), other_pipes])
        slips |= {
            (kind, channel): written for kind in rng.choice([["set"], ["wait"], ["set", "wait"], ["set", "wait"]])
        }
    return slips | {BARRIER: None} if rng.random() < 0.3 else slips


def in_a_tile_kernel(slips, chip):
    def written(kind, channel):
        return slips.get((kind, channel), channel)

    @tl.kernel
    def pipes(a, out):
        for row in tl.range(2):
            loaded = tl.load(a, (row, 0), (1, 16))
            if channel := written("set", LOADED):
                tl.set_flag(*channel)
            if channel := written("wait", LOADED):
                tl.wait_flag(*channel)
            half_way = loaded + 1
            if BARRIER not in slips:
                tl.pipe_barrier("V")
            result = half_way + 2
            if channel := written("set", ADDED):
                tl.set_flag(*channel)
            if channel := written("wait", ADDED):
                tl.wait_flag(*channel)
            tl.store(out, (row, 0), result)
            if channel := written("set", STORED):
                tl.set_flag(*channel)
            if channel := written("wait", STORED):
                tl.wait_flag(*channel)
        if channel := written("set", DONE):
            tl.set_flag(*channel)
        if channel := written("wait", DONE):
            tl.wait_flag(*channel)

    findings = pipes.trace(*np.zeros((2, 2, 16), "float32")).check(chip).findings
    return sorted((finding.kind, finding.severity) for finding in findings)


@cache
def right_call():
    """The recorded call, with the flag between its two rows repeated after the second, as the tile kernel has it."""
    (call_trace,) = recorded(0)._execution.accesses.call_traces.calls
    between = [step for step in call_trace.steps if step.channel == STORED]
    return replace(call_trace, steps=(*call_trace.steps[:-2], *between, *call_trace.steps[-2:]))


def in_recorded_cpp(slips, chip):
    steps = []
    for step in right_call().steps:
        if (step.kind, step.channel) not in slips:
            steps.append(step)
        elif channel := slips[step.kind, step.channel]:
            steps.append(replace(flag(step.kind, channel), source=step.source))
    call_trace = replace(right_call(), chip=chip, steps=tuple(steps))
    findings = (finding_of(problem, call_trace) for problem in diagnose((call_trace,)).problems)
    return sorted((finding.kind, finding.severity) for finding in findings)


@pytest.mark.parametrize("chip", ["a2a3", "a5"])
def test_the_same_slips_get_the_same_findings(chip):
    kinds = set()
    for seed in range(60):
        slips = random_slips(seed)
        found = in_a_tile_kernel(slips, chip)
        assert found == in_recorded_cpp(slips, chip), slips
        kinds.update(kind for kind, _ in found)
    assert kinds >= {"missing", "unmatched"}
    assert ("vector_barrier" in kinds) == (chip == "a2a3")


def test_a_redundant_flag_is_a_note_in_both():
    slips = {
        ("set", STORED): ("MTE3", "S", 1),
        ("wait", STORED): ("MTE3", "S", 1),
    }  # which makes the last flag needless
    assert in_a_tile_kernel(slips, "a2a3") == in_recorded_cpp(slips, "a2a3") == [("redundant", "note")]
