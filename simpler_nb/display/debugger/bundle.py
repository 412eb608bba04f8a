"""Joins the files in static/ into one ES module: a widget's code loads from a blob URL, where imports do not work."""

import re
from functools import cache

from simpler_nb.display.markup import static

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w.]+)";\n', re.MULTILINE)
STYLES = ("theme.css", "cards.css", "graph.css", "debugger.css", "panes.css", "companion.css")


@cache
def module(entry: str) -> str:
    """The files share one scope afterwards, so their top-level names must differ."""
    joined: dict[str, str] = {}

    def add(name: str) -> None:
        source = static(name)
        for dependency in _IMPORT.findall(source):
            if dependency not in joined:
                add(dependency)
        joined[name] = re.sub(r"^export (?!default)", "", _IMPORT.sub("", source), flags=re.MULTILINE)

    add(entry)
    return "\n".join(joined.values())
