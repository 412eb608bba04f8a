"""Findings as HTML: what happened, the user's own lines, the shared elements, the rule and the fix."""

from html import escape

from simpler_nb.analysis.check.findings import Details, FindingRecord, Fix, GroupRecord, ReportRecord
from simpler_nb.analysis.ordering.pairs import Site
from simpler_nb.display import markup
from simpler_nb.display.cards import text
from simpler_nb.display.cards.footprint import footprint_image
from simpler_nb.display.markup import prose
from simpler_nb.program.records import Program
from simpler_nb.program.text import count


def report_card(report: ReportRecord) -> str:
    shown = report.groups[: text.MOST_GROUPS]
    body = "".join(_entry(report.program, group, open_=nth == 0) for nth, group in enumerate(shown))
    hidden = len(report.groups) - len(shown)
    after = [f"… and {count(hidden, 'more group')}, in `.groups`."] if hidden else []
    after += [
        *(f"Assumed: {line}" for line in report.assumptions),
        *(f"Not checked: {line}" for line in report.unchecked),
    ]
    worst = report.groups[0].severity if report.groups else "note"
    tone = "warning" if not report.verified else "good" if worst == "note" else worst
    return markup.card(text.report_headline(report), body=body, tone=tone, after=after)


def group_card(program: Program, group: GroupRecord) -> str:
    return markup.card(
        count(len(group.findings), "finding"), body=_entry(program, group, open_=True), tone=group.severity
    )


def finding_card(program: Program, finding: FindingRecord) -> str:
    details = finding.describe()
    return markup.card(
        f"{finding.severity}: {details.headline}", body=details_html(program, details), tone=finding.severity
    )


def details_html(program: Program, details: Details) -> str:
    shared = details.shared_region()
    rows = [("Shared", prose(shared))] if shared else []
    rows += [
        ("Why", prose(details.rule)),
        *(("Or" if nth else "Fix", _fix(fix)) for nth, fix in enumerate(details.fixes)),
    ]
    listed = "".join(f"<dt>{term}</dt><dd>{content}</dd>" for term, content in rows)
    return f"{''.join(map(_site, details.sites))}{footprint_image(program, details.sites)}<dl>{listed}</dl>"


def group_footer(group: GroupRecord) -> str:
    advice = f"{group.remark} If this is intended: `acknowledge=[{group.key!r}]`"
    return f'<p class="snb-small">{prose(advice.strip())}</p>'


def _entry(program: Program, group: GroupRecord, open_: bool) -> str:
    details = group.findings[0].describe()
    badge = f'<span class="snb-badge" data-tone="{group.severity}">{group.severity}</span>'
    summary = f'{badge} {prose(details.headline)} <span class="snb-small">{text.group_extent(group)}</span>'
    body = details_html(program, details) + group_footer(group)
    return f"<details{' open' * open_}><summary>{summary}</summary>{body}</details>"


def _site(site: Site) -> str:
    place = f' <span class="snb-small">{escape(str(site.source))}</span>' if site.source else ""
    line = f"<pre>{escape(site.source.text)}</pre>" if site.source and site.source.text else ""
    return f'<div class="snb-site">{prose(f"{site.who} {site.does}")}{place}{line}</div>'


def _fix(fix: Fix) -> str:
    spellings = (("Python", fix.python), ("C++", fix.cpp))
    return prose(fix.advice) + "".join(
        f'<pre data-language="{name}">{escape(code)}</pre>' for name, code in spellings if code
    )
