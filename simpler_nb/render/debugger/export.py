"""The debugger as one HTML file that needs no kernel and no network. Its time and size grow in step with the run."""

import base64
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from html import escape
from itertools import product
from numbers import Integral
from pathlib import Path

from msgspec import json

from simpler_nb.render import markup, messages
from simpler_nb.render.debugger import bundle
from simpler_nb.render.debugger.prefetching import Prefetcher
from simpler_nb.render.debugger.requests import AskChanges, AskGraph, AskNear, AskRun, AskTiming
from simpler_nb.render.debugger.session import Session
from simpler_nb.render.debugger.wire import Buffers, packed
from simpler_nb.support.collector import collector_paused
from simpler_nb.support.text import byte_size, count, listing

MOST_PICTURES = 120
MOST_INSIDES = 8
MOST_WITNESSES = 10  # each holds a whole run
MOST_TASKS_WITH_VALUES = 1000
MOST_TASKS_FOR_CHANGES = 3000  # each suggested change schedules the whole run again
MOST_EXPLAINED_TASKS = 150  # the others' edges are told in a line
_VALUES_BESIDE_EVIDENCE = 1 / 3  # of the limit, once a run has more tasks than can all have values
_NOTEBOOK_TENSOR_BYTES = 200_000
_EFFORT = 60_000
_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:"
Position = tuple[int, dict[str, int | list[int]]]  # a step and a selection


