"""The two ways in which a run stops early: an upstream error code, or a kernel that fails."""

from typing import Any

FAULT_NAMES = {
    1: "SCOPE_DEADLOCK",
    2: "HEAP_RING_DEADLOCK",
    3: "FLOW_CONTROL_DEADLOCK",
    4: "DEP_POOL_OVERFLOW",
    5: "INVALID_ARGS",
    7: "REQUIRE_SYNC_START_INVALID",
    8: "TENSOR_WAIT_TIMEOUT",
    11: "TENSORMAP_OVERFLOW",
    104: "READY_QUEUE_OVERFLOW",
}


class Fault(RuntimeError):
    """The runtime gave up with one of upstream's error codes.

    `task` is the task that was refused and `run` the run up to that point; both are None when the call itself raised.
    """

    def __init__(self, code: int, explanation: str) -> None:
        super().__init__(code, explanation)
        self.code = code
        self.name = FAULT_NAMES[code]
        self.task: Any = None
        self.run: Any = None

    def __str__(self) -> str:
        return f"code {self.code} ({self.name}): {self.args[1]}"


class KernelError(RuntimeError):
    """A kernel raised, wrote an Input or returned its result. `task` is its task, and `run` the run up to there."""

    task: Any = None
    run: Any = None
