import json
import random
import warnings
import zipfile

import pytest

import simpler_nb as snb
from simpler_nb import examples
from simpler_nb.formats import files
from tests.formats.test_saving import varied_graph

DEPS, DUMP, BIN = "deps.json", "args_dump/args_dump.json", "args_dump/args.bin"


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (
            DEPS,
            lambda d: d["edges"].append({"pred": d["edges"][0]["succ"], "succ": d["edges"][0]["pred"]}),
            "deps.json: `edges` form a cycle",
        ),
        (DEPS, lambda d: d["tasks"].append(d["tasks"][0]), "deps.json: duplicate `task_id` r2t0"),
        (DEPS, lambda d: d["tasks"][1].update(block_num="many"), r"deps.json: .*\$.tasks\[1\].block_num"),
        (DEPS, lambda d: d["tasks"][0]["args"][0].update(shape=[2**40, 2**40]), "deps.json: `shape`"),
        (DUMP, lambda d: d["args"][0].update(bin_offset=10**9), "args_dump.json: `bin_offset`"),
        (DUMP, lambda d: d["args"][2].update(stage="during"), r"args_dump.json: .*'during'.*\$.args\[2\].stage"),
        (DUMP, lambda d: d.update(bin_file="../deps.json"), "`bin_file` '../deps.json' points outside"),
        (DUMP, lambda d: d.update(dropped_records=2), "dropped 2 records"),
    ],
)
def test_damage_is_named_and_the_rest_still_opens(folder, name, change, message):
    folder.edit(name, change)
    with pytest.warns(UserWarning, match=message):
        capture = snb.load(folder.path)
    assert len(capture.tasks) >= 18 and capture.notes[0] in capture.check().unchecked


def test_a_stage_in_capitals_reads_as_the_plain_word(folder):
    plain = [record.stage for record in snb.load(folder.path).dump]
    folder.edit(DUMP, lambda d: d.update(args=[row | {"stage": row["stage"].upper()} for row in d["args"]]))
    assert repr([record.stage for record in snb.load(folder.path).dump]) == repr(plain)
    assert set(map(repr, plain)) == {"'before_dispatch'", "'after_completion'"}


def test_a_cut_off_file(folder):
    (folder.path / DEPS).write_bytes((folder.path / DEPS).read_bytes()[:500])
    with pytest.warns(UserWarning, match="deps.json is cut off"):
        capture = snb.load(folder.path)
    assert capture.dump[0].value is not None and not capture.check().ok
    (alone := folder.path / "alone").mkdir()
    (folder.path / DEPS).rename(alone / DEPS)
    with pytest.raises(ValueError, match=r"deps\.json is cut off"):
        snb.load(alone)


def test_malformed_json_is_placed_by_line_and_column():
    with pytest.raises(files.BadFile, match="line 3, column 8"):
        files.decode(b'{\n  "a": 1,\n  "b": ?\n}', dict, DEPS)


def test_a_kernel_with_an_empty_name_is_called_by_its_number(folder):
    folder.edit("name_map_simpler_nb.json", lambda d: d.update(callable_id_to_name={"0": ""}))
    assert "func0" in {task.name for task in snb.load(folder.path).tasks}


def test_a_file_past_the_limit_is_refused(folder, monkeypatch):
    monkeypatch.setattr(files, "MAX_JSON_BYTES", 50)
    with pytest.raises(ValueError, match=r"deps\.json is larger than the limit"):
        snb.load(folder.path)


def test_an_archive_member_that_points_outside_is_not_read(folder, tmp_path):
    with zipfile.ZipFile(tmp_path / "out.zip", "w") as archive:
        archive.write(folder.path / DEPS, DEPS)
        archive.writestr("../name_map.json", '{"0": "outside"}')
    with pytest.warns(UserWarning, match="'../name_map.json' is a link or points outside"):
        assert snb.load(tmp_path / "out.zip").tasks[1].name == "func0"


def test_a_dump_of_zeros_blames_no_kernel(folder, example):
    (folder.path / BIN).write_bytes(bytes((folder.path / BIN).stat().st_size))
    comparison = snb.load(folder.path).compare(example.golden)
    assert (comparison.status, comparison.first) == ("unknown", None) and "holds only zeros" in comparison.unchecked[0]


@pytest.mark.parametrize(
    "damage", [{"truncated": True}, {"overwritten": True}, {"bin_size": 0}, {"bin_size": 4}, {"dtype": "UNKNOWN"}, None]
)
def test_a_record_that_is_not_whole_is_unknown(folder, example, damage):
    def change(dump):
        last = [row for row in dump["args"] if row["task_id"] == "0x0000000100000003"][-1]
        last.update(damage) if damage else dump["args"].remove(last)

    folder.edit(DUMP, change)
    assert snb.load(folder.path).compare(example.golden, rtol=1e-4, atol=1e-4).status == "unknown"


def mutated(document, rng):
    """Replaces, removes or repeats one value somewhere in it."""
    holder = document
    while True:
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.93):
            break
        holder = holder[key]
    action = rng.random()
    if action < 0.2:
        del holder[key]
    elif action < 0.3 and isinstance(holder, list):
        holder.append(holder[key])
    else:
        holder[key] = rng.choice(
            [None, -1, 0, 1, 3, 7, 2**31, 2**64, 2**70, 1.5, "", "0", "4294967296", "x", [], [0], {}, True]
        )
    return document


@pytest.mark.parametrize("own_file", [False, True])
@pytest.mark.parametrize("graph", [varied_graph, lambda: examples.paged_attention(batch=1).graph])
def test_seeded_mutations_never_crash_a_reader(tmp_path, graph, own_file, rounds=250):
    run, rng = graph().run(), random.Random(7)
    path = run.save(tmp_path / "out")
    if not own_file:
        (path / "simpler_nb.json").unlink()
    targets = [file for file in sorted(path.rglob("*.json*")) if "perfetto" not in file.name]
    targets += [path / ("simpler_nb.json" if own_file else DEPS)] * 4
    for _ in range(rounds):
        file = rng.choice(targets)
        original = file.read_bytes()
        if rng.random() < 0.1:
            file.write_bytes(original[: rng.randrange(len(original))] + rng.randbytes(2))
        else:
            file.write_text(
                "\n".join(map(json.dumps, mutated([json.loads(line) for line in original.splitlines()], rng)))
            )
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            capture = snb.load(path)
        assert str(capture.check()) and str(capture.compare(run)) and all(event.text for event in capture.events)
        file.write_bytes(original)
