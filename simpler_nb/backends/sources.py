"""The files that a build was made from, with their contents' hashes, so that a later change can be noticed."""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from msgspec import Struct

_HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".inc", ".inl")


class Sources(Struct, frozen=True):
    """The input files of a build. `digests` maps the absolute path of each file that was read to its hash.

    A new header in one of the include `folders` could hide a header that was read. So `nearby` lists the files in those
    folders that could be included.
    """

    digests: Mapping[str, bytes] = {}
    folders: frozenset[str] = frozenset()
    nearby: frozenset[str] = frozenset()

    @classmethod
    def of(cls, files: Iterable[str], folders: Iterable[str] = ()) -> "Sources":
        """Record these files and include folders as they are now."""
        digests = {file: _digest(file) for file in files}
        names = {name for file in digests for name in file.split(os.sep)}  # noqa: PTH206 (Path is slower)
        searched, nearby = set(folders), set()
        pending = list(searched)
        while pending:
            for name, path, is_folder in _entries(pending.pop()):
                if is_folder and name in names and (real := os.path.realpath(path)) not in searched:
                    searched.add(real)
                    pending.append(real)
                elif not is_folder and (name in names or name.endswith(_HEADER_SUFFIXES)):
                    nearby.add(path)
        return cls(digests, frozenset(searched), frozenset(nearby))

    @classmethod
    def joined(cls, parts: Sequence["Sources"]) -> "Sources":
        """Merge several records, so that `changes` still reports a file that changed after any of them was made."""
        digests = {file: digest for part in reversed(parts) for file, digest in part.digests.items()}
        now = cls.of(digests, {folder for part in parts for folder in part.folders})
        new = {file for part in parts for file in part.changes()}
        return cls(digests, now.folders, now.nearby - new)

    def changes(self) -> list[str]:
        """Return the recorded files that were edited or deleted. If there are none, return the new nearby headers."""
        now = Sources.of(self.digests, self.folders)
        edited = [file for file, digest in self.digests.items() if now.digests[file] != digest]
        return edited or sorted(now.nearby - self.nearby)


def _digest(file: str) -> bytes:
    """Hash the file's contents. A file that cannot be read has an empty hash."""
    with suppress(OSError):
        status = os.stat(file)  # noqa: PTH116 (Path is slower, and a scene has a thousand headers)
        return _digest_at(file, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return b""


@lru_cache(maxsize=1 << 14)
def _digest_at(file: str, stamp: tuple[int, ...]) -> bytes:
    with Path(file).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


def _entries(folder: str) -> list[tuple[str, str, bool]]:
    """List each name in the folder, with its path and whether it is a folder."""
    with suppress(OSError), os.scandir(folder) as entries:
        return [(entry.name, entry.path, entry.is_dir()) for entry in entries]
    return []
