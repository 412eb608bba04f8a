"""The path that was named is what gets read, and a checksum counts."""

import gzip
import shutil
import tarfile
import zipfile

import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb import Output
from tests.kernels import fill, zeros


def fills(*values, size=2):
    g = snb.Graph()
    for value in values:
        g.submit(fill, Output(zeros(g, size)), value)
    return g.run()


def first_value(capture):
    value = capture.dump.find(0, 0, "after_completion").value
    return None if value is None else value[0]


@pytest.fixture
def folders(as_upstream):
    return as_upstream(fills(1), "one").path, as_upstream(fills(2, 2), "other").path


@pytest.mark.parametrize("name", ["deps.json.bak", "old", "deps.json.gz"])
def test_a_renamed_file_is_read_and_not_its_neighbour(folders, name):
    data = (folders[1] / "deps.json").read_bytes()
    (folders[0] / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    assert len(snb.load(folders[0] / name).tasks) == 2 and len(snb.load(folders[0]).tasks) == 1


@pytest.mark.parametrize(
    ("name", "content", "said"), [("notes.txt", "hello", "not a file of a capture"), ("deps.json", "{", "cut off")]
)
def test_a_named_file_that_cannot_be_read_is_refused(folders, name, content, said):
    (folders[0] / name).write_text(content)
    with pytest.raises(ValueError, match=f"{name} is.* {said}|{name} is {said}"):
        snb.load(folders[0] / name)


def test_named_payloads_subfolders_and_further_files(folders):
    one, other = folders
    shutil.copyfile(other / "args_dump/args.bin", one / "args_dump/args.bin.old")
    assert [first_value(snb.load(one / "args_dump" / name)) for name in ("args.bin", "args.bin.old")] == [1, 2]
    shutil.copytree(other / "args_dump", one / "tensor_dump_2")
    assert [first_value(snb.load(one / name)) for name in ("args_dump", "tensor_dump_2")] == [1, 2]
    assert len(snb.load(one, other / "deps.json").tasks) == 2


def test_a_linked_dump_folder_is_read(folders, tmp_path):
    (tmp_path / "linked").mkdir()
    shutil.copyfile(folders[0] / "deps.json", tmp_path / "linked/deps.json")
    (tmp_path / "linked/args_dump").symlink_to(folders[1] / "args_dump")
    (tmp_path / "linked/scope_stats").symlink_to(tmp_path / "linked")
    for path in ("linked", "linked/args_dump"):
        assert (len(snb.load(tmp_path / path).tasks), first_value(snb.load(tmp_path / path))) == (1, 2)


@pytest.mark.parametrize("form", ["zip", "gz", "tar.gz"])
def test_a_flipped_bit_in_an_archive_is_never_a_value(as_upstream, tmp_path, form):
    folder = as_upstream(fills(1234.5, 7, size=1 << 19)).path
    payloads, archive = folder / "args_dump/args.bin", tmp_path / f"run.{form}"
    if form == "gz":
        archive = payloads.with_suffix(".bin.gz")
        archive.write_bytes(gzip.compress(payloads.read_bytes(), 0))
        payloads.unlink()
    with (
        zipfile.ZipFile(archive, "w")
        if form == "zip"
        else tarfile.open(tmp_path / "run.tar.gz", "w:gz", compresslevel=0) as packed
    ):
        for path in folder.rglob("*.*"):
            (packed.write if form == "zip" else packed.add)(path, path.relative_to(folder))
    path = folder if form == "gz" else archive
    assert first_value(snb.load(path)) == 1234.5
    archive.write_bytes(archive.read_bytes().replace(np.float32(1234.5).tobytes(), np.float32(1234).tobytes(), 1))
    if form == "tar.gz":
        with pytest.raises(ValueError, match="CRC"):
            snb.load(path)
    else:
        assert first_value(snb.load(path)) is None


def test_older_timing_names_and_bare_carriage_returns(folder):
    whole = snb.load(folder.path)
    (folder.path / "chip_swimlane_records.json").rename(folder.path / "chip_swimlane_records_20260101_120000.json")
    stats = folder.path / "scope_stats/scope_stats.jsonl"
    stats.write_bytes(stats.read_bytes().replace(b"\n", b"\r"))
    again = snb.load(folder.path)
    assert (again.notes, again.scope_stats, len(again.swimlane)) == (
        whole.notes,
        whole.scope_stats,
        len(whole.swimlane),
    )
