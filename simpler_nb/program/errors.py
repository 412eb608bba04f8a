"""The two ways in which work stops early. The public Fault and KernelError add the task's handle and the run."""

FAULT_NAMES = {
    1: "SCOPE_DEADLOCK",
    2: "HEAP_RING_DEADLOCK",
    3: "FLOW_CONTROL_DEADLOCK",
    4: "DEP_POOL_OVERFLOW",
    5: "INVALID_ARGS",
    7: "REQUIRE_SYNC_START_INVALID",
    8: "TENSOR_WAIT_TIMEOUT",
    9: "EXPLICIT_ORCH_FATAL",
    10: "SCOPE_TASKS_OVERFLOW",
    11: "TENSORMAP_OVERFLOW",
    100: "SCHEDULER_TIMEOUT",
    101: "ASYNC_COMPLETION_INVALID",
    102: "ASYNC_WAIT_OVERFLOW",
    103: "ASYNC_REGISTRATION_FAILED",
    104: "READY_QUEUE_OVERFLOW",
}
RING_CODES, TIMEOUT = (1, 2, 3, 4, 11), 100


class Refusal(Exception):
    """The runtime gave up with one of upstream's error codes. `task` is -1 if it refused the call itself."""

    def __init__(self, code: int, explanation: str, task: int = -1) -> None:
        super().__init__(code, explanation, task)
        self.code, self.explanation, self.task = code, explanation, task

    def __str__(self) -> str:
        return spell_fault(self.code, self.explanation)


class KernelFailure(Exception):
    """A task's kernel raised, wrote an Input or returned its result; or real code crashed."""

    def __init__(self, message: str, task: int) -> None:
        super().__init__(message, task)
        self.task = task

    def __str__(self) -> str:
        return str(self.args[0])


def fault_name(code: int) -> str:
    """An orchestration can report any code."""
    return FAULT_NAMES.get(code, "REPORTED")


def spell_fault(code: int, explanation: str) -> str:
    return f"code {code} ({fault_name(code)}): {explanation}"
