"""Renders a tile program's listing as static HTML."""

from collections.abc import Iterable, Sequence
from html import escape
from itertools import islice

from simpler_nb.frontends.tile.language.ir import Routine
from simpler_nb.frontends.tile.language.listing import MOST_ROWS, rows
from simpler_nb.render import markup

_STYLE = """<style>
.snb.snb .snb-listing { width: 100%; margin: 0; }
.snb.snb .snb-listing :is(td, th) { max-width: none; padding: 0 8px; border: 0; line-height: 1.5; vertical-align: top; }
.snb.snb .snb-listing pre { margin: 0; padding: 0; background: none; white-space: pre; }
.snb.snb .snb-listing .snb-python { min-width: 190px; color: var(--snb-muted); white-space: pre-wrap; }
.snb.snb .snb-listing td:not(:last-child) { overflow-wrap: normal; }
.snb.snb.snb .snb-listing tr[data-marked="True"] { background: var(--snb-warning-fill); }
.snb.snb.snb .snb-listing tbody tr:hover { background: var(--snb-accent-fill); }
</style>"""


def code_table(header: Sequence[str], body: Iterable[tuple[Sequence[str], bool]]) -> str:
    """Return an HTML table of code. Each row of `body` is its cells, as HTML, and whether to highlight the row."""
    head = "".join(f"<th>{title}</th>" for title in header)
    shown = [
        f'<tr data-marked="{marked}"><td>{"</td><td>".join(cells)}</td></tr>'
        for cells, marked in islice(body, MOST_ROWS + 1)
    ]
    table = (
        f'<table class="snb-listing"><thead><tr>{head}</tr></thead><tbody>{"".join(shown[:MOST_ROWS])}</tbody></table>'
    )
    cut = (
        f'<p class="snb-small">These are the first {MOST_ROWS} rows. print() shows all.</p>'
        if len(shown) > MOST_ROWS
        else ""
    )
    return f'{_STYLE}<div class="snb-scroll" tabindex="0">{table}</div>{cut}'


def listing_card(routine: Routine, summary: str) -> str:
    """Return an HTML card that lists the routine's operations, with inserted flags and barriers highlighted."""
    body = (((f"<pre>{escape(row.code)}</pre>", escape(row.note)), row.inserted) for row in rows(routine))
    return markup.card(summary, body=code_table(("Operation", "Pipe, or when"), body))
