"""Finds the files of a capture, given its folder, one of its files, or an archive. Archives are read in place."""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from simpler_nb.formats.files import READ_ERRORS, BadFile, File
from simpler_nb.support.text import count, listing

MAX_ENTRIES = 100_000
MAX_DEPTH = 6
STANDARD_INPUT = Path("-")
MAX_ARCHIVE_BYTES = 64 << 30
_KINDS = {
    "deps": r"deps\.json",
    "dump": r"(args_dump|tensor_dump.*)\.json",
    "timing": r"(chip_swimlane_records(_.*)?|l2_swimlane_records(_.*)?|l2_perf_records.*|perf_swimlane_.*)\.json",
    "scopes": r"scope_stats\.jsonl",
    "pmu": r"pmu\.csv",
    "names": r"name_map.*\.json",
    "own": r"simpler_nb\.json",
    "scene": r"simpler_nb_scene\.json",
    "golden": r"golden\.(npz|safetensors|pt)",
    "log": r".*\.(log|out|err)(\.\d+)?|(.*[^a-z])?(p?logs?|stdout|stderr|output|console)([^a-z].*)?\.txt|std(out|err)",
}
_AUXILIARY = {"names", "golden", "log", "pmu"}  # these kinds alone do not make a folder a capture
_KEYS = {
    "scene": b'"simpler_nb scene"',
    "own": b'"simpler_nb run"',
    "scopes": b'"heap_max"',
    "names": b'"callable_id_to_name"',
    "deps": b'"edges"|"kernel_ids"',
    "dump": b'"bin_format"|"bin_offset"',
    "timing": b'"aicore_tasks"|"start_time_us"',
}
_UNPACKERS: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".tgz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_RANK = re.compile(r"(|.*/)(rank_?(\d{1,6}))(/.*)?", re.IGNORECASE)
_SUBFOLDER = re.compile(r"args_dump|tensor_dump.*|scope_stats", re.IGNORECASE)


@dataclass
class Folder:
    """The files that were found for one capture.

    `kinds` lists the recognised files by kind, newest last, and `files` has every file by name. If the user named one
    file, `named` is its kind, and `payloads` is that file if it is an args.bin.
    """

    name: str
    kinds: dict[str, list[File]]
    files: dict[str, File]
    problems: list[str] = field(default_factory=list)
    named: str | None = None
    payloads: File | None = None

    def beside(self, file: File, name: str) -> File | None:
        """Return the file called `name` (or `name.gz`) in the same folder as `file`, or None."""
        wanted = str(PurePosixPath(file.name).parent / name)
        return self.files.get(wanted) or self.files.get(f"{wanted}.gz")


class SeveralRanks(BadFile):
    """Raised when a path holds one capture for each chip (rank) of a run. `loose_logs` are outside all rank folders."""

    ranks: dict[str, Folder]
    loose_logs: list[File]
    missing: list[str]  # ranks that have no folder, although a higher rank has one


def holds_capture(folder: Path) -> bool:
    """Return whether this folder itself holds a capture. Captures in deeper folders do not count."""
    return any(_kind_of(file.name) not in (None, *_AUXILIARY) for file in _folder_files(folder, [], deep=False))


def locate(path: Path) -> Folder:
    """Find the capture at a path, which may be a folder, a file, an archive, or "-" for a log on standard input."""
    if path == STANDARD_INPUT:
        piped = File("standard input", 0, lambda: nullcontext(sys.stdin.buffer), tuple)
        return Folder(piped.name, {"log": [piped]}, {}, named="log")
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    problems: list[str] = []
    if path.is_file() and is_archive(path):
        try:
            return _choose(path.name, {file.name: file for file in _archive_files(path, problems)}, problems)
        except READ_ERRORS as error:
            raise BadFile(f"{path.name} is cut off or cannot be read: {error}") from None
    in_subfolder = _SUBFOLDER.fullmatch((path if path.is_dir() else path.parent).absolute().name)
    inner = Path(os.path.abspath(path if path.is_dir() else path.parent))  # noqa: PTH100 (a link keeps its place)
    root = inner.parent if in_subfolder else inner.resolve()
    near = {file.name: file for file in _folder_files(root, problems, deep=False)}
    if in_subfolder:  # ignore files of the same kind in sibling subfolders
        rivals = {name for name in near if "/" in name and not name.startswith(f"{inner.name}/")}
        kinds = {_kind_of(name) for name in near if name.startswith(f"{inner.name}/")}
        near = {name: file for name, file in near.items() if name not in rivals or _kind_of(name) not in kinds}
    if path.is_dir():
        deep = not in_subfolder and all(_kind_of(name) in (None, *_AUXILIARY) for name in near)
        files = {file.name: file for file in _folder_files(root, problems, deep=True)} if deep else near
        return _choose(str(root), files, problems)
    return _around(
        _disk_file(path.absolute(), f"{inner.name}/{path.name}" if in_subfolder else path.name),
        str(root),
        near,
        problems,
    )


