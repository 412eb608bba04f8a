"""What the commands print, and their exit statuses."""

import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterable
from typing import Any, TextIO

import msgspec
from msgspec.structs import replace

from simpler_nb.api.suites.results import CaseResult, Suite
from simpler_nb.render.annotations import annotations_of, github_lines, sarif
from simpler_nb.render.report_text import Line

CLEAN, FAILED, UNUSABLE, UNVERIFIED = range(4)
FORMATS = ("text", "json", "sarif", "github")
_EXIT_STATUS = {
    "passed": CLEAN,
    "failed": FAILED,
    "unusable": UNUSABLE,
    "unverified": UNVERIFIED,
    "left out": UNVERIFIED,
}
_COLOURS = {"error": "1;31", "warning": "1;33", "note": "1;36", "good": "1;32", "place": "34", "label": "1"}


def print_results(results: list[CaseResult], options: Namespace, in_full: bool = False) -> int:
    """Print the results in the chosen format, and return the exit status. `in_full` shows the cases that passed too."""
    suite = Suite(results)
    if len(results) == 1 and (reason := results[0].json.get("error") or results[0].json.get("left_out")):
        print_problem(reason)
        suite = Suite([replace(results[0], status="unusable", json={"error": reason})])
    elif options.format == "text":
        print_lines(results[0].lines if len(results) == 1 else suite._lines(in_full))
    elif len(results) > 1:
        print_lines(suite._summary(), sys.stderr)
    annotations = (each for case in suite.cases for each in annotations_of(case.paths[0], case.name, case.json))
    if options.format == "sarif":
        print_json(options, sarif(annotations))
    elif options.format == "github":
        print_lines(map(Line, github_lines(annotations)), options.stdout)
    elif options.format == "json":
        runs = [
            {"paths": case.paths, "case": case.name, "exit_status": _EXIT_STATUS[case.status]} | case.json
            for case in suite.cases
        ]
        print_json(options, suite.cases[0].json if len(runs) == 1 else {"ok": suite.ok, "runs": runs})
    return _EXIT_STATUS[suite.status]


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
