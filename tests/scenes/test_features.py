"""The runtime's rarer features, and runs that hang, each beside upstream's simulator."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import simpler_nb as snb
from tests.kernels import edge_rows, steps_of

SCENE = Path(__file__).with_name("features") / "scene.py"


def as_upstream_left_it(scene, folder):
    scene.capture(folder)
    bare = shutil.copytree(folder, folder.with_name("bare"))
    (bare / "simpler_nb_scene.json").unlink()
    return snb.load(bare)


def test_early_dispatch_manual_dep_versions_and_cores(upstream, tmp_path):
    scene = snb.scene(SCENE, "rings")
    real = as_upstream_left_it(scene, tmp_path / "out")
    assert edge_rows(scene.graph) == edge_rows(real) and (6, 7, 0, "tensormap", "other") in edge_rows(real)
    assert (4, 5) not in [row[:2] for row in edge_rows(real)]
    assert scene.verify().ok and snb.load(tmp_path / "out").compare().ok
    assert list(steps_of(scene.graph.run(), "stage")) == [1]


def test_a_frozen_scalar_gives_upstreams_wrong_values(upstream, tmp_path):
    scene = snb.scene(SCENE, "replay")
    (finding,) = (each for each in scene.graph.check().findings if each.severity == "error")
    assert finding.kind == "frozen" and "frozen at 100.0, and should be 200.0" in str(finding)
    real, run = as_upstream_left_it(scene, tmp_path / "out"), scene.graph.run()
    assert [[node.id for node in task.nodes] for task in real.tasks] == [
        [node.id for node in task.nodes] for task in run.tasks
    ]
    dumped = real.dump.find(real.tasks[1].nodes[1], 1, "after_completion").value
    assert np.array_equal(dumped, run["out"]) and np.allclose(dumped, scene.golden["out"] - 100, atol=1e-4)


def test_a_real_stall_is_explained_from_its_log(workshop, tmp_path, monkeypatch):
    monkeypatch.setenv("SIMPLER_SCHEDULER_TIMEOUT_MS", "500")
    scene = workshop("misbehaving", 2)
    scene.capture(tmp_path / "out")
    alone = str(snb.load(shutil.copy(tmp_path / "out/log.txt", tmp_path)).check())
    assert "code 100 (SCHEDULER_TIMEOUT)" in alone and "r0t0 is running on core" in alone
    assert "// spin" in str(snb.load(tmp_path / "log.txt", scene).check())


def test_a_real_deadlock_gets_the_least_heap_that_works(upstream, corpus):
    name = "paged_attention_manual_scope"
    scene = snb.scene(upstream / f"examples/a2a3/tensormap_and_ringbuffer/{name}/test_{name}.py", "CaseSmall2")
    text = str(snb.load(corpus / "planted/ring_deadlock/log.txt", scene).check(values=False))
    assert '"ring_heap": 44032' in text and "PTO2_SCOPE(PTO2ScopeMode::MANUAL)" in text
    with pytest.raises(snb.Fault):
        scene.graph.run(snb.Machine(heap_bytes=43008))
