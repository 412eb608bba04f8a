"""Starts a child process, talks to it over a socket, and describes how it ended.

The child has a process group of its own, so the stop button interrupts only this process.
"""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from typing import IO

from simpler_nb.backends.build_cache import kill_group
from simpler_nb.backends.watchdog import LIMIT_VARIABLE
from simpler_nb.support.text import byte_size

_KEPT_AT_EACH_END = 1 << 19  # bytes of output, each time that it is read
_CAUSES = {
    signal.SIGSEGV: "crashes with a segmentation fault",
    signal.SIGBUS: "crashes with a bus error",
    signal.SIGFPE: "crashes with an arithmetic error, such as a division by zero",
    signal.SIGABRT: "aborts",
}


class Child:
    """A child process and the socket to it.

    Its command gets extra arguments: the socket's descriptor, our process id, and then the `shared` descriptors.
    `variables` are added to its environment.
    """

    def __init__(
        self, command: Sequence[str], shared: Sequence[int] = (), variables: Mapping[str, str] | None = None
    ) -> None:
        self._socket, theirs = socket.socketpair()
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the process)
        self._output_read, self._partial = 0, b""
        self.owner = os.getpid()
        with theirs:
            self.process = subprocess.Popen(
                [*command, *map(str, (theirs.fileno(), self.owner, *shared))],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=(theirs.fileno(), *shared),
                env={**os.environ, **(variables or {})},
                start_new_session=True,
            )
        self.end = weakref.finalize(self, _end, self.process, self.owner, self._socket, self._output)

    @property
    def usable(self) -> bool:
        """Whether the child is still running and belongs to this process. A fork must start its own child."""
        return self.owner == os.getpid() and self.end.alive and self.process.poll() is None

    def send(self, data: bytes) -> None:
        """Send bytes to the child. If the child has ended, the next `receive` shows that."""
        with contextlib.suppress(ConnectionError):
            self._socket.sendall(data)

    def receive(self) -> bytes:
        """Wait for one or more whole lines from the child. Return no bytes if it has ended."""
        while True:
            try:
                chunk = self._socket.recv(1 << 18)
            except ConnectionError:
                chunk = b""
            if not chunk:
                return b""
            lines, newline, self._partial = (self._partial + chunk).rpartition(b"\n")
            if newline:
                return lines

    def new_output(self) -> str:
        """Return what the child has printed since the last call. A note replaces the middle of a long text."""
        descriptor, kept = self._output.fileno(), _KEPT_AT_EACH_END
        start, end = self._output_read, os.fstat(descriptor).st_size
        self._output_read, left_out = end, end - start - 2 * kept
        if left_out <= 0:
            return os.pread(descriptor, end - start, start).decode(errors="replace")
        first, last = (os.pread(descriptor, kept, at).decode(errors="replace") for at in (start, end - kept))
        return f"{first}\n[{byte_size(left_out)} of output is left out here.]\n{last}"

    def describe_end(self) -> str:
        """Say how a child that no longer answers has ended, such as "exited with status 3"."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(1)
        return format_status(self.process.returncode or 0)


def format_status(status: int) -> str:
    """Put a process's exit status into words."""
    return f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"


def words(*values: int | str | bytes) -> bytes:
    """Encode values for the C++ side, which reads a number as digits, and text as a length followed by the bytes."""
    parts = [os.fsencode(value) if isinstance(value, str) else value for value in values]
    return b"".join([b"%d %b " % (len(part), part) if isinstance(part, bytes) else b"%d " % part for part in parts])


def _end(process: "subprocess.Popen[bytes]", owner: int, *files: "socket.socket | IO[bytes]") -> None:
    if owner == os.getpid():
        kill_group(process)
    for file in files:
        file.close()


def format_signal(number: int, limit_ms: int) -> str:
    """Say what a signal means for the code that received it, such as "crashes with a bus error"."""
    if number == signal.SIGPROF:
        return f"is still running after {limit_ms / 1000:g} s (if it is only slow, raise {LIMIT_VARIABLE})"
    if number == signal.SIGALRM:
        return "waits for something that never happens"
    return _CAUSES.get(signal.Signals(number), f"crashes with {signal.Signals(number).name}")
