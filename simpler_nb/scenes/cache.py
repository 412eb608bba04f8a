"""Runs compilers, side by side, and keeps what they make under the hash of all that went in, headers included."""

import contextlib
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Generator, Iterable, Mapping, Sequence
from pathlib import Path

import platformdirs
from msgspec import Struct

from simpler_nb.scenes.child import kill_group

MOST_BYTES = 2 << 30
_MEMORY_PER_COMPILER = 1 << 30
_POLL_SECONDS = 0.01


class Compilation(Struct, frozen=True):
    """One source, compiled and linked by one command."""

    compiler: str
    arguments: tuple[str, ...]
    source: str


class Rejected(Struct, frozen=True):
    output: str


def cache_folder() -> Path:
    return platformdirs.user_cache_path("simpler_nb").absolute() / "scenes"


class BuildCache:
    """Reads each file at most once, so make a new one for each build."""

    def __init__(self) -> None:
        self.folder = cache_folder()
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._digests: dict[str, bytes] = {}
        self._versions: dict[str, str] = {}

    def find(self, job: Compilation) -> Path | None:
        with contextlib.suppress(OSError):
            inputs = self._path(job, ".inputs")
            product = self._product(job, inputs.read_text().splitlines())
            os.utime(product)
            os.utime(inputs)
            return product
        return None

    def folder_of(self, files: Mapping[str, str]) -> Path:
        """A folder that holds these texts."""
        folder = self.folder / hashlib.sha256(repr(files).encode()).hexdigest()[:32]
        if not folder.exists():
            draft = Path(tempfile.mkdtemp(dir=self.folder))
            for name, text in files.items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).write_text(text)
            with contextlib.suppress(OSError):  # another process was faster
                draft.rename(folder)
        os.utime(folder)
        return folder

    def compile(self, jobs: Sequence[Compilation]) -> Generator[tuple[Compilation, Path | Rejected], None, None]:
        """In the order in which they finish. Leaving early stops the compilers."""
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        width = max(min(len(os.sched_getaffinity(0)), memory // _MEMORY_PER_COMPILER), 1)
        waiting, running = list(enumerate(jobs)), dict[subprocess.Popen[bytes], tuple[Compilation, Path]]()
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            try:
                while waiting or running:
                    while waiting and len(running) < width:
                        number, job = waiting.pop(0)
                        stem = Path(scratch, str(number))
                        running[_start(job, stem)] = job, stem
                    time.sleep(_POLL_SECONDS)
                    for process in [process for process in running if process.poll() is not None]:
                        job, stem = running.pop(process)
                        log = stem.with_suffix(".log").read_text(errors="replace")
                        yield job, Rejected(log) if process.returncode else self._keep(job, stem)
            finally:
                for process in running:
                    kill_group(process)

    def _keep(self, job: Compilation, stem: Path) -> Path:
        rule = stem.with_suffix(".d").read_text().replace("\\\n", " ").removeprefix("product:")
        inputs = [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in re.findall(r"(?:\\ |\S)+", rule)]
        product, began = self._product(job, inputs), stem.with_suffix(".began").stat().st_mtime_ns
        if any(Path(each).stat().st_ctime_ns > began for each in inputs):  # edited meanwhile: good for this once only
            product = product.with_name(f"{product.name}-{began}")
        stem.with_suffix(".d").write_text("\n".join(inputs))
        stem.replace(product)
        stem.with_suffix(".d").replace(self._path(job, ".inputs"))
        return product

    def _path(self, job: Compilation, suffix: str, contents: Iterable[bytes] = ()) -> Path:
        if job.compiler not in self._versions:
            version = subprocess.run([job.compiler, "--version"], capture_output=True, text=True, check=False).stdout
            self._versions[job.compiler] = version
        digest = hashlib.sha256(repr((job, self._versions[job.compiler])).encode() + b"".join(contents))
        return self.folder / f"{digest.hexdigest()[:32]}{suffix}"

    def _product(self, job: Compilation, inputs: list[str]) -> Path:
        for each in inputs:
            if each not in self._digests:
                self._digests[each] = hashlib.sha256(Path(each).read_bytes()).digest()
        return self._path(job, "", map(self._digests.__getitem__, inputs))

    def prune(self) -> None:
        """Drops what has gone unused longest, and what a killed build left behind."""
        with contextlib.suppress(OSError):
            kept = 0
            for stat, path in sorted(((p.stat(), p) for p in self.folder.iterdir()), key=lambda e: -e[0].st_mtime):
                kept += stat.st_size
                if path.is_dir() and time.time() - stat.st_mtime > 24 * 3600:
                    shutil.rmtree(path)
                elif kept > MOST_BYTES and path.is_file():
                    path.unlink()


def _start(job: Compilation, stem: Path) -> "subprocess.Popen[bytes]":
    command = [job.compiler, job.source, *job.arguments, "-MMD", "-MT", "product", "-MF", f"{stem}.d", "-o", str(stem)]
    stem.with_suffix(".began").touch()
    with stem.with_suffix(".log").open("w") as log:
        environment = os.environ | {"LC_ALL": "C", "TMPDIR": str(stem.parent)}
        return subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment, start_new_session=True
        )
