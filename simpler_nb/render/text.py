"""Reports and comparisons as plain text, in the manner of a compiler's diagnostics."""

from collections.abc import Mapping

from simpler_nb.analysis.findings.diagnostic import SEVERITIES, Diagnostic, Group
from simpler_nb.analysis.findings.report import ReportRecord
from simpler_nb.analysis.values.verdict import FINAL, Blame, Item, Verdict
from simpler_nb.model.message import Message
from simpler_nb.model.program import Program
from simpler_nb.support.text import count, listing

MOST_GROUPS = 25
MOST_VALUES = 6


def finding_text(finding: Diagnostic, message: Message) -> str:
    lines = [f"{finding.severity}[{finding.kind}]: {message.headline}"]
    for location in message.locations:
        lines.append(f"  --> {location}" + (f", at {location.source}" if location.source else ""))
        for depth, frame in enumerate(location.frames):
            lines += [f"      which became {frame}"] if depth else []
            lines += [f"   |    {frame.text}"] if frame.text else []
    if shared := message.shared_region():
        lines.append(f"  shared: {shared}")
    remarks = [f"why: {message.why}", *(f"{' or' if nth else 'fix'}: {fix}" for nth, fix in enumerate(message.fixes))]
    return "\n".join([*lines, *("  " + remark.replace("\n", "\n     ") for remark in remarks)])


def fixes_text(message: Message) -> str:
    return "\nOr: ".join(map(str, message.fixes))


def group_extent(group: Group) -> str:
    """Such as "40 times, 11,423 findings"; empty for a group of one."""
    size = len(group.findings)
    parts = [f"{group.times:,} times"] if group.times > 1 else []
    return ", ".join([*parts, count(size, "finding")] if size != group.times else parts)


def group_text(program: Program, group: Group) -> str:
    first = group.findings[0]
    notes = [group_extent(group), group.remark, f"key {group.key!r}"]
    text = finding_text(first, first.message(program))
    return f"{text}\n  group: {'; '.join(note.rstrip('.') for note in notes if note)}"


def tally_text(tally: Mapping[str, int]) -> str:
    """Such as "1 error and 2 notes"."""
    return listing([count(tally[severity], severity) for severity in SEVERITIES if tally.get(severity)])


def report_headline(report: ReportRecord, no_error: str = "No error found") -> str:
    if not report.verified:
        return "Nothing could be verified"
    found = tally_text(report.tally)
    headline = found if report.tally["error"] else f"{no_error}; {found}" if found else no_error
    return headline + (f" ({len(report.acknowledged)} acknowledged)" if report.acknowledged else "")


def report_text(report: ReportRecord) -> str:
    hidden = len(report.groups) - MOST_GROUPS
    parts = [group_text(report.program, group) for group in report.groups[:MOST_GROUPS]]
    parts += [f"... and {count(hidden, 'more group')}, in .groups."] if hidden > 0 else []
    limits = [
        *(f"  assumed: {line}" for line in report.assumptions),
        *(f"  unchecked: {line}" for line in report.unchecked),
    ]
    return "\n\n".join([*parts, "\n".join([f"{report_headline(report)}.", *limits])])


def comparison_headline(program: Program, comparison: Verdict) -> str:
    if first := comparison.first:
        where = program.tasks[first.item.task].label if first.item.task >= 0 else first.item.label(program)
        return f"mismatch, first at {where} (cause: {first.cause})"
    elements = count(comparison.compared, "element")
    if comparison.status == "mismatch":
        return "mismatch"
    if comparison.status == "match":
        rtol, atol = comparison.widest_limits
        return f"match, {elements} " + (f"within rtol {rtol:.3g} and atol {atol:.3g}" if rtol or atol else "equal")
    seen = f"{elements} agree but others could not be seen" if comparison.compared else "nothing was compared"
    return f"unknown, {seen}"


def golden_twin(comparison: Verdict, item: Item) -> Item:
    """The final value that differs from its golden one just as this does from submission order; or else this."""
    others = comparison.mismatches if (item.source, item.stage) == ("submission order", FINAL) else ()
    return next((o for o in others if (o.stage, o.view, o.outcome) == (FINAL, item.view, item.outcome)), item)


def other_mismatches(comparison: Verdict) -> list[Item]:
    """Without the first, which is not told twice."""
    told = (comparison.first.item, golden_twin(comparison, comparison.first.item)) if comparison.first else ()
    return [item for item in comparison.mismatches if not any(item is each for each in told)]


def comparison_lines(program: Program, comparison: Verdict) -> list[str]:
    """What follows the first mismatch and its cause."""
    others, explanation = other_mismatches(comparison), comparison.first.explanation if comparison.first else ""
    lines = [f"Also wrong: {item.summary(program)}" for item in others[:MOST_VALUES]]
    lines += [f"... and {count(len(others) - MOST_VALUES, 'more wrong value')}."] if len(others) > MOST_VALUES else []
    for noun, changes in (("view", comparison.view_changes), ("edge", comparison.edge_changes)):
        lines += [change for change in changes[:MOST_VALUES] if change not in explanation]
        if len(changes) > MOST_VALUES:
            lines.append(f"... and {count(len(changes) - MOST_VALUES, f'more {noun}')}, in .{noun}_changes.")
    return [*lines, *comparison.unchecked]


def mismatch_lines(program: Program, blame: Blame) -> list[str]:
    """The first wrong value, its cause, and the source lines to look at."""
    frames = ((location, frame) for location in blame.locations(program) for frame in location.frames)
    places = [f"{location} at {frame}: {frame.text}" for location, frame in frames]
    return [blame.item.summary(program), blame.explanation, *places]


def finding_lines(program: Program, comparison: Verdict) -> list[str]:
    """The first mismatch; or, where no single value can be shown to be wrong, what is wrong."""
    if comparison.first:
        return mismatch_lines(program, comparison.first)
    return [each.text for each in comparison.obligations if each.standing == "broken"]


def comparison_text(program: Program, comparison: Verdict) -> str:
    lines = *finding_lines(program, comparison), *comparison_lines(program, comparison)
    return "\n  ".join([comparison_headline(program, comparison), *lines])
