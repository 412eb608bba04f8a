"""How long the user's C++ may run, and what to call the ways in which it ends badly."""

import os
import signal

LIMIT_VARIABLE = "SIMPLER_SCHEDULER_TIMEOUT_MS"
_CAUSES = {
    signal.SIGSEGV: "crashes with a segmentation fault",
    signal.SIGBUS: "crashes with a bus error",
    signal.SIGFPE: "crashes with an arithmetic error, such as a division by zero",
    signal.SIGABRT: "aborts",
}


def time_limit() -> int:
    """In milliseconds. It is upstream's own, and is raised in the same way."""
    setting = os.environ.get(LIMIT_VARIABLE, "")
    return int(setting) if setting.isdecimal() and int(setting) else 10_000


def is_timeout(number: int) -> bool:
    return number in (signal.SIGPROF, signal.SIGALRM)


def spell_signal(number: int) -> str:
    if number == signal.SIGPROF:
        return f"is still running after {time_limit() / 1000:g} s (if it is only slow, raise {LIMIT_VARIABLE})"
    if number == signal.SIGALRM:
        return "waits for something that never comes"
    return _CAUSES.get(signal.Signals(number), f"crashes with {signal.Signals(number).name}")
