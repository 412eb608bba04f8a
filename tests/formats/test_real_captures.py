import json
import shutil

import numpy as np
import pytest

import simpler_nb as snb
from tests.formats.mutants import first_group_hits


@pytest.fixture(scope="module")
def captures(corpus):
    return corpus / "captures"


@pytest.fixture(scope="module")
def index(captures):
    return json.loads((captures / "index.json").read_text())["captures"]


def test_every_capture_opens_whole_and_raises_no_false_alarm(captures, index):
    for name, known in index.items():
        capture = snb.load(captures / name)
        report = capture.check()
        errors = [group for group in report.groups if group.severity == "error"]
        assert len(errors) <= (name == "scalar_data") and len(report.groups) <= 15, name
        assert all(group.findings[0]._record.grounds == "declared" for group in errors)
        assert len(capture.dump) == (known["dump_records"] or 0), name
        if known["tasks"]:
            counts = len(capture.tasks), len(capture.edges), len(capture.swimlane)
            assert counts == (known["tasks"] + known["edge_only_tasks"], known["edge_rows"], known["swimlane_records"])
            assert capture._execution.program.runtime == known["runtime"]


def test_junk_rows_are_counted_and_set_aside(captures):
    capture = snb.load(captures / "swimlane_garbage_rows")
    assert (
        len(capture.tasks) == len(capture.swimlane) == 65536 and "4,802 of 70,338 rows are invalid" in capture.notes[0]
    )


def test_outputs_are_rebuilt_from_the_records_that_last_wrote_them(captures, index):
    for name, known in index.items():
        if "golden" not in known:
            continue
        capture, golden, arrays = snb.load(captures / name), known["golden"], np.load(captures / name / "golden.npz")
        for output, facts in golden["outputs"].items():
            for record in facts["records"][-1:]:
                options = {
                    "bind": {output: (record["task_id"], record["arg_index"])},
                    "rtol": golden["rtol"],
                    "atol": golden["atol"],
                }
                assert capture.compare({output: arrays[facts["array"]]}, **options).status == "match", (name, output)
                assert capture.compare({output: arrays[facts["array"]] * 2 + 1}, **options).status == "mismatch"


def test_scalars_of_every_form(captures):
    capture = snb.load(captures / "strided_views")
    values = [record.value for record in capture.dump if record.task.index == 0 and np.ndim(record.value) == 0]
    np.testing.assert_allclose(values, [2, np.inf, -np.inf, np.nan, 1, -7, -7, 0, -2, 0.123457], rtol=1e-6)


def test_a_corrupted_payload_is_blamed_on_its_task(captures, tmp_path):
    good = snb.load(captures / "paged_attention")
    folder = shutil.copytree(captures / "paged_attention", tmp_path / "bad", copy_function=shutil.copyfile)
    original = (folder / "args_dump/args.bin").read_bytes()
    for row in json.loads((folder / "args_dump/args_dump.json").read_text())["args"]:
        if row["bin_size"]:
            at = row["bin_offset"]
            (folder / "args_dump/args.bin").write_bytes(original[:at] + b"\x4e" * 4 + original[at + 4 :])
            task, first = int(row["task_id"], 16), snb.load(folder).compare(good).first
            unwritten = (row["role"], row["stage"]) == ("inout", "before_dispatch") and task in (
                (2 << 32) + 3,
                (2 << 32) + 15,
            )
            assert first is None if unwritten else first.task.id == task, row


def test_a_deleted_edge_comes_first_among_half_a_million_intended_pairs(captures):
    capture = snb.load(captures / "qwen3_14b_decode")
    hits = list(first_group_hits(capture._execution.program, tries=16))
    assert len(hits) >= 8 and all(hits) and "40 × layer" in capture.to_svg()
