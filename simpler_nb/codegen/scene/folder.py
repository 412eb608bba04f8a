"""Writes a scene's files into a folder, and never over a file that the user has edited."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import msgspec

RECORD = ".generated.json"  # the hash of each file as it was last written


def write_files(folder: Path, files: Mapping[str, bytes]) -> list[str]:
    """Write the files, and remove those that an earlier call wrote and are no longer wanted.

    Return the names of the files that were left as they are, because they differ from what was written there before.
    """
    written = _record_in(folder)

    def is_ours(name: str) -> bool:
        return not (folder / name).exists() or _hash((folder / name).read_bytes()) == written.get(name)

    kept = []
    for name, content in files.items():
        path = folder / name
        if path.is_file() and path.read_bytes() == content:
            written[name] = _hash(content)
        elif is_ours(name):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            written[name] = _hash(content)
        else:
            kept.append(name)
    for name in written.keys() - files.keys():
        if not kept and is_ours(name) and (folder / name).resolve().is_relative_to(folder.resolve()):
            (folder / name).unlink(missing_ok=True)  # with a kept file, it might still be needed
            del written[name]
    (folder / RECORD).write_bytes(msgspec.json.format(msgspec.json.encode(written)))
    return kept


def _record_in(folder: Path) -> dict[str, str]:
    try:
        return msgspec.json.decode((folder / RECORD).read_bytes(), type=dict[str, str])
    except (FileNotFoundError, msgspec.MsgspecError):
        return {}  # so every file that is there counts as the user's


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
