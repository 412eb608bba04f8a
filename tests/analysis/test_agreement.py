"""`check` and `compare` name the same racing tasks."""

import random

import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb import InOut, Input, NoDep, Output
from simpler_nb.examples.real_scenes import SAVED
from tests.analysis.planted import FORMS, in_form
from tests.kernels import bump, zeros
from tests.programs import mixer

pytestmark = pytest.mark.filterwarnings("ignore")


def racy(seed):
    """A random graph over three tensors, with manual scopes, missing edges, and now and then a NoDep read."""
    rng, g = random.Random(seed), snb.Graph()
    tensors = [g.tensor(np.full(8, n, "float32"), name=name) for n, name in enumerate("xyz")]
    for salt in range(rng.randint(3, 7)):
        source, target = (each[rng.choice([np.s_[:], np.s_[:4], np.s_[2:]])] for each in rng.sample(tensors, 2))
        tag = rng.choice([InOut, Output])
        with g.scope(manual=rng.random() < 0.3):
            kernel = mixer("aiv", [Input, tag], rng.randint(1, 4), salt)
            g.submit(kernel, rng.choice([Input] * 7 + [NoDep])(source), tag(target))
    return g


def racing_pairs(subject):
    findings = (finding for finding in subject.check().findings if finding.kind in ("raw", "war", "waw"))
    return {frozenset(task.id for task in finding.tasks) for finding in findings}


def test_the_saved_momentum_scene():
    capture = snb.load(SAVED / "Momentum.zip")
    assert racing_pairs(capture) == {frozenset(task.id for task in capture.compare().first.suspects)}


@pytest.mark.parametrize("form", FORMS)
def test_a_race_that_compare_names_is_one_that_check_reports(form, tmp_path):
    named = 0
    for seed in range(30):
        g = racy(seed)
        in_order = g.run(order=g.tasks)
        subject = in_form(g.run(seed=seed), form, tmp_path / f"{seed}")
        first = subject.compare(in_form(in_order, form, tmp_path / f"{seed} in order")).first
        if first is None:
            continue
        suspects = frozenset(task.id for task in first.suspects)
        assert first.cause in ("race", "undecided"), seed
        if first.cause == "race":
            assert suspects in racing_pairs(subject), seed
            named += 1
    assert named >= 5


def test_races_that_were_not_examined_are_reported(tmp_path, monkeypatch):
    g = snb.Graph()
    x = zeros(g, 4, "x")
    with g.scope(manual=True):
        for _ in range(4):
            g.submit(bump, InOut(x))
    capture, golden = in_form(g.run(), "untimed", tmp_path / "out"), {("r1t3", 0): np.full(4, 9)}
    before = capture.compare(golden)
    monkeypatch.setattr("simpler_nb.analysis.values.causes.hazards._MOST_PAIRS", 2)
    after = capture.compare(golden)
    assert (after.first.cause, len(after.unchecked)) == ("undecided", len(before.unchecked) + 1)


def test_a_pair_that_check_finds_apart_is_no_suspect():
    @snb.kernel("aiv")
    def half(x, start, value):
        x[start : start + 2] = value

    g = snb.Graph()
    x = zeros(g, 4, "x")
    with g.scope(manual=True):
        first, second = g.submit(half, InOut(x), 0, 1.0), g.submit(half, InOut(x), 2, 2.0)
    good = snb.Graph()
    y = zeros(good, 4, "x")
    with good.scope(manual=True):
        good.submit(half, InOut(y), 0, 9.0), good.submit(half, InOut(y), 2, 2.0)
    assert {finding.severity for finding in g.check().findings} == {"note"}
    blame = g.run(order=[second]).compare(good.run()).first
    assert (blame.task.id, blame.cause) == (first.id, "input")
