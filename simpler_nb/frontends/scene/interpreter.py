"""Asks the worker, which runs under the user's Python. It is kept for the next scene, since torch is slow to import."""

import json
import os
import shutil
import sys
import threading
from collections.abc import Generator
from pathlib import Path

import msgspec

from simpler_nb.backends.native.child import Child, format_status
from simpler_nb.frontends.scene.description import Arguments, Complaint, Description, Exited, Judgement, Selection
from simpler_nb.model.errors import SceneError
from simpler_nb.support.text import byte_size

Answer = Description | Arguments | Judgement

_BOOTSTRAP = """
import importlib, importlib.util, os, sys
folder = sys.argv[1]
sys.path[:] = [each for each in sys.path if each]
spec = importlib.util.spec_from_file_location("simpler_nb_worker", os.path.join(folder, "__init__.py"))
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
importlib.import_module(spec.name + ".server").serve(int(sys.argv[2]), int(sys.argv[3]))
"""
_DECODER = msgspec.json.Decoder(Answer | Complaint | Exited)
_idle: dict[tuple[str, str], Child] = {}  # by interpreter and PYTHONPATH
_lock = threading.Lock()


class WorkerDied(SceneError):
    """The process that ran the test ended without an answer."""


def find_python(python: str | os.PathLike[str] | None) -> str:
    wanted = os.fspath(python or os.environ.get("SIMPLER_PYTHON") or sys.executable)
    if not (found := shutil.which(Path(wanted).expanduser())):
        raise SceneError(
            f"There is no Python at {wanted}: name the one that runs your tests, with python=, --python or "
            "SIMPLER_PYTHON."
        )
    return str(Path(found).absolute())


def ask(
    verb: str, selection: Selection, place: Path, log: Path | None = None, **options: object
) -> Generator[Answer, None, None]:
    """Yields the answers as they come. Leaving early stops the worker.

    `place` is the file through which tensors travel, or the folder for a capture.
    """
    import psutil

    key = (selection.python, os.environ.get("PYTHONPATH", ""))
    memory = psutil.virtual_memory().available // 2
    request: dict[str, object] = {
        "verb": verb,
        "place": str(place),
        "log": log and str(log),
        "memory": memory,
        "cwd": str(Path.cwd()),
        "options": options,
    }
    try:
        line = json.dumps(request | msgspec.structs.asdict(selection) | {"environment": dict(os.environ)}).encode()
    except TypeError as error:
        raise SceneError(f"params can hold only numbers, text, lists and dicts ({error}).") from None
    with _lock:
        child = _idle.pop(key, None)
    if child is None or not child.usable:
        child = Child([selection.python, "-c", _BOOTSTRAP, str(Path(__file__).with_name("worker"))])
    complaint, exited = None, None
    try:
        child.send(line + b"\n")
        while exited is None and (lines := child.receive()):
            for answer in _DECODER.decode_lines(lines):
                if isinstance(answer, Complaint):
                    complaint = answer
                elif isinstance(answer, Exited):
                    exited = answer
                else:
                    yield answer
        output = child.new_output().strip()
        fate = format_status(exited.status) if exited else child.fate()
    finally:
        if exited is None:
            child.end()
        else:
            with _lock:
                _idle[key] = child
    if complaint:
        raise SceneError(complaint.reason)
    if exited and exited.too_large:
        raise SceneError(
            f"This case needs more than {byte_size(memory)}, half of the free memory: choose a smaller one, or "
            "shrink it with params=."
        )
    if exited is None:
        raise SceneError(f"{selection.python} {fate}{_last_words(output)}: name the Python that runs your tests.")
    if exited.status:
        raise WorkerDied(f"The process that ran {Path(selection.path).name} {fate}{_last_words(output)}.")


def _last_words(output: str) -> str:
    return f" ({output.splitlines()[-1][:200]})" if output else ""