def _around(chosen: File, where: str, near: dict[str, File], problems: list[str]) -> Folder:
    """Return the capture that contains the file `chosen`. That file replaces any other file of its kind."""
    is_payloads = bool(re.search(r"\.bin(\.|$)", PurePosixPath(chosen.name).name.lower()))
    derived = PurePosixPath(chosen.name).name == "perfetto_trace.json"  # it only repeats what a saved run holds
    kind = _kind_of(chosen.name) or (None if is_payloads or derived else _kind_by_content(chosen))
    folder = _choose(where, near, problems, must_find=kind in (None, "names", "golden"))
    if kind == "log" and not set(folder.kinds) - _AUXILIARY:
        folder.name = chosen.name
    if kind:
        if kind == "timing" and chosen.name != "chip_swimlane_records.json":
            folder.kinds.pop("own", None)  # otherwise the saved events would be used instead of this timing
        folder.kinds[kind], folder.named = [chosen], kind
    folder.payloads = chosen if is_payloads else None
    return folder


def _choose(where: str, files: dict[str, File], problems: list[str], must_find: bool = True) -> Folder:
    """Return the single capture among these files. Raise SeveralRanks or BadFile if there are several."""
    roots: dict[PurePosixPath, dict[str, list[File]]] = {}
    for name, file in sorted(files.items(), key=lambda item: (not item[0].endswith(".gz"), item[0])):
        if kind := _kind_of(name):
            folder = PurePosixPath(name).parent
            root = folder.parent if _SUBFOLDER.fullmatch(folder.name) else folder
            roots.setdefault(root, {}).setdefault(kind, []).append(file)
    captures = sorted(root for root, kinds in roots.items() if set(kinds) - _AUXILIARY)
    logs = [file for kinds in roots.values() for file in kinds.get("log", ())]
    if not captures and logs:
        return Folder(Path(where).name, {"log": logs}, files, list(dict.fromkeys(problems)))
    if not captures and must_find and "pmu" not in roots.get(PurePosixPath(), {}):
        wanted = "deps.json, args_dump/args_dump.json, chip_swimlane_records.json, scope_stats/scope_stats.jsonl or log"
        raise BadFile(" ".join([f"{where} holds no capture: there is no {wanted}.", *problems]))
    places = sorted({*captures, *_ranks_without_capture(captures, files)})
    if len(places) > 1 and places[0] != PurePosixPath():
        choices = listing([str(root) for root in captures], most=30)
        problem = f"{where} holds {count(len(captures), 'capture')}. Open one of them: {choices}."
        if not (names := _rank_names(places)):
            raise BadFile(problem)
        several = SeveralRanks(problem)
        several.ranks = {
            name: Folder(name, _kinds_of_rank(roots, root), files, list(dict.fromkeys(problems)))
            for root, name in names.items()
        }
        several.loose_logs = [log for log in logs if not _RANK.fullmatch(log.name)]
        numbers = {int(match[3]) for root in names if (match := _RANK.fullmatch(str(root)))}
        several.missing = [f"rank{number}" for number in range(max(numbers)) if number not in numbers]
        raise several
    root = captures[0] if captures else PurePosixPath()
    outer = {kind: found for kind, found in roots.get(PurePosixPath(), {}).items() if kind in ("golden", "log")}
    return Folder(root.name or Path(where).name, outer | roots.get(root, {}), files, list(dict.fromkeys(problems)))


def _rank_names(captures: list[PurePosixPath]) -> dict[PurePosixPath, str]:
    """Name each capture after its rank, in rank order. Return {} unless all are in sibling folders such as `rank0`."""
    matches = {root: _RANK.fullmatch(str(root)) for root in captures}
    found = {root: match for root, match in matches.items() if match}
    if len(found) < len(captures) or len({match[1] for match in found.values()}) > 1:
        return {}
    one_each = len({match[2] for match in found.values()}) == len(found)
    ordered = sorted(found, key=lambda root: int(found[root][3]))
    return {root: found[root][2] + ("" if one_each else found[root][4] or "") for root in ordered}


def _ranks_without_capture(captures: list[PurePosixPath], files: dict[str, File]) -> set[PurePosixPath]:
    """Return the rank folders that hold only a log or an args.bin, as a rank that crashed may leave."""
    taken = {match.group(1, 2) for root in captures if (match := _RANK.fullmatch(str(root)))}
    remains = (name for name in files if _kind_of(name) == "log" or ".bin" in PurePosixPath(name).suffixes)
    folders = {match.group(1, 2) for name in remains if (match := _RANK.fullmatch(name))}
    return {PurePosixPath(*folder) for folder in folders - taken if folder[0] in {parent for parent, _ in taken}}


