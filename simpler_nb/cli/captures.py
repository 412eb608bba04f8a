"""The commands that work on a capture."""

import re
import sys
from argparse import Namespace
from typing import Any

import msgspec

from simpler_nb.api.capture import Capture, load
from simpler_nb.api.comparison import Comparison
from simpler_nb.api.report import Finding
from simpler_nb.api.task import Task
from simpler_nb.display.progress import status_line
from simpler_nb.program.ids import id_label

CLEAN, FAILED, UNUSABLE, UNVERIFIED = range(4)
_FINDINGS_PER_GROUP = 20


def check(options: Namespace) -> int:
    capture = load(*options.paths)
    with status_line() as announce:
        announce("Checking")
        report = capture.check(acknowledge=options.acknowledge)
    if options.json:
        groups = [
            {"key": group.key, "severity": group.severity, "count": len(group.findings)}
            | {"findings": [_finding_json(finding) for finding in group.findings[:_FINDINGS_PER_GROUP]]}
            for group in report.groups
        ]
        print_json({"ok": report.ok, "groups": groups, "unchecked": report.unchecked, "notes": capture.notes})
    else:
        _print(capture, report)
    if any(group.severity == "error" or (options.strict and group.severity == "warning") for group in report.groups):
        return FAILED
    if capture._execution.damage:
        return UNUSABLE
    return CLEAN if report.ok else UNVERIFIED


def compare(options: Namespace) -> int:
    capture = load(*options.paths)
    comparison = _compared(capture, options)
    if options.json:
        first, result = comparison.first, {"status": comparison.status, "ok": comparison.ok}
        blame = first and {
            "task": _task_json(first.task) if first.task else None,
            "arg": first.arg,
            "cause": first.cause,
            "suspects": [_task_json(task) for task in first.suspects],
            "difference": first.difference,
            "text": str(first),
        }
        print_json(
            result | {"first": blame, "edge_changes": comparison.edge_changes, "unchecked": comparison.unchecked}
        )
    else:
        _print(capture, comparison)
    return {"match": CLEAN, "mismatch": FAILED, "unknown": UNVERIFIED}[comparison.status]


def report(options: Namespace) -> int:
    capture = load(*options.paths)
    comparison = _compared(capture, options) if options.golden else None
    with status_line() as announce:
        announce("Writing the page")
        capture.to_html(options.output, comparison)
    print(f"Wrote {options.output}")
    return CLEAN


def print_json(result: dict[str, Any]) -> None:
    print(msgspec.json.format(msgspec.json.encode(result).decode()))


def _compared(capture: Capture, options: Namespace) -> Comparison:
    bind = {}
    for binding in options.bind:
        if not (match := re.fullmatch(r"(.+)=([^=]+):(\d+)", binding)):
            raise ValueError(f"--bind takes NAME=TASK:ARG, such as out=r1t3:2; got {binding!r}.")
        bind[match[1].removeprefix("out__")] = (match[2], int(match[3]))
    with status_line() as announce:
        announce("Comparing")
        return capture.compare(options.golden, rtol=options.rtol, atol=options.atol, bind=bind)


def _print(capture: Capture, result: object) -> None:
    notes = [f"  {note}" for note in capture.notes if note not in capture._execution.damage]
    text = "\n".join([repr(capture)[1:-1], *notes, "", str(result)])
    text = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", " ", text)  # names must not steer the terminal
    print(text.encode(encoding := sys.stdout.encoding or "utf-8", "replace").decode(encoding))


def _task_json(task: Task) -> dict[str, str]:
    return {"id": str(task.id), "label": id_label(task.id), "name": task.name}


def _finding_json(finding: Finding[Any]) -> dict[str, Any]:
    tasks = [_task_json(task) for task in finding.tasks]
    return {
        "kind": finding.kind,
        "severity": finding.severity,
        "tasks": tasks,
        "text": str(finding),
        "fix": finding.fix,
    }
