"""Saved runs of the kernels in device/, with each slip and without it, so that the rules are tested with no toolchain.

`python -m tests.scenes.device_runs` records them again, where upstream is installed.
"""

import gzip
import re
import tempfile
import warnings
from functools import cache
from pathlib import Path

import simpler_nb as snb

FOLDER = Path(__file__).with_name("device")
FILE = FOLDER / "runs.jsonl.gz"
SLIPS = re.findall(r"\b([A-Z_]+),", (FOLDER / "slips.hpp").read_text())[:-2]  # the last two only help the others
RUNS = [(slip, wrong) for slip in SLIPS for wrong in (False, True)]


def live(slip, wrong, x=None):
    with warnings.catch_warnings(action="ignore"):
        return snb.scene(FOLDER / "scene.py", params={"slip": SLIPS.index(slip), "wrong": int(wrong), "x": x})


@cache
def recorded(slip, wrong):
    """Open the saved run of one slip as a capture."""
    with tempfile.TemporaryDirectory() as scratch:
        saved = gzip.decompress(FILE.read_bytes()).splitlines()[RUNS.index((slip, wrong))]
        Path(scratch, "simpler_nb.json").write_bytes(saved)
        return snb.load(scratch)


def record(slip, wrong):
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        try:
            run = live(slip, wrong).graph.run()
        except snb.KernelError as error:
            run = error.run
        return (run.save(Path(scratch, "run")) / "simpler_nb.json").read_bytes().strip()


if __name__ == "__main__":
    FILE.write_bytes(gzip.compress(b"\n".join(record(*each) for each in RUNS), mtime=0))
