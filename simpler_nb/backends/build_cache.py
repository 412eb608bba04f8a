"""Runs compilers, and caches their output under a hash of the command, the compiler, the source and its headers."""

import errno
import hashlib
import os
import platform
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.backends.sources import Sources

MOST_BYTES = 2 << 30
_MEMORY_PER_COMPILER = 1 << 30
_INCLUDE_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH")
_OTHER_VARIABLES = ("LIBRARY_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX")
_NO_ROOM = {
    "No space left on device": errno.ENOSPC,
    "Disk quota exceeded": errno.EDQUOT,
    "File too large": errno.EFBIG,
    "File size limit exceeded": errno.EFBIG,
}


class Compilation(Struct, frozen=True):
    """A command that compiles and links one source file.

    The headers that it includes are part of the cache key only if `lists_headers` is true.
    """

    compiler: tuple[str, ...]
    arguments: tuple[str, ...]
    source: str
    lists_headers: bool = True


class Product(Struct, frozen=True):
    """The result of a compilation. `path` is the file in the cache, or None if the compiler failed with `output`."""

    path: Path | None
    sources: Sources
    output: str = ""


def cache_folder() -> Path:
    """Return the folder of the build cache."""
    return platformdirs.user_cache_path("simpler_nb").absolute() / "builds"


