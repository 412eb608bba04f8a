"""What the commands print, and their exit statuses."""

import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterable
from typing import Any, TextIO

import msgspec

from simpler_nb.render.report_text import Line

CLEAN, FAILED, UNUSABLE, UNVERIFIED = range(4)
WORST_FIRST = (FAILED, UNUSABLE, UNVERIFIED, CLEAN)
BAD_INPUT = (ValueError, TypeError, OSError)
_COLOURS = {"error": "1;31", "warning": "1;33", "note": "1;36", "good": "1;32", "place": "34", "label": "1"}


def print_lines(lines: Iterable[Line], stream: TextIO | None = None) -> None:
    """Print in colour on a terminal, unless NO_COLOR is set."""
    stream = stream or sys.stdout
    in_colour = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    for line in lines:
        start, rest = _printable(line.start, stream), _printable(line.rest, stream)
        if in_colour and line.style:
            start = f"\x1b[{_COLOURS[line.style]}m{start}\x1b[0m"
        print(start + rest, file=stream)
    stream.flush()


def print_text(text: str, stream: TextIO | None = None) -> None:
    """Print text with no colour."""
    print_lines([Line(text)], stream)


def print_problem(problem: object) -> None:
    """Print an error or a notice on standard error."""
    print_text(f"simpler-nb: {problem}", sys.stderr)


def print_json(options: Namespace, result: dict[str, Any]) -> None:
    """Print the result on the real standard output. With --json, everything else goes to standard error."""
    print(msgspec.json.format(msgspec.json.encode(result).decode()), file=options.stdout)


def _printable(text: str, stream: TextIO) -> str:
    """Blank the control characters, so that a name in a file cannot steer the terminal."""
    encoding = stream.encoding or "utf-8"
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", " ", text).encode(encoding, "replace").decode(encoding)
