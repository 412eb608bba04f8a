"""Programs for several chips, traced and run against upstream's headers."""

import warnings

import pytest

import simpler_nb as snb
from simpler_nb.examples.real_scenes import CHIPS_CASE, CHIPS_TEST
from tests.chips.recording import EXPECTED, PROGRAMS
from tests.real_scenes import mended_all_reduce
from tests.scenes.conftest import upstream
from tests.scenes.lines import kinds, only

pytestmark = pytest.mark.usefixtures(upstream.__name__)


def ring(variant):
    with warnings.catch_warnings(action="ignore"):
        return snb.scene(PROGRAMS / "scene.py", variant)


@pytest.mark.parametrize("variant", EXPECTED)
def test_each_variant_has_the_findings_of_its_recording(variant):
    assert kinds(ring(variant).graph.check()) == EXPECTED[variant]


def test_a_seed_gives_one_interleaving_and_each_matches():
    scene = ring("Right")
    runs = [scene.graph.run(seed=seed) for seed in (1, 1, 2)]
    first, again, other = ([event.text for event in run.events] for run in runs)
    assert first == again != other and all(run.compare(scene.golden).ok for run in runs)
    assert [list(rank.golden) for rank in scene.ranks.values()] == [["y0"], ["y1"], ["y2"]]


def test_the_witness_of_a_race_gives_other_values():
    scene = ring("AnyOfTwo")
    assert not only(scene.graph.check(), "signal_race").witness().compare(scene.golden).ok


def test_the_solution_of_the_lesson_ends_its_hang(tmp_path):
    scene = snb.scene(mended_all_reduce(tmp_path / "sources") / CHIPS_TEST, CHIPS_CASE)
    assert not kinds(scene.graph.check()) and scene.verify().ok
