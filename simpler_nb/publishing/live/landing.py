"""The first page of a live site. Its debugger needs no Python, so it steps while Python is downloaded."""

import json
from collections.abc import Sequence
from html import escape
from importlib.resources import files

from simpler_nb.examples import mystery
from simpler_nb.publishing.lesson_page import MARK
from simpler_nb.render.debugger.export import embedded, page

_INTRODUCTION = """<h1>Learn and debug the <code>simpler</code> task runtime</h1>
<p><code>simpler</code> runs programs on Ascend NPUs, as many small tasks that wait for each other.<br>
In these lessons you build such a program, step through it, and find its bugs.<br>
Everything runs in your browser. There is nothing to install, and nothing is sent anywhere.</p>"""
_ABOUT_THE_DEBUGGER = (
    "This program gives wrong values, because one task does not wait for another. "
    "Step back and forth with the arrow buttons, and click a task to see its tensors."
)
_TENSOR_BYTES = 200_000


def landing_page(first_lesson: str, upload: str, index_html: str, to_load: Sequence[str]) -> str:
    """Return the page. `first_lesson` and `upload` are addresses, and `to_load` are those of Python's files."""
    example = mystery()
    debugger = embedded(example.graph.run()._session(example.golden), _TENSOR_BYTES)
    links = (
        f'<p class="snb-actions"><a href="{escape(first_lesson)}">Start the first lesson</a> '
        f'<a href="{escape(upload)}">Open your own log or output folder</a> '
        f'<span role="status" data-files="{escape(json.dumps(list(to_load)))}"></span></p>'
    )
    script = (files(__package__) / "static/preload.js").read_text("utf-8")
    body = (
        f'{MARK} snb-landing">{_INTRODUCTION}{links}<p class="snb-aside">{_ABOUT_THE_DEBUGGER}</p>{debugger}'
        f'<div class="snb-prose">{index_html}</div></main><script type="module">{script}</script>'
    )
    return page("simpler_nb", body, may_fetch=True)
