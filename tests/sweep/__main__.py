"""One simulator case of every level-2 scene test in upstream's checkout, run by upstream and by simpler_nb.

`python -m tests.sweep [--again] [WORD ...]` needs SIMPLER_ROOT and SIMPLER_PYTHON. Every answer is kept, so a stopped
sweep goes on where it was. `--again` forgets our answers, and keeps upstream's. Words pick tests by their paths.
"""

import argparse
import json
import os
import sys
from pathlib import Path

from platformdirs import user_cache_path

from tests.sweep.answers import folder_for, scene_tests, upstream_answer
from tests.sweep.limited import run_limited

SECONDS = 900


def our_answer(test, folder):
    kept = folder / "ours.json"
    if not kept.exists():
        status = run_limited([sys.executable, "-m", "tests.sweep.ask_us", test, folder], folder / "ours.log", SECONDS)
        if status:
            kept.write_text(json.dumps({"opens": status if isinstance(status, str) else "crashed: see ours.log"}))
    return json.loads(kept.read_text())


def problems_of(ours):
    errors = [key for severity, key, _ in ours.get("groups", ()) if severity == "error"]
    problems = {name: ours.get(name) for name in ("opens", "edges", "golden")} | {"errors": ", ".join(errors)}
    return {name: " ".join(text.split())[:200] for name, text in problems.items() if text}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--again", action="store_true")
    parser.add_argument("--results", type=Path, default=user_cache_path("simpler_nb") / "sweep")
    options, root = parser.parse_args(), Path(os.environ["SIMPLER_ROOT"])
    tests = [test for test in scene_tests(root) if any(word in str(test) for word in options.words or [""])]
    folders = {test: folder_for(test, root, options.results) for test in tests}
    for folder in folders.values() if options.again else ():
        (folder / "ours.json").unlink(missing_ok=True)
    passing = agreeing = edgeless = 0
    print("| Scene | Upstream | simpler_nb |\n|---|---|---|")
    for test, folder in folders.items():
        status, verdict = upstream_answer(test, folder)["status"], ""
        if status == "passed":
            problems = problems_of(ours := our_answer(test, folder))
            passing, agreeing = passing + 1, agreeing + (not problems)
            verdict = "; ".join(f"{name}: {text}" for name, text in problems.items()) or "agrees"
            if not ours["opens"] and ours["edges"] is None:
                verdict, edgeless = f"{verdict} (upstream writes no deps.json)", edgeless + (not problems)
        print(f"| {test.relative_to(root)} | {status} | {verdict} |", flush=True)
    print(f"\n{len(tests)} tests; {passing} pass on upstream's simulator; {agreeing} of those agree,")
    print(f"of which {edgeless} have no deps.json to compare edges with.")


main()
