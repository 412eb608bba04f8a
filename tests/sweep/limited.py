"""Runs a command within a limit of memory and one of time."""

import contextlib
import os
import signal
import subprocess
import time

import psutil

MEMORY = 4 << 30
TOO_LARGE, TOO_SLOW = "needs more than 4 GB", "ran out of time"


def run_limited(command, log, seconds):
    """The exit status, or the limit that was passed."""
    with log.open("w") as output:
        child = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
    deadline, family = time.monotonic() + seconds, []
    try:
        while child.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [psutil.Process(child.pid), *psutil.Process(child.pid).children(recursive=True)]
                if sum(member.memory_info().rss for member in family) > MEMORY:
                    return TOO_LARGE
            if time.monotonic() > deadline:
                return TOO_SLOW
            time.sleep(0.25)
        return child.returncode
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()
