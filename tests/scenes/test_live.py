"""Scenes on upstream's real headers: the workshop's small programs, and a few of upstream's own."""

import ctypes
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import psutil
import pytest

import simpler_nb as snb
from simpler_nb import Input, New, Output
from simpler_nb.backends.build_cache import BuildCache
from tests.scenes.lines import WORKSHOP, at, kinds, only, portable


@pytest.mark.parametrize("case", ["chain", "manual", "predicated", "blocking", "raw_pointers", "retyped", "own_memory"])
@pytest.mark.filterwarnings("ignore:Kernel `ADD`")
def test_a_right_program_matches_in_any_order(workshop, case, tmp_path):
    scene = workshop(case)
    assert scene.graph.check().ok
    assert [scene.verify(seed).status for seed in (None, 1, 2)] == ["match"] * 3
    saved = snb.load(scene.graph.run().save(tmp_path / "run"))
    assert str(saved.check()) == portable(scene.graph.check())
    assert saved.compare(scene.golden).status == ("unknown" if case == "retyped" else "match")  # dumped as bytes


def test_the_graph_has_the_tests_names_lines_and_settings(workshop):
    scene = workshop("chain", seed=5)
    alloc, first, *_ = scene.graph.tasks
    assert [task.name for task in scene.graph.tasks] == ["alloc", "ADD", "ADD", "ADD"]
    assert [arg.tensor.name for arg in first.args[:2]] == ["a", "middle"] and first.args[2].value == 1.0
    assert first.source.startswith(at("orchestration.cpp", "// in the helper"))
    assert alloc.source.startswith(at("orchestration.cpp", "made = alloc_tensors(info)"))
    assert str(scene.graph._catalog.program.scopes[1].source) == at("orchestration.cpp", "PTO2_SCOPE() {")
    assert "rtol 0.001 and atol 0.0001" in str(scene.graph.run().compare(scene.golden))
    assert np.array_equal(scene.golden["out"], workshop("chain", seed=5).golden["out"])
    assert not np.array_equal(scene.golden["out"], workshop("chain", seed=6).golden["out"])
    assert workshop("chain", platform="a2a3").machine.clusters == 24


def test_a_race_has_its_line_and_a_witness_of_the_real_kernels(workshop):
    scene = workshop("race")
    race = only(scene.graph.check(), "war")
    assert at("orchestration.cpp", "// in the helper") in str(race)
    assert not race.witness().compare(scene.golden).ok
    assert len(scene.graph.explore(12).outcomes) == 2
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        assert len(scene.graph.explore(12, pool).outcomes) == 2
    assert scene.graph.smallest_machine().task_window[0] == 4


def test_a_tensor_over_memory_in_use_gets_edges_only_at_the_same_address(workshop):
    graph = workshop("aliased").graph
    assert [(edge.pred.index, edge.succ.index) for edge in graph.edges] == [(0, 1)]
    assert {tuple(task.index for task in finding.tasks) for finding in graph.check().findings} == {(0, 2)}


def test_blocks_that_wait_for_each_other_finish(workshop):
    graph = workshop("relay").graph
    assert graph.run()["out"][:, 0].tolist() == graph.run(seed=3)["out"][:, 0].tolist() == [4, 3, 2, 1]
    report = graph.check()
    assert "block_wait" in kinds(report) and any("wait for each other" in line for line in report.unchecked)


def test_the_rings_come_from_the_case_before_the_environment(workshop, edited, monkeypatch):
    monkeypatch.setenv("PTO2_RING_HEAP", "4096")
    monkeypatch.setenv("PTO2_RING_TASK_WINDOW", "64")
    folder = edited("scene.py", '"name": name,', '"name": name, "config": {"runtime_env": {"ring_task_window": 4}},')
    scene = workshop("chain", folder=folder)
    assert scene.machine == snb.Machine(task_window=4, heap_bytes=4096)
    assert at("orchestration.cpp", "// in the helper") in str(only(scene.graph.check(), "fault"))
    with pytest.raises(snb.Fault, match="SCOPE_DEADLOCK"):
        scene.verify()


