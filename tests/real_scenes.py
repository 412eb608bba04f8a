"""Saves the runs that the lessons open without upstream: `python -m tests.real_scenes`, where it is installed."""

import linecache
import shutil
import tempfile
import zipfile
from pathlib import Path

import nbformat
import numpy as np

import simpler_nb as snb
from simpler_nb.examples.real_scenes import CASES, CHIPS_CASE, CHIPS_TEST, SAVED, SOURCES, TEST, real_run
from tests.course import NOTEBOOKS


def save(case, run, golden, into=SAVED):
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(into / f"{case}.zip", "w") as archive:
        folder = run.save(Path(scratch, case))
        np.savez(folder / "golden.npz", **golden)
        for path in sorted(path for path in folder.rglob("*") if path.is_file() and "perfetto" not in path.name):
            archive.writestr(zipfile.ZipInfo(str(path.relative_to(scratch))), path.read_bytes(), zipfile.ZIP_DEFLATED)


def as_far_as_it_gets(scene):
    """Returns the scene's run, even if it gets stuck."""
    try:
        return scene.graph.run()
    except snb.Fault as fault:
        return fault.run


def mended_all_reduce(folder):
    """Copies the lessons' sources to this folder, and moves the all-reduce's wait as lesson 20 says."""
    kernel = shutil.copytree(SOURCES, folder) / "all_reduce.cpp"
    lines = kernel.read_text().splitlines(True)
    lines.insert(17, lines.pop(14))
    kernel.write_text("".join(lines))
    return folder


def runs_of_the_first_scene():
    """Runs lesson 19's own cells. Returns each run that it asks for, with the golden values."""
    runs, variables = {}, {}

    def noting(test, saved):
        runs[saved] = real_run(test, saved), variables["golden"]
        return runs[saved][0]

    for number, cell in enumerate(nbformat.read(NOTEBOOKS["19-your-first-real-scene"], 4).cells):
        if cell.cell_type == "code":
            name = f"cell [{number}]"
            linecache.cache[name] = 0, None, cell.source.splitlines(True), name
            exec(compile(cell.source, name, "exec"), variables)
            variables["real_run"] = noting
    return runs


if __name__ == "__main__":
    for name in CASES:
        scene = snb.scene(SOURCES / TEST, name)
        save(name, scene.graph.run(), scene.golden)
    scene = snb.scene(SOURCES / CHIPS_TEST, CHIPS_CASE)
    save(CHIPS_CASE, as_far_as_it_gets(scene), scene.golden)
    for name, (run, golden) in runs_of_the_first_scene().items():
        save(name, run, golden)
