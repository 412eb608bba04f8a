"""Reports and comparisons as plain text, in the manner of a compiler's diagnostics."""

from collections import Counter

from simpler_nb.analysis.check.findings import SEVERITIES, Details, FindingRecord, GroupRecord, ReportRecord
from simpler_nb.analysis.values.verdict import FINAL, Item, Verdict
from simpler_nb.program.records import Program
from simpler_nb.program.text import count, listing

MOST_GROUPS = 25
MOST_VALUES = 6


def finding_text(finding: FindingRecord, details: Details) -> str:
    lines = [f"{finding.severity}[{finding.kind}]: {details.headline}"]
    for site in details.sites:
        lines.append(f"  --> {site.who} {site.does}" + (f", at {site.source}" if site.source else ""))
        if site.source and site.source.text:
            lines.append(f"   |    {site.source.text}")
    if shared := details.shared_region():
        lines.append(f"  shared: {shared}")
    lines.append(f"  why: {details.rule}")
    lines += [f"  {' or' if nth else 'fix'}: {fix}".replace("\n", "\n     ") for nth, fix in enumerate(details.fixes)]
    return "\n".join(lines)


def group_extent(group: GroupRecord) -> str:
    """Such as "40 times, 11,423 findings"; empty for a group of one."""
    size = len(group.findings)
    parts = [f"{group.times:,} times"] if group.times > 1 else []
    return ", ".join([*parts, count(size, "finding")] if size != group.times else parts)


def group_text(group: GroupRecord) -> str:
    first = group.findings[0]
    notes = [group_extent(group), group.remark, f"key {group.key!r}"]
    return f"{finding_text(first, first.describe())}\n  group: {'; '.join(note.rstrip('.') for note in notes if note)}"


def report_headline(report: ReportRecord) -> str:
    if not report.verified:
        return "Nothing could be verified"
    tally = Counter(group.severity for group in report.groups)
    found = [count(tally[severity], severity) for severity in SEVERITIES if tally[severity]]
    headline = listing(found if tally["error"] else ["No error found", *found], most=3)
    headline = headline.replace("found and", "found;").replace("found,", "found;")
    return headline + (f" ({len(report.acknowledged)} acknowledged)" if report.acknowledged else "")


def report_text(report: ReportRecord) -> str:
    hidden = len(report.groups) - MOST_GROUPS
    parts = [group_text(group) for group in report.groups[:MOST_GROUPS]]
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
    return [*places_to_look(program, comparison), *lines, *comparison.unchecked]


def places_to_look(program: Program, comparison: Verdict) -> list[str]:
    """The lines of C++; or, where no value can be shown to be wrong, what is."""
    if (blame := comparison.first) is None:
        return [each.text for each in comparison.obligations if each.standing == "broken"]
    tasks = [program.tasks[task] for task in blame.suspects[:MOST_VALUES]]
    submitted = {task.source: task for task in reversed(tasks) if task.source and task.source.is_cpp}
    lines = [f"{task.label} is submitted at {source}: {source.text}" for source, task in reversed(submitted.items())]
    if blame.written_at:
        lines.insert(0, f"The kernel stores it at {blame.written_at}: {blame.written_at.text}")
    return lines


def comparison_text(program: Program, comparison: Verdict) -> str:
    first = comparison.first
    lines = [first.item.summary(program), first.explanation] if first else []
    return "\n  ".join([comparison_headline(program, comparison), *lines, *comparison_lines(program, comparison)])
