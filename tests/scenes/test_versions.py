"""Scenes on other versions of upstream: the probe, what it chooses, the ring variables, and the doctor.

The tests of other checkouts need SIMPLER_OTHER_PYTHONS, which lists their Pythons as PATH lists folders.
"""

import os
import sys
import warnings

import pytest
from msgspec.structs import replace

import simpler_nb as snb
from simpler_nb.building.builder import Builder
from simpler_nb.cli import doctor, main
from simpler_nb.examples.real_scenes import SOURCES, TEST
from simpler_nb.frontends.scene import probe
from simpler_nb.frontends.scene.description import Checkout
from simpler_nb.frontends.scene.experiments import FULL_RINGS
from simpler_nb.frontends.scene.headers import Headers
from simpler_nb.frontends.scene.probe import choose_target
from simpler_nb.frontends.scene.ring_sizes import ring_sizes
from simpler_nb.model.errors import SceneError
from simpler_nb.targets.target import DEFAULT_TARGET, HOST_RUNTIME, RING_RUNTIME
from simpler_nb.targets.versions import LATEST_TARGET
from tests.kernels import edge_rows, fill, zeros
from tests.scenes import probes
from tests.scenes.lines import WORKSHOP, kinds

OTHER_PYTHONS = list(filter(None, os.environ.get("SIMPLER_OTHER_PYTHONS", "").split(os.pathsep)))
NO_OTHERS = pytest.param(None, marks=pytest.mark.skip(reason="SIMPLER_OTHER_PYTHONS is not set"))


def chosen(name, runtime, **changes):
    return choose_target(DEFAULT_TARGET, runtime, replace(probes.recorded(name, runtime), **changes))


@pytest.mark.parametrize("runtime", snb.runtimes())
def test_the_default_version_is_recognised(runtime):
    assert chosen("6ebaf77", runtime) == DEFAULT_TARGET


@pytest.mark.parametrize("runtime", snb.runtimes())
def test_automatic_write_after_read_is_recognised(runtime):
    assert chosen("auto-war", runtime) == DEFAULT_TARGET.with_dependencies(tracks_readers=True)


@pytest.mark.parametrize("name", ["3165cc89", "438d5cb1"])
def test_before_edges_had_flags_every_edge_retained(name):
    assert chosen(name, RING_RUNTIME) == DEFAULT_TARGET.with_dependencies(lookups_retain=True)


@pytest.mark.parametrize(("name", "doubts"), [("3165cc89", 0), ("438d5cb1", 1)])
def test_the_earlier_host_runtime_is_recognised(name, doubts):
    target = chosen(name, HOST_RUNTIME)
    assert target.runtimes[HOST_RUNTIME].limits_scopes and [doubt.rules for doubt in target.doubts] == [()] * doubts


def test_a_heap_that_grows_and_ignored_variables_are_recognised():
    target = chosen("split", HOST_RUNTIME)
    assert target.runtimes[HOST_RUNTIME].heap_grows and not target.spellings.ring_variables and not target.doubts


def test_a_missing_edge_or_an_extra_one_is_always_noticed():
    edges = probes.recorded("6ebaf77", RING_RUNTIME).edges
    read_after_write = min(edge for edge in edges if edge[0] == 6)
    for changed in ([edge for edge in edges if edge != read_after_write], [*edges, (10, 11)], [*edges, (0, 999)]):
        assert "raw" in chosen("6ebaf77", RING_RUNTIME, edges=changed).doubts[0].rules


def test_an_unknown_difference_turns_its_rules_off_by_name():
    edges = probes.recorded("6ebaf77", RING_RUNTIME).edges
    reports = []
    for target in (DEFAULT_TARGET, chosen("6ebaf77", RING_RUNTIME, edges=[*edges, (10, 11)])):
        g = snb.Graph._of(Builder(RING_RUNTIME, target), snb.Machine(), ())
        x = zeros(g, 4)
        g.submit(fill, snb.Output(x), 1.0), g.submit(fill, snb.Output(x), 2.0)
        reports.append(g.check())
    assert (kinds(reports[0]), kinds(reports[1])) == ({"waw"}, set())
    assert "waw" in reports[1].unchecked[0] and "races" not in " ".join(reports[1]._record.checked)


def test_an_unknown_fault_or_a_lack_of_edges_is_a_doubt():
    assert [doubt.rules for doubt in chosen("6ebaf77", RING_RUNTIME, faults=[3, 2, 1]).doubts] == [(FULL_RINGS,)]
    assert [doubt.rules for doubt in chosen("6ebaf77", RING_RUNTIME, edges=None).doubts] == [()]


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("8", [8] * 4),
        (" 8, 16,32,4", [8, 16, 32, 4]),
        *((text, None) for text in ("6", "2", "-8", "8k", "8,8", "8,8,8,6", "8,8,8,8,", "²", str(1 << 31))),
    ],
)
def test_a_ring_variable_is_read_as_upstream_reads_it(text, sizes):
    notes = []
    found = ring_sizes({}, {"PTO2_RING_TASK_WINDOW": text}, DEFAULT_TARGET, notes)["task_window"]
    assert (found, len(notes)) == ((sizes, 0) if sizes else ([0] * 4, 1))


