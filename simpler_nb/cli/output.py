"""What the commands print, and their exit statuses."""

import re
import sys
from argparse import Namespace
from typing import Any, TextIO

import msgspec

CLEAN, FAILED, UNUSABLE, UNVERIFIED = range(4)
WORST_FIRST = (FAILED, UNUSABLE, UNVERIFIED, CLEAN)
BAD_INPUT = (ValueError, TypeError, OSError)


def print_text(text: str, stream: TextIO | None = None) -> None:
    """Control characters are blanked, so that a name in a file cannot steer the terminal."""
    stream = stream or sys.stdout
    text, encoding = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", " ", text), stream.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding), file=stream, flush=True)


def print_problem(problem: object) -> None:
    print_text(f"simpler-nb: {problem}", sys.stderr)


def print_json(options: Namespace, result: dict[str, Any]) -> None:
    """With --json, all other output goes to standard error, and `options.stdout` is the real standard output."""
    print(msgspec.json.format(msgspec.json.encode(result).decode()), file=options.stdout)
