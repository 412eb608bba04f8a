"""Runs the examples of the README and the manual, and pastes in what they print: `python -m docs.outputs`.

The `python` blocks of a page run in order, and share their variables. If a `text` block comes straight after one, it
gets that block's output. A `console` block holds one `$ simpler-nb ...` command, followed by the command's output.
"""

import contextlib
import io
import os
import re
import shlex
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

from simpler_nb import cli

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - {ROOT / "docs/rules.md"})]
EXAMPLE = re.compile(
    r"^```python\n(?P<code>(?:(?!```).*\n)*)```\n(?P<output>\n```text\n(?:(?!```).*\n)*```\n)?"
    r"|^```console\n\$ simpler-nb (?P<command>.*)\n(?:(?!```).*\n)*```\n",
    re.MULTILINE,
)


def with_outputs(page: str) -> str:
    """Run a page's examples in an empty folder, as if upstream were not installed, and return the updated page."""
    variables: dict[str, Any] = {}
    scripts: list[Path] = []

    def updated(example: re.Match[str]) -> str:
        printed = io.StringIO()
        with contextlib.redirect_stdout(printed):
            if example["command"]:
                cli.main(shlex.split(example["command"]))
                return f"```console\n$ simpler-nb {example['command']}\n{printed.getvalue()}```\n"
            script = Path.cwd() / (f"example{len(scripts) + 1}.py" if scripts else "example.py")
            scripts.append(script)
            script.write_text(example["code"], "utf-8")
            exec(compile(example["code"], script, "exec"), variables)
        output = f"\n```text\n{printed.getvalue()}```\n" if example["output"] else ""
        return f"```python\n{example['code']}```\n{output}"

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), mock.patch.dict(os.environ):
        os.environ.pop("SIMPLER_PYTHON", None)
        os.environ["XDG_CACHE_HOME"] = folder
        return EXAMPLE.sub(updated, page)


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(with_outputs(path.read_text("utf-8")), "utf-8")
