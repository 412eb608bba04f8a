"""The tests for several chips of upstream and of PyPTO, checked unedited, one at a time.

`python -m tests.sweep.chips [--again] [--timed] [WORD ...]` needs SIMPLER_ROOT, SIMPLER_PYTHON, PYPTO_ROOT and
PYPTO_PYTHON. Every answer is kept, as in `tests.sweep.pypto`. A test is also run on upstream's simulator if our
answer is not clean, or with `--timed`. Words pick tests by their paths.
"""

import argparse
import contextlib
import json
import os
import re
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from platformdirs import user_cache_path

from tests.sweep.limited import run_limited
from tests.sweep.pypto import command_of, findings_in, verdict_of

SECONDS = 240


def programs():
    """Yield the root and the path of each test, and the variable that names its Python."""
    root = Path(os.environ["SIMPLER_ROOT"]).resolve()
    for path in sorted([*root.glob("examples/**/test_*.py"), *root.glob("tests/st/**/test_*.py")]):
        if re.search(r"level\s*=\s*3", path.read_text()) or "l3" in path.parts:
            if not re.search(r'"a(2a3|5)sim"', path.read_text()):
                continue
            yield root, path, "SIMPLER_PYTHON"
    root = Path(os.environ["PYPTO_ROOT"]).resolve()
    for path in sorted(root.glob("tests/st/distributed/**/test_l3_*.py")):
        yield root, path, "PYPTO_PYTHON"


def timed(command, log):
    began = time.monotonic()
    return run_limited(command, log, SECONDS), round(time.monotonic() - began, 1)


def selection(path, variable, platform):
    """Return our words and pytest's for the first class of a scene test, the first test of PyPTO's, or a whole file."""
    if variable == "PYPTO_PYTHON":
        node = command_of(path, "tests/st")[0]
        return [node, "--", "--platform", platform], [node]
    manual = ["--manual", "include"]
    if first := re.search(r"^@scene_test.*\nclass (\w+)", path.read_text(), re.M):
        return [str(path), "--platform", platform, "--case", f"{first[1]}::"], [f"{path}::{first[1]}", *manual]
    return [str(path), "--", "--platform", platform, *manual], [str(path), *manual]


def answer(root, path, variable, folder, is_timed):
    kept, python, platform = folder / "answer.json", os.environ[variable], "a5sim" if "a5" in path.parts else "a2a3sim"
    if not kept.exists():
        ours, theirs = selection(path, variable, platform)
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            check = [sys.executable, "-m", "simpler_nb", "check", "--json", "--python", python, *ours]
            status, seconds = timed(check, folder / "ours.log")
            found = {"status": status, "seconds": seconds} | findings_in(folder / "ours.log")
            if is_timed or verdict_of(found) != "agrees":
                options = ["--platform", platform, "--device", "0-3", "-p", "no:cacheprovider"]
                log = folder / "simulator.log"
                with contextlib.chdir(root):  # upstream's pytest starts children by paths relative to it
                    found["simulator"], found["their_seconds"] = timed([python, "-m", "pytest", *theirs, *options], log)
                found["is_skipped"] = not re.search(r"\d passed|PASS", log.read_text(errors="replace"))
        kept.write_text(json.dumps(found))
    return json.loads(kept.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--again", action="store_true", help="forget the answers for these tests")
    parser.add_argument("--kept", action="store_true", help="only print the answers that are kept")
    parser.add_argument("--timed", action="store_true", help="run every test on upstream's simulator too")
    parser.add_argument("--results", type=Path, default=user_cache_path("simpler_nb") / "chips-sweep")
    options, tally = parser.parse_args(), Counter()
    print("| Test | Verdict | Seconds | Upstream's | Findings and problems |\n|---|---|---|---|---|")
    for root, path, variable in programs():
        name = str(path.relative_to(root.parent))
        folder = options.results.absolute() / name.replace("/", "--")
        is_wanted = (folder / "answer.json").exists() or not options.kept
        if not (is_wanted and any(word in name for word in options.words or [""])):
            continue
        folder.mkdir(parents=True, exist_ok=True)
        if options.again:
            (folder / "answer.json").unlink(missing_ok=True)
        found = answer(root, path, variable, folder, options.timed)
        verdict = (
            "does not pass on the simulator" if found.get("simulator") or found.get("is_skipped") else verdict_of(found)
        )
        tally[root.name, verdict] += 1
        details = [f"{what} {each}" for what in ("error", "warning", "problems") for each in found[what]]
        details += [each for each in found["unchecked"] if "golden values" in each]
        text = " ".join("; ".join(dict.fromkeys(details)).split())[:300]
        print(f"| {name} | {verdict} | {found['seconds']} | {found.get('their_seconds', '')} | {text} |", flush=True)
    print("", *(f"{root}: {number} {verdict}" for (root, verdict), number in sorted(tally.items())), sep="\n")


if __name__ == "__main__":
    main()
