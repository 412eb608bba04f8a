"""The building blocks of static notebook output. Every piece of text goes through `prose` or `escape`."""

import base64
import re
from collections.abc import Iterable, Sequence
from functools import cache
from html import escape
from importlib.resources import files
from itertools import islice

from simpler_nb.render.messages import Tone

MOST_ROWS = 40
TONE_OF_STATUS: dict[str, Tone] = {"match": "good", "mismatch": "error", "unknown": "warning"}


@cache
def static(*names: str) -> str:
    """Read files from the `static` folder, and join them."""
    return "\n".join((files("simpler_nb.render") / "static" / name).read_text("utf-8") for name in names)


def prose(text: str) -> str:
    """Escape text for HTML, and show what is in `backticks` as code."""
    return re.sub(r"`([^`\n]+)`", r"<code>\1</code>", escape(text))


def card(
    headline: str,
    lines: Iterable[str] = (),
    body: str = "",
    tone: str = "plain",
    after: Iterable[str] = (),
    lead: str = "",
) -> str:
    """Return a card for a notebook. `body` is HTML, as is `lead`, which starts the headline. The rest is plain text."""
    before, below = ("".join(f"<p>{prose(line)}</p>" for line in part) for part in (lines, after))
    return (
        f'<style>{_compact_style()}</style><div class="snb snb-card" data-tone="{tone}">'
        f'<div class="snb-headline">{lead}{prose(headline)}</div>'
        f'{before}{body}<div class="snb-small">{below}</div></div>'
    )


def table(header: Sequence[str], rows: Iterable[Sequence[str]], total: int) -> str:
    """Return a table of the first rows, and say how many of the `total` are left out."""
    head = "".join(f"<th>{escape(title)}</th>" for title in header)
    shown = ["".join(f"<td>{prose(cell)}</td>" for cell in row) for row in islice(rows, MOST_ROWS)]
    more = f'<p class="snb-small">… and {total - len(shown):,} more</p>' if total > len(shown) else ""
    return f"<table><thead><tr>{head}</tr></thead><tbody><tr>{'</tr><tr>'.join(shown)}</tr></tbody></table>{more}"


def image(svg: str, description: str) -> str:
    """Wrap an SVG in an <img>. An untrusted notebook keeps that, but would drop an inline <svg>."""
    data = base64.b64encode(svg.encode()).decode()
    return f'<img src="data:image/svg+xml;base64,{data}" alt="{escape(description)}">'


@cache
def _compact_style() -> str:
    return _compact(static("theme.css", "cards.css"))


@cache
def picture_style() -> str:
    """Return the CSS for an SVG that stands alone. It follows the page's light or dark theme."""
    return _compact(static("theme.css", "graph.css")) + ":root { color-scheme: light dark; }"


def _compact(css: str) -> str:
    return re.sub(r"/\*.*?\*/|\n\s*", " ", css, flags=re.DOTALL)
