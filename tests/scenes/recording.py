"""What the tracer said of the workshop's programs, kept so that the Python side is tested without upstream.

`python -m tests.scenes.recording` records them again.
"""

import json
import warnings
from pathlib import Path
from unittest import mock

import msgspec
import numpy as np

import simpler_nb as snb
from simpler_nb.backends.native import messages
from simpler_nb.building.builder import Builder
from simpler_nb.frontends.scene.transcript import CallSite, Transcript
from simpler_nb.simulator.runtimes import DEFAULT_RUNTIME
from tests.scenes.lines import WORKSHOP

FILE = Path(__file__).with_name("traces.jsonl")
CASES = ["chain", "race", "manual", "manual 1", "predicated", "blocking", "raw_pointers", "aliased", "own_memory"]
CASES += ["giving_up", "giving_up 1", "giving_up 4", "giving_up 5", "giving_up 6"]
A = np.arange(64, dtype="float32").reshape(4, 16)


def record(name):
    """The calls and their sites, without what depends on the compiler, the machine or the inputs."""
    case, _, n = name.partition(" ")
    calls, follow, seen = [], Transcript.follow, []

    def listen(transcript, call):
        calls.append(call)
        seen.append(transcript)
        return follow(transcript, call)

    with mock.patch.object(Transcript, "follow", listen), warnings.catch_warnings(action="ignore"):
        snb.scene(WORKSHOP / "scene.py", case, params={"n": int(n or 0)})
    sites = [msgspec.structs.replace(site, stack=()) for site in seen[0].sites]
    text = msgspec.json.encode({"name": name, "calls": calls, "sites": sites}).decode()
    return json.loads(text.replace(f"{WORKSHOP}/", ""))


def recorded(name):
    return next(row for row in map(json.loads, FILE.read_text().splitlines()) if row["name"] == name)


def replay(name, kernels):
    """The graph, and the bytes that the tracer would have been sent."""
    builder, replies, row = Builder(DEFAULT_RUNTIME), [], recorded(name)
    for label, value in (("a", A), ("counts", np.arange(16, dtype="int32")), ("out", np.zeros_like(A))):
        builder.add_external(value.shape, value.dtype, label, value, input_only=label != "out")
    transcript = Transcript(builder, kernels, replies.append)
    transcript.sites = msgspec.convert(row["sites"], list[CallSite], str_keys=True)
    for call in messages.decode("\n".join(map(json.dumps, row["calls"])).encode()):
        if not transcript.follow(call):
            break
    return snb.Graph._of(builder, snb.Machine(), list(transcript.notes)), replies


if __name__ == "__main__":
    FILE.write_text("".join(f"{json.dumps(record(name), separators=(',', ':'))}\n" for name in CASES))
