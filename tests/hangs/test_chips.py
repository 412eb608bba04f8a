"""Logs and output folders that several chips wrote together."""

import json

import pytest

import simpler_nb as snb
from simpler_nb import examples
from tests.hangs.logs import FULL_HEAP, STALL

ENDING = "[ERROR] PTO2 runtime failed: orch_error_code=0 sched_error_code=100 runtime_status=-100\n"
AGAIN = STALL.replace("=900", "=777").replace("core=11", "core=13")
AHEAD = AGAIN.replace("completed=1/3", "completed=2/3")


def tagged(chip, text):
    return [f"[device {chip}] {line}\n" for line in text.splitlines()]


def mixed(first, second):
    return "".join(line for pair in zip(first, second, strict=True) for line in pair)


def fault(*paths):
    return str(snb.load(*paths).check().findings[0])


@pytest.mark.parametrize(
    "text",
    [
        STALL + AGAIN + 2 * ENDING,
        mixed(STALL.splitlines(True), AGAIN.splitlines(True)),
        mixed(tagged(0, STALL), tagged(1, AGAIN)),
    ],
    ids=["one after the other", "mixed", "with their numbers"],
)
def test_chips_in_the_same_task_are_kept_apart(log, text):
    said = fault(log(text))
    assert "2 chips are stuck at the same task" in said and "on core 11" in said and "13" not in said


def test_the_chip_that_is_behind_is_explained(log):
    said = fault(log(mixed(tagged(0, AHEAD), tagged(3, STALL))))
    assert "chip 3 is behind" in said and "on core 11" in said


def test_the_folder_of_a_device_log_names_its_chip(log):
    log(AHEAD, "logs/device-0/device.log")
    assert "chip 1 is behind" in fault(log(STALL, "logs/device-1/device.log").parents[1])


def test_a_chip_that_failed_comes_before_those_that_waited(log):
    said = fault(log("".join(tagged(0, STALL) + tagged(1, FULL_HEAP))))
    assert "chip 1 failed" in said and "HEAP_RING_DEADLOCK" in said


def test_two_runs_in_a_row_are_not_two_chips(log):
    capture = snb.load(log(STALL + ENDING + AGAIN + ENDING))
    assert "chips" not in str(capture.check()) and "1 more failure" in capture.notes[-1]


def test_a_folder_says_that_it_shows_one_chip_of_several(tmp_path):
    folder = examples.vector().graph.run().save(tmp_path / "run")
    (folder / "simpler_nb.json").unlink()
    assert "chip" not in str(snb.load(folder).check())
    next(folder.glob("name_map*")).write_text(json.dumps({"level": 3, "callable_id_to_name": {"0": "step"}}))
    assert "No error found on the one chip" in str(snb.load(folder).check())
