"""Generated code, verifications and plans as HTML that needs no script."""

from collections.abc import Iterable, Sequence
from html import escape
from itertools import groupby

from simpler_nb.lowering.core.code import Code
from simpler_nb.tile.display import framed

_MOST_ROWS = 600
_MEANING_OF_LEVEL = {
    "generated": "nothing is established about this source",
    "checked": "its barriers and waits cover the model's hazards; it has not been compiled with nvcc or run",
    "compiled": "it compiles and links, which says nothing about its results",
    "emulated": "built against a stand-in for CUDA on the CPU, it matched the interpreter; it has not run on a GPU",
    "ran on CPU": "it ran and matched the interpreter",
    "ran on GPU": "it ran on a device and matched the interpreter",
}


def source_html(code: Code, level: str) -> str:
    return framed(_level(level) + _side_by_side(code))


def verification_html(status: str, summary: str, code: Code, level: str) -> str:
    verdict = f'<p><b class="{status}">{status}</b> {escape(summary)}</p>'
    return framed(f"{verdict}{_level(level)}<details><summary>Source</summary>{_side_by_side(code)}</details>")


def plan_html(summary: str, rows: Iterable[tuple[Sequence[str], bool]], total: int) -> str:
    """Each row is its cells, and whether it is a sync."""
    head = "".join(f'<th scope="col">{title}</th>' for title in ("Step", "Lane", "What", "Why"))
    body = "".join(
        ('<tr class="marked">' if is_sync else "<tr>") + "".join(f"<td>{escape(cell)}</td>" for cell in cells) + "</tr>"
        for (cells, is_sync), _ in zip(rows, range(_MOST_ROWS), strict=False)
    )
    return framed(f"<p>{escape(summary)}</p>{_scrolling(head, body, total)}")


def _level(level: str) -> str:
    return f"<p>Level <b>{level}</b>: {_MEANING_OF_LEVEL[level]}.</p>"


def _side_by_side(code: Code) -> str:
    body = ""
    for source, lines in groupby(code.lines[:_MOST_ROWS], key=lambda line: line[1]):
        text = "\n".join(text for text, _ in lines).strip("\n")
        python = f"{source.line}: {source.text}" if source else ""
        marked = ' class="marked"' if text.endswith("__syncthreads();") else ""
        if text:
            body += f'<tr{marked}><td class="python">{escape(python)}</td><td><pre>{escape(text)}</pre></td></tr>'
    return _scrolling('<th scope="col">Python</th><th scope="col">Generated</th>', body, len(code.lines))


def _scrolling(head: str, body: str, total: int) -> str:
    cut = f"<p>The first {_MOST_ROWS} of {total:,} lines.</p>" if total > _MOST_ROWS else ""
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    return f'<div class="scroll" tabindex="0">{table}</div>{cut}'
