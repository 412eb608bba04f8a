"""Joins the files in static/ into one ES module: a widget's code loads from a blob URL, where imports do not work."""

import posixpath
import re
from functools import cache

from simpler_nb.render.markup import static

STYLES = (
    *("theme.css", "cards.css", "graph.css"),
    *("frame/controls.css", "frame/frame.css"),
    *("panes/pictures.css", "panes/side.css", "panes/tensors.css"),
)
_IMPORT = re.compile(r'^import \{[^}]*\} from "([\w./]+)";\n', re.MULTILINE)
_EXPORT_OR_DOC = re.compile(r"^export (?!default)|^ */\*\*(?:(?!\*/).)*\*/\n", re.MULTILINE | re.DOTALL)


@cache
def module(entry: str) -> str:
    """The files share one scope afterwards, so their top-level names must differ."""
    joined: dict[str, str] = {}

    def add(name: str) -> None:
        source = static(name)
        for relative in _IMPORT.findall(source):
            if (dependency := posixpath.normpath(posixpath.join(posixpath.dirname(name), relative))) not in joined:
                add(dependency)
        joined[name] = _EXPORT_OR_DOC.sub("", _IMPORT.sub("", source))

    add(entry)
    return "\n".join(joined.values())
