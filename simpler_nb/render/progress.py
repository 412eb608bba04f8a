"""Progress for a notebook or a terminal. Nothing is shown when output goes to a file."""

import io
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
_OPTIONS: dict[str, Any] = {"leave": False, "delay": 0.1}


class _Bar(tqdm):  # type: ignore[type-arg]
    monitor_interval = 0  # so that it starts no thread


class _NotebookBar(_Bar):
    """Draws into one output, which it empties at the end. tqdm's own widget would stay in the saved notebook."""

    _output: Any = None

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        from IPython.display import display

        self._output = self._output or display({"text/plain": ""}, raw=True, display_id=True)
        self._output.update({"text/html": ""} if msg == "" else {"text/plain": str(self)}, raw=True)


def progress(items: Sequence[Item], label: str) -> Iterable[Item]:
    """Give the items, with a bar that counts them."""
    if (ipython := sys.modules.get("IPython")) and hasattr(ipython.get_ipython(), "kernel"):
        return _NotebookBar(items, label, file=io.StringIO(), **_OPTIONS)
    return _Bar(items, label, disable=None, **_OPTIONS)


@contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """Give a function that names each step of a long piece of work in a terminal."""
    with _Bar(bar_format="{desc} ...", mininterval=0, disable=None, **_OPTIONS) as line:

        def announce(step: str) -> None:
            line.set_description_str(step, refresh=False)
            line.update()

        yield announce