class BuildCache:
    """The cache of compiled files on disk.

    Make a new instance for each build, because an instance asks each compiler for its version only once.
    """

    def __init__(self) -> None:
        self.folder = cache_folder()
        self._versions: dict[tuple[str, ...], bytes] = {}
        self._running: set[subprocess.Popen[bytes]] = set()

    def find(self, job: Compilation) -> Product | None:
        """Return the cached result of this compilation, or None if there is none or an input has changed."""
        inputs = self._path(job, Sources()).with_suffix(".inputs")
        with suppress(OSError):
            sources = _sources_of(job, os.fsdecode(inputs.read_bytes()).split("\0"))
            if (path := self._path(job, sources)).exists():
                _mark_as_used(inputs, path)
                return Product(path, sources)
        return None

    def folder_of(self, files: Mapping[str, str]) -> Path:
        """Write these files, given as name and text, into a folder in the cache, and return that folder."""
        folder = self.folder / hashlib.sha256(repr(files).encode()).hexdigest()[:32]
        if not folder.exists():
            with self._scratch() as scratch:
                for name, text in files.items():
                    (scratch / "draft" / name).parent.mkdir(parents=True, exist_ok=True)
                    (scratch / "draft" / name).write_text(text, "utf-8")
                with suppress(OSError):  # another process was faster
                    (scratch / "draft").rename(folder)
        _mark_as_used(folder)
        return folder

    def compile(self, job: Compilation) -> Product:
        """Run the compiler, and store its output. Raise OSError if the cache cannot be written."""
        self._version_of(job)
        with self._scratch() as scratch:
            output, rule, began = scratch / "product", scratch / "rule", scratch.stat().st_mtime_ns
            listing = ["-MD", "-MT", "product", "-MF", str(rule)] if job.lists_headers else []
            status, log = self._run([*job.compiler, job.source, *job.arguments, *listing, "-o", str(output)], scratch)
            if status and (reason := next((words for words in _NO_ROOM if words in log), None)):
                raise OSError(_NO_ROOM[reason], reason)
            inputs = _inputs_in(rule) if rule.exists() else [job.source]
            sources = _sources_of(job, inputs)
            if edited := [each for each in inputs if Path(each).exists() and Path(each).stat().st_ctime_ns > began]:
                sources = replace(sources, digests={**sources.digests, edited[0]: b"edited at %d" % began})
            if status or not output.exists():
                return Product(None, sources, log)
            rule.write_bytes(os.fsencode("\0".join(inputs)))
            output.replace(path := self._path(job, sources))
            rule.replace(self._path(job, Sources()).with_suffix(".inputs"))
        self._prune()
        return Product(path, sources)

    def compile_all(self, jobs: Sequence[Compilation]) -> Generator[tuple[Compilation, Product], None, None]:
        """Compile in parallel, and yield each result when it is ready. Closing the iterator stops the compilers."""
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        pool = ThreadPoolExecutor(max(min(len(os.sched_getaffinity(0)), memory // _MEMORY_PER_COMPILER), 1))
        futures = {pool.submit(self.compile, job): job for job in jobs}
        try:
            yield from ((futures[future], future.result()) for future in as_completed(futures))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            while not all(future.done() for future in futures):
                for process in self._running.copy():
                    kill_group(process)
                time.sleep(0.01)

    def _run(self, command: list[str], scratch: Path) -> tuple[int, str]:
        environment, pipe = os.environ | {"LC_ALL": "C", "TMPDIR": str(scratch)}, subprocess.PIPE
        with subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=pipe,
            stderr=subprocess.STDOUT,
            env=environment,
            start_new_session=True,
        ) as process:
            self._running.add(process)
            try:
                log = process.communicate()[0].decode(errors="replace")
            finally:
                self._running.discard(process)
                kill_group(process)
        return process.returncode, log

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        """Provide a temporary folder inside the cache. Write errors are raised again with the cache's path."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
                yield Path(scratch)
        except OSError as error:
            advice = "Free some disk space, fix the folder's permissions, or set XDG_CACHE_HOME to another folder."
            raise OSError(f"The build cache {self.folder} cannot be written: {error.strerror}. {advice}") from None

    def _version_of(self, job: Compilation) -> bytes:
        """Identify the compiler. Raises OSError if it cannot be run."""
        if job.compiler not in self._versions:
            done = subprocess.run([*job.compiler, "--version"], stdin=subprocess.DEVNULL, capture_output=True)
            self._versions[job.compiler] = done.stdout
        return self._versions[job.compiler]

    def _path(self, job: Compilation, sources: Sources) -> Path:
        variables = [platform.machine(), *map(os.environ.get, _OTHER_VARIABLES)]
        parts = job, self._version_of(job), variables, _include_folders(job), sources.digests, sorted(sources.nearby)
        return self.folder / hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]

    def _prune(self) -> None:
        """Delete the least recently used files over the size limit, and folders that are more than a day old."""
        with suppress(OSError):
            kept = 0
            for stat, path in sorted(((p.stat(), p) for p in self.folder.iterdir()), key=lambda e: -e[0].st_mtime):
                kept += stat.st_size
                if path.is_dir() and time.time() - stat.st_mtime > 24 * 3600:
                    shutil.rmtree(path)
                elif kept > MOST_BYTES and path.is_file():
                    path.unlink()


def kill_group(process: "subprocess.Popen[bytes]") -> None:
    """Kill a process together with its process group, and wait for it to exit."""
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _mark_as_used(*paths: Path) -> None:
    with suppress(OSError):  # a read-only cache still serves what it has
        for path in paths:
            os.utime(path)


def _inputs_in(rule: Path) -> list[str]:
    """Read the files that a Makefile rule depends on."""
    text = os.fsdecode(rule.read_bytes()).replace("\\\n", " ").removeprefix("product:")
    words = (re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in re.findall(r"(?:\\ |\S)+", text))
    return [str(Path(word).absolute()) for word in words]


def _include_folders(job: Compilation) -> list[str]:
    flags = [flag.removeprefix("-I") for flag in (*job.compiler, *job.arguments) if flag.startswith("-I")]
    lists = [os.environ[name].split(os.pathsep) for name in _INCLUDE_VARIABLES if os.environ.get(name)]
    return [str(Path(folder).absolute()) for folders in (flags, *lists) for folder in folders]


def _sources_of(job: Compilation, inputs: list[str]) -> Sources:
    """Record the files that a compilation read, and the folders in which the compiler looks for headers."""
    folders = {*_include_folders(job), *map(os.path.dirname, inputs)}
    return Sources.of([*inputs, *filter(None, map(shutil.which, job.compiler))], folders)
