"""Real captures of upstream's examples, each with one bug."""

import json
import runpy

import pytest

import simpler_nb as snb

LOOSE = {"rtol": 1e-3, "atol": 1e-3}


@pytest.fixture(scope="module")
def planted(corpus):
    return lambda name: snb.load(corpus / "planted" / name / "capture")


def test_right_runs_match(planted, corpus):
    assert planted("good_run_1").compare(planted("good_run_2"), **LOOSE).ok
    assert planted("early_dispatch").compare(corpus / "captures/vector_example").ok


@pytest.mark.parametrize(
    ("name", "evidence", "cause"),
    [
        ("arithmetic_slip", "good_run_2/capture", "kernel"),
        ("arithmetic_slip", "reference", "kernel"),
        ("arithmetic_slip", "golden", "undecided"),
        ("wrong_output_offset", "good_run_2/capture", "view"),
        ("wrong_output_offset", "golden", "view"),
        ("dropped_dependency", "golden", "race"),
        ("dropped_dependency", "reference", "race"),
        ("use_after_scope", "golden", "stale"),
        ("use_after_scope", "reference", "undecided"),
    ],
)
def test_the_cause_is_true_and_the_culprit_is_a_suspect(planted, corpus, name, evidence, cause):
    root = corpus / "planted"
    truth = json.loads((root / name / "about.json").read_text())["truth"]
    given = {"golden": root / (f"{name}/golden.npz" if evidence == "golden" else evidence)}
    if evidence == "reference":
        given = {"reference": runpy.run_path(root / "paged_attention_reference.py")["REF"]}
    first = planted(name).compare(**given, **LOOSE).first
    assert first.cause == cause and {task.name for task in first.suspects} & set(truth["kernels"])


def test_what_check_finds(planted):
    assert planted("wrong_tag").check().findings[0].kind == "input_write"
    late = planted("use_after_scope")
    assert [group.key for group in late.check().groups] == [f"use_after_scope:UP.arg{n}" for n in (3, 4, 5)]
    assert {len(task.outputs) for task in late.tasks if task.inferred} == {3}
