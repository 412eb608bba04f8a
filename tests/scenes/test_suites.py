"""Checking every case of several files, and the formats for CI."""

import json
import os
import shutil

import pytest

import simpler_nb as snb
from simpler_nb.api.suites.processes import call_in_helper, end_helpers
from simpler_nb.cli import main
from simpler_nb.examples import mystery
from simpler_nb.examples.real_scenes import CASES, SAVED, SOURCES
from tests.scenes.lines import WORKSHOP

TESTS = f"""
import runpy, sys, pytest

@pytest.mark.parametrize("program", ["chain", "race"])
def test_program(program):
    sys.argv = ["script.py", "a2a3sim", program]
    runpy.run_path({str(WORKSHOP / "script.py")!r})

def test_crash():
    __import__("os").abort()

def test_no_device():
    assert len("abc") == 3
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mystery().graph.run().save("runs/racy, run")
    return tmp_path


def printed(capsys, *words):
    return main(["check", *map(str, words)]), capsys.readouterr().out


def test_sarif_has_a_rule_a_level_and_a_place_for_each_finding(project, capsys):
    status, text = printed(capsys, "runs/racy, run", SAVED / "Square.zip", "missing", "--format", "sarif")
    (run,) = json.loads(text)["runs"]
    errors = {
        each["ruleId"]: each["locations"][0]["physicalLocation"] for each in run["results"] if each["level"] == "error"
    }
    assert status == 1 and errors.keys() == {"war", "missing"} <= {
        rule["id"] for rule in run["tool"]["driver"]["rules"]
    }
    assert errors["missing"]["artifactLocation"]["uri"] == "square.cpp" and errors["missing"]["region"]["startLine"] > 1
    assert run["invocations"][0]["executionSuccessful"] is False


def test_github_gets_one_escaped_line_for_each_finding(project, capsys):
    status, text = printed(capsys, "runs/racy, run", "--format", "github")
    assert status == 1 and all(line.startswith("::") for line in text.splitlines())
    assert "title=war%3Astage%3Astaging::" in text and "file=runs/racy%2C run," in text and "%0A" in text


@pytest.mark.parametrize(
    ("entry", "status"),
    [
        ('reason = "The stage is never late."', 0),
        ('reason = "The stage is never late."\npath = "runs"', 0),
        ('reason = "It is about another folder."\npath = "other/*"', 1),
        ('reason = ""', 2),
        ("", 2),
    ],
)
def test_a_project_accepts_a_finding_with_a_reason(entry, status, project, capsys):
    unused = '[[tool.simpler-nb.accepted]]\nkey = "raw:other:x"\nreason = "Another program has this."\n'
    (project / "pyproject.toml").write_text(f'{unused}[[tool.simpler-nb.accepted]]\nkey = "war:stage:staging"\n{entry}')
    got, text = printed(capsys, "runs/racy, run", "--json")
    assert got == status and "raw:other:x" not in text
    if status == 0:
        assert json.loads(text)["accepted"] == [{"key": "war:stage:staging", "reason": "The stage is never late."}]


def test_a_helper_that_dies_is_reported_and_replaced(tmp_path):
    with pytest.raises(ValueError, match="SIGABRT"):
        call_in_helper("test", str(tmp_path), os.environ, os.abort)
    assert call_in_helper("test", str(tmp_path), os.environ, os.getcwd) == str(tmp_path)
    end_helpers("test")


def test_every_class_of_a_file_is_checked_and_other_commands_name_those_left_out(upstream, capsys):
    suite = snb.check(SOURCES / "test_scenes.py")
    assert [(case.name, case.status) for case in suite.cases] == [(f"Test{name}::{name}", "failed") for name in CASES]
    main(["compare", str(SOURCES / "test_scenes.py"), "--json"])
    assert json.loads(capsys.readouterr().out)["other_cases"] == [case.name for case in suite.cases[1:]]


def test_pytest_tests_run_on_dasks_executor_and_a_crash_stops_no_other(upstream, project):
    distributed = pytest.importorskip("distributed")
    (project / "test_ops.py").write_text(TESTS)
    (project / "test_broken.py").write_text("import not_installed\ndef test_it(): pass")
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None, "processes": False}
    with distributed.Client(**options) as client:
        suite = snb.check(project, executor=client.get_executor())
    end_helpers("")
    assert {case.title: case.status for case in suite.cases} == {
        "test_broken.py": "unusable",
        "test_ops.py::test_program[chain]::orchestration": "passed",
        "test_ops.py::test_program[race]::orchestration": "failed",
        "test_ops.py::test_crash": "unusable",
        "test_ops.py::test_no_device": "left out",
    }
    assert not suite.ok and snb.check("test_ops.py::test_program[chain]").ok


def test_a_key_survives_an_unrelated_edit_and_the_first_differing_instruction_is_named(upstream, tmp_path):
    folder = shutil.copytree(SOURCES, tmp_path / "edited")
    good, kernel = snb.scene(SOURCES / "test_scenes.py", "Square"), folder / "square.cpp"
    wrong = "TADD(x, x, x);\n        pipe_barrier(PIPE_V);\n        TMUL(x, x, x);"
    kernel.write_text("// A remark.\n" + kernel.read_text().replace("TMUL(x, x, x);", wrong))
    bad = snb.scene(folder / "test_scenes.py", "Square")
    assert [group.key for group in bad.graph.check().groups] == [group.key for group in good.graph.check().groups]
    first = bad.graph.run().compare(good.graph.run())._json()["first"]
    assert first["cause"] == "kernel"
    assert kernel.read_text().splitlines()[first["locations"][0]["line"] - 1].strip() == "TADD(x, x, x);"
