"""A lesson that has been run, as a page that needs no kernel and no network, with working debuggers."""

import re
from collections.abc import Iterator, Mapping
from html import escape
from typing import Any
from urllib.parse import quote, unquote

from nbconvert.filters.ansi import strip_ansi

from simpler_nb.publishing.exporting_kernel import EVERY_SETTING
from simpler_nb.publishing.prose import Prose, picture_url
from simpler_nb.render.debugger.export import choice, page

MARK = '<main class="snb-lesson'  # every page that an export writes has it
_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
_WIDGET_STATE = "application/vnd.jupyter.widget-state+json"
_NEEDS_KERNEL = re.compile(r'<span class="needs-kernel">.*?</span>', re.DOTALL)
_LINK = re.compile(r"\[([^\]]*)\]\((?:\./)?([^()/:]+)\.ipynb(#[^()]*)?\)")
_NOTE = "You can step through the debuggers on this page. To edit and run the code, open the lesson in JupyterLab."


def linked_lessons(notebook: Any) -> set[str]:
    """Return the names of the notebooks that a lesson links to."""
    return {unquote(link[2]) for cell in notebook.cells for link in _LINK.finditer(cell.source)}


def relinked(markdown: str, addresses: Mapping[str, str]) -> str:
    """Point each link to a notebook at its address. A link to a notebook that has no address becomes plain text."""

    def link(match: re.Match[str]) -> str:
        words, target, anchor = match[1], unquote(match[2]), match[3] or ""
        return f"[{words}]({addresses[target]}{anchor})" if target in addresses else f"{words} (not on these pages)"

    return _LINK.sub(link, _NEEDS_KERNEL.sub("", markdown))


def lesson_page(notebook: Any, title: str, page_names: Mapping[str, str], prose: Prose) -> str:
    """Return a lesson as HTML. `page_names` has the file name of each exported notebook's page."""
    widgets = notebook.metadata.get("widgets", {}).get(_WIDGET_STATE, {}).get("state", {})
    addresses = {stem: quote(name) for stem, name in page_names.items()}
    parts = [f'<p class="snb-aside">{_NOTE}</p>']
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            html = prose.html(relinked(cell.source, addresses), cell.get("attachments"))
            parts.append(f'<div class="snb-prose">{html}</div>')
        elif cell.cell_type == "code" and cell.source.strip():
            parts += [f'<pre class="snb-code" data-number="{cell.execution_count}">{escape(cell.source)}</pre>']
            parts += _outputs(cell.outputs, widgets, prose)
    return page(title, f'{MARK}">{"".join(parts)}</main>')


def _outputs(outputs: list[Any], widgets: dict[str, Any], prose: Prose) -> Iterator[str]:
    for output in outputs:
        data = output.get("data", {})
        if settings := data.get(EVERY_SETTING):
            contents = ("".join(_outputs(each, widgets, prose)) for each in settings["outputs"])
            yield choice(settings["menus"], settings["chosen"], contents)
            if settings["remark"]:
                yield f'<p class="snb-aside">{escape(settings["remark"])}</p>'
        elif "text/html" in data:
            yield prose.with_images(data["text/html"])
        elif _WIDGET_VIEW in data:
            yield from _widget_outputs(data[_WIDGET_VIEW]["model_id"], widgets, prose)
        elif picture := picture_url(data):
            yield f'<img src="{picture}" alt="">'
        elif text := data.get("text/markdown") or data.get("text/latex"):
            yield f'<div class="snb-prose">{prose.html(text)}</div>'
        elif text := output.get("text") or data.get("text/plain") or output.get("evalue"):
            yield f"<pre>{escape(strip_ansi(text))}</pre>"


def _widget_outputs(model: str, widgets: dict[str, Any], prose: Prose) -> Iterator[str]:
    """Show a widget that `interact` did not make. A control becomes its setting, in words."""
    state = widgets[model]["state"]
    value = state["_options_labels"][state["index"] or 0] if state.get("_options_labels") else state.get("value")
    if state["_model_name"] == "HTMLModel":
        yield value
    elif state.get("description") and value is not None:
        yield f'<p class="snb-aside">With {escape(state["description"])} = {escape(str(value))}</p>'
    yield from _outputs(state.get("outputs", []), widgets, prose)
    for child in state.get("children", ()):
        yield from _widget_outputs(child.removeprefix("IPY_MODEL_"), widgets, prose)
