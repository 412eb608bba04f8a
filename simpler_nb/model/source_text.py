"""Finds the full text of the files that recorded source lines came from, provided that it has not changed."""

import hashlib
import linecache
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FunctionType

from simpler_nb.model.program import SourceLine
from simpler_nb.support.text import as_text

_KEPT = "<kept "


def place_of(filename: str) -> str:
    """Return what to call a Python file in a message: its name, or "cell [3]" for a notebook's cell."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    cell = shell.compile.format_code_name(filename) if shell else None
    return f"cell {cell[1].removeprefix('In')}" if cell else Path(filename).name


def definition_of(function: FunctionType) -> SourceLine:
    """Return the first line of a Python function."""
    filename, number = function.__code__.co_filename, function.__code__.co_firstlineno
    return SourceLine(place_of(filename), number, linecache.getline(filename, number).strip(), filename)


def by_file(lines: Iterable[SourceLine]) -> dict[tuple[str, str], list[SourceLine]]:
    """Group source lines by their place and path."""
    files: dict[tuple[str, str], list[SourceLine]] = {}
    for line in lines:
        files.setdefault((line.place, line.path), []).append(line)
    return files


def unchanged_text(recorded: list[SourceLine]) -> list[str]:
    """Return the lines of the file that all of these are from, or an empty list if it is gone or has changed."""
    return next((text for text in _versions(recorded[0]) if all(_agrees(text, line) for line in recorded)), [])


def read_lines(path: str) -> list[str]:
    """Return the lines of a source file, numbered as a compiler numbers them."""
    return re.sub(r"\r\n?", "\n", as_text(Path(path).read_bytes())).removesuffix("\n").split("\n")


def keep_text(text: str) -> str:
    """Store a text in this process, and return a `path` under which it can be read."""
    path = f"{_KEPT}{hashlib.sha256(text.encode()).hexdigest()[:16]}>"
    linecache.cache[path] = (len(text), None, text.split("\n"), path)
    return path


def _versions(line: SourceLine) -> Iterator[list[str]]:
    """Yield the texts that a line may be from. Python runs a module as it was imported, even after an edit."""
    if line.is_cpp and not line.path.startswith(_KEPT):
        if Path(line.path).is_file():
            yield read_lines(line.path)
    elif line.path:
        yield linecache.getlines(line.path)
        if line.path.endswith(".py") and Path(line.path).is_file():  # such as a PyPTO program, which we never import
            yield read_lines(line.path)
        linecache.checkcache(line.path)
        yield linecache.getlines(line.path)


def _agrees(text: list[str], line: SourceLine) -> bool:
    ours, theirs = (re.sub(r"[\s,]", "", each) for each in ("".join(text[line.line - 1 : line.line]), line.text))
    return bool(ours) and (theirs in ours or theirs.startswith(ours))