def test_real_kernels_work_beside_numpy_ones_and_on_plain_arrays(workshop):
    add, halve = workshop("chain").kernels["ADD"], snb.kernel("aiv")(lambda x, out: np.copyto(out, x / 2))
    g, data = snb.Graph(), np.arange(64, dtype="float32").reshape(4, 16)
    x, out = g.tensor(data, "x"), g.tensor(np.zeros((16, 4), "float32"), "out")
    half = g.submit(halve, Input(x), New((4, 16))).output
    assert g.read(half, (0, 2)) == 1
    task = g.submit(add, Input(half.T), Output(out), 1.5)
    assert g.read(out, (2, 0)) == 2.5 and g.check().ok
    run = g.run()
    assert np.array_equal(run[out], data.T / 2 + 1.5) and np.array_equal(run.replay(task)[0], run[out])
    add(data[::2], result := np.zeros((2, 16), "float32"), 2.0)
    assert np.array_equal(result, data[::2] + 2)
    g.submit(add, Input(x), Output(x), ctypes.c_double(0))
    assert g.run().compare().ok


@pytest.mark.parametrize(
    ("n", "kind", "words", "line"),
    [
        (0, "kernel_error", "segmentation fault", "// segfault"),
        (1, "kernel_error", "aborts", "// abort"),
        (2, "unfinished", "still running after 0.3 s", "// spin"),
        (3, "kernel_error", "no such luck", "// throw"),
        (4, "kernel_error", "exited with status 7", None),
    ],
)
def test_a_kernel_that_dies_is_a_finding(workshop, monkeypatch, n, kind, words, line):
    scene = workshop("misbehaving", n)
    monkeypatch.setenv("SIMPLER_SCHEDULER_TIMEOUT_MS", "300")
    finding = only(scene.graph.check(), kind)
    assert words in str(finding) and finding.tasks == (scene.graph.tasks[0],)
    assert line is None or at("misbehave.cpp", line) in str(finding)
    with pytest.raises(snb.KernelError, match=words):
        scene.verify()
    monkeypatch.undo()
    assert workshop("chain").verify().ok


@pytest.mark.parametrize(
    ("n", "code", "words", "line"),
    [
        (0, 9, "7 is too many", "is too many"),
        (1, None, "segmentation fault", "// segfault"),
        (2, None, "fails an assertion", "return tensor.view"),
        (3, None, "still running", "// spin"),
        (4, 5, "invalid task id", "set_dependencies(&invalid"),
        (5, None, "no kernel with func_id 99", "(99, args)"),
        (6, 5, "auto scope cannot open", "rt_scope_begin(PTO2"),
        (7, None, "calls exit", "exit(3)"),
    ],
)
def test_an_orchestration_that_gives_up_keeps_its_graph_so_far(workshop, monkeypatch, n, code, words, line):
    monkeypatch.setenv("SIMPLER_SCHEDULER_TIMEOUT_MS", "500")
    scene = workshop("giving_up", n)
    text = str(only(scene.graph.check(), "fault"))
    assert words in text and at("orchestration.cpp", line) in text and scene.graph.tasks[0].name == "ADD"
    with pytest.raises(snb.Fault if code else snb.KernelError) as raised:
        scene.verify()
    assert getattr(raised.value, "code", None) == code


