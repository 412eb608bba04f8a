"""The debugger as one HTML file that needs no kernel and no network."""

import base64
import json
import uuid
import zlib
from html import escape
from pathlib import Path
from typing import Any

from simpler_nb.display import markup
from simpler_nb.display.debugger import bundle
from simpler_nb.display.debugger.session import Request, Session, request_key
from simpler_nb.display.debugger.wire import Answers, packed
from simpler_nb.program.text import byte_size, count

MOST_DETAILED_TASKS = 1000
MOST_VIEWS = 12
_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:"


def write_page(session: Session, path: Path, max_tensor_bytes: int) -> Path:
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    content = page("simpler_nb debugger", f"<main>{embedded(session, max_tensor_bytes)}</main>")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        draft.write_text(content, "utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return path


def page(title: str, body: str) -> str:
    """`body` is HTML, and may hold any number of `embedded` debuggers."""
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}"><link rel="icon" href="data:,">'
        f'<meta name="viewport" content="width=device-width, initial-scale=1"><title>{escape(title)}</title>'
        f'<style>{markup.static(*bundle.STYLES, "page.css")}</style></head><body class="snb-page">{body}'
        f'<script type="module">{bundle.module("offline.js")}</script></body></html>'
    )


def embedded(session: Session, max_tensor_bytes: int, opening: tuple[int, dict[str, Any]] | None = None) -> str:
    answers, total = Answers(session), len(session.program.tasks)
    answers.add(session.stepping_requests())
    _add_views(session, answers)
    detailed = list(dict.fromkeys([*session.tasks_of_interest(), *range(total)]))[:MOST_DETAILED_TASKS]
    answers.add(answers.task_requests(detailed))
    answers.add(answers.tensor_requests(), max_tensor_bytes)

    left_out = ["witnesses and forks", "zooming into tensors of more than 256 rows or columns, and their other planes"]
    if missing := answers.left_out["tensor"]:
        left_out.append(f"{count(missing, 'tensor value')} past the limit of {byte_size(max_tensor_bytes)}")
    if total > len(detailed):
        left_out.append(f"the arguments of {count(total - len(detailed), 'task')}")
    if any(answer.get("opens") for answer in answers.by_key.values()):
        left_out.append("most inner views of the folded graph")
    scene = session.scene() | {
        "answers": answers.by_key,
        "live": False,
        "leftOut": f"Left out of this file: {'; '.join(left_out)}.",
    }
    position, selection = opening or session.opening
    state = {
        "_scene": packed(scene, lambda data: base64.b64encode(data).decode()),
        "position": position,
        "selection": selection,
    }
    data = base64.b64encode(zlib.compress(json.dumps(state).encode(), 3)).decode()  # no text in it can end the script
    return f'<div data-snb-state="{data}"><noscript>The debugger needs JavaScript.</noscript></div>'


def _add_views(session: Session, answers: Answers) -> None:
    """The first page of each folded part, breadth first, and the surroundings of each finding."""
    queue: list[Request] = [["graph"]]
    for request in queue:
        answers.add([request])
        queue += [["graph", *path] for path in answers.by_key[request_key(request)]["opens"]][: MOST_VIEWS - len(queue)]
    if len(queue) > 1:
        answers.add(
            ["near", *group.findings[0].tasks]
            for group in session.report.groups[:MOST_VIEWS]
            if group.findings[0].tasks
        )
