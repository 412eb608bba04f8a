import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb import Input, Output, examples
from simpler_nb.cli import lab, main
from tests.kernels import copy, fill, zeros


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    root, example = tmp_path_factory.mktemp("cli"), examples.vector()
    example.graph.run().save(root / "good")
    example.graph.run(dump_level=3).save(root / "no-values")
    examples.mystery().graph.run().save(root / "racy")
    g = snb.Graph()
    g.submit(fill, Output(x := zeros(g, 1)), 0)
    g.submit(copy, Input(x, manual_dep=True), Output(zeros(g, 1)))
    g.run().save(root / "unproven")
    np.savez(root / "right.npz", out__f=example.golden["f"])
    np.savez(root / "wrong.npz", result=example.golden["f"] + 1)
    (root / "cut").mkdir()
    (root / "cut/deps.json").write_text('{"tasks": [')
    (root / "timing").mkdir()
    (root / "timing/chip_swimlane_records.json").write_bytes((root / "good/chip_swimlane_records.json").read_bytes())
    return root


@pytest.mark.parametrize(
    ("command", "status", "said"),
    [
        ("check good", 0, "No error found"),
        ("check racy", 1, "error[war]"),
        ("check racy --acknowledge war:stage:staging", 0, "1 acknowledged"),
        ("check unproven", 0, "1 warning"),
        ("check unproven --strict", 1, "warning[raw]"),
        ("check timing", 3, "Nothing could be verified"),
        ("check cut", 2, "deps.json is cut off"),
        ("check nowhere", 2, "no file or folder"),
        ("check .", 2, "Open one of them"),
        ("compare good --golden right.npz", 0, "match"),
        ("compare good --golden good", 0, "match"),
        ("compare good --golden wrong.npz --bind result=r1t3:2", 1, "first at `add` r1t3"),
        ("compare good --golden wrong.npz --bind result=r1t3:2 --atol 2", 0, "match"),
        ("compare good --golden wrong.npz --bind result", 2, "NAME=TASK:ARG"),
        ("compare good --golden good/deps.json", 2, "pass its folder"),
        ("compare no-values --golden right.npz", 3, "only metadata"),
        ("report racy -o page.html", 0, "Wrote page.html"),
        ("lab nowhere", 2, "no file or folder"),
        ("lab --golden good.npz", 2, "needs the PATH"),
    ],
)
def test_exit_status_and_message(saved, monkeypatch, capsys, command, status, said):
    monkeypatch.chdir(saved)
    assert main(command.split()) == status
    assert said in "".join(capsys.readouterr())


def test_json_output(saved, monkeypatch, capsys):
    monkeypatch.chdir(saved)
    main(["check", "racy", "--json"])
    group = json.loads(capsys.readouterr().out)["groups"][0]
    assert [task["label"] for task in group["findings"][0]["tasks"]] == ["r1t2", "r1t3"]
    main(["compare", "good", "--golden", "wrong.npz", "--bind", "result=r1t3:2", "--json"])
    assert json.loads(capsys.readouterr().out)["first"]["difference"]["wrong"] == 8


def test_edited_lessons_are_never_overwritten(tmp_path):
    lab.copy_lessons(tmp_path)
    (tmp_path / "01-tour.ipynb").write_text("edited")
    (tmp_path / "06-races.ipynb").unlink()
    lab.copy_lessons(tmp_path)
    assert (tmp_path / "01-tour.ipynb").read_text() == "edited" and (tmp_path / "06-races.ipynb").exists()


def test_a_path_stays_text_in_the_notebook_made_for_it(tmp_path):
    capture = tmp_path / 'it\'s "odd"\\\n张'
    cells = json.loads(lab.notebook_for(capture, tmp_path).read_text())["cells"]
    exec("".join(cells[1]["source"]), variables := {})
    assert variables["PATH"] == str(capture) and variables["GOLDEN"] is None


def test_importing_loads_no_widget_library():
    code = (
        "import sys, simpler_nb; print(sorted({'anywidget', 'ipywidgets', 'IPython', 'pygraphviz'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "[]"


def test_a_golden_file_in_the_folder_is_used_unless_another_is_given(saved, tmp_path, capsys):
    folder = shutil.copytree(saved / "good", tmp_path / "outer/run")
    assert main(["compare", str(folder)]) == 2 and "Give --golden" in capsys.readouterr().err
    shutil.copyfile(saved / "right.npz", tmp_path / "outer/golden.npz")
    archive = shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "outer")
    assert main(["compare", str(tmp_path / "outer")]) == main(["compare", archive]) == 0
    assert main(["compare", archive, "--golden", str(saved / "wrong.npz"), "--bind", "result=r1t3:2"]) == 1


def test_a_report_replaces_only_a_page_of_ours(saved, tmp_path):
    page, other = tmp_path / "page.html", tmp_path / "other.html"
    other.write_text("<!doctype html><p>mine")
    statuses = [main(["report", str(saved / "racy"), "-o", str(path)]) for path in (page, page, other, tmp_path)]
    assert statuses == [0, 0, 2, 2] and other.read_text().endswith("mine")
