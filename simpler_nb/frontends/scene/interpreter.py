"""Sends requests to the worker, which runs under the user's Python. The worker is kept, because torch is slow to
import.
"""

import json
import os
import shutil
import sys
import threading
from collections.abc import Generator
from pathlib import Path

import msgspec

from simpler_nb.backends.native.child import Child, format_status
from simpler_nb.frontends.scene.description import (
    Arguments,
    CaseList,
    Checkout,
    Description,
    DispatchRequest,
    Exited,
    HostScene,
    Judgement,
    Rejection,
    ScriptComparison,
    ScriptEnd,
    Selection,
)
from simpler_nb.model.errors import SceneError
from simpler_nb.support.text import byte_size

Answer = (
    Description
    | Arguments
    | Judgement
    | Checkout
    | CaseList
    | HostScene
    | DispatchRequest
    | ScriptComparison
    | ScriptEnd
)

_BOOTSTRAP = """
import importlib, importlib.util, os, sys
folder = sys.argv[1]
sys.path[:] = [each for each in sys.path if each]
spec = importlib.util.spec_from_file_location("simpler_nb_worker", os.path.join(folder, "__init__.py"))
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
importlib.import_module(spec.name + ".server").serve(int(sys.argv[2]), int(sys.argv[3]))
"""
_DECODER = msgspec.json.Decoder(Answer | Rejection | Exited)
_idle: dict[tuple[str, str], Child] = {}  # by interpreter and PYTHONPATH
_lock = threading.Lock()


class WorkerDied(SceneError):
    """The process that ran the test ended without an answer."""


def find_python(python: str | os.PathLike[str] | None) -> str:
    """Return the full path of the Python that has upstream: the given one, or $SIMPLER_PYTHON, or else this one."""
    wanted = os.fspath(python or os.environ.get("SIMPLER_PYTHON") or sys.executable)
    if not (found := shutil.which(Path(wanted).expanduser())):
        raise SceneError(
            f"There is no Python at {wanted}. Name the one that runs your tests, with python=, --python or "
            "SIMPLER_PYTHON."
        )
    return str(Path(found).absolute())


def ask(
    python: str,
    verb: str,
    place: Path | None = None,
    selection: Selection | None = None,
    log: Path | None = None,
    **options: object,
) -> Generator[Answer, dict[str, object] | None, None]:
    """Send the worker a request, and yield its answers as they come. Closing the iterator early stops the worker.

    `place` is the file through which tensors are passed, or the folder that a run writes to. `selection` is the scene
    that the request is about, if any. The worker's output goes to `log`, if that is given. A reply to an answer is
    given with the generator's `send`.
    """
    import psutil

    key = (python, os.environ.get("PYTHONPATH", ""))
    memory = psutil.virtual_memory().available // 2
    request: dict[str, object] = {
        "verb": verb,
        "place": str(place),
        "log": log and str(log),
        "memory": memory,
        "cwd": str(Path.cwd()),
        "options": options,
        "selection": selection and msgspec.structs.asdict(selection),
        "environment": dict(os.environ),
    }
    try:
        line = json.dumps(request).encode()
    except TypeError as error:
        raise SceneError(f"params can hold only numbers, text, lists and dicts ({error}).") from None
    with _lock:
        child = _idle.pop(key, None)
    if child is None or not child.usable:
        child = Child([python, "-c", _BOOTSTRAP, str(Path(__file__).with_name("worker"))])
    rejection, exited = None, None
    try:
        child.send(line + b"\n")
        while exited is None and (lines := child.receive()):
            for answer in _DECODER.decode_lines(lines):
                if isinstance(answer, Rejection):
                    rejection = answer
                elif isinstance(answer, Exited):
                    exited = answer
                elif (reply := (yield answer)) is not None:
                    child.send(json.dumps(reply).encode() + b"\n")
        output = child.new_output().strip()
        ending = format_status(exited.status) if exited else child.describe_end()
    finally:
        if exited is None:
            child.end()
        else:
            with _lock:
                _idle[key] = child
    if rejection:
        raise SceneError(rejection.reason)
    if exited and exited.too_large:
        raise SceneError(
            f"This case needs more than {byte_size(memory)}, half of the free memory. Choose a smaller case, or "
            "shrink it with params=."
        )
    if exited is None:
        raise SceneError(f"{python} {ending}{_last_line(output)}. Name the Python that runs your tests.")
    if exited.status:
        name = Path(selection.path).name if selection else "simpler"
        raise WorkerDied(f"The process that ran {name} {ending}{_last_line(output)}.")


def _last_line(output: str) -> str:
    return f" ({output.splitlines()[-1][:200]})" if output else ""
