"""PyPTO's and pypto-lib's own programs, checked unedited, one at a time.

`python -m tests.sweep.pypto [--again] [WORD ...]` needs PYPTO_PYTHON, and checkouts in PYPTO_ROOT and PYPTO_LIB_ROOT.
Every answer is kept, so a stopped sweep goes on where it was. The kinds of program take turns, so any part of the sweep
is a spread. Words pick programs by their paths.
"""

import argparse
import contextlib
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from platformdirs import user_cache_path

from tests.sweep.limited import run_limited

PLATFORM = "a2a3sim"


def scripts_under(folder):
    """The scripts that run on one chip, shortest first."""
    texts = {path: path.read_text() for path in sorted(folder.rglob("*.py"))}
    own = [
        path
        for path, text in texts.items()
        if "__main__" in text and not re.search(r"import.*distributed|distributed import|ci: (devices|no-sim)", text)
    ]
    return sorted(own, key=lambda path: len(texts[path]))


def programs(pypto, library):
    """Yield the name, the path and the kind of each program. A test file stands for its first test."""
    tests = [
        path
        for path in sorted(pypto.glob("tests/st/**/test_*.py"))
        if not {"codegen", "distributed", "harness"} & set(path.parts)
    ]
    kinds = {
        "PyPTO example": scripts_under(pypto / "examples"),
        "pypto-lib example": scripts_under(library / "examples"),
        "pypto-lib model": scripts_under(library / "models"),
        "tests/st": [path for start in range(7) for path in tests[start::7]],
    }
    for paths in itertools.zip_longest(*kinds.values()):
        for kind, path in zip(kinds, paths, strict=True):
            if path:
                yield str(path.relative_to((library if "lib" in kind else pypto).parent)), path, kind


def command_of(path, kind):
    """Return what to name, and its arguments."""
    if kind != "tests/st":
        return str(path), ["--platform", PLATFORM] if '"--platform"' in path.read_text() else []
    collect = [
        os.environ["PYPTO_PYTHON"],
        "-m",
        "pytest",
        path,
        "--collect-only",
        "-q",
        "--platform",
        PLATFORM,
        "-o",
        "addopts=",
    ]
    nodes = re.findall(r"^\S+\.py(::.*)$", subprocess.run(collect, capture_output=True, text=True).stdout, re.M)
    return f"{path}{nodes[0] if nodes else ''}", ["--platform", PLATFORM]


def answer(path, kind, folder, seconds):
    """Check a program. If that is not clean, run the program on the simulator too, to see whether it passes there."""
    kept = folder / "answer.json"
    if not kept.exists():
        target, args = command_of(path, kind)
        python = os.environ["PYPTO_PYTHON"]
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            began, check = time.monotonic(), [sys.executable, "-m", "simpler_nb", "check", target, "--json"]
            status = run_limited([*check, "--python", python, "--", *args], folder / "ours.log", seconds)
            found = {"status": status, "seconds": round(time.monotonic() - began)} | findings_in(folder / "ours.log")
            if verdict_of(found) != "agrees" and not isinstance(status, str):
                own = [python, *(["-m", "pytest"] if kind == "tests/st" else []), target, *args]
                found["simulator"] = run_limited(own, folder / "simulator.log", seconds)
        kept.write_text(json.dumps(found))
    return json.loads(kept.read_text())


def findings_in(log):
    text = log.read_text(errors="replace")
    start = re.search(r"^\{$", text, re.M)
    result = json.JSONDecoder().raw_decode(text, start.start())[0] if start else {"error": "crashed: see ours.log"}
    runs = result.get("runs", [result])
    groups = [group for run in runs for group in run.get("groups", ())]
    return {
        "problems": [run["error"] for run in runs if "error" in run],
        "unchecked": [line for run in runs for line in run.get("unchecked", ())],
        **{
            severity: [g["key"] for g in groups if g["severity"] == severity]
            for severity in ("error", "warning", "note")
        },
    }


def verdict_of(found):
    if isinstance(found["status"], str):
        return found["status"]
    if found.get("simulator"):
        return "fails on the simulator"
    if found["problems"]:
        is_idle = all(
            re.search("without dispatching|pytest skips|no test|expected to fail", each) for each in found["problems"]
        )
        return "dispatches nothing" if is_idle else "does not open"
    return "has an error" if found["error"] else "agrees"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--again", action="store_true", help="forget the answers for these programs")
    parser.add_argument("--kept", action="store_true", help="only print the answers that are kept")
    parser.add_argument("--seconds", type=int, default=900, help="for one program")
    parser.add_argument("--results", type=Path, default=user_cache_path("simpler_nb") / "pypto-sweep")
    options, library = parser.parse_args(), Path(os.environ["PYPTO_LIB_ROOT"]).resolve()
    os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parents[2]), str(library)])
    tally = Counter()
    print("| Program | Verdict | Seconds | Findings and problems |\n|---|---|---|---|")
    for name, path, kind in programs(Path(os.environ["PYPTO_ROOT"]).resolve(), library):
        folder = options.results.absolute() / name.replace("/", "--")
        if not any(word in name for word in options.words or [""]) or (
            options.kept and not (folder / "answer.json").exists()
        ):
            continue
        folder.mkdir(parents=True, exist_ok=True)
        if options.again:
            (folder / "answer.json").unlink(missing_ok=True)
        found = answer(path, kind, folder, options.seconds)
        tally[kind, verdict_of(found)] += 1
        details = [f"{what} {each}" for what in ("error", "warning", "note", "problems") for each in found[what]]
        print(
            f"| {name} | {verdict_of(found)} | {found['seconds']} | {' '.join('; '.join(details).split())[:300]} |",
            flush=True,
        )
    print("", *(f"{kind}: {number} {verdict}" for (kind, verdict), number in sorted(tally.items())), sep="\n")


if __name__ == "__main__":
    main()
