"""Runs the lessons, and writes each as a page that needs no kernel and no network, with working debuggers."""

import os
import re
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

from simpler_nb.cli.lab import lessons
from simpler_nb.display.progress import progress

_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
_WIDGET_STATE = "application/vnd.jupyter.widget-state+json"
_TENSOR_BYTES = 2 << 20
_CELL_SECONDS, _ATTEMPTS = 45, 3
_SET_UP = f"import {__name__}; {__name__}.embed_debuggers()"


def run(options: Namespace) -> int:
    options.folder.mkdir(parents=True, exist_ok=True)
    for lesson in progress(lessons(), "Running the lessons"):
        (options.folder / _page_name(lesson.stem)).write_text(lesson_page(lesson), "utf-8")
    print(f"Open {options.folder / 'index.html'}")
    return 0


def lesson_page(lesson: Path) -> str:
    import nbformat
    from nbconvert.filters.markdown import markdown2html_mistune

    from simpler_nb.display.debugger.export import page

    notebook = nbformat.read(lesson, as_version=4)
    run_notebook(notebook, _SET_UP)
    widgets = notebook.metadata.get("widgets", {}).get(_WIDGET_STATE, {}).get("state", {})
    parts = []
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            source = re.sub(r"\(([\w-]+)\.ipynb\)", lambda link: f"({_page_name(link[1])})", cell.source)
            parts.append(f'<div class="snb-prose">{markdown2html_mistune(source)}</div>')
        else:
            parts += [f'<pre class="snb-code" data-number="{cell.execution_count}">{escape(cell.source)}</pre>']
            parts += _outputs(cell.outputs, widgets)
    title = notebook.cells[0].source.splitlines()[0].lstrip("# ")
    return page(title, f'<main class="snb-lesson">{"".join(parts)}</main>')


def run_notebook(notebook: Any, set_up: str = "pass") -> None:
    """In place, in a scratch folder. Local sockets keep kernels that start together from racing for TCP ports.

    On a busy machine, a run has now and then stalled while waiting for the kernel's reply, hence the retry.
    """
    from nbclient import NotebookClient
    from nbclient.exceptions import CellTimeoutError
    from traitlets.config import Config

    for attempts_left in reversed(range(_ATTEMPTS)):
        with tempfile.TemporaryDirectory() as scratch:
            sockets = {"transport": "ipc", "ip": f"{scratch}/kernel"} if os.name == "posix" else {}
            config, resources = Config({"KernelManager": sockets}), {"metadata": {"path": scratch}}
            client = NotebookClient(notebook, timeout=_CELL_SECONDS, config=config, resources=resources)
            client.extra_arguments = [f"--IPKernelApp.exec_lines={set_up}"]
            try:
                client.execute()
                return
            except CellTimeoutError:
                if not attempts_left:
                    raise


def embed_debuggers() -> None:
    """In the kernel that runs a lesson for export: display each debugger as its offline form."""
    from IPython.core.getipython import get_ipython

    from simpler_nb.display.debugger.export import embedded
    from simpler_nb.display.debugger.widget import Debugger

    def offline(debugger: Debugger) -> dict[str, str]:
        return {"text/html": embedded(debugger._session, _TENSOR_BYTES, (debugger.position, debugger.selection))}

    shell: Any = get_ipython()
    shell.display_formatter.mimebundle_formatter.for_type(Debugger, offline)


def _outputs(outputs: list[Any], widgets: dict[str, Any]) -> Iterator[str]:
    for output in outputs:
        data = output.get("data", {})
        if "text/html" in data:
            yield data["text/html"]
        elif _WIDGET_VIEW in data:
            yield "<p><em>In JupyterLab, this has controls to turn. Here it shows their first setting.</em></p>"
            yield from _widget_outputs(data[_WIDGET_VIEW]["model_id"], widgets)
        elif text := output.get("text") or data.get("text/plain"):
            yield f"<pre>{escape(text)}</pre>"


def _widget_outputs(model: str, widgets: dict[str, Any]) -> Iterator[str]:
    state = widgets[model]["state"]
    yield from _outputs(state.get("outputs", []), widgets)
    for child in state.get("children", ()):
        yield from _widget_outputs(child.removeprefix("IPY_MODEL_"), widgets)


def _page_name(stem: str) -> str:
    return "index.html" if stem.endswith("index") else f"{stem}.html"
