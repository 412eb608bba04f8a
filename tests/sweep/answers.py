"""Upstream's answer for each scene test of a checkout: whether a case passes, and its `deps.json`. Each is kept."""

import json
import os
import re
from itertools import count
from pathlib import Path

from tests.sweep.limited import TOO_LARGE, run_limited

NO_SUCH_CASE = 3
SECONDS = 600


def scene_tests(root):
    found = [*root.glob("examples/**/test_*.py"), *root.glob("tests/st/**/test_*.py")]
    return sorted(test for test in found if re.search(r"@scene_test\(level=2", test.read_text()))


def folder_for(test, root, results):
    return results / "-".join(test.relative_to(root).with_suffix("").parts)


def upstream_answer(test, folder):
    """`status` is "passed", or says why not. The case is the first simulator case that fits in memory."""
    kept = folder / "upstream.json"
    if not kept.exists():
        folder.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(_ask(test, folder)))
    return json.loads(kept.read_text())


def _ask(test, folder):
    script, log = Path(__file__).with_name("ask_upstream.py"), folder / "upstream.log"
    for number in count():
        status = run_limited([os.environ["SIMPLER_PYTHON"], script, test, folder, str(number)], log, SECONDS)
        if status == NO_SUCH_CASE:
            return {"status": TOO_LARGE if number else "has no simulator case"}
        if status != TOO_LARGE:
            case = json.loads((folder / "case.json").read_text()) if (folder / "case.json").exists() else {}
            return case | {"status": "passed" if status == 0 else status if isinstance(status, str) else "failed"}
    raise AssertionError
