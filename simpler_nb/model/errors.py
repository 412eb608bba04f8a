"""The ways in which work stops early. The public Fault and KernelError add the task's handle and the run."""

from simpler_nb.targets.target import DEFAULT_TARGET, Target

RING_CODES, TIMEOUT = (1, 2, 3, 4, 11), 100


class RuntimeFault(Exception):
    """The runtime gave up with one of upstream's error codes. `task` is -1 if it refused the call itself.

    For a full ring, `advice` repeats the part of the explanation that says what to do.
    """

    def __init__(self, code: int, explanation: str, task: int = -1, advice: str = "") -> None:
        super().__init__(code, explanation, task, advice)
        self.code, self.explanation, self.task, self.advice = code, explanation, task, advice

    def __str__(self) -> str:
        return format_fault(self.code, self.explanation)


class KernelFailure(Exception):
    """A task's kernel raised, wrote an Input or returned its result; or real code crashed."""

    def __init__(self, message: str, task: int) -> None:
        super().__init__(message, task)
        self.task = task

    def __str__(self) -> str:
        return str(self.args[0])


class Deadlock(KernelFailure):
    """Every kernel that is running waits for a signal, and no other task can start."""


class SceneError(ValueError):
    """A scene cannot be opened or used. The message says what to do."""


def format_fault(code: int, explanation: str, target: Target = DEFAULT_TARGET) -> str:
    """Put an error code, its name and its explanation into one line."""
    return f"code {code} ({target.fault_name(code)}): {explanation}"
