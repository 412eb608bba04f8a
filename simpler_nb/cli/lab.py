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

from simpler_nb.cli import scenes
from simpler_nb.formats.locate import SeveralRanks, locate
from simpler_nb.publishing.lessons import lessons, tagged

TEMPLATE = "debug-my-capture.ipynb"
FIRST_LESSON = "01-tour.ipynb"


def run(options: Namespace) -> int:
    """Copy the lessons, and start JupyterLab on the first one or on a notebook for the given path."""
    of_scene = options.path is not None and scenes.is_scene(options.path)
    if options.path and not of_scene:
        with suppress(SeveralRanks):
            locate(options.path)  # so that a wrong path is reported here, not in the browser
    if options.golden and not options.path:
        raise ValueError("--golden needs the PATH of the run or the scene to compare.")
    if options.golden and not options.golden.exists():
        raise FileNotFoundError(f"There is no file or folder {options.golden}.")
    golden = options.golden.resolve() if options.golden else None
    call = scenes.call_for(options) if of_scene else None
    folder = options.dir.resolve()
    copy_lessons(folder)
    if call:
        notebook = scenes.notebook_for(call, options.path.resolve().stem, folder, golden)
    else:
        notebook = notebook_for(options.path.resolve(), folder, golden) if options.path else folder / FIRST_LESSON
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


def notebook_for(capture: Path, folder: Path, golden: Path | None = None) -> Path:
    """Make a notebook that opens this capture. If there is one already, keep it, with the user's edits."""
    import nbformat

    name = re.sub(r"[^\w-]+", "_", capture.name)[:40]
    given = bytes(capture) + bytes(golden or b"")
    path = folder / f"debug-{name}-{hashlib.sha256(given).hexdigest()[:6]}.ipynb"
    if not path.exists():
        notebook = nbformat.read(next(lesson for lesson in lessons() if lesson.name == TEMPLATE), 4)
        (cell,) = tagged(notebook, "parameters")
        cell.source = re.sub(r"(?m)^PATH = None", lambda _: f"PATH = {str(capture)!r}", cell.source)
        cell.source = re.sub(r"(?m)^GOLDEN = None", lambda _: f"GOLDEN = {golden and str(golden)!r}", cell.source)
        cell.source = f"{scenes.change_folder()}\n{cell.source}"
        nbformat.write(notebook, path)
    return path
