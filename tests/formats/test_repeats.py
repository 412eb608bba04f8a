"""Repeated rows are decoded once. What is read must not depend on that."""

import gc
import gzip
import json
import random
import warnings

import pytest

import simpler_nb as snb
from simpler_nb import InOut, Input, New, Output
from simpler_nb.formats import files
from simpler_nb.formats.upstream import deps, manifest
from simpler_nb.program.collector import collector_paused
from tests.kernels import nothing, zeros

DUMP = "args_dump/args_dump.json"


def row_to_a_line(document, newline="\n"):
    """As upstream lays a manifest out."""
    header = json.dumps({key: value for key, value in document.items() if key != "args"}, indent=2)[:-2]
    rows = ",\n".join(f"    {json.dumps(row)}" for row in document["args"])
    return f'{header},\n  "args": [\n{rows}\n  ]\n}}\n'.replace("\n", newline).encode()


def outcome(folder):
    with warnings.catch_warnings(action="ignore"):
        capture = snb.load(folder.path)
    return capture.notes, [(repr(record), repr(record.value)) for record in capture.dump]


def distinct_rows(folder):
    rows = [row for of_task in snb.load(folder.path)._execution.dump._source.rows.values() for row in of_task]
    return len(set(map(id, rows))), len(rows)


@pytest.fixture
def layers(as_upstream):
    g = snb.Graph()
    x, y = zeros(g, 4), zeros(g, 2)
    for step in range(12):
        g.submit(snb.kernel("aiv", name="step", func_id=0)(lambda x, y, n: None), Input(x), InOut(y), step % 2)
    return as_upstream(g.run(dump_level=3))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("most_shared", [2, 100])
def test_lines_that_differ_only_in_their_task_share_a_row(layers, monkeypatch, newline, most_shared):
    monkeypatch.setattr(manifest, "_MOST_SHARED", most_shared)
    layers.edit(DUMP, lambda document: document)
    plain, path = outcome(layers), layers.path / DUMP
    assert distinct_rows(layers) == (48, 48)
    path.write_bytes(row_to_a_line(json.loads(path.read_text()), newline))
    assert outcome(layers) == plain
    assert distinct_rows(layers) == ((6, 48) if most_shared == 100 else (48, 48))


def test_the_lines_of_tasks_that_ran_at_once_are_told_apart(layers):
    layers.edit(DUMP, lambda document: random.Random(0).shuffle(document["args"]) or document)
    plain, path = outcome(layers), layers.path / DUMP
    path.write_bytes(row_to_a_line(json.loads(path.read_text())))
    assert outcome(layers) == plain
    assert distinct_rows(layers) == (6, 48)


def test_the_rows_of_deps_json_are_freed_without_the_collector(layers):
    gc.collect()
    with collector_paused():
        capture = snb.load(layers.path)
        assert not any(isinstance(each, deps.Deps) for each in gc.get_objects(generation=0))
    assert len(capture.tasks) == 12


def damaged(text, rng):
    lines, at = text.splitlines(keepends=True), rng.randrange(len(text))
    line = rng.randrange(len(lines))
    return rng.choice(
        [
            text[:at],
            text[:at] + text[at + 1 :],
            text[:at] + rng.choice([b",", b"\n", b'"', b"}", b"\xe9", b" "]) + text[at:],
            b"".join(lines[:line]),
            b"".join(lines[:line] + lines[line + 1 :]),
            b"".join(lines[: line + 1] + lines[line:]),
            b"".join([*lines[:line], lines[line].replace(b'"0x', b'"0X'), *lines[line + 1 :]]),
            b"".join([*lines[:line], lines[line].replace(b'": "', b'":"'), *lines[line + 1 :]]),
            b"".join([*lines[:line], lines[line].replace(b"},", b"}"), *lines[line + 1 :]]),
            b"".join([*lines[:line], lines[line].rstrip(), *lines[line + 1 :]]),
            b'{"other": %b, "args": %b}' % (text, json.dumps(json.loads(text)["args"][:2]).encode()),
        ]
    )


def test_a_damaged_manifest_reads_by_lines_as_it_does_whole(layers, monkeypatch):
    path, rng = layers.path / DUMP, random.Random(0)
    text, outcomes = row_to_a_line(json.loads(path.read_text())), set()
    for _ in range(150):
        path.write_bytes(rng.choice([bytes, gzip.compress])(damaged(text, rng)))
        by_lines = outcome(layers)
        with monkeypatch.context() as patch:
            patch.setattr(manifest, "_read_by_lines", lambda file: None)
            assert by_lines == outcome(layers), path.read_bytes()
        outcomes.add(bool(by_lines[1]))
    assert outcomes == {True, False}


def test_a_streamed_manifest_keeps_to_the_limit_and_the_checksum(layers, monkeypatch):
    path = layers.path / DUMP
    text = row_to_a_line(json.loads(path.read_text()))
    packed = gzip.compress(text[:999]) + gzip.compress(text[999:])
    path.write_bytes(packed + b"\n")
    assert distinct_rows(layers) == (6, 48)
    path.write_bytes(packed[:-8] + bytes(4) + packed[-4:])
    with pytest.warns(UserWarning, match="args_dump.json is cut off or cannot be read"):
        assert not len(snb.load(layers.path).dump)
    path.write_bytes(packed)
    monkeypatch.setattr(files, "MAX_JSON_BYTES", len(text) - 1)
    with pytest.warns(UserWarning, match="args_dump.json is larger than the limit"):
        assert not len(snb.load(layers.path).dump)


def siblings(rng):
    """Manual scopes whose tasks repeat a few lists of arguments, with edges drawn at random."""
    g = snb.Graph()
    x = zeros(g, 8)
    for _ in range(4):
        with g.scope():
            made = [g.submit(nothing, New(256)), g.alloc(New(256))]
            tensors = [x[:4], x[2:], *(task.output for task in made)]
            lists = [[rng.choice([Input, InOut, Output])(t) for t in rng.sample(tensors, 2)] for _ in range(3)]
            g.submit(nothing, *(Input(task.output) for task in made))
            with g.scope(manual=True):
                for _ in range(8):
                    made.append(g.submit(nothing, *rng.choice(lists), after=rng.sample(made, rng.randrange(3))))
    return g


@pytest.mark.parametrize("seed", range(10))
def test_tasks_that_share_their_arguments_are_checked_like_any_others(as_upstream, monkeypatch, seed):
    folder = as_upstream(siblings(random.Random(seed)).run(snb.Machine(heap_bytes=[1 << 20, 4096][seed % 2])))

    def opened():
        capture = snb.load(folder.path)
        tasks, report = capture._execution.program.tasks, capture.check()
        found = [(group.key, [repr(finding) for finding in group.findings]) for group in report.groups]
        return len({id(task.args) for task in tasks}), [repr(task.args) for task in tasks], found, report.unchecked

    fewer, *shared = opened()
    monkeypatch.setattr(deps, "_MOST_SHARED", 0)
    more, *apart = opened()
    assert shared == apart and shared[1] and (fewer < more or seed % 2)
