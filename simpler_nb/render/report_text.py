"""Reports as plain text, in the manner of a compiler's diagnostics."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from simpler_nb.analysis.findings.diagnostic import SEVERITIES, Diagnostic, GroupRecord
from simpler_nb.analysis.findings.report import ReportRecord
from simpler_nb.model.message import Fix, Message
from simpler_nb.model.program import Program
from simpler_nb.support.text import count, listing

MOST_GROUPS = 25


class Line(NamedTuple):
    """A line of text whose start has a style, which a terminal can turn into a colour."""

    start: str = ""
    rest: str = ""
    style: str = ""


def plain(lines: Iterable[Line]) -> str:
    """Join lines into text with no colour."""
    return "\n".join(line.start + line.rest for line in lines)


def finding_lines(finding: Diagnostic, message: Message) -> Iterator[Line]:
    """Say what happened, where, why, and what to do."""
    yield Line(f"{finding.severity}[{finding.kind}]: ", message.headline, finding.severity)
    for location in message.locations:
        if not location.frames:
            yield Line("  ", str(location))
        for depth, frame in enumerate(location.frames):
            yield Line(f"  {frame.link()}: ", "the code generated from that" if depth else str(location), "place")
            if frame.text:
                yield Line("      ", frame.text)
    if shared := message.shared_region():
        yield Line("  shared: ", shared, "label")
    yield Line("  why: ", message.why.replace("\n", "\n       "), "label")
    for number, fix in enumerate(message.fixes):
        yield Line("   or: " if number else "  fix: ", fix_text(fix).replace("\n", "\n       "), "label")


def fix_text(fix: Fix) -> str:
    """Give a fix's advice, the line to change, and the code."""
    advice = f"{fix.advice} Change {fix.at.link()}." if fix.at else fix.advice
    return f"{advice}\n  {fix.code}" if fix.code else advice


def fixes_text(message: Message) -> str:
    """Give all the fixes of a finding, best first."""
    return "\nOr: ".join(map(fix_text, message.fixes))


def group_extent(group: GroupRecord) -> str:
    """Say how large a group is, such as "40 times, 11,423 findings". For a single finding, say nothing."""
    size = len(group.findings)
    parts = [f"{group.times:,} times"] if group.times > 1 else []
    return ", ".join([*parts, count(size, "finding")] if size != group.times else parts)


def group_lines(program: Program, group: GroupRecord) -> Iterator[Line]:
    """Show a group by its first finding."""
    first = group.findings[0]
    yield from finding_lines(first, first.message(program))
    if group.remark:
        yield Line("  also: ", group.remark, "label")
    yield _key_line(group)


def tally_text(tally: Mapping[str, int]) -> str:
    """Count the groups of each severity, such as "1 error and 2 notes"."""
    return listing([count(tally[severity], severity) for severity in SEVERITIES if tally.get(severity)])


def report_headline(report: ReportRecord, no_error: str = "No error found") -> str:
    """Give a report's verdict in one line."""
    if not report.verified:
        return "Nothing could be verified"
    found = tally_text(report.tally)
    no_error += "" if report.program.known.all_chips else " on the one chip that these files show"
    headline = found if report.tally["error"] else f"{no_error}; {found}" if found else no_error
    return headline + (f" ({len(report.acknowledged)} acknowledged)" if report.acknowledged else "")


def report_limits(report: ReportRecord, brief: bool = False) -> Iterator[tuple[str, str]]:
    """List what was checked, what was assumed and what was not checked, each line with its label."""
    if report.checked:
        yield "Checked", f"{'; '.join(report.checked)}."
    if not brief:
        yield from (("Assumed", line) for line in report.assumptions)
    yield from (("Not checked", line) for line in report.unchecked)


def report_lines(report: ReportRecord, brief: bool = False, most: int | None = MOST_GROUPS) -> Iterator[Line]:
    """Show the `most` first groups, and then the verdict."""
    groups = [group for group in report.groups if not brief or group.severity != "note"]
    yield from groups_lines([(report.program, group, "") for group in groups[:most]], brief)
    if most is not None and len(groups) > most:
        where = "Add --verbose to print them" if brief else "They are in the report's `groups`"
        yield Line(f"There are {count(len(groups) - most, 'more group')} of findings. {where}.")
    tone = "error" if report.tally["error"] else "warning" if report.tally["warning"] or not report.ok else "good"
    yield Line(f"{report_headline(report)}.", style=tone)
    yield from (Line(f"  {label}: ", line, "label") for label, line in report_limits(report, brief))


def groups_lines(groups: Iterable[tuple[Program, GroupRecord, str]], brief: bool) -> Iterator[Line]:
    """Show groups, each under its heading if it has one. If `brief`, explain only the first warning of each kind."""
    explained = set()
    for program, group, heading in groups:
        first = group.findings[0]
        if heading:
            yield Line(heading, style="label")
        if brief and group.severity == "warning" and first.kind in explained:
            message = first.message(program)
            places = dict.fromkeys(frame.link() for location in message.locations for frame in location.frames)
            where = f" ({', '.join(places)})" if places else ""
            yield Line(f"warning[{first.kind}]: ", message.headline + where, "warning")
            yield _key_line(group)
        else:
            yield from group_lines(program, group)
            yield Line()
        if group.severity == "warning":
            explained.add(first.kind)


def _key_line(group: GroupRecord) -> Line:
    extent = group_extent(group)
    return Line("  key: ", f"{group.key} ({extent})" if extent else group.key, "label")
