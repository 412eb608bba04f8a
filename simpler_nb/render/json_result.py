"""Reports and comparisons as JSON. docs/command-line.md lists the members."""

from collections.abc import Iterable
from typing import Any

from simpler_nb.analysis.findings.diagnostic import Diagnostic, GroupRecord
from simpler_nb.analysis.findings.report import ReportRecord
from simpler_nb.analysis.values.verdict import Blame, Verdict
from simpler_nb.model.ids import id_label
from simpler_nb.model.message import Location
from simpler_nb.model.program import Program
from simpler_nb.render import comparison_text, report_text

Json = dict[str, Any]
_FINDINGS_PER_GROUP = 20


def report_json(report: ReportRecord) -> Json:
    """Return a report as JSON data."""
    groups = [group_json(report.program, group) for group in report.groups]
    return {"ok": report.ok, "groups": groups, "assumptions": report.assumptions, "unchecked": report.unchecked}


def group_json(program: Program, group: GroupRecord) -> Json:
    """Return a group, with its first findings, as JSON data."""
    findings = [_finding(program, finding) for finding in group.findings[:_FINDINGS_PER_GROUP]]
    return {"key": group.key, "severity": group.severity, "count": len(group.findings), "findings": findings}


def comparison_json(program: Program, comparison: Verdict) -> Json:
    """Return a comparison as JSON data."""
    return {
        "status": comparison.status,
        "ok": comparison.status == "match",
        "first": _mismatch(program, comparison.first) if comparison.first else None,
        "failed": [check.text for check in comparison.checks if check.status == "failed"],
        "edge_changes": comparison.edge_changes,
        "view_changes": comparison.view_changes,
        "unchecked": comparison.unchecked,
    }


def _finding(program: Program, finding: Diagnostic) -> Json:
    message = finding.message(program)
    return {
        "kind": finding.kind,
        "severity": finding.severity,
        "tasks": [_task(program, task) for task in finding.tasks],
        "locations": _locations(message.locations),
        "text": report_text.plain(report_text.finding_lines(finding, message)),
        "fix": report_text.fixes_text(message),
    }


def _mismatch(program: Program, blame: Blame) -> Json:
    return {
        "task": _task(program, blame.item.task) if blame.item.task >= 0 else None,
        "arg": blame.item.arg,
        "cause": blame.cause,
        "suspects": [_task(program, task) for task in blame.suspects],
        "locations": _locations(blame.locations(program)),
        "difference": blame.item.outcome,
        "tolerance": blame.item.tolerance,
        "text": "\n".join(comparison_text.mismatch_lines(program, blame)),
    }


def _task(program: Program, index: int) -> Json:
    task = program.tasks[index]
    return {"id": str(task.id), "label": id_label(task.id), "name": task.name}


def _locations(locations: Iterable[Location]) -> list[Json]:
    """One entry for each frame of each location that has a source line."""
    return [
        {"file": frame.file, "line": frame.line, "message": str(location)}
        for location in locations
        for frame in location.frames
    ]
