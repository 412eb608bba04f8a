"""Puts Pyodide in a folder, with every package that the lessons need, so that the site asks no other host for anything.

Packages in pure Python are copied from this environment. Their versions then match those of the JupyterLab extensions,
which are copied from here too.
"""

import hashlib
import json
import shutil
import zipfile
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import simpler_nb
from simpler_nb.publishing.live import downloads

KERNEL_PACKAGES = (
    "micropip",
    "piplite",
    "ipykernel",
    "comm",
    "pyodide-kernel",
    "jedi",
    "ipython",
)  # loaded at its start
CORE_FILES = ("pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "python_stdlib.zip")
LOCK_FILE = "pyodide-lock.json"  # lists the packages, and the modules whose import loads each
_DOWNLOADED = {"numpy": "numpy>=2.0", "msgspec": "msgspec>=0.19", "micropip": "micropip>=0.11"}
# These serve a Jupyter server or start processes. ml_dtypes is built for browsers only in Pyodide's full distribution.
_NOT_IN_A_BROWSER = {"jupyterlab", "jupyterlab-widgets", "widgetsnbextension", "nbformat", "latex2mathml", "psutil"}
_FROM_THE_DISTRIBUTION = "ml-dtypes"
_NOT_FOR_BROWSERS = (".pyc", ".so", ".pyd", ".pth", ".map", "direct_url.json")  # endings of installed files
_UNUSED_FOLDERS = ("/tests/", "/typeshed/stubs/", "/django-stubs/")  # 5 MB of numpy and jedi
Lock = dict[str, dict[str, Any]]  # the lock file's entries, by package


def kernel_extension() -> Path:
    """Return the folder of JupyterLite's Pyodide kernel."""
    return lab_extension("@jupyterlite/pyodide-kernel-extension")


def lab_extension(name: str) -> Path:
    """Return the folder of a JupyterLab extension that is installed here."""
    from jupyter_core.paths import jupyter_path

    for folder in jupyter_path("labextensions"):
        if (found := Path(folder, name)).is_dir():
            return found
    raise FileNotFoundError(f"The JupyterLab extension {name} is not installed. Install simpler-nb[live] again.")


def write_pyodide(folder: Path, distribution: Path | None) -> Lock:
    """Write Pyodide and its packages. `distribution` is Pyodide's full distribution, if the user has it."""
    from jupyterlite_pyodide_kernel.constants import PYODIDE_VERSION

    source = distribution or downloads.npm_package("pyodide", PYODIDE_VERSION)
    lock = json.loads((source / LOCK_FILE).read_text("utf-8"))
    packages: Lock = {name: each for name, each in lock["packages"].items() if (source / each["file_name"]).is_file()}
    folder.mkdir(parents=True)
    for name in (*CORE_FILES, *(each["file_name"] for each in packages.values())):
        shutil.copyfile(source / name, folder / name)

    python, abi = lock["info"]["python"], lock["info"]["abi_version"]
    wheels = [
        downloads.browser_wheel(wanted, python, abi) for name, wanted in _DOWNLOADED.items() if name not in packages
    ]
    wheels += [path for path in kernel_extension().glob("static/pypi/*.whl") if _name_of(path) in KERNEL_PACKAGES]
    packages |= {_name_of(wheel): _entry(_slimmed(wheel, folder), []) for wheel in wheels}
    names = ["simpler-nb", "ipython", "jedi", "comm"]
    for name in names:
        needed = [each for each in _requirements(name, python) if each != _FROM_THE_DISTRIBUTION or each in packages]
        packages[name] = _entry(_repacked(name, folder), needed)
        names += [each for each in needed if each not in (*names, *_DOWNLOADED, _FROM_THE_DISTRIBUTION)]
    (folder / LOCK_FILE).write_text(json.dumps(lock | {"packages": packages}), "utf-8")
    return packages


def files_needed(packages: Lock) -> list[str]:
    """List the files that a lesson loads."""
    names = [*KERNEL_PACKAGES, "simpler-nb"]
    for name in names:
        names += [each for each in map(canonicalize_name, packages[name]["depends"]) if each not in names]
    return [*CORE_FILES, LOCK_FILE, *(packages[name]["file_name"] for name in names)]


def _requirements(name: str, python: str) -> Iterator[str]:
    """Yield the packages that an installed package needs in a browser."""
    in_a_browser = {
        "sys_platform": "emscripten",
        "platform_system": "Emscripten",
        "python_full_version": python,
        "python_version": python.rpartition(".")[0],
        "extra": "",
    }
    for requirement in map(Requirement, metadata.requires(name) or ()):
        needed = canonicalize_name(requirement.name)
        if needed not in _NOT_IN_A_BROWSER and (not requirement.marker or requirement.marker.evaluate(in_a_browser)):
            yield needed


def _repacked(name: str, folder: Path) -> Path:
    """Make a wheel from an installed package's Python code and data, without any code that was compiled for here."""
    distribution = metadata.distribution(name)
    files = {str(file): Path(str(file.locate())) for file in distribution.files or () if ".." not in file.parts}
    if name == "simpler-nb":  # an editable install lists no code
        package = Path(simpler_nb.__file__).parent
        files = {member: path for member, path in files.items() if member.endswith(("/METADATA", "/WHEEL"))}
        files |= {path.relative_to(package.parent).as_posix(): path for path in package.rglob("*") if path.is_file()}
    wheel = folder / f"{name.replace('-', '_')}-{distribution.version}-py3-none-any.whl"
    members = ((member, path.read_bytes()) for member, path in sorted(files.items()) if path.is_file())
    return _write_wheel(wheel, members, _NOT_FOR_BROWSERS)


def _slimmed(wheel: Path, folder: Path) -> Path:
    """Copy a wheel that is built for browsers, without the parts that no lesson needs."""
    with zipfile.ZipFile(wheel) as archive:
        return _write_wheel(folder / wheel.name, ((member, archive.read(member)) for member in archive.namelist()), ())


def _write_wheel(wheel: Path, members: Iterable[tuple[str, bytes]], endings_left_out: tuple[str, ...]) -> Path:
    with zipfile.ZipFile(wheel, "w") as archive:
        for member, content in members:
            if not member.endswith(endings_left_out) and not any(part in member for part in _UNUSED_FOLDERS):
                archive.writestr(zipfile.ZipInfo(member), content, zipfile.ZIP_DEFLATED)
    return wheel


def _entry(wheel: Path, depends: list[str]) -> dict[str, Any]:
    with zipfile.ZipFile(wheel) as archive:
        tops = {member.partition("/")[0].removesuffix(".py") for member in archive.namelist()}
    return {
        "name": _name_of(wheel),
        "version": wheel.name.split("-")[1],
        "file_name": wheel.name,
        "install_dir": "site",
        "package_type": "package",
        "sha256": hashlib.sha256(wheel.read_bytes()).hexdigest(),
        "imports": sorted(top for top in tops if top.isidentifier()),
        "depends": depends,
    }


def _name_of(wheel: Path) -> str:
    return canonicalize_name(wheel.name.partition("-")[0])
