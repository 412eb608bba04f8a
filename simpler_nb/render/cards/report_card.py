"""Findings as HTML: what happened, the user's own lines, the shared elements, the rule and the fix."""

from html import escape

from simpler_nb.analysis.findings.diagnostic import Diagnostic, GroupRecord
from simpler_nb.analysis.findings.report import ReportRecord
from simpler_nb.model.message import Fix, Location, Message
from simpler_nb.model.program import Program
from simpler_nb.render import markup, report_text
from simpler_nb.render.cards.footprint import footprint_image
from simpler_nb.render.explanation import explanation_html
from simpler_nb.render.markup import prose
from simpler_nb.support.text import count


def report_card(report: ReportRecord) -> str:
    """Show a report, with its worst group open."""
    shown = report.groups[: report_text.MOST_GROUPS]
    body = "".join(_entry(report.program, group, open_=nth == 0) for nth, group in enumerate(shown))
    hidden = len(report.groups) - len(shown)
    after = [f"… and {count(hidden, 'more group')}, in `.groups`."] if hidden else []
    after += [f"{label}: {line}" for label, line in report_text.report_limits(report)]
    worst = report.groups[0].severity if report.groups else "note"
    tone = "warning" if not report.verified else "good" if worst == "note" else worst
    return markup.card(report_text.report_headline(report), body=body, tone=tone, after=after)


def group_card(program: Program, group: GroupRecord) -> str:
    """Show one group of findings."""
    return markup.card(
        count(len(group.findings), "finding"), body=_entry(program, group, open_=True), tone=group.severity
    )


def finding_card(program: Program, finding: Diagnostic) -> str:
    """Show one finding."""
    message = finding.message(program)
    body = message_html(program, message) + explanation_html(finding.kind)
    return markup.card(f"{finding.severity}: {message.headline}", body=body, tone=finding.severity)


def message_html(program: Program, message: Message) -> str:
    """Lay out a finding's locations, its picture of the shared elements, its reason and its fixes."""
    shared = message.shared_region()
    rows = [("Shared", prose(shared))] if shared else []
    rows += [
        ("Why", prose(message.why)),
        *(("Or" if nth else "Fix", _fix(fix)) for nth, fix in enumerate(message.fixes)),
    ]
    listed = "".join(f"<dt>{term}</dt><dd>{content}</dd>" for term, content in rows)
    return f"{''.join(map(_location, message.locations))}{footprint_image(program, message.locations)}<dl>{listed}</dl>"


def group_footer(group: GroupRecord) -> str:
    """Say how to acknowledge a group, and link to the explanation of its kind."""
    advice = f"{group.remark} If this is intended: `acknowledge=[{group.key!r}]`"
    return f'<p class="snb-small">{prose(advice.strip())}</p>{explanation_html(group.findings[0].kind)}'


def _entry(program: Program, group: GroupRecord, open_: bool) -> str:
    message = group.findings[0].message(program)
    badge = f'<span class="snb-badge" data-tone="{group.severity}">{group.severity}</span>'
    summary = f'{badge} {prose(message.headline)} <span class="snb-small">{report_text.group_extent(group)}</span>'
    body = message_html(program, message) + group_footer(group)
    return f"<details{' open' if open_ else ''}><summary>{summary}</summary>{body}</details>"


def _location(location: Location) -> str:
    frames = "".join(
        f' <span class="snb-small">{escape(str(frame))}</span>'
        + (f"<pre>{escape(frame.text)}</pre>" if frame.text else "")
        for frame in location.frames
    )
    return f'<div class="snb-site">{prose(str(location))}{frames}</div>'


def _fix(fix: Fix) -> str:
    return prose(str(fix)) + (f"<pre>{escape(fix.code)}</pre>" if fix.code else "")