def test_the_stop_button_ends_a_kernel_that_spins(workshop):
    scene = workshop("misbehaving", 2)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts with it ignored
    threading.Timer(0.5, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        scene.verify()
    runner = next(iter(scene.kernels.values())).function.runner
    assert [child for child in psutil.Process().children() if child.exe() == runner] == []
    assert workshop("chain").verify().ok


def test_no_process_outlives_an_owner_that_is_killed(workshop):
    workshop("chain")
    code = "import sys, simpler_nb; s = simpler_nb.scene(sys.argv[1], 'misbehaving', params={'n': 2})"
    code += "; print(flush=True); s.verify()"
    with subprocess.Popen([sys.executable, "-c", code, WORKSHOP / "scene.py"], stdout=subprocess.PIPE) as owner:
        owner.stdout.readline()
        while len(children := psutil.Process(owner.pid).children(recursive=True)) < 2:
            time.sleep(0.05)
        os.kill(owner.pid, signal.SIGKILL)
    alive = psutil.wait_procs(children, timeout=5)[1]
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []


def test_an_edit_recompiles_only_what_it_reaches(workshop, edited, monkeypatch):
    workshop("chain", folder=edited())
    compiled, compile_one = [], BuildCache.compile
    monkeypatch.setattr(
        BuildCache, "compile", lambda cache, job: compiled.append(job.source.split("/")[-1]) or compile_one(cache, job)
    )
    assert workshop("chain", folder=edited()).verify().ok and compiled == []
    assert not workshop("chain", folder=edited("orchestration.cpp", "middle, 1)", "middle, 7)")).verify().ok
    assert compiled == ["orchestration.cpp"]
    workshop("chain", folder=edited("rows.hpp", "struct Rows", "// edited\nstruct Rows"))
    assert sorted(compiled[1:]) == ["add.cpp", "misbehave.cpp", "relay.cpp"]


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("add.cpp", "+ amount", "- amount"),
        ("orchestration.cpp", "middle, 1)", "middle, 7)"),
        ("scene.py", "args.a + 3", "args.a + 4"),
    ],
)
def test_an_open_scene_follows_an_edit_and_its_old_graph_refuses(workshop, edited, name, old, new):
    scene = workshop("chain", folder=edited())
    graph, run = scene.graph, scene.graph.run()
    assert scene.verify().ok and scene.graph is graph
    edited(name, old, new)
    assert name in repr(scene) and name in repr(graph)
    for use in (graph.check, graph.run, graph.debug, graph.explore, graph.to_dot, lambda: graph.tasks):
        with pytest.raises(ValueError, match=name):
            use()
    assert scene.verify().status == "mismatch" and scene.debug()._session.comparison.status == "mismatch"
    assert run.compare().ok
    edited(name, new, old)
    assert scene.verify().ok


def test_what_was_built_on_an_edited_scene_is_refused_and_not_dropped(workshop, edited):
    scene, own = workshop("chain", folder=edited()), snb.Graph()
    own.submit(scene.kernels["ADD"], snb.Input(own.tensor(np.ones((4, 16), "float32"))), snb.New((4, 16)), 1.0)
    scene.graph.dummy()
    edited("rows.hpp", "struct Rows", "// edited\nstruct Rows")
    for use in (own.run, own.check, own.explore, scene.verify):
        with pytest.raises(ValueError, match=r"rows\.hpp has changed"):
            use()


def test_a_file_that_the_test_reads_is_followed(workshop, edited):
    folder = edited("scene.py", "args.a + 3", "args.a + int(open(__file__ + '.txt').read())")
    (folder / "scene.py.txt").write_text("3")
    scene = workshop("chain", folder=folder)
    assert scene.verify().ok
    (folder / "scene.py.txt").write_text("4")
    assert scene.verify().status == "mismatch"


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("add.cpp", "+ amount", "+ amout", r"add.cpp does not compile:\n.*add.cpp:8:\d+: error: 'amout' was not"),
        ("add.cpp", '#include "rows.hpp"', '#include "tensor.h"', "add.cpp does not compile"),
        ("add.cpp", "    float amount", "    TLOAD(0);\n    float amount", "does not compile"),
        ("orchestration.cpp", "CoreTaskArgs args;", "CoreTaskArgs args", "orchestration.cpp does not compile"),
        ("scene.py", '"aicpu_orchestration_entry"', '"main"', "cannot be loaded .undefined symbol: main"),
        ("scene.py", '"orchestration.cpp",', '"gone.cpp",', "gone.cpp, which does not exist"),
        ("scene.py", "level=2", "level=4", "more than one host"),
        ("scene.py", "torch.randn(4, 16)", "1 / 0", r"scene.py:\d+ raised ZeroDivisionError"),
        ("scene.py", "torch.randn(4, 16)", "ctypes.string_at(8)", "killed by SIGSEGV"),
    ],
)
def test_what_cannot_be_opened_says_why(workshop, edited, name, old, new, words):
    with pytest.raises(ValueError, match=words):
        workshop("chain", folder=edited(name, old, new))


