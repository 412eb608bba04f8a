"""Runs each job of a suite in a helper process, so that a crash stops only that job.

This also makes any executor safe, even one that runs jobs in threads. A helper is kept for the next job, because it
holds a worker that has imported torch.
"""

import base64
import os
import pickle
import signal
import socket
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from simpler_nb.backends.native.child import Child
from simpler_nb.model.errors import SceneError

Result = TypeVar("Result")
_START = "import sys; sys.path[:] = sys.argv[1:-2]; from simpler_nb.api.suites.processes import serve; serve()"
_idle: list[Child] = []
_busy: dict[Child, str] = {}  # each with the suite that it works for
_lock = threading.Lock()


def call_in_helper(
    suite: str, folder: str, environment: Mapping[str, str], function: Callable[..., Result], *args: object
) -> Result:
    """Call a function in a helper that has this current folder and environment. A crash raises SceneError."""
    with _lock:
        _idle[:] = [each for each in _idle if each.usable]
        child = _idle.pop() if _idle else Child([sys.executable, "-c", _START, *filter(None, sys.path)])
        _busy[child] = suite
    try:
        child.send(_encoded((folder, dict(environment), function, args)))
        if not (line := child.receive()):
            ending, last = child.describe_end(), child.new_output().strip().splitlines()[-1:]
            raise SceneError(f"The process that checked it {ending}{''.join(f' ({each[:300]})' for each in last)}.")
    except BaseException:
        child.end()
        raise
    finally:
        with _lock:
            del _busy[child]
    child.new_output()
    with _lock:
        _idle.append(child)
    result: Result = _decoded(line)
    return result


def end_helpers(suite: str) -> None:
    """End the idle helpers of this process, and those that still work for this suite."""
    with _lock:
        working, idle = [child for child, owner in _busy.items() if owner == suite], _idle[:]
        _idle.clear()
    for child in working:
        child.process.terminate()
    for child in idle:
        child.end()


def serve() -> None:
    """Be a helper: answer calls until the socket closes."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that it stops its compilers and workers
    with socket.socket(fileno=int(sys.argv[-2])) as channel, channel.makefile("rb") as lines:
        for line in lines:
            folder, environment, function, args = _decoded(line)
            os.chdir(folder)
            os.environ.clear()
            os.environ.update(environment)
            channel.sendall(_encoded(function(*args)))


def _encoded(value: object) -> bytes:
    return base64.b64encode(pickle.dumps(value)) + b"\n"


def _decoded(line: bytes) -> Any:
    return pickle.loads(base64.b64decode(line))  # both ends are our own processes