def write_page(path: Path, title: str, content: str) -> Path:
    """Write a page as a file, which appears whole or not at all."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        draft.write_text(page(title, f'<main class="snb-alone">{content}</main>'), "utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return path


def write_run(session: Session, path: Path, max_tensor_bytes: int, step: int | None, title: str | None) -> Path:
    """Write the debugger of one run as a page."""
    program, badges = session.program, session.scene.verdicts.badges
    sizes = [count(len(program.outer_tasks), "task")]
    if program.known.edges:
        sizes.append(count(len(program.outer_edges), "edge"))
    facts = ", ".join([*sizes, "measured time" if session.trace.measured else "modelled time"])
    header = f"<header><h1>{escape(title or session.title)}</h1><p>{facts}</p></header>"
    title = title or f"{session.title}: {', '.join(badge.text for badge in badges)}"
    return write_page(path, title, header + embedded(session, max_tensor_bytes, opening_of(session, step)))


def write_ranks(
    sessions: Mapping[str, Session],
    first: str,
    remarks: str,
    path: Path,
    max_tensor_bytes: int,
    step: int | None,
    title: str,
) -> Path:
    """Write one page with the debugger of each rank, and a menu that starts on the rank `first`."""
    room = max_tensor_bytes // len(sessions)
    debuggers = {
        rank: embedded(session, room, opening_of(session, step if rank == first else None))
        for rank, session in sessions.items()
    }
    header = f'<header><h1>{escape(title)}</h1></header><p class="snb-remarks">{markup.prose(remarks)}</p>'
    return write_page(path, title, header + choice({"Rank": list(sessions)}, [first], debuggers.values()))


def choice(menus: Mapping[str, Sequence[str]], chosen: Sequence[str], contents: Iterable[str]) -> str:
    """Return menus, and below them the content for what is chosen in them.

    `contents` has HTML for every combination of options, with the last menu changing fastest.
    """
    labels = []
    for (name, options), selected in zip(menus.items(), chosen, strict=True):
        entries = "".join(
            f"<option{' selected' if each == selected else ''}>{escape(each)}</option>" for each in options
        )
        labels.append(f'<label>{escape(name)} <select autocomplete="off">{entries}</select></label>')
    shown = list(product(*menus.values())).index(tuple(chosen))
    parts = "".join(f"<div{'' if at == shown else ' hidden'}>{html}</div>" for at, html in enumerate(contents))
    return f'<div class="snb-choice"><p>{"".join(labels)}</p>{parts}</div>'


def page(title: str, body: str, may_fetch: bool = False) -> str:
    """Wrap HTML in a complete page. The body may hold any number of `embedded` debuggers.

    The page can load nothing, except files of its own site if `may_fetch` is set.
    """
    policy = f"{_POLICY}; connect-src 'self'" if may_fetch else _POLICY
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}"><link rel="icon" href="data:,">'
        f'<meta name="viewport" content="width=device-width, initial-scale=1"><title>{escape(title)}</title>'
        f'<style>{markup.static(*bundle.STYLES, "page.css")}</style></head><body class="snb-page">{body}'
        f'<script type="module">{bundle.module("offline.js")}</script></body></html>'
    )


def embedded(session: Session, max_tensor_bytes: int, place: Position | None = None) -> str:
    """Return HTML for one debugger, with its data packed inside."""
    with collector_paused():
        saved = saved_text(_saved(session, max_tensor_bytes, place or opening_of(session)))
    return f'<div data-snb-state="{saved}"><noscript>The debugger needs JavaScript.</noscript></div>'


def reopenable(session: Session, place: Position, picture: str) -> str:
    """Return HTML for a notebook to save. It is a picture, which becomes a working debugger if scripts may run."""
    with collector_paused():
        saved = saved_text(_saved(session, _NOTEBOOK_TENSOR_BYTES, place, witnesses=False))
    data = f'data-step="" data-state="{saved}" data-code="{_packed_code()}"'
    return f"<div {data}>{picture}<script>{markup.static('reopen.js')}</script></div>"


def opening_of(session: Session, step: int | None = None) -> Position:
    """Return the step and the selection that the debugger opens on: the given step, or else what matters most."""
    if step is None:
        return position_of(session.scene.verdicts.opening)
    if isinstance(step, bool) or not isinstance(step, Integral):
        raise TypeError(f"step must be a whole number, not {step!r}.")
    if not 0 <= step <= len(session.trace):
        raise ValueError(f"There is no step {step}. This run has the steps 0 to {len(session.trace):,}.")
    return int(step), {}


def position_of(evidence: messages.Evidence) -> Position:
    """Return the step and the selection that show this evidence."""
    chosen = {"task": evidence.task, "arg": evidence.arg, "finding": evidence.finding}
    return evidence.step, {name: number for name, number in chosen.items() if number >= 0}


def saved_text(saved: messages.SavedDebugger) -> str:
    """Pack a debugger's data as base64 for static/saved.js, so that no name in it can be taken for HTML."""
    buffers = Buffers()
    head = json.encode([packed(saved, buffers), [len(data) for data in buffers.all]])
    return base64.b64encode(zlib.compress(b"".join([head, b"\n", *buffers.all]), 4)).decode()


@cache
def _packed_code() -> str:
    return base64.b64encode(
        zlib.compress(json.encode([bundle.module("saved.js"), markup.static(*bundle.STYLES)]))
    ).decode()


