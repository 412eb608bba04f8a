"""How long the user's C++ may run, and what to call the ways in which it ends badly."""

import signal

from simpler_nb.backends.watchdog import LIMIT_VARIABLE, time_limit

_CAUSES = {
    signal.SIGSEGV: "crashes with a segmentation fault",
    signal.SIGBUS: "crashes with a bus error",
    signal.SIGFPE: "crashes with an arithmetic error, such as a division by zero",
    signal.SIGABRT: "aborts",
}


def spell_signal(number: int) -> str:
    if number == signal.SIGPROF:
        return f"is still running after {time_limit() / 1000:g} s (if it is only slow, raise {LIMIT_VARIABLE})"
    if number == signal.SIGALRM:
        return "waits for something that never comes"
    return _CAUSES.get(signal.Signals(number), f"crashes with {signal.Signals(number).name}")
