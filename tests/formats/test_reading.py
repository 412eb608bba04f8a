import codecs
import gzip
import json
import re
import shutil

import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb import Input, New, Output, examples
from tests.kernels import copy, counting, cube_nothing, edge_rows, nothing, verdicts, zeros

DEPS, DUMP, TIMING = "deps.json", "args_dump/args_dump.json", "chip_swimlane_records.json"


def summary(capture):
    values = [np.asarray(record.value).tobytes() for record in capture.dump]
    return (
        [(t.id, t.name) for t in capture.tasks],
        edge_rows(capture),
        values,
        [e.text for e in capture.events],
        str(capture.check()),
    )


def owners(subject):
    """For each argument of each kernel task, the id of the task that allocated its buffer, and which output it is."""
    program = subject._catalog.program
    place = {
        output: (task.id, task.kind == "alloc" or slot)
        for task in program.tasks
        for slot, output in enumerate(task.outputs)
    }
    return {task.id: [place.get(arg.view.buffer) for arg in task.args] for task in program.tasks if task.runs_kernel}


@pytest.mark.parametrize("manual", [False, True])
@pytest.mark.parametrize("small_rings", [False, True])
@pytest.mark.parametrize("dump_level", [0, 2])
def test_buffers_and_their_lives_are_recovered(as_upstream, manual, small_rings, dump_level):
    example = examples.paged_attention(batch=3, pages=4, manual=manual, small_rings=small_rings)
    run = example.graph.run(example.machine, dump_level=dump_level)
    capture = snb.load(as_upstream(run).path)
    assert [(task.id, task.inferred) for task in capture.tasks] == [
        (task.id, task.name == "alloc") for task in run.tasks
    ]
    assert owners(capture) == owners(run) and edge_rows(capture) == edge_rows(run)
    assert capture.check().groups == [] and "inferred: 3 alloc tasks" in capture.notes[-1]
    assert capture.compare(example.golden, rtol=1e-4, atol=1e-4).status == ("match" if dump_level else "unknown")


def restyled(document):
    """Ids as numbers, and lower-case dtypes."""
    text = re.sub(r'"(\d+)"(?!:)', r"\1", json.dumps(document, indent=2, sort_keys=True))
    return re.sub(r'"0x(\w+)"', lambda m: str(int(m[1], 16)), re.sub(r'"(FLOAT|INT)\d+"', lambda m: m[0].lower(), text))


@pytest.mark.parametrize(
    "style", ["bom", "crlf", "utf-16", "restyled", "gzip", "zip", "gztar", "one file", "renamed", "parent"]
)
def test_files_as_people_save_them_read_like_clean_ones(folder, style):
    expected, path = summary(snb.load(folder.path)), folder.path
    for file in [file for file in path.rglob("*") if file.is_file()]:
        data, is_text = file.read_bytes(), "json" in file.suffix
        if style == "gzip":
            file.rename(f"{file}.gz").write_bytes(gzip.compress(data))
        elif style == "restyled" and file.suffix == ".json":
            file.write_text(restyled(json.loads(data)))
        elif is_text:
            file.write_bytes(
                {
                    "bom": codecs.BOM_UTF8 + data,
                    "crlf": data.replace(b"\n", b"\r\n"),
                    "utf-16": data.decode().encode("utf-16"),
                }.get(style, data)
            )
    if style in ("zip", "gztar"):
        path = shutil.make_archive(str(path), style, path.parent, path.name)
    elif style == "renamed":
        path = (path / DEPS).rename(path / "deps (1).json")
    assert (
        summary(snb.load({"one file": folder.path / DUMP, "parent": folder.path.parent}.get(style, path))) == expected
    )


def test_a_parent_of_several_lists_the_choices(run, as_upstream, tmp_path):
    as_upstream(run, "first"), as_upstream(run, "dfx_outputs/rank0/d1")
    with pytest.raises(ValueError, match=r"2 captures\. Open one of them: dfx_outputs/rank0/d1 and first"):
        snb.load(tmp_path)


@pytest.mark.parametrize("kept", [DEPS, "args_dump", TIMING, "scope_stats"])
def test_any_one_file_opens_and_claims_no_more_than_it_shows(folder, example, kept):
    for item in folder.path.iterdir():
        if item.name != kept:
            shutil.rmtree(item) if item.is_dir() else item.unlink()
    capture = snb.load(folder.path)
    assert len(capture.tasks) == {DEPS: 20, "scope_stats": 0}.get(kept, 18)
    assert capture.check().ok == (kept == DEPS) and capture.compare().status == "unknown"
    assert any("modelled schedule" in note for note in capture.notes) == (kept != TIMING)
    assert capture.debug().steps == len(capture.events)


def test_timing_from_another_run_is_measured_and_can_contradict_an_edge(folder, run, as_upstream):
    other = as_upstream(run, "other")
    (folder.path / TIMING).unlink()

    def as_if_measured(timing):
        del timing["metadata"]["time_source"]
        next(row for row in timing["aicore_tasks"] if row[1] == run.tasks[2].id)[3] -= 500
        timing["aicore_tasks"] += [
            [0, 99, 70, 1000, 2000, 0],
            [0, 0, 71, 9, 3, 0],
            [1, 2, 3],
            [0, 0, 72, 5, 2**64 - 1, 0],
        ]

    other.edit(TIMING, as_if_measured)
    capture = snb.load(folder.path, other.path / TIMING)
    assert "measured time" in repr(capture) and capture.critical_path().measured
    assert (
        "3 of 22 rows are invalid" in capture.notes[0] and "1 row whose task is not in the graph" in capture.notes[-1]
    )
    assert verdicts(capture.check()) == [("timing", 1, 2)]