def test_a_setting_comes_first_and_a_later_version_reads_no_variable():
    settings, variables, notes = {"ring_heap": [0, 2048, 0, 0]}, {"PTO2_RING_HEAP": "4096"}, []
    assert ring_sizes(settings, variables, DEFAULT_TARGET, notes)["heap_bytes"] == [4096, 2048, 4096, 4096]
    assert ring_sizes(settings, variables, LATEST_TARGET, notes)["heap_bytes"] == [0, 2048, 0, 0]
    assert len(notes) == 1


def headers_of(folder, text):
    (api := folder / "src/a2a3/runtime" / HOST_RUNTIME).mkdir(parents=True, exist_ok=True)
    (api / "api.h").write_text(text)
    return Headers(Checkout(str(folder), "", "", "", "a2a3", HOST_RUNTIME, None, {}))


def test_names_codes_and_limits_come_from_the_headers_and_not_from_their_comments(tmp_path):
    later = headers_of(
        tmp_path,
        """
        // #define SIMPLER_ERROR_RETIRED 6, and set_initial_value() is gone
        #define SIMPLER_ERROR_SOMETHING_NEW 13
        #define CHIP_MAX_FANIN 256  // producers
        constexpr int32_t PLATFORM_SCHEDULER_TIMEOUT_MS = 20000;
        using Tensor = simpler::hbg::Tensor;
        void set_task_id(TaskHandle id);
        inline Context *current() { return framework_current_something(); }
        """,
    )
    target = later.target()
    assert (target.fault_names[13], 6 in target.fault_names) == ("SOMETHING_NEW", False)
    assert (target.limits.host_producers, target.limits.timeout_ms) == (256, 20_000)
    assert (target.spellings.task_id, target.spellings.tensor_namespace) == ("TaskHandle", "simpler::hbg::")
    assert later.context_accessor == "framework_current_something" and not target.runtimes[HOST_RUNTIME].has_fills
    oldest = headers_of(tmp_path, "void build_graph(Runtime *);")
    assert oldest.digest != later.digest
    with pytest.raises(SceneError, match="cannot be opened"):
        _ = oldest.context_accessor


@pytest.mark.parametrize("python", [sys.executable, "no-such-python", "false"])
def test_the_doctor_fails_without_upstream_and_says_what_to_do(python, capsys):
    assert main(["doctor", "--python", python]) == 1
    assert "SIMPLER_PYTHON" in capsys.readouterr().out


@pytest.mark.parametrize("runtime", snb.runtimes())
def test_the_recorded_probe_is_what_the_simulator_does(upstream, runtime):
    assert probes.measure(os.environ["SIMPLER_PYTHON"], runtime) == probes.recorded("6ebaf77", runtime)


def test_the_doctor_passes_with_upstream(upstream, capsys, monkeypatch):
    monkeypatch.setattr(doctor, "CHIPS", ["a2a3"])  # probing a5 too would only take longer
    assert main(["doctor"]) == 0
    assert str(upstream) in capsys.readouterr().out


def test_a_checkout_is_probed_only_once(workshop, monkeypatch):
    workshop("race")
    monkeypatch.setattr(probe, "_run_on_simulator", None)
    assert workshop("race").graph._catalog.program.target == DEFAULT_TARGET


def test_a_scene_opens_when_the_simulator_does_not_run_and_says_so(workshop, monkeypatch):
    def fail(*_):
        raise SceneError("It is not built.")

    monkeypatch.setattr(probe, "observe", fail)
    report = workshop("race").graph.check()
    assert kinds(report) == {"war"} and "It is not built." in " ".join(report.unchecked)


@pytest.mark.parametrize("python", OTHER_PYTHONS or [NO_OTHERS])
def test_our_own_scenes_work_on_another_checkout(python, tmp_path):
    with warnings.catch_warnings(action="error"):
        assert kinds(snb.scene(SOURCES / TEST, "Momentum", python=python).graph.check()) == {"raw"}
        scene = snb.scene(WORKSHOP / "scene.py", "race", python=python)
    scene.capture(tmp_path)
    (tmp_path / "simpler_nb_scene.json").unlink()
    real, target = snb.load(tmp_path), scene.graph._catalog.program.target
    assert edge_rows(scene.graph) == edge_rows(real) and not target.doubts
    assert real._execution.program.target.dependencies == target.dependencies
    assert ("war" in kinds(scene.graph.check())) != target.dependencies.tracks_readers