def _kinds_of_rank(roots: dict[PurePosixPath, dict[str, list[File]]], root: PurePosixPath) -> dict[str, list[File]]:
    """Return one rank's files by kind. Its log may be anywhere in its folder, and its golden file also above it."""
    found: dict[str, list[File]] = {}
    for folder in (*reversed(root.parents), *sorted(folder for folder in roots if root in folder.parents)):
        shared = _AUXILIARY if _RANK.fullmatch(str(folder)) else {"golden"}
        found |= {kind: files for kind, files in roots.get(folder, {}).items() if kind in shared}
    return found | roots.get(root, {})


def _kind_of(name: str) -> str | None:
    base = PurePosixPath(name).name.lower().removesuffix(".gz")
    return next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, base)), None)


def _kind_by_content(file: File) -> str:
    """Recognise a renamed JSON file by its keys. Any other file is taken to be a log."""
    with file.unpacked() as stream:
        is_json = stream.read1(1 << 12).lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{")
    text = file.text() if is_json else b""
    return next((kind for kind, keys in _KEYS.items() if re.search(keys, text)), "log")


def is_archive(path: Path) -> bool:
    """Return whether the file name is that of a zip or tar archive."""
    return bool(re.search(r"\.(zip|tar|tgz|tar\.(gz|bz2|xz))$", path.name, re.IGNORECASE))


def _folder_files(root: Path, problems: list[str], deep: bool) -> Iterator[File]:
    seen, visited = 0, set[Path]()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        relative, real = Path(folder).relative_to(root), Path(folder).resolve()
        if real in visited:  # reached again through a link
            subfolders.clear()
            continue
        visited.add(real)
        if (seen := seen + len(names) + len(subfolders)) > MAX_ENTRIES:
            raise BadFile(f"{root} holds more than {MAX_ENTRIES:,} files. Open the capture's own folder.")
        subfolders[:] = [
            name
            for name in sorted(subfolders)
            if not name.startswith((".", "__"))
            and len(relative.parts) < MAX_DEPTH
            and (deep or _SUBFOLDER.fullmatch(name))
        ]
        for name in names:
            path = Path(folder, name)
            if path.is_symlink() and ".bin" in name and not any(map(path.resolve().is_relative_to, (root, real))):
                problems.append(f"{relative / name} is a link that points outside the folder, so it is not read.")
            elif path.is_file():
                yield _disk_file(path, (relative / name).as_posix())


def _disk_file(path: Path, name: str) -> File:
    return File(name, path.stat().st_size, lambda: path.open("rb"), partial(_stamp, path))


def _stamp(path: Path) -> object:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _archive_files(path: Path, problems: list[str]) -> Iterator[File]:
    path, total = path.resolve(), 0
    for number, (name, size, is_link, member) in enumerate(_members(path, problems)):
        if number >= MAX_ENTRIES or (total := total + size) > MAX_ARCHIVE_BYTES:
            raise BadFile(f"{path.name} holds more than {MAX_ENTRIES:,} files or {MAX_ARCHIVE_BYTES >> 30} GiB.")
        inside = PurePosixPath(name.replace("\\", "/"))
        if is_link or inside.is_absolute() or ".." in inside.parts or re.match(r"[A-Za-z]:", name):
            problems.append(f"{path.name}: member {name!r} is a link or points outside the folder, so it is not read.")
        elif not any(part.startswith((".", "__MACOSX")) for part in inside.parts):
            yield File(str(inside), size, partial(_open_member, path, member), partial(_stamp, path), in_archive=True)


def _members(path: Path, problems: list[str]) -> Iterator[tuple[str, int, bool, zipfile.ZipInfo | tarfile.TarInfo]]:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            yield from (
                (info.filename, info.file_size, False, info) for info in archive.infolist() if not info.is_dir()
            )
        return
    with tarfile.open(path) as tar:
        try:
            yield from ((info.name, info.size, not info.isfile(), info) for info in tar if not info.isdir())
        except (EOFError, tarfile.ReadError) as error:
            problems.append(f"{path.name} is cut off ({error}); only its first members are read.")
    opener = _UNPACKERS.get(path.suffix.lower())
    with suppress(EOFError), opener(path) if opener else io.BytesIO() as stream:  # the checksum is at the very end
        while stream.read(1 << 20):
            pass


@contextmanager
def _open_member(path: Path, member: zipfile.ZipInfo | tarfile.TarInfo) -> Iterator[IO[bytes]]:
    if isinstance(member, zipfile.ZipInfo):
        with zipfile.ZipFile(path) as archive, archive.open(member) as stream:
            yield stream
    else:
        with tarfile.open(path) as tar:
            extracted = tar.extractfile(member)
            assert extracted is not None
            yield extracted
