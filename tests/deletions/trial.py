"""One edit of a source, and what came of it."""

from contextlib import contextmanager
from typing import NamedTuple


class Trial(NamedTuple):
    """`harmless` says why nothing depends on what was deleted, by a proof that does not use the checker."""

    file: str
    where: str
    found: bool
    harmless: str


@contextmanager
def edited(texts):
    originals = {path: path.read_text() for path in texts}
    try:
        for path, text in texts.items():
            path.write_text(text)
        yield
    finally:
        for path, text in originals.items():
            path.write_text(text)


def errors(report):
    return [group.key for group in report.groups if group.severity == "error"]
