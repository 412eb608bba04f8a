"""One offline page that holds the page of each rank, with a menu to pick from."""

from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path

from simpler_nb.render import markup

_STYLE = """
:root { color-scheme: light dark; font: 14px/1.4 system-ui, sans-serif; }
body { margin: 0; height: 100vh; display: flex; flex-direction: column; }
header { padding: 8px 16px; display: flex; flex-wrap: wrap; gap: 4px 16px; align-items: baseline; }
h1 { font-size: 1.1em; margin: 0; } p { margin: 0; flex: 1 1 20em; max-height: 4.2em; overflow: auto; }
select { font: inherit; } iframe { flex: 1; border: 0; border-top: 1px solid #8886; width: 100%; }
"""
_SCRIPT = """
const menu = document.querySelector("select");
const pages = document.querySelectorAll("template");
const show = () => { document.querySelector("iframe").srcdoc = pages[menu.selectedIndex].dataset.page; };
menu.addEventListener("change", show);
show();
"""


def write_picker_page(path: Path, title: str, pages: Mapping[str, str], first: str, remarks: Sequence[str]) -> Path:
    """Write one page that holds all these pages, and starts on `first`."""
    options = "".join(f"<option{' selected' if rank == first else ''}>{escape(rank)}</option>" for rank in pages)
    held = "".join(f'<template data-page="{escape(page)}"></template>' for page in pages.values())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f'<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style><header><h1>{escape(title)}</h1>"
        f"<label>Rank <select>{options}</select></label><p>{markup.prose(' '.join(remarks))}</p></header>"
        f'<iframe title="The rank\'s debugger"></iframe>{held}<script>{_SCRIPT}</script></html>',
        "utf-8",
    )
    return path
