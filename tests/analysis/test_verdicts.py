"""No verdict passes a run that is wrong, and nothing that was given is left out of it."""

import json

import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb import InOut, Input, Output
from simpler_nb.analysis.check import proofs
from simpler_nb.backends.backend import Backend
from simpler_nb.cli import main
from tests.analysis.test_agreement import racy
from tests.kernels import bump, copy, fill, verdicts, zeros

pytestmark = pytest.mark.filterwarnings("ignore")


def pairs_of_fills(*second_values):
    """For each value, two unordered tasks that fill one tensor. The first writes 1."""
    g = snb.Graph()
    for number, value in enumerate(second_values):
        tensor = zeros(g, 4, "t" + "".join(chr(97 + int(digit)) for digit in str(number)))
        with g.scope(manual=True):
            g.submit(fill, Output(tensor), 1.0)
            g.submit(fill, Output(tensor), value)
    return g


def saved(g, folder, **golden):
    g.run().save(folder)
    if golden:
        np.savez(folder / "golden.npz", **golden)
    return folder


def filled(value):
    g = snb.Graph()
    g.submit(fill, Output(zeros(g, 4, "y")), value)
    return g


def test_a_warning_s_key_does_not_cover_the_error_that_it_becomes():
    (warning,), (error,) = pairs_of_fills(1.0).check().groups, pairs_of_fills(2.0).check().groups
    assert (warning.severity, error.severity) == ("warning", "error")
    assert not pairs_of_fills(2.0).check(acknowledge=[warning.key]).ok
    assert not pairs_of_fills(2.0).check(acknowledge=[error.key]).groups
    assert not pairs_of_fills(1.0).check(acknowledge=[error.key]).groups


def test_many_warnings_are_all_tried_in_one_run(monkeypatch):
    runs, run = [], Backend.run
    monkeypatch.setattr(Backend, "run", lambda *args: runs.append(1) or run(*args))
    values = [2.0 if number % 3 else 1.0 for number in range(60)]
    report = pairs_of_fills(*values).check()
    assert verdicts(report, "error") == [("waw", 2 * n, 2 * n + 1) for n, value in enumerate(values) if value == 2]
    assert len(verdicts(report, "warning")) == 20
    assert not report.unchecked
    assert len(runs) <= 3  # a comparison that differs repeats the run, to see that the kernels are deterministic


def test_a_harmless_race_after_a_harmful_one_stays_a_warning():
    g = pairs_of_fills(2.0)
    source, target = g.tasks[0].args[0].tensor, zeros(g, 4, "y")
    with g.scope(manual=True):
        for _ in range(2):
            g.submit(copy, Input(source), Output(target), after=g.tasks[:2])
    assert verdicts(g.check(), "error") == [("waw", 0, 1)]


@pytest.mark.parametrize("seed", range(40))
def test_warnings_end_the_same_whether_tried_together_or_alone(seed, monkeypatch):
    together = {group.key for group in racy(seed).check().groups}
    monkeypatch.setattr(proofs, "_tried_together", lambda *args: ())
    assert together == {group.key for group in racy(seed).check().groups}


def test_an_output_with_a_gap_is_reported():
    g = snb.Graph()
    y = g.tensor(np.zeros((3, 4), "float32"), name="y", direction="out")
    assert verdicts(g.check()) == [("unwritten_output",)]
    g.submit(fill, Output(y[:2]), 1.0)
    assert verdicts(g.check()) == verdicts(g.check(values=False)) == [("unwritten_output", 0)]
    g.submit(fill, Output(y[2]), 1.0)
    assert not verdicts(g.check())


def test_a_graph_that_outgrows_the_default_machine_is_not_passed_in_silence():
    g = snb.Graph()
    g.submit(snb.kernel("aic")(lambda: None), blocks=30, sync_start=True)
    with pytest.raises(snb.Fault):
        g.run()
    assert g.check().unchecked
    assert not filled(1.0).check().unchecked


def test_a_capture_that_differs_from_its_golden_file_gets_a_warning(tmp_path):
    right, wrong = (saved(filled(value), tmp_path / f"{value}", y=np.ones(4)) for value in (1.0, 2.0))
    assert not verdicts(snb.load(right).check())
    assert verdicts(snb.load(wrong).check(), "warning") == [("wrong_output", 0)]


def test_a_race_that_shows_in_the_dump_is_an_error(tmp_path):
    g = snb.Graph()
    x = zeros(g, 4)
    with g.scope(manual=True):
        g.submit(bump, InOut(x))
        reader = g.submit(copy, Input(x), Output(zeros(g, 4)))
    assert verdicts(snb.load(g.run(order=[reader]).save(tmp_path / "early")).check(), "error") == [("raw", 0, 1)]
    assert verdicts(snb.load(g.run(order=g.tasks).save(tmp_path / "late")).check(), "warning") == [("raw", 0, 1)]


@pytest.mark.parametrize("verb", ["check", "compare"])
def test_each_separate_run_gets_a_verdict(verb, tmp_path, capsys):
    g = filled(2.0)
    g.submit(fill, Output(g.tasks[0].args[0].tensor), 3.0)
    good, again = (saved(filled(1.0), tmp_path / name, y=np.ones(4)) for name in ("good", "again"))
    bad = saved(g, tmp_path / "bad", y=np.ones(4))
    assert main([verb, str(good), str(again)]) == 0
    capsys.readouterr()
    assert main([verb, str(good), str(tmp_path / "nothing"), str(bad), "--json"]) == 1
    assert [run["exit_status"] for run in json.loads(capsys.readouterr().out)["runs"]] == [0, 2, 1]
    assert main(["report", str(good), str(bad), "-o", str(tmp_path / "page.html")]) == 2


def test_ranks_name_the_missing_one_and_open_on_the_wrong_one(tmp_path):
    for rank, value in ((0, 1.0), (1, 2.0), (3, 1.0)):
        saved(filled(value), tmp_path / f"rank{rank}", y=np.ones(4))
    ranks = snb.load(tmp_path)
    report = ranks.check()
    assert not report.ok
    assert "rank2" in report.unchecked[0]
    assert ranks.debug().children[0].value == "rank1"
    assert "<option selected>rank1<" in ranks.to_html(tmp_path / "page.html").read_text()


@pytest.mark.parametrize("words", [["check"], ["timing"], ["timing", "--speedup", "other=2"]])
def test_no_escape_code_in_a_name_reaches_the_terminal(words, tmp_path, capsys):
    g = snb.Graph()
    for _ in range(2):
        g.submit(
            snb.kernel("aiv", name="\x1b[2Jwipe")(lambda x: None),
            Output(g.tasks[0].args[0].tensor if g.tasks else zeros(g, 4)),
        )
    main([words[0], str(saved(g, tmp_path / "run")), *words[1:]])
    printed = "".join(capsys.readouterr())
    assert "wipe" in printed
    assert "\x1b" not in printed