def test_an_unknown_core_type_is_named(as_upstream):
    g = snb.Graph()
    g.submit(copy, Input(counting(g, 4)), Output(zeros(g, 4)))
    folder = as_upstream(g.run())

    def mangled(timing):
        del timing["metadata"]["time_source"]
        timing["metadata"]["core_types"][-1] = "aix"

    folder.edit(TIMING, mangled)
    assert any("core type 'aix' is neither aic nor aiv" in note for note in snb.load(folder.path).notes)


def test_older_spellings(as_upstream):
    g = snb.Graph()
    x, y = counting(g, (4, 8)), zeros(g, (4, 8))
    g.submit(copy, Input(x[1:3, 2:6]), Output(y[1:3, 2:6]))
    g.submit(copy, Input(y[2:4, 2:6]), Output(x[2:4, 2:6]))
    run = g.run()
    old = as_upstream(run)
    expected = [(edge.pred.id, edge.succ.id) for edge in run.edges]

    def version_2(deps):
        for row, prefix in [(arg, "") for task in deps["tasks"] for arg in task["args"]] + [
            (deps["edges"][0], "producer_")
        ]:
            del row[f"{prefix}strides"]
            row[f"{prefix}offset"] = divmod(int(row.pop(f"{prefix}start_offset")), 8)
        for row in deps["tensors"]:
            row["raw_shapes"] = [4, int(row.pop("buffer_numel")) // 4]
        for row in deps["tasks"]:
            del row["kernel_ids"], row["block_num"]

    old.edit(DEPS, version_2)
    old.edit(
        DUMP, lambda dump: {"tensors": [row | {"func_id": 0} for row in dump["args"]], "bin_file": "tensor_dump.bin"}
    )
    dump = (old.path / "args_dump").rename(old.path / "tensor_dump")
    (dump / "args_dump.json").rename(dump / "tensor_dump.json"), (dump / "args.bin").rename(dump / "tensor_dump.bin")
    (old.path / TIMING).unlink()
    rows = [{"task_id": n, "core_id": 8, "start_time_us": n, "end_time_us": n + 0.5, "fanout": [1][n:]} for n in (0, 1)]
    (old.path / "perf_swimlane_20260211.json").write_text(json.dumps({"version": 1, "tasks": rows}))
    capture = snb.load(old.path)
    assert [a.view for t in capture._catalog.program.tasks for a in t.args] == [
        a.view for t in g._catalog.program.tasks for a in t.args
    ]
    assert capture.dump[0].value.tolist() == [[11, 12, 13, 14], [19, 20, 21, 22]]
    assert [span.end for span in capture.swimlane] == [0.5, 1.5] and capture.check().ok

    old.edit(DEPS, lambda _: {"version": 1, "edges": expected})
    assert [(e.pred.id, e.succ.id) for e in snb.load(old.path).edges] == expected and not snb.load(old.path).check().ok
    (old.path / DEPS).unlink()
    assert [(e.pred.id, e.succ.id) for e in snb.load(old.path).edges] == expected


def test_a_missing_edge_is_a_warning_until_the_dump_shows_a_wrong_value(as_upstream):
    g = snb.Graph()
    t, y = zeros(g, 4), zeros(g, 4)
    g.submit(copy, Input(counting(g, 4)), Output(t))
    g.submit(copy, Input(t, manual_dep=True), Output(y))
    lucky, unlucky = (snb.load(as_upstream(g.run(order=order), str(order[0])).path) for order in ([0, 1], [1, 0]))
    assert verdicts(lucky.check(), "warning") == verdicts(unlucky.check(), "error") == [("raw", 0, 1)]
    assert "manual_dep" in str(lucky.check()) and "modelled" in repr(lucky.check().findings[0].witness())
    assert (unlucky.compare(lucky).first.task.index, unlucky.compare(lucky).first.cause) == (1, "race")


def test_two_captures_are_matched_by_kernel_and_occurrence(as_upstream):
    def build(extra):
        g = snb.Graph()
        first = g.submit(cube_nothing) if extra else None
        with g.scope():
            t = g.submit(copy, Input(counting(g, 4)), New(4)).output
            g.submit(copy, Input(t, manual_dep=True), Output(zeros(g, 4)), after=first or ())
            g.submit(nothing, after=g.tasks[-1:] if extra else ())
        return snb.load(as_upstream(g.run(), str(extra)).path)

    comparison = build(True).compare(build(False))
    assert comparison.status == "unknown" and "only in this run: `cube_nothing`" in comparison.unchecked[0]
    assert comparison.edge_changes == ["The edge `copy` r1t1 → `nothing` r1t2 exists only in this run."]


def test_a_task_of_many_blocks_is_one_node(as_upstream):
    g = snb.Graph()
    g.submit(nothing, Input(g.submit(nothing, New(4), blocks=128).output), blocks=64)
    capture = snb.load(as_upstream(g.run()).path)
    assert (capture.to_svg().count("data-node="), len(capture.edges), len(capture.swimlane)) == (2, 1, 192)
