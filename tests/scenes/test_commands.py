"""The commands on a scene, and on the folder that `capture` writes with upstream's real runtime."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import nbclient
import nbformat
import pytest

import simpler_nb as snb
from simpler_nb.cli import main
from tests.scenes.lines import WORKSHOP, at

SCENE = str(WORKSHOP / "scene.py")


@pytest.fixture
def run(capsys):
    def command(*words):
        return main(list(map(str, words))), "".join(capsys.readouterr())

    return command


@pytest.fixture(scope="module")
def captured(workshop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("captured") / "chain"
    workshop("chain").capture(folder)
    return folder


def test_check_compare_and_report_take_a_scene(upstream, run, tmp_path):
    assert run("check", SCENE, "--case", "chain")[0] == run("compare", SCENE, "--case", "chain", "--seed", 3)[0] == 0
    status, text = run("check", SCENE, "--case", "race", "--json")
    assert status == 1 and json.loads(text)["groups"][0]["findings"][0]["kind"] == "war"
    status, text = run("compare", SCENE, "--case", "giving_up")
    assert status == 1 and "code 9" in text
    assert run("report", SCENE, "--case", "race", "-o", tmp_path / "page.html")[0] == 0
    assert "data-snb-state" in (tmp_path / "page.html").read_text()


def test_a_good_copy_of_the_scene_convicts_a_kernel(edited, run):
    bad = edited("add.cpp", "+ amount", "- amount") / "scene.py"
    status, text = run("compare", bad, "--golden", SCENE, "--case", "chain")
    assert status == 1 and "r1t1 (cause: kernel)" in text and at("add.cpp", "+ amount") in text
    assert "error[wrong_output]" in run("check", bad, "--case", "chain")[1]
    assert "wrong all the same" not in run("check", SCENE, "--case", "chain")[1]


def test_a_capture_needs_no_other_argument(captured, workshop, run, tmp_path):
    capture, scene = snb.load(captured), workshop("chain")
    assert capture.swimlane[0].measured and capture.scope_stats and (captured / "log.txt").exists()
    assert [task.source for task in capture.tasks] == [task.source for task in scene.graph.tasks]
    status, text = run("compare", captured)
    assert status == 0 and "rtol 0.001 and atol 0.0001" in text
    assert run("check", captured)[0] == run("report", captured, "-o", tmp_path / "page.html")[0] == 0
    assert run("compare", captured, "--golden", SCENE, "--case", "chain")[0] == 0


def test_the_traced_edges_are_upstreams(captured, workshop, tmp_path):
    bare = shutil.copytree(captured, tmp_path / "bare", ignore=shutil.ignore_patterns("simpler_nb_scene.json"))
    rows = [
        [(e.pred.id, e.succ.id, e.arg, e.source, e.overlap) for e in each.edges]
        for each in (snb.load(bare), workshop("chain").graph)
    ]
    assert rows[0] == rows[1] != []
    assert snb.load(bare).compare(reference=workshop("chain").kernels).ok


def test_the_cpu_kernels_judge_a_capture_task_by_task(captured, workshop, edited):
    other = workshop("chain", folder=edited("add.cpp", "+ amount", "+ (amount > 1 ? 5 : amount)"))
    first = snb.load(captured).compare(reference=other.kernels).first
    assert (first.task.index, first.cause) == (2, "kernel")


def test_a_run_that_dies_still_leaves_a_capture(upstream, run, tmp_path):
    folder = tmp_path / "died"
    status, text = run("capture", SCENE, "--case", "giving_up", "-o", folder)
    assert status == 1 and "died" in text and "7 is too many" in (folder / "log.txt").read_text()
    status, text = run("check", folder)
    assert status == 1 and "code 9" in text and at("orchestration.cpp", "is too many") in text
    assert run("compare", folder)[0] == 1 and run("report", folder, "-o", tmp_path / "page.html")[0] == 0


def test_capture_leaves_a_foreign_folder_alone(upstream, run, tmp_path):
    (tmp_path / "deps.json").write_text("mine")
    assert run("capture", SCENE, "-o", tmp_path)[0] == 2 and [path.name for path in tmp_path.iterdir()] == ["deps.json"]


def test_lab_opens_a_notebook_that_runs(upstream, run, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "execv", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
    run("lab", SCENE, "--case", "race", "--dir", tmp_path)
    notebook = nbformat.read(next(tmp_path.glob("debug-scene-*.ipynb")), 4)
    nbclient.execute(notebook, cwd=tmp_path)
    assert "Unordered write after read" in str([cell.get("outputs") for cell in notebook.cells])


def test_what_a_kernel_prints_leaves_json_whole_and_is_cut_with_a_note(edited, capsys):
    prints = '    puts("FIRST");\n    for (int i = 0; i < 200000; i++) printf("line %d\\n", i);\n'
    edited("add.cpp", "\n\n", "\n#include <cstdio>\n")
    scene = edited("add.cpp", "    float amount", prints + "    float amount") / "scene.py"
    assert main(["compare", str(scene), "--case", "chain", "--json"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out) and all(words in err for words in ("FIRST", "left out", "line 199999"))


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_command_that_is_ended_leaves_no_tensors(edited, tmp_path, ending):
    waits = "        import os, time; open(os.environ['READY'], 'w'); time.sleep(60)\n"
    head = "    def compute_golden"
    scene = edited("scene.py", head, f"    def compare_outputs(self, *args):\n{waits}\n{head}") / "scene.py"
    (scratch := tmp_path / "scratch").mkdir()
    environment = os.environ | {"TMPDIR": str(scratch), "READY": str(tmp_path / "ready")}
    with subprocess.Popen([sys.executable, "-m", "simpler_nb", "compare", scene], env=environment) as process:
        while process.poll() is None and not (tmp_path / "ready").exists():
            time.sleep(0.05)
        process.send_signal(ending)
    assert (tmp_path / "ready").exists() and [path for path in scratch.rglob("*") if path.is_file()] == []


def test_check_fails_on_wrong_outputs_and_on_their_capture(upstream, run, edited, tmp_path):
    test = edited("scene.py", "args.a + 3", "args.a + 4") / "scene.py"
    status, text = run("check", test, "--case", "chain", "--json")
    assert (status, json.loads(text)["groups"][0]["findings"][0]["kind"]) == (1, "wrong_output")
    assert run("capture", test, "--case", "chain", "-o", tmp_path / "failed")[0] == 1
    (tmp_path / "failed" / "golden.npz").unlink()
    assert run("check", tmp_path / "failed")[0] == run("compare", tmp_path / "failed")[0] == 1
