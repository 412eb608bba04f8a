"""Downloads the parts of a live site that are built for browsers. Each is then kept in the cache."""

import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import platformdirs


def npm_package(name: str, version: str) -> Path:
    """Return the folder that holds a package from npm."""

    def fetch(scratch: Path) -> Path:
        _run([shutil.which("npm") or "npm", "pack", "--silent", "--ignore-scripts", f"{name}@{version}"], scratch, name)
        with tarfile.open(next(scratch.glob("*.tgz"))) as archive:
            archive.extractall(scratch, filter="data")
        return scratch / "package"

    return _cached(f"{name.replace('/', '-')}-{version}", fetch)


def browser_wheel(requirement: str, python: str, abi: str) -> Path:
    """Return the wheel of a Python package, as built for this version of Python and of Pyodide's binary interface."""

    def fetch(scratch: Path) -> Path:
        target = ["--python-version", python, "--platform", f"pyemscripten_{abi}_wasm32", "--only-binary", ":all:"]
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", "wheel", *target]
        _run([*pip, requirement], scratch, requirement)
        return scratch / "wheel"

    return next(
        _cached(f"{requirement}-{python}-{abi}".replace(">=", "-from-").replace("==", "-"), fetch).glob("*.whl")
    )


def _cached(name: str, fetch: Callable[[Path], Path]) -> Path:
    folder = platformdirs.user_cache_path("simpler_nb") / "live" / name
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            fetched = fetch(Path(scratch))
            if not folder.is_dir():  # another export may have been quicker
                fetched.rename(folder)
    return folder


def _run(command: Sequence[str], folder: Path, what: str) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise OSError(f"{what} could not be downloaded. A live site needs the network once.\n{done.stderr.strip()}")