def test_a_missing_case_platform_or_compiler_gets_one_sentence(workshop, monkeypatch):
    with pytest.raises(ValueError, match=r"has no case 'chian'. Choose from chain, race"):
        workshop("chian")
    with pytest.raises(ValueError, match="not written for a5sim"):
        workshop("chain", platform="a5sim")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ValueError, match=r"g\+\+ is not on PATH"):
        workshop("chain")


@pytest.mark.parametrize(
    ("old", "new"),
    [("    float amount", "    wait_flag_dev(1);\n    float amount"), ('#include "rows.hpp"', '#include "tensor.h"')],
)
def test_a_kernel_for_hardware_alone_leaves_the_declared_views(workshop, edited, old, new):
    folder = edited("add.cpp", old, new)
    with pytest.warns(UserWarning, match="ADD compiles only for the device"):
        scene = snb.scene(folder / "scene.py", "race", platform="a2a3")
    report = scene.graph.check()
    assert kinds(report) == {"war"} and "compiles only for the device" in report.unchecked[0]
    assert scene.verify().status == "unknown" and "ADD" in repr(scene.debug()._session.program.tasks[0])
    assert workshop("relay", folder=folder, platform="a2a3").graph.run()["out"][0, 0] == 4


def test_a_tests_own_comparison_has_the_last_word(workshop, edited):
    own = "        pass\n\n    def compare_outputs(self, got, golden, names, params):\n"
    own += "        assert (got.out > got.a).all(), 'too low'"
    folder = edited("scene.py", "        args.out[:] = args.a + 3", own)
    scene = workshop("chain", folder=folder)
    assert scene.verify().ok and scene.graph.run().compare(scene.golden).ok
    failing = workshop("tiles", folder=folder)
    assert failing.verify().status == "mismatch" and "too low" in str(failing.verify()) and not failing.golden
    assert failing.debug()._session.comparison.status == "mismatch"


def test_a_pypto_build_folder_opens_like_a_test(upstream, tmp_path):
    (tmp_path / "data/in").mkdir(parents=True)
    (tmp_path / "kernel_config.py").write_text(
        f"""
RUNTIME_CONFIG = {{"runtime": "tensormap_and_ringbuffer", "aicpu_thread_num": 4, "block_dim": 3}}
ORCHESTRATION = {{"source": {str(WORKSHOP / "orchestration.cpp")!r}, "function_name": "aicpu_orchestration_entry"}}
KERNELS = [{{"func_id": 0, "source": {str(WORKSHOP / "add.cpp")!r}, "core_type": "aiv"}}]
"""
    )
    (tmp_path / "golden.py").write_text(
        """
import ctypes, torch
__outputs__, RTOL, ATOL = ["out"], 0.5, 0.25

def generate_inputs(params):
    tensors = [("a", torch.rand(4, 16)), ("counts", torch.zeros(16, dtype=torch.int32)), ("out", torch.zeros(4, 16))]
    return [*tensors, ("program", ctypes.c_int64(0)), ("n", 0)]

def compute_golden(tensors, params):
    tensors["out"][:] = tensors["a"] + 3 + tensors["program"]
"""
    )
    scene = snb.scene(tmp_path)
    assert list(scene.kernels) == ["add"] and scene.graph.check().ok
    assert "match, 64 elements within rtol 0.5 and atol 0.25" in str(scene.verify())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "golden.py", "kernel_config.py"]
    capture = scene.capture(tmp_path / "capture")  # its kernel has no signature, and is dumped all the same
    assert capture.compare(reference=scene.kernels).ok and capture.compare(scene.golden).ok


@pytest.mark.parametrize(
    "test",
    [
        "examples/a5/tensormap_and_ringbuffer/bgemm/test_bgemm.py",
        "tests/st/a2a3/host_build_graph/predicated_dispatch/test_predicated_dispatch.py",
        "tests/st/a2a3/tensormap_and_ringbuffer/spmd_sync_start/test_spmd_sync_start.py",
    ],
)
def test_upstreams_scenes_match_their_golden_values(upstream, test):
    scene = snb.scene(upstream / test)
    assert scene.verify().ok and scene.verify(seed=1).ok and scene.graph.check().ok
