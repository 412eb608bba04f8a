"""Reads the findings that a project has accepted, from `[[tool.simpler-nb.accepted]]` in its pyproject.toml."""

import tomllib
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec
from msgspec import Struct


class Accepted(Struct, frozen=True, forbid_unknown_fields=True):
    """The key of a finding that is intended, and why.

    `path` limits it to a file, a folder or a pattern, relative to the pyproject.toml.
    """

    key: str
    reason: str
    path: str = "*"


class _Settings(Struct, forbid_unknown_fields=True):
    accepted: list[Accepted] = []


def accepted_for(path: Path) -> list[Accepted]:
    """Return the entries that apply to a program or a capture, from the nearest pyproject.toml that has our table."""
    path = path.resolve()
    for folder in (path, *path.parents):
        if (file := folder / "pyproject.toml").is_file() and (settings := _read(file)):
            relative = path.relative_to(folder)
            names = [each.as_posix() for each in (relative, *relative.parents)]
            patterns = ((entry, Path(entry.path).as_posix()) for entry in settings.accepted)
            return [entry for entry, pattern in patterns if any(fnmatchcase(name, pattern) for name in names)]
    return []


def _read(file: Path) -> _Settings | None:
    text = file.read_text("utf-8", errors="replace")
    if "simpler-nb" not in text:  # so that a fault in a file which is none of our business stops nothing
        return None
    try:
        table = msgspec.convert(tomllib.loads(text).get("tool", {}), dict).get("simpler-nb")
        settings = None if table is None else msgspec.convert(table, _Settings)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise ValueError(f"[tool.simpler-nb] in {file} cannot be read: {error}.") from None
    if settings and (entry := next((each for each in settings.accepted if not each.reason.strip()), None)):
        raise ValueError(f"{file} accepts {entry.key!r} with an empty reason. Say why the finding is intended.")
    return settings
