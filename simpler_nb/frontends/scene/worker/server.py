"""The worker's main loop. It imports torch once, and answers each request in a fork, which reads the test again."""

from __future__ import annotations

import contextlib
import json
import math
import os
import select
import signal
import socket
import sys
import time
import traceback
from pathlib import Path
from typing import Any, NoReturn

from . import Unusable, requests, unsupported_version
from .dispatches import Exchange

_POLL_SECONDS = 0.05
_GAVE_UP, _GRACE_SECONDS = b"TIMEOUT_EXIT", 15


def serve(descriptor: int, owner: int) -> None:
    """Answer requests on a socket until it closes, or until the process `owner` ends."""
    channel = socket.socket(fileno=descriptor)

    def send(message: dict[str, Any]) -> None:
        channel.sendall(json.dumps(message).encode() + b"\n")

    def leave_with_owner() -> None:
        if os.getppid() != owner:
            os.killpg(0, signal.SIGKILL)

    try:
        _import_upstream()
    except Unusable as error:
        send({"type": "unusable", "reason": str(error)})
        return
    sys.dont_write_bytecode = True
    with channel.makefile("rb") as lines:

        def exchange(message: dict[str, Any]) -> dict[str, Any]:
            send(message)
            return dict(json.loads(lines.readline()))

        while True:
            while not select.select([channel], [], [], 0.5)[0]:
                leave_with_owner()
            if not (line := lines.readline()):
                return
            request = json.loads(line)
            ended, held = os.pipe()
            if not (child := os.fork()):
                _answer(request, send, exchange)
            os.close(held)
            too_large, log = False, _LogWatch(request["log"])
            while not (waited := os.waitpid(child, os.WNOHANG))[0]:
                select.select([ended], [], [], _POLL_SECONDS)
                leave_with_owner()
                too_large |= _resident_bytes(child) > request["memory"]
                if too_large or log.has_hung():
                    os.kill(child, signal.SIGKILL)
            os.close(ended)
            send({"type": "exited", "status": os.waitstatus_to_exitcode(waited[1]), "too_large": too_large})


class _LogWatch:
    """Watches a run's log for a timeout. The simulator reports a kernel that never returns, but then waits for ever."""

    def __init__(self, path: str | None) -> None:
        self._path, self._read, self._deadline = path, 0, math.inf

    def has_hung(self) -> bool:
        """Whether the runtime reported a timeout some time ago."""
        if self._path and self._deadline == math.inf:
            with contextlib.suppress(OSError), Path(self._path).open("rb") as log:
                log.seek(max(self._read - len(_GAVE_UP), 0))
                if _GAVE_UP in log.read():
                    self._deadline = time.monotonic() + _GRACE_SECONDS
                self._read = log.tell()
        return time.monotonic() > self._deadline


def _import_upstream() -> None:
    try:
        import simpler_setup
        import torch  # noqa: F401
    except ImportError as error:
        raise Unusable(
            f"{sys.executable} cannot import simpler and torch ({error}). Name the Python that runs your tests, "
            "with python=, --python or SIMPLER_PYTHON."
        ) from None
    if missing := [name for name in ("KernelCompiler", "SceneTestCase") if not hasattr(simpler_setup, name)]:
        raise Unusable(unsupported_version(f"simpler_setup has no {missing[0]}"))


def _answer(request: dict[str, Any], send: requests.Send, exchange: Exchange) -> NoReturn:
    """Answer one request in the forked process, and then end that process."""
    try:
        os.chdir(request["cwd"])
        os.environ.clear()
        os.environ.update(request["environment"])
        if request["log"]:
            log = os.open(request["log"], os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
            os.dup2(log, 1)
            os.dup2(log, 2)
        requests.answer(request, send, exchange)
    except Unusable as error:
        send({"type": "unusable", "reason": str(error)})
    except BaseException as error:  # the test's own code can raise anything, or call sys.exit
        path = Path(request["selection"]["path"] if request["selection"] else "simpler")
        folder = str(path if path.is_dir() else path.parent)
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith(folder)]
        where = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else path.name
        send({"type": "unusable", "reason": f"{where} raised {type(error).__name__}: {error}"})
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)


def _resident_bytes(process: int) -> int:
    with contextlib.suppress(OSError):
        return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return 0
