"""Reading a dump's manifest, however it is ordered, packed or encoded."""

import gc
import gzip
import random
import warnings

import pytest

import simpler_nb as snb
from simpler_nb import InOut, Input
from simpler_nb.formats import files
from simpler_nb.formats.upstream import deps
from simpler_nb.model.source_text import read_lines
from simpler_nb.support.collector import collector_paused
from tests.kernels import zeros

DUMP = "args_dump/args_dump.json"


def outcome(folder):
    with warnings.catch_warnings(action="ignore"):
        capture = snb.load(folder.path)
    return capture.notes, [(repr(record), repr(record.value)) for record in capture.dump]


@pytest.fixture
def layers(as_upstream):
    g = snb.Graph()
    x, y = zeros(g, 4), zeros(g, 2)
    for step in range(12):
        g.submit(snb.kernel("aiv", name="step", func_id=0)(lambda x, y, n: None), Input(x), InOut(y), step % 2)
    return as_upstream(g.run(dump_level=3))


def test_the_rows_of_tasks_that_ran_at_once_are_told_apart(layers):
    layers.edit(DUMP, lambda document: document)
    in_order = outcome(layers)
    layers.edit(DUMP, lambda document: random.Random(0).shuffle(document["args"]) or document)
    assert outcome(layers) == in_order


@pytest.mark.parametrize(
    ("text", "encoding"), [("张量相加", "gbk"), ("张量相加", "utf-16"), ("张量相加", "utf-8-sig"), ("größer", "cp1252")]
)
def test_a_source_is_read_in_its_own_encoding(tmp_path, text, encoding):
    lines = ["int main() {", f"    return 0;  // {text}", "}"]
    (tmp_path / "a.cpp").write_bytes("\r\n".join(lines).encode(encoding))
    assert read_lines(str(tmp_path / "a.cpp")) == lines


def test_the_rows_of_deps_json_are_freed_without_the_collector(layers):
    gc.collect()
    with collector_paused():
        capture = snb.load(layers.path)
        assert not any(isinstance(each, deps.Deps) for each in gc.get_objects(generation=0))
    assert len(capture.tasks) == 12


def test_a_packed_manifest_keeps_to_the_limit_and_the_checksum(layers, monkeypatch):
    path = layers.path / DUMP
    text = path.read_bytes()
    packed = gzip.compress(text[:999]) + gzip.compress(text[999:])
    path.write_bytes(packed)
    assert len(snb.load(layers.path).dump) == 48
    path.write_bytes(packed[:-8] + bytes(4) + packed[-4:])
    with pytest.warns(UserWarning, match="args_dump.json is cut off or cannot be read"):
        assert not len(snb.load(layers.path).dump)
    path.write_bytes(packed)
    monkeypatch.setattr(files, "MAX_JSON_BYTES", len(text) - 1)
    with pytest.warns(UserWarning, match="args_dump.json is larger than the limit"):
        assert not len(snb.load(layers.path).dump)
