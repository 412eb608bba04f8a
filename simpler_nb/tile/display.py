"""A tile program's listing as HTML that needs no script, in JupyterLab's colours."""

from html import escape
from itertools import islice

from simpler_nb.tile.core.ir import Routine
from simpler_nb.tile.core.listing import rows

_MOST_ROWS = 400
_STYLE = """
.snb-code { color: var(--jp-ui-font-color1, #222); font: 13px var(--jp-ui-font-family, sans-serif); max-width: 100%; }
.snb-code p { margin: 4px 0 !important; }
.snb-code .scroll { max-height: 520px; overflow: auto; border: 1px solid var(--jp-border-color2, #ddd); }
.snb-code table { border-collapse: collapse; margin: 0 !important; table-layout: auto !important; width: 100%; }
.snb-code tr { background: none !important; }
.snb-code tr.marked { background: rgb(255 170 0 / 20%) !important; }
.snb-code tbody tr:hover { background: rgb(33 150 243 / 16%) !important; }
.snb-code :is(td, th) { padding: 1px 8px !important; text-align: left !important; vertical-align: top !important;
  max-width: none !important; line-height: 1.4 !important; }
.snb-code :is(pre, .python) { font: 12px/1.4 var(--jp-code-font-family, monospace) !important;
  color: inherit !important; }
.snb-code pre { margin: 0 !important; background: none !important; white-space: pre !important; }
.snb-code .python { min-width: 200px; width: 26%; border-right: 1px solid var(--jp-border-color2, #ddd) !important; }
.snb-code .match::before { content: "✓ "; color: var(--jp-success-color1, #2e7d32); }
.snb-code .mismatch::before { content: "✗ "; color: var(--jp-error-color1, #c62828); }
"""


def framed(html: str) -> str:
    return f'<div class="snb-code"><style>{_STYLE}</style>{html}</div>'


def listing_html(routine: Routine, summary: str) -> str:
    """Inserted sync is highlighted."""
    body = "".join(
        ('<tr class="marked">' if row.op and row.op.inserted else "<tr>")
        + f"<td><pre>{'    ' * row.depth}{escape(row.code)}</pre></td><td>{escape(row.note)}</td></tr>"
        for row in islice(rows(routine), _MOST_ROWS)
    )
    cut = f"<p>The first {_MOST_ROWS} lines; print() shows all.</p>" if len(routine.ops) > _MOST_ROWS else ""
    head = '<thead><tr><th scope="col">Operation</th><th scope="col">Pipe, or when</th></tr></thead>'
    table = f'<div class="scroll" tabindex="0"><table>{head}<tbody>{body}</tbody></table></div>'
    return framed(f"<p>{escape(summary)}</p>{table}{cut}")