def _saved(session: Session, max_tensor_bytes: int, place: Position, witnesses: bool = True) -> messages.SavedDebugger:
    everyone, findings, arrays = range(len(session.program.tasks)), session.scene.verdicts.findings, set[bytes]()
    errors = [number for number, each in enumerate(findings) if each.severity == "error" and each.has_witness]
    errors = errors[: MOST_WITNESSES if witnesses else 0]
    sessions = [session, *map(session.witness_of, errors)]
    main, *others = prefetchers = [Prefetcher(each, arrays) for each in sessions]
    for prefetcher, each in zip(prefetchers, sessions, strict=True):
        prefetcher.add([AskRun(), *each.stepping_requests()])
    ordered = list(dict.fromkeys([*main.tasks_of_interest(), *everyone]))
    pictures = list(dict.fromkeys(_pictures(session, main.tasks_of_interest())))
    session.pictures.prepare(pictures[:MOST_PICTURES])
    main.add(pictures[:MOST_PICTURES])
    main.add_details(everyone)
    if witnesses:
        main.add([AskTiming(), AskChanges()] if len(everyone) <= MOST_TASKS_FOR_CHANGES else [AskTiming()])
    main.add_edges(ordered[:MOST_EXPLAINED_TASKS])

    room = float(max_tensor_bytes)
    for prefetcher in prefetchers:
        prefetcher.limit(room)
        prefetcher.add_evidence()
        room = prefetcher.room
    room = min(room, max_tensor_bytes * _VALUES_BESIDE_EVIDENCE) if len(everyone) > MOST_TASKS_WITH_VALUES else room
    for prefetcher in [*others, main]:
        share = 1 if prefetcher is main else 1 / (2 * len(others))
        tasks = list(dict.fromkeys([*prefetcher.tasks_of_interest(), *everyone]))
        prefetcher.limit(room * share, effort=_EFFORT * share)
        prefetcher.add_values(tasks[:MOST_TASKS_WITH_VALUES])
        prefetcher.values_left_out |= len(tasks) > MOST_TASKS_WITH_VALUES
        room -= room * share - max(prefetcher.room, 0)

    def delivery(each: Session, prefetcher: Prefetcher) -> messages.Delivery:
        left_out = [
            "forks",
            f"witnesses{f', except those of the first {MOST_WITNESSES} errors' if witnesses else ''}",
            "most zoomed views and other slices of large tensors",
        ]
        limits = f"past {byte_size(max_tensor_bytes)} or the first {MOST_TASKS_WITH_VALUES:,} tasks, or slow to rebuild"
        if prefetcher.values_left_out and each.scene.has_values:
            left_out.append(f"some values ({limits})")
        if not each.scene.shows_allocs:
            left_out.append("some unfolded views of the graph")
        return messages.Delivery(
            each.scene, prefetcher.answers, False, 0, f"Left out of this file: {listing(left_out)}."
        )

    first, *held = map(delivery, sessions, prefetchers)
    insides = dict(_insides(session, max_tensor_bytes)) if witnesses else {}
    return messages.SavedDebugger(first, dict(zip(map(str, errors), held, strict=True)), insides, *place)


def _insides(session: Session, max_tensor_bytes: int) -> Iterator[tuple[str, messages.Delivery]]:
    """Yield the pipes of the tasks that the comparison or a finding blames."""
    verdicts = session.scene.verdicts
    blamed = [verdicts.comparison.inside] if verdicts.comparison else []
    blamed += [each.inside for each in verdicts.findings if each.severity != "note"]
    tasks = dict.fromkeys(task for task in blamed if task >= 0)
    for task in list(tasks)[:MOST_INSIDES]:
        with suppress(LookupError):  # a tile kernel's pipes need values that the dump may lack
            inside = session.inside(task)
            yield str(task), _saved(inside, max_tensor_bytes // (4 * MOST_INSIDES), opening_of(inside), False).delivery


def _pictures(session: Session, tasks: list[int]) -> Iterator[AskGraph | AskNear]:
    """The whole graph, what the verdicts point at, every layer, and then what the first of these open into."""
    scene, allocs = session.scene, session.scene.shows_allocs
    yield (whole := AskGraph((), allocs))
    if allocs:
        return
    pages = [AskGraph((*pager.path, page), allocs) for pager in scene.layers for page in range(pager.rounds)]
    for pager in scene.layers:
        rounds = ((task - pager.start) // pager.length for task in tasks[:12])
        yield from (AskGraph((*pager.path, page), allocs) for page in rounds if 0 <= page < pager.rounds)
    yield from (AskNear(finding.tasks, allocs) for finding in scene.verdicts.findings[:12] if finding.tasks)
    yield from (AskNear((task,), allocs) for task in tasks[:3])
    yield from (opened := session.pictures.opened_from(whole))
    yield from pages[: MOST_PICTURES * 2 // 3]
    yield from (AskGraph(request.path, True) for request in (whole, *pages[:1]))
    for request in opened[:4]:
        yield from session.pictures.opened_from(request)[:8]
