"""A progress bar for a notebook or a terminal. It shows nothing when output goes to a file."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from html import escape
from typing import TypeVar

Item = TypeVar("Item")
_REDRAW_SECONDS = 0.1
_WIDTH = 24


def progress(items: Sequence[Item], label: str) -> Iterator[Item]:
    draw, drawn_at = _notebook_bar(label, len(items)) or _terminal_bar(label, len(items)), 0.0
    try:
        for done, item in enumerate(items):
            if time.monotonic() - drawn_at > _REDRAW_SECONDS:
                draw(done)
                drawn_at = time.monotonic()
            yield item
    finally:
        draw(None)


@contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """Names each step of a piece of work on stderr, once the work has proved to be long."""
    began, terminal = time.monotonic(), sys.stderr.isatty()

    def announce(step: str) -> None:
        if terminal and time.monotonic() - began > _REDRAW_SECONDS:
            print(f"\r\x1b[K{step} ...", end="", file=sys.stderr, flush=True)

    try:
        yield announce
    finally:
        if terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def _notebook_bar(label: str, total: int) -> Callable[[int | None], None] | None:
    ipython = sys.modules.get("IPython")
    if not ipython or not hasattr(ipython.get_ipython(), "kernel"):
        return None
    from IPython.display import display

    handle = display({"text/plain": label}, raw=True, display_id=True)

    def draw(done: int | None) -> None:
        bar = f'<label>{escape(label)} <progress value="{done}" max="{total}"></progress> {done} of {total}</label>'
        handle.update({"text/html": "" if done is None else bar}, raw=True)

    return draw


def _terminal_bar(label: str, total: int) -> Callable[[int | None], None]:
    def draw(done: int | None) -> None:
        if sys.stderr.isatty():
            bar = "" if done is None else f"{label} [{'#' * (_WIDTH * done // total):<{_WIDTH}}] {done}/{total}"
            print(f"\r\x1b[K{bar}", end="", file=sys.stderr, flush=True)

    return draw
