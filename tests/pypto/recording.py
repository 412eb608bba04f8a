"""Records our own PyPTO programs, for the tests and for lesson 18: `python -m tests.pypto.recording`.

It needs PYPTO_PYTHON. `recorded.zip` gets the build folder of `model.py`, and a saved run for each planted bug.
"""

import contextlib
import os
import subprocess
import tempfile
import zipfile
from pathlib import Path

import simpler_nb as snb
from simpler_nb.examples.real_scenes import PYPTO_PROGRAM, SOURCES
from tests.real_scenes import save

MODEL, RECORDED = Path(__file__).with_name("model.py"), Path(__file__).with_name("recorded.zip")
BUGS = {
    "offset": ("squares[row : row + BAND, :] =", "squares[row + 8 : row + 8 + BAND, :] ="),
    "same_rows": ("squares[row : row + BAND, :] =", "squares[0:BAND, :] ="),
}
_KEPT = (
    "kernel_config.py",
    "compiled_meta.json",
    "orchestration/*.cpp",
    "kernels/*/*.cpp",
    "ptoas/*.pto",
    "*/deps.json",
)
_FOLDER = "<folder>"


def edited(folder, old="", new=""):
    """Write a copy of the model with one change."""
    assert old in MODEL.read_text()
    folder.mkdir(exist_ok=True)
    (folder / MODEL.name).write_text(MODEL.read_text().replace(old, new))
    return folder / MODEL.name


def unpack(folder):
    """Put the model and the recordings in a folder, as if they had been made there."""
    edited(folder)
    with zipfile.ZipFile(RECORDED) as archive:
        archive.extractall(folder)
    for file in folder.glob("build/ptoas/*.pto"):
        file.write_text(file.read_text().replace(_FOLDER, str(folder)))
    return folder


def record(archive, folder, python):
    def add(name, data):
        archive.writestr(zipfile.ZipInfo(name), data.replace(bytes(folder), _FOLDER.encode()), zipfile.ZIP_DEFLATED)

    subprocess.run([python, edited(folder), "--record"], check=True, capture_output=True)
    (build,) = folder.glob("build_output/*")
    for file in sorted(file for pattern in _KEPT for file in build.glob(pattern)):
        add(f"build/{file.relative_to(build)}", file.read_bytes())
    for name, change in {"correct": (), **BUGS}.items():
        saved = snb.scene(edited(folder, *change), python=python)._run().save(folder / name)
        for file in sorted(file for file in saved.rglob("*") if file.is_file() and "perfetto" not in file.name):
            add(str(file.relative_to(folder)), file.read_bytes())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), zipfile.ZipFile(RECORDED, "w") as zipped:
        record(zipped, Path(scratch), os.environ["PYPTO_PYTHON"])
        stages = snb.scene(SOURCES / PYPTO_PROGRAM, python=os.environ["PYPTO_PYTHON"])
        save("Stages", stages.graph.run(), stages.golden)
