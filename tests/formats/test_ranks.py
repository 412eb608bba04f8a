"""A folder with one capture for each rank."""

import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb import InOut, Input, Output
from simpler_nb.cli import main
from tests.hangs.logs import FULL_HEAP
from tests.kernels import bump, copy, counting, fill, zeros


def program(racy=False, twice=False):
    g = snb.Graph()
    x, out = counting(g, 4), zeros(g, 4)
    g.submit(copy, Input(x), Output(out))
    for _ in range(1 + twice):
        g.submit(bump, InOut(out))
    if racy:
        g.submit(fill, Output(x), 0.0)
    return g


@pytest.fixture
def ranks(as_upstream, tmp_path):
    def of(*graphs, name="run"):
        for number, g in enumerate(graphs):
            as_upstream(g.run(), f"{name}/dfx_outputs/rank{number}/d0")
        return tmp_path / name

    return of


def test_like_ranks_get_one_report_that_says_what_it_leaves_out(ranks):
    whole = snb.load(ranks(program(), program()))
    assert list(whole.ranks) == ["rank0", "rank1"] and len(whole[1].tasks) == 2
    report = whole.check()
    assert report.ok and "Edges between chips" in report.unchecked[0] and "the same kernels" in str(report)
    assert whole.compare().status == "unknown" and whole.compare().by_rank["rank1"].ok


def test_the_odd_rank_is_named(ranks):
    report = snb.load(ranks(program(twice=True), program(), program())).check()
    assert "rank0 differs from rank1: it runs `bump` 2 times instead of 1" in str(report)


def test_a_shared_finding_is_told_once_and_the_picker_starts_on_it(ranks):
    whole = snb.load(ranks(program(), program(racy=True), program(racy=True)))
    report = whole.check()
    assert not report.ok and len(report.groups) == 1 and "On rank1 and rank2" in str(report)
    assert [bool(each) for each in report.by_rank.values()] == [True, False, False]
    menu, debugger = (box := whole.debug()).children
    assert menu.value == "rank1"
    menu.value = "rank0"
    assert box.children[1].steps == len(whole[0].events) != debugger.steps


def test_two_runs_are_compared_rank_by_rank(ranks):
    good, bad = snb.load(ranks(program(), program())), snb.load(ranks(program(), program(twice=True), name="bad"))
    assert [each.ok for each in bad.compare(good).by_rank.values()] == [True, False]


def test_a_member_of_one_capture_asks_for_a_rank(ranks):
    with pytest.raises(AttributeError, match=r"\.ranks\['rank0'\]\.tasks"):
        _ = snb.load(ranks(program(), program())).tasks


def test_the_commands(ranks, capsys, tmp_path):
    folder, page = str(ranks(program(), program(racy=True))), str(tmp_path / "page.html")
    assert main(["check", folder, "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["groups"][0]["ranks"] == ["rank1"]
    assert [main(["report", folder, "-o", page]) for _ in range(2)] == [0, 0]


def test_lab_opens_a_notebook_that_runs(ranks, tmp_path, monkeypatch):
    started = []
    monkeypatch.setattr("os.execv", lambda _, command: sys.exit(started.append(command[3])))
    monkeypatch.setenv("PATH", os.environ["PATH"])
    with pytest.raises(SystemExit):
        main(["lab", str(ranks(program(), program())), "--dir", str(tmp_path / "lessons")])
    cells = json.loads(Path(started[0]).read_text())["cells"]
    exec("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"), variables := {})
    assert variables["comparison"].by_rank["rank1"].ok


def test_a_rank_that_left_only_a_log_counts(ranks):
    folder = ranks(program(), program())
    (folder / "dfx_outputs/rank2").mkdir()
    (folder / "dfx_outputs/rank2/run.log").write_text(FULL_HEAP)
    whole = snb.load(folder)
    assert "Errors on rank2, of 3 ranks" in str(whole.check()) and "rank2 differs" not in str(whole.check())
    assert whole.compare().status == "unknown"
    with pytest.warns(UserWarning, match="rank2: A log does not say when"):
        assert sorted(whole.timing()) == ["rank0", "rank1"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("rank1/d0/args_dump/args.bin", "", "rank1 could not be read"),
        ("rank1/run.log", "all is well", "rank1 could not be read"),
        ("rank1/deps.json", '{"edges": [', "rank1 could not be read. .*deps.json is cut off"),
        ("run.log", FULL_HEAP, "run.log reports a failure"),
    ],
)
def test_a_part_that_no_capture_stands_for_is_neither_ok_nor_a_match(ranks, name, text, message):
    good, folder = snb.load(ranks(program(), program(), name="good")), ranks(*[program()] * (1 + (name == "run.log")))
    (path := folder / "dfx_outputs" / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    with pytest.warns(UserWarning, match=message):
        whole = snb.load(folder)
    assert not whole.check().ok and re.search(message, whole.check().unchecked[0])
    assert {whole.compare().status, whole.compare(good).status, good.compare(whole).status} == {"unknown"}


def test_a_rank_that_only_one_run_has_is_named(ranks, tmp_path):
    two, three = snb.load(ranks(program(), program())), snb.load(ranks(*[program()] * 3, name="three"))
    assert (two.compare(three).status, two.compare(three).unchecked) == ("unknown", ["Only the other run has rank2."])
    assert three.compare(two).unchecked == ["Only this run has rank2."]
    assert three.to_html(tmp_path / "page.html", two).exists()


def test_a_golden_file_above_the_ranks_is_used(ranks):
    folder = ranks(program(), program())
    np.savez(folder / "golden.npz", out=np.zeros(4, "float32"))
    assert snb.load(folder).compare().status == "mismatch"
