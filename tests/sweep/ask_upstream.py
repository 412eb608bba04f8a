"""Run by upstream's Python: one case of a scene test on upstream's simulator, with none of our code involved.

`ask_upstream.py TEST FOLDER N` runs the test's Nth simulator case, and leaves case.json and deps.json there.
"""

import importlib
import json
import sys
from pathlib import Path

import torch
from simpler_setup import SceneTestCase

NO_SUCH_CASE = 3


def simulator_cases(test):
    """Those that upstream runs for every change come first."""
    sys.path[:0] = [str(test.parent), str(test.parent.parent)]
    module = importlib.import_module(f"{test.parent.name}.{test.stem}")
    cases = [
        (scene, case, platform)
        for scene in vars(module).values()
        if getattr(scene, "_st_level", None) == 2 and scene.__module__ == module.__name__ and isinstance(scene, type)
        for case in scene.CASES
        for platform in case["platforms"]
        if platform.endswith("sim")
    ]
    return sorted(cases, key=lambda found: bool(found[1].get("manual")))


def main(test, folder, number):
    cases = simulator_cases(Path(test))
    if int(number) >= len(cases):
        sys.exit(NO_SUCH_CASE)
    scene, case, platform = cases[int(number)]
    Path(folder, "case.json").write_text(
        json.dumps({"case": f"{scene.__name__}::{case['name']}", "platform": platform})
    )
    worker = scene._create_worker(platform)
    try:
        compiled = scene().build_callable(platform)
        torch.manual_seed(0)
        SceneTestCase._run_and_validate_l2(scene(), worker, compiled, case, enable_dep_gen=True, output_prefix=folder)
    finally:
        worker.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
