"""Runs Graphviz: the one in pygraphviz if that is installed, or else a `dot` on the PATH.

It runs in a child process with a timeout, because in this one it would hold the GIL and ignore the stop button. A
browser has no processes, so the live site brings Graphviz as WebAssembly.
"""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import Any

TIMEOUT_SECONDS = 3.0
_MOST_KEPT = 256
_SEPARATOR = "\n// next\n"
_WORKER = f"""import sys, pygraphviz
for source in sys.stdin.read().split({_SEPARATOR!r}):
    sys.stdout.buffer.write(pygraphviz.AGraph(string=source).draw(format="json0", prog="dot"))"""
_kept: dict[str, Any] = {}


def run(sources: Sequence[str]) -> list[Any]:
    """Lay out each DOT source, and return Graphviz's JSON. Return None for it if Graphviz is missing, fails or is too
    slow.
    """
    if len(_kept) > _MOST_KEPT:
        _kept.clear()
    wanted = list(dict.fromkeys(source for source in sources if source not in _kept))
    if sys.platform == "emscripten":
        _kept.update({source: _in_the_browser(source) for source in wanted})
    elif wanted and (command := _command()):
        text, timeout = _SEPARATOR.join(wanted).encode(), TIMEOUT_SECONDS * min(len(wanted), 3)
        try:
            done = subprocess.run(command, input=text, capture_output=True, timeout=timeout, check=True)
            _kept.update(zip(wanted, _documents(done.stdout.decode()), strict=True))
        except (subprocess.SubprocessError, OSError, ValueError):
            pass
    return [_kept.get(source) for source in sources]


def _in_the_browser(source: str) -> Any:
    import js

    text = js.simplerNbLayOut(source) if hasattr(js, "simplerNbLayOut") else ""
    return json.loads(text) if text else None


def _command() -> list[str]:
    if find_spec("pygraphviz"):
        return [sys.executable, "-P", "-c", _WORKER]
    program = shutil.which("dot")
    return [program, "-Tjson0"] if program else []


def _documents(text: str) -> Iterator[Any]:
    while text := text.lstrip():
        document, end = json.JSONDecoder().raw_decode(text)
        yield document
        text = text[end:]
