"""Opens JupyterLab on the user's own copy of the lessons."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import simpler_nb
from simpler_nb.cli import scenes
from simpler_nb.formats.locate import SeveralRanks, locate

TEMPLATE = "debug-my-capture.ipynb"
FIRST_LESSON = "01-tour.ipynb"
OWN_FOLDER = Path("simpler-nb-lessons")


def lessons() -> list[Path]:
    """List the lessons that come with the package. A wheel has them inside it, and a checkout has them next to it."""
    package = Path(simpler_nb.__file__).parent
    return sorted((package / "notebooks").glob("*.ipynb")) or sorted((package.parent / "notebooks").glob("*.ipynb"))


def run(options: Namespace) -> int:
    """Copy the lessons, and start JupyterLab on the first one or on a notebook for the given path."""
    of_scene = options.path is not None and scenes.is_scene(options.path)
    if options.path and not of_scene:
        with suppress(SeveralRanks):
            locate(options.path)  # so that a wrong path is reported here, not in the browser
    call = scenes.call_for(options) if of_scene else None
    folder = options.dir.resolve()
    copy_lessons(folder)
    if call:
        notebook = scenes.notebook_for(call, options.path.resolve().stem, folder)
    else:
        notebook = notebook_for(options.path.resolve(), folder) if options.path else folder / FIRST_LESSON
    command = [sys.executable, "-m", "jupyterlab", str(notebook), f"--ServerApp.root_dir={folder}"]
    command += (
        [] if any(word.startswith(("--ip", "--ServerApp.ip")) for word in options.jupyter) else ["--ip=127.0.0.1"]
    )
    command += ["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command += [f"--LabApp.default_url=/lab/tree/{quote(notebook.name)}", *options.jupyter]
    print(f"Your notebooks are in {folder}", flush=True)
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    if os.name == "posix":
        os.execv(sys.executable, command)
    return subprocess.run(command, check=False).returncode


def copy_lessons(folder: Path) -> None:
    """Copy the lessons that the folder lacks. A notebook that is already there is never overwritten."""
    folder.mkdir(parents=True, exist_ok=True)
    for lesson in lessons():
        if not (folder / lesson.name).exists():
            shutil.copyfile(lesson, folder / lesson.name)


def is_on_a_capture(notebook: Path) -> bool:
    """Whether `lab PATH` made this notebook. If so, it is not a lesson, and its data may be private."""
    return re.fullmatch(r"debug-.*-[0-9a-f]{6}", notebook.stem) is not None


def notebook_for(capture: Path, folder: Path) -> Path:
    """Make a notebook that opens this capture. If there is one already, keep it, with the user's edits."""
    import nbformat

    name = re.sub(r"[^\w-]+", "_", capture.name)[:40]
    path = folder / f"debug-{name}-{hashlib.sha256(bytes(capture)).hexdigest()[:6]}.ipynb"
    if not path.exists():
        notebook = nbformat.read(next(lesson for lesson in lessons() if lesson.name == TEMPLATE), 4)
        cell = next(cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
        cell.source = re.sub(r"(?m)^PATH =.*", lambda _: f"PATH = {str(capture)!r}", cell.source)
        nbformat.write(notebook, path)
    return path
