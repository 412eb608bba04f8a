"""A lesson that has been run, as a page that needs no kernel and no network, with working debuggers."""

import re
from collections.abc import Collection, Iterator
from html import escape
from typing import Any
from urllib.parse import quote, unquote

from nbconvert.filters.ansi import strip_ansi
from nbconvert.filters.markdown_mistune import markdown2html_mistune

from simpler_nb.render.debugger.export import page

_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
_WIDGET_STATE = "application/vnd.jupyter.widget-state+json"
_NEEDS_KERNEL = re.compile(r'<span class="needs-kernel">.*?</span>', re.DOTALL)
_LINK = re.compile(r"\[([^\]]*)\]\((?:\./)?([^()/:]+)\.ipynb(#[^()]*)?\)")
_NOTE = "You can step through the debuggers on this page. To edit and run the code, open the lesson in JupyterLab."


def page_name(stem: str) -> str:
    """Return the file name of a lesson's page."""
    return "index.html" if stem == "00-index" else f"{stem}.html"


def lesson_page(notebook: Any, stem: str, exported: Collection[str]) -> str:
    """Return a lesson as HTML. A link to a notebook that is not among the `exported` ones becomes plain text."""

    def link(match: re.Match[str]) -> str:
        words, target, anchor = match[1], unquote(match[2]), match[3] or ""
        return (
            f"[{words}]({quote(page_name(target))}{anchor})" if target in exported else f"{words} (not on these pages)"
        )

    widgets = notebook.metadata.get("widgets", {}).get(_WIDGET_STATE, {}).get("state", {})
    parts, headings = [f'<p class="snb-aside">{_NOTE}</p>'], []
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            source = _LINK.sub(link, _NEEDS_KERNEL.sub("", cell.source))
            headings += re.findall(r"^# +(.+)", source, re.MULTILINE)
            prose = markdown2html_mistune(source)
            for name, bundle in cell.get("attachments", {}).items():
                prose = prose.replace(f'"attachment:{name}"', f'"{_picture(bundle)}"')
            parts.append(f'<div class="snb-prose">{prose}</div>')
        elif cell.cell_type == "code" and cell.source.strip():
            parts += [f'<pre class="snb-code" data-number="{cell.execution_count}">{escape(cell.source)}</pre>']
            parts += _outputs(cell.outputs, widgets)
    return page(next(iter(headings), stem), f'<main class="snb-lesson">{"".join(parts)}</main>')


def _outputs(outputs: list[Any], widgets: dict[str, Any]) -> Iterator[str]:
    for output in outputs:
        data = output.get("data", {})
        if "text/html" in data:
            yield data["text/html"]
        elif _WIDGET_VIEW in data:
            yield from _widget_outputs(data[_WIDGET_VIEW]["model_id"], widgets)
        elif picture := _picture(data):
            yield f'<img src="{picture}" alt="">'
        elif text := output.get("text") or data.get("text/plain") or output.get("evalue"):
            yield f"<pre>{escape(strip_ansi(text))}</pre>"


def _widget_outputs(model: str, widgets: dict[str, Any]) -> Iterator[str]:
    """A control becomes its setting, in words."""
    state = widgets[model]["state"]
    value = state["_options_labels"][state["index"] or 0] if state.get("_options_labels") else state.get("value")
    if state["_model_name"] == "HTMLModel":
        yield value
    elif state.get("description") and value is not None:
        yield f'<p class="snb-aside">With {escape(state["description"])} = {escape(str(value))}</p>'
    yield from _outputs(state.get("outputs", []), widgets)
    for child in state.get("children", ()):
        yield from _widget_outputs(child.removeprefix("IPY_MODEL_"), widgets)


def _picture(bundle: dict[str, str]) -> str:
    kind = next((kind for kind in ("image/png", "image/jpeg", "image/gif") if kind in bundle), None)
    return escape(f"data:{kind};base64,{''.join(bundle[kind].split())}") if kind else ""
