"""Saves the runs that lessons 14 and 15 open without upstream: `python -m tests.real_scenes`, where it is installed."""

import tempfile
import zipfile
from pathlib import Path

import numpy as np

import simpler_nb as snb
from simpler_nb.examples.real_scenes import CASES, SAVED, SOURCES, TEST


def save(case, scene):
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(SAVED / f"{case}.zip", "w") as archive:
        folder = scene.graph.run().save(Path(scratch, case))
        np.savez(folder / "golden.npz", **scene.golden)
        for path in sorted(path for path in folder.rglob("*") if path.is_file() and "perfetto" not in path.name):
            archive.writestr(zipfile.ZipInfo(str(path.relative_to(scratch))), path.read_bytes(), zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    for name in CASES:
        save(name, snb.scene(SOURCES / TEST, name))
