"""Saved runs of the workshop's pipes.cpp, one for each slip, so that the pipe rules are tested with no toolchain.

`python -m tests.scenes.pipe_runs` records them again, where upstream is installed.
"""

import gzip
import tempfile
import warnings
from pathlib import Path

import simpler_nb as snb
from tests.scenes.lines import WORKSHOP

FILE = Path(__file__).with_name("pipe_runs.jsonl.gz")
SLIPS = range(11)  # the values of the enum in pipes.cpp


def recorded(slip):
    """Open the saved run of one slip as a capture."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "simpler_nb.json").write_bytes(gzip.decompress(FILE.read_bytes()).splitlines()[slip])
        return snb.load(scratch)


def record(slip):
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        run = snb.scene(WORKSHOP / "scene.py", "on_pipes", params={"n": slip}).graph.run()
        return (run.save(Path(scratch, "run")) / "simpler_nb.json").read_bytes().strip()


if __name__ == "__main__":
    FILE.write_bytes(gzip.compress(b"\n".join(map(record, SLIPS)), mtime=0))
