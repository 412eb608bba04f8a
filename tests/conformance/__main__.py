"""`python -m tests.conformance FIRST END ANSWERS` runs the programs of these seeds on upstream's simulator.

Each is written by `to_scene`. The graph, the traced scene and the simulator must agree. The simulator's answers are
appended to the file ANSWERS, in the form of scenes.jsonl.gz.
"""

import json
import sys
import tempfile
from pathlib import Path

from tests.conformance.generating import generate
from tests.conformance.real import three_answers

first, end, answers = int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3])
differing = 0
with tempfile.TemporaryDirectory() as folder:
    for seed in range(first, end):
        program = generate(seed)
        model, traced, real = three_answers(program, Path(folder, "generated"))
        with answers.open("a") as file:
            print(json.dumps(program | {"expect": real}, separators=(",", ":")), file=file)
        if not model == traced == real:
            differing += 1
            print(f"Seed {seed} differs.\n  graph: {model}\n  scene: {traced}\n  real:  {real}", flush=True)
print(f"{differing} of {end - first} programs differ.")
sys.exit(bool(differing))
