"""Reads scope_stats.jsonl: a header with the ring sizes, then a line for each scope's beginning and end."""

import re

from msgspec import Struct

from simpler_nb.formats.files import BadFile, File, decode
from simpler_nb.model.trace import ScopeStat


class _Header(Struct):
    task_window_max: list[int]
    heap_max: list[int] = []
    fatal: bool = False
    dropped: int = 0


class ScopeStats(Struct):
    """The contents of scope_stats.jsonl. `heap_reused` says whether a ring's heap wrapped around."""

    name: str
    lines: list[ScopeStat]
    on_host: bool  # host_build_graph writes a header of zeros, and nothing else
    complete: bool
    heap_reused: bool
    fatal: bool


def read_scope_stats(file: File, problems: list[str]) -> ScopeStats:
    """Read the scope statistics as far as they are valid, and add any damage to `problems`."""
    first, _, rest = re.sub(rb"\r\n?", b"\n", file.text()).strip().partition(b"\n")
    header = decode(first, _Header, f"{file.name}, line 1")
    complete, lines = not (header.fatal or header.dropped), []
    try:
        for number, line in enumerate(rest.split(b"\n"), 2):
            if line.strip():
                lines.append(decode(line, ScopeStat, f"{file.name}, line {number}"))
    except BadFile as error:
        problems.append(f"{error} The lines before it are used.")
        complete = False
    sizes = dict(enumerate(header.heap_max))
    reused = any(
        line.heap_end > sizes.get(line.ring, line.heap_end) or line.heap_end < line.heap_start for line in lines
    )
    return ScopeStats(file.name, lines, not any(header.task_window_max), complete, reused, header.fatal)
