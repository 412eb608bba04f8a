"""Scenes that `to_scene` writes, compiled and run. `python -m tests.conformance` tries many more graphs."""

import os
import subprocess

import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb import InOut, Input, New, Output
from simpler_nb.examples import tiles
from simpler_nb.examples.real_scenes import SAVED
from simpler_nb.lowering import compile_incore
from tests.codegen.kernels import graph_of_all
from tests.conformance.generating import generate
from tests.conformance.real import three_answers
from tests.kernels import zeros
from tests.real_scenes import runs_of_the_first_scene


@pytest.mark.parametrize("seed", [2, 3])
def test_the_graph_the_scene_and_the_simulator_agree(upstream, tmp_path, seed):
    model, traced, real = three_answers(generate(seed), tmp_path / "generated")
    assert model == traced == real and real["edges"]


@pytest.mark.parametrize("platform", ["a2a3sim", "a5sim"])
def test_every_example_passes_upstream_s_pytest_and_our_check(upstream, tmp_path, platform):
    test = graph_of_all().to_scene(tmp_path, machine=snb.Machine(platform))
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [os.environ["SIMPLER_PYTHON"], "-m", "pytest", "-q", test, "--platform", platform]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout + done.stderr
    report = snb.scene(test).graph.check()
    assert report.ok and [finding.kind for finding in report.findings if finding.severity != "note"] == []


def test_verify_runs_a_kernel_on_the_simulator(upstream):
    x = np.arange(64, dtype="float32").reshape(8, 8)
    verification = compile_incore(tiles.vadd_scalar, "a2a3").verify(x, np.zeros_like(x), 0.1)
    assert verification.ok and verification.level == "ran on simulator"


def test_a_skeleton_is_named_until_it_is_filled_in_and_then_judged_by_the_prototype(workshop, tmp_path):
    @snb.kernel("aiv", name="TIMES")
    def times(x, out, factor):
        out[...] = x * factor

    g = snb.Graph()
    x, y = g.tensor(np.arange(8, dtype="float32").reshape(2, 4), "x"), zeros(g, (2, 4), "y")
    made = g.submit(times, Input(x), New((2, 4), name="made"), 3.0).output
    g.submit(workshop("chain").kernels["ADD"], Input(made), Output(y), 0.5)
    g.write(y, (0, 0), g.read(y, (0, 1)) + 1)
    g.dummy(InOut(y))
    with pytest.warns(UserWarning, match="g.read"):
        scene = snb.scene(test := g.to_scene(tmp_path))
    (finding,) = (each for each in scene.graph.check().findings if each.kind == "skeleton")
    assert finding.tasks == (scene.graph.tasks[0],) and "times.cpp:" in str(finding)

    kernel = test.with_name("kernels") / "times.cpp"
    skeleton = kernel.read_text().rstrip().removesuffix("}")
    for operator, is_right in ("+", False), ("*", True):
        kernel.write_text(f"{skeleton} for (int i = 0; i < 8; i++) out[i] = x[i] {operator} factor;\n}}")
        assert "skeleton" not in {each.kind for each in scene.graph.check().findings}
        for comparison in scene.graph.run().compare(reference={times: times}), scene.verify():
            assert comparison.ok == is_right, comparison


def test_the_first_scene_s_saved_runs_are_what_its_lesson_makes(upstream):
    for name, (run, golden) in runs_of_the_first_scene().items():
        kept = snb.load(SAVED / f"{name}.zip")
        assert run.compare(kept).ok and run.compare(golden).ok == (name != "EditedByHand")
