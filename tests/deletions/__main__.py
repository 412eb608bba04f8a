"""Deletes flags, tags and signals in copies of upstream's sources, or makes slips there, and counts what is found.

`python -m tests.deletions [--again] [WORD ...]` needs SIMPLER_ROOT and SIMPLER_PYTHON. Each scene's results are kept,
so a stopped run goes on where it was. Words pick rows, such as "flags" or "tags/bgemm".
"""

import argparse
import json
import os
import shutil
import warnings
from collections import Counter
from functools import partial
from pathlib import Path

from platformdirs import user_cache_path

import simpler_nb as snb
from tests.deletions import flags, signals, slips, tags
from tests.deletions.trial import Trial

EXAMPLES, TESTS = "examples/a2a3/tensormap_and_ringbuffer", "tests/st/a2a3/tensormap_and_ringbuffer"
SCENES = {  # a folder, a case and its parameters
    "vector": (f"{EXAMPLES}/vector_example", None, {}),
    "bgemm": (f"{EXAMPLES}/benchmark_bgemm", "Bgemm64", {"incore_loop": 3}),
    "attention": (f"{EXAMPLES}/paged_attention", "CaseVarSeq2", {}),
    "batched": (f"{TESTS}/batch_paged_attention", "CaseSmall1", {"batch": 2}),
    "matmul": ("tests/st/a2a3/host_build_graph/matmul", None, {}),
    "mix": ("examples/a5/tensormap_and_ringbuffer/bgemm", None, {}),
    "blocks": (f"{TESTS}/spmd_multiblock_mix", None, {}),
    "predicated": (f"{TESTS}/predicated_dispatch", None, {}),
    "dummy": (f"{TESTS}/dummy_task", None, {}),
}
COLLECTIVES = {  # a folder under `COLLECTIVE_TESTS`, and a case
    **{name: (name, "p4") for name in ("allgather", "all_to_all", "broadcast", "reduce_scatter")},
    **{
        f"allreduce_{name}": ("allreduce", f"TestAllreduce{name.title().replace('_', '')}P{chips}::{name}")
        for name, chips in {"onephase": 4, "twophase": 4, "ring": 4, "bidirectional_ring": 4, "ibing": 2}.items()
    },
}
COLLECTIVE_TESTS = "tests/st/worker/collectives"
EXPERIMENTS = {
    "signals": (signals.trials, list(COLLECTIVES)),
    "flags": (flags.trials, list(SCENES)[:6]),
    "tags": (partial(tags.trials, reverse=False), list(SCENES)[:5]),
    "reversed tags": (partial(tags.trials, reverse=True), list(SCENES)[:5]),
    "slips": (slips.trials, ["vector", "bgemm", "attention", "mix", "blocks", "predicated", "dummy"]),
}


def results(experiment, name, home, again):
    kept = home / f"{experiment}-{name}.json"
    if again or not kept.exists():
        folder, case, params = SCENES.get(name, (COLLECTIVE_TESTS, None, {}))
        inner, case = COLLECTIVES.get(name, ("", case))
        copy = shutil.copytree(Path(os.environ["SIMPLER_ROOT"], folder), home / name, dirs_exist_ok=True)
        open_scene = partial(snb.scene, next((copy / inner).glob("test_*.py")), case, params=params)
        with warnings.catch_warnings(action="ignore"):
            kept.write_text(json.dumps(list(EXPERIMENTS[experiment][0](open_scene))))
    return [Trial(f"{name}/{row[0]}", f"{name}: {row[1]}", *row[2:]) for row in json.loads(kept.read_text())]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--again", action="store_true")
    options, home = parser.parse_args(), user_cache_path("simpler_nb") / "deletions"
    for experiment, (_, names) in EXPERIMENTS.items():
        picked = [n for n in names if f"{experiment}/{n}".startswith(tuple(options.words or [""]))]
        if trials := [trial for name in picked for trial in results(experiment, name, home, options.again)]:
            counts = Counter("found" if t.found else "harmless" if t.harmless else "missed" for t in trials)
            print(f"\n## {len(trials)} {experiment} in {len(picked)} scenes\n")
            print(f"{counts['found']} found, {counts['harmless']} shown to be harmless, {counts['missed']} missed.\n")
            for name, slip in slips.SLIPS.items():
                if own := [trial.found for trial in trials if trial.file.endswith(f"/{name}")]:
                    print(f"| {name} | `{slip.rule}` | {len(own)} | {sum(own)} |")
            for trial in (trial for trial in trials if not trial.found):
                print(f"- {trial.where}: {trial.harmless or '**missed**'}", flush=True)


main()
