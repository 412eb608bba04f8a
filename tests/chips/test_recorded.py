"""The analysis of signals, on saved runs of a ring of three chips. They are also the samples of format version 2."""

import json
import re
import zipfile
from functools import cache

import pytest

import simpler_nb as snb
from tests.chips.recording import EXPECTED, PROGRAMS, SAVED
from tests.scenes.lines import at, kinds, only


@cache
def saved(variant):
    return snb.load(SAVED / f"{variant}.zip")


def lines_of(finding):
    return re.findall(r"(pass\.cpp:\d+): ", str(finding))


def marked(*marks):
    return [at("pass.cpp", f"// [{mark}]", PROGRAMS) for mark in marks]


@pytest.mark.parametrize("variant", EXPECTED)
def test_each_variant_has_its_own_findings_and_no_others(variant):
    assert kinds(saved(variant).check()) == EXPECTED[variant] and not saved(variant).notes


@pytest.mark.parametrize(
    ("variant", "kind", "marks"),
    [
        ("NoWait", "signal_race", {"store", "load"}),
        ("AnyOfTwo", "signal_race", {"store", "load"}),
        ("NoDrain", "early_signal", {"store", "notify", "load"}),
        ("LoadOvertaken", "early_signal", {"load", "acknowledge", "store"}),
        ("OldThreshold", "stale_wait", {"store", "notify", "wait", "load"}),
        ("TooHigh", "unsatisfied_wait", {"wait", "notify"}),
        ("NoNotify", "unsatisfied_wait", {"wait"}),
    ],
)
def test_a_finding_has_the_lines_of_both_sides(variant, kind, marks):
    assert set(lines_of(only(saved(variant).check(), kind))) == set(marked(*marks))


def test_a_race_is_found_although_the_run_was_right():
    assert saved("NoWait").compare().ok and not saved("NoWait").check().ok


def test_a_deadlock_goes_once_round_the_ring():
    finding = only(saved("WaitFirst").check(), "deadlock")
    assert lines_of(finding) == marked("wait first", "notify") * 3 and len(finding.tasks) == 3


def test_a_wait_that_nobody_satisfies_gives_both_values():
    assert "wants at least 3 in `chip0.bells[0]`, and gets 2" in str(only(saved("TooHigh").check(), "unsatisfied_wait"))


def test_a_spin_on_memory_is_not_called_clean():
    assert len(saved("Spins").check().unchecked) > len(saved("Right").check().unchecked)


def test_timing_names_the_chip_that_the_others_wait_for():
    waited_for = saved("SlowChip").timing().waited_for
    assert waited_for[1] > 4 * max(waited_for.get(0, 0), waited_for.get(2, 0))


def test_a_stuck_run_opens_on_its_last_step():
    debugger = saved("WaitFirst").debug()
    assert debugger.position == debugger.steps


def damaged(tmp_path, change):
    with zipfile.ZipFile(SAVED / "Right.zip") as archive:
        archive.extractall(tmp_path)
    contents = json.loads((file := tmp_path / "Right" / "simpler_nb.json").read_text())
    assert contents["version"] == 2
    change(contents)
    file.write_text(json.dumps(contents))
    return file.parent


@pytest.mark.parametrize(
    "change",
    [
        lambda saved: saved["dispatches"].pop(),
        lambda saved: saved["dispatches"][0].update(waits=[99]),
        lambda saved: saved["dispatches"][1].update(chip=-1),
    ],
)
def test_a_damaged_run_says_so(tmp_path, change):
    with pytest.warns(UserWarning, match="simpler_nb.json"):
        snb.load(damaged(tmp_path, change))
