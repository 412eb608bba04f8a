"""Source code as highlighted HTML."""

import re
from collections.abc import Iterable

from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.c_cpp import CppLexer
from pygments.lexers.python import PythonLexer

from simpler_nb.render import markup

_LONGEST_ROW = 400
_CPP_FILE = re.compile(r"\.(cpp|cc|cxx|c|h|hpp|cce|cu|inc)$")


def highlighted(place: str, lines: list[str]) -> list[str]:
    """The HTML of each line, for an element of the class snb-text."""
    lexer = (CppLexer if _CPP_FILE.search(place) else PythonLexer)(stripnl=False)
    code = "".join(re.sub(r"[\r\n]", "", line)[:_LONGEST_ROW] + "\n" for line in lines)
    return highlight(code, lexer, HtmlFormatter(nowrap=True, classprefix="snb-")).split("\n")[: len(lines)]


def listing_card(place: str, lines: list[str], notes: Iterable[str] = ()) -> str:
    """Show a source file with its line numbers, below any notes about it."""
    rows = (f'<i>{at}</i><span class="snb-text">{html}</span>' for at, html in enumerate(highlighted(place, lines), 1))
    return markup.card(f"`{place}`", notes, body=f'<div class="snb-listing">{"".join(rows)}</div>')
