"""What our probe saw on several versions of upstream, kept so that the choice of a Target is tested without them.

`python -m tests.scenes.probes NAME=PYTHON ...` records these versions again.
"""

import json
import sys
from pathlib import Path

import msgspec

from simpler_nb.frontends.scene.headers import Headers
from simpler_nb.frontends.scene.interpreter import ask
from simpler_nb.frontends.scene.probe import Observation, observe
from simpler_nb.targets.target import DEFAULT_TARGET

FILE = Path(__file__).with_name("probes.json")


def measure(python, runtime):
    (checkout,) = ask(python, "checkout", chip="a2a3", runtime=runtime)
    return observe(python, checkout, Headers(checkout))


def recorded(name, runtime):
    return msgspec.convert(json.loads(FILE.read_text())[f"{name} {runtime}"], Observation)


if __name__ == "__main__":
    rows = json.loads(FILE.read_text()) if FILE.exists() else {}
    for name, _, python in (word.partition("=") for word in sys.argv[1:]):
        for runtime in DEFAULT_TARGET.runtimes:
            rows[f"{name} {runtime}"] = msgspec.to_builtins(measure(python, runtime))
    FILE.write_text("{\n" + ",\n".join(f"{json.dumps(key)}: {json.dumps(row)}" for key, row in rows.items()) + "\n}\n")
