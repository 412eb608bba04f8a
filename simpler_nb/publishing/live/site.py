"""Writes a live site: a landing page, and JupyterLite in the folder `lite`. Every address in it is relative."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote

import nbformat

import simpler_nb.frontends.notebook
from simpler_nb.publishing.lesson_page import relinked
from simpler_nb.publishing.live import downloads, landing, python
from simpler_nb.publishing.live.notebooks import UPLOAD, upload_notebook
from simpler_nb.publishing.offline_site import Complain, Notebooks, complete_index, remove_pages
from simpler_nb.publishing.prose import Prose

_LITE, _PYODIDE = "lite", "static/pyodide"
_OURS = "simplerNbLive"  # a setting that marks a folder as made here, and turns on our extension's commands
_VIZ = ("@viz-js/viz", "3.31.0")  # Graphviz as WebAssembly
_EXTENSIONS = ("@jupyter-widgets/jupyterlab-manager", "anywidget")
_LAB_SETTINGS = {
    "@jupyterlab/docmanager-extension:plugin": {"autosaveInterval": 2},  # seconds; so that edits survive a reload
    "@jupyterlab/notebook-extension:panel": {
        "toolbar": [{"name": "reset-lesson", "command": "simpler-nb:reset-lesson", "rank": 45}]
    },
}


def check_can_build(folder: Path, distribution: Path | None) -> None:
    """Raise an error that says what to do, if a live site cannot be written to this folder."""
    if not all(map(find_spec, ("jupyterlite_core", "jupyterlite_pyodide_kernel", "pip"))):
        raise ValueError("A live site needs JupyterLite. Install simpler-nb[live], or use `python3 launch.py`.")
    if not shutil.which("npm"):
        raise ValueError("A live site needs npm, which downloads Pyodide and Graphviz. Install Node.js.")
    if distribution and not all((distribution / name).is_file() for name in (python.LOCK_FILE, *python.CORE_FILES)):
        raise ValueError(f"{distribution} is not Pyodide. Give the unpacked folder that holds {python.LOCK_FILE}.")
    settings = folder / _LITE / "jupyter-lite.json"
    if (folder / _LITE).exists() and not (settings.is_file() and _OURS in settings.read_text("utf-8")):
        raise ValueError(f"{folder / _LITE} was not made by simpler-nb, and would be replaced. Choose another folder.")


def write_live_site(folder: Path, notebooks: Notebooks, distribution: Path | None, complain: Complain) -> None:
    """Write the site. An earlier site in the folder is replaced only when the new one is complete."""
    index_path, index = complete_index(notebooks)
    others = [path for path in notebooks if path != index_path]
    addresses = {path.stem: address_of(path.name) for path in (*others, index_path)}
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".building-", dir=folder) as name:
        scratch = Path(name).resolve()
        _write_contents(scratch / "files", {**notebooks, index_path: index}, complain)
        _build_jupyterlite(scratch)
        pyodide = scratch / _LITE / _PYODIDE
        packages = python.write_pyodide(pyodide, distribution)
        shutil.copyfile(downloads.npm_package(*_VIZ) / "dist/viz.js", pyodide / "viz.js")
        (pyodide / "loader.js").write_bytes((files(__package__) / "static/loader.js").read_bytes())

        prose = Prose(index_path.parent, partial(complain, index_path))
        texts = (cell for cell in index.cells if cell.cell_type == "markdown")
        index_html = "".join(prose.html(relinked(cell.source, addresses), cell.get("attachments")) for cell in texts)
        to_load = [f"{_LITE}/{_PYODIDE}/{quote(file)}" for file in (*python.files_needed(packages), "viz.js")]
        page = landing.landing_page(next(iter(addresses.values())), address_of(UPLOAD), index_html, to_load)

        remove_pages(folder)
        if (folder / _LITE).exists():
            (folder / _LITE).rename(scratch / "earlier")
        (scratch / _LITE).rename(folder / _LITE)
        (folder / "index.html").write_text(page, "utf-8")


def address_of(notebook: str) -> str:
    """Return the address that opens a notebook.

    Each has its own workspace. Otherwise a second tab would reopen the first tab's notebook, and both would save it.
    """
    workspace = re.sub(r"[^A-Za-z0-9]", "-", Path(notebook).stem)
    return f"{_LITE}/lab/index.html?workspace={workspace}&path={quote(notebook)}"


def _write_contents(folder: Path, notebooks: Notebooks, complain: Complain) -> None:
    """Write the files that a visitor sees: the notebooks, with their images inside them."""
    folder.mkdir()
    nbformat.write(upload_notebook(), folder / UPLOAD)
    for path, notebook in notebooks.items():
        prose = Prose(path.parent, partial(complain, path))
        for cell in notebook.cells:
            if cell.cell_type == "markdown":
                cell.source = prose.markdown_with_images(cell.source)
        nbformat.write(notebook, folder / path.name)


def _build_jupyterlite(scratch: Path) -> None:
    ours = Path(simpler_nb.frontends.notebook.__file__).with_name("extension")
    extensions = [ours, python.kernel_extension(), *map(python.lab_extension, _EXTENSIONS)]
    build = {
        "apps": ["lab"],
        "contents": ["files"],
        "output_dir": _LITE,
        "federated_extensions": [str(folder) for folder in extensions],
        "ignore_sys_prefix": ["federated_extensions"],
        "no_sourcemaps": True,
        "no_unused_shared_packages": True,
    }
    kernel = {
        "pyodideUrl": f"./{_PYODIDE}/loader.js",
        "disablePyPIFallback": True,
        "loadPyodideOptions": {"packages": python.KERNEL_PACKAGES},
    }
    page = {
        _OURS: True,
        "appName": "simpler_nb",
        "exposeAppInBrowser": True,
        "litePluginSettings": {"@jupyterlite/pyodide-kernel-extension:kernel": kernel},
    }
    for name, content in (
        ("jupyter_lite_config.json", {"LiteBuildConfig": build}),
        ("jupyter-lite.json", {"jupyter-lite-schema-version": 0, "jupyter-config-data": page}),
        ("overrides.json", _LAB_SETTINGS),
    ):
        (scratch / name).write_text(json.dumps(content), "utf-8")
    command = [sys.executable, "-m", "jupyterlite_core", "build"]
    done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, check=False)
    if done.returncode:
        raise OSError(f"JupyterLite could not be built.\n{done.stderr.strip() or done.stdout.strip()}")
