"""Progress for a notebook or a terminal. Nothing is shown when output goes to a file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

Item = TypeVar("Item")
_DELAY_SECONDS = 0.1


def progress(items: Sequence[Item], label: str) -> Iterable[Item]:
    """Give the items, with a bar that counts them."""
    from tqdm.auto import tqdm

    bar: Iterable[Item] = _bar(tqdm, iterable=items, desc=label)
    return bar


@contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """Give a function that names each step of a long piece of work in a terminal."""
    from tqdm import tqdm

    with _bar(tqdm, bar_format="{desc} ...", mininterval=0) as line:

        def announce(step: str) -> None:
            line.set_description_str(step, refresh=False)
            line.update()

        yield announce


def _bar(kind: Any, **options: object) -> Any:
    class Bar(kind):  # type: ignore[misc]
        monitor_interval = 0  # so that it starts no thread

    return Bar(leave=False, disable=None, delay=_DELAY_SECONDS, **options)
