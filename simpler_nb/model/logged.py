"""What the runtime wrote in its log when it gave up. A log can be incomplete, so nearly every field may be None."""

from typing import Literal

from msgspec import Struct

from simpler_nb.model.errors import TIMEOUT
from simpler_nb.model.ids import RING_SHIFT
from simpler_nb.targets.target import DEFAULT_TARGET
from simpler_nb.targets.versions import LATEST_TARGET

Stalled = Literal["running", "ready", "waiting"]
TENSOR_WAIT = 8  # the code of an orchestration that waited too long for a task


class StalledTask(Struct, frozen=True):
    """A task that had not completed when the runtime gave up.

    `missing` counts the producers that it still waits for. `kernel_ids` has an id for each core of a cluster, or -1.
    """

    id: int
    state: Stalled
    missing: int | None = None
    kernel_ids: tuple[int, int, int] | None = None
    cores: tuple[int, ...] = ()


class FullRing(Struct, frozen=True):
    """The ring that the orchestrator was waiting for. `tail` and `refused` are task numbers within that ring."""

    number: int | None = None
    tail: int | None = None
    refused: int | None = None
    slots_used: int | None = None
    task_window: int | None = None
    heap_used: int | None = None
    heap_bytes: int | None = None
    requested: int | None = None
    pool_used: int | None = None
    dep_pool: int | None = None
    tail_completed: bool | None = None
    tail_pinned: bool | None = None  # by a scope that is still open
    tail_readers: int | None = None  # that still retain it
    timed_out: bool = False  # so no deadlock was proven

    def id_of(self, local: int | None) -> int | None:
        """Turn a task's number within this ring into its full id."""
        return None if local is None or self.number is None else self.number << RING_SHIFT | local


class Trap(Struct, frozen=True):
    """The driver's report that a core stopped at an instruction. `core` is the driver's number for that core."""

    core: int | None
    unit: Literal["vector", "cube", ""]
    code: int | None
    reason: str  # the driver's own words
    others: int = 0  # further cores that it reports

    @property
    def may_be_a_timeout(self) -> bool:
        """Whether the driver may only have stopped a core that ran too long. It gives that the code 0."""
        return self.code == 0


class Logged(Struct, frozen=True):
    """The first failure in a log. If `gave_up` is false, the log ends while the run is still blocked or stalled."""

    name: str
    code: int | None
    gave_up: bool = True
    said: str = ""  # the runtime's or the orchestration's own words
    host_code: int | None = None
    on_host: bool = False  # the words are host_build_graph's
    ring: FullRing = FullRing()
    sizes: dict[str, tuple[int, ...]] = {}
    sub_class: str | None = None
    progress: tuple[int, int] | None = None  # tasks completed, and submitted
    tasks: tuple[StalledTask, ...] = ()
    awaited: int | None = None  # the id of the task that a blocking read or write waited for
    later_failures: int = 0
    host_call: str = ""  # the function that returned `host_code`
    is_later: bool = False  # whether it has wording that upstream took up after commit 6ebaf77
    trap: Trap | None = None
    stuck_core: int | None = None  # the scheduler's number for a core whose task did not complete
    chips: tuple["ChipLog", ...] = ()  # if several failed. The other fields describe the first of them
    has_other_chips: bool = False

    @property
    def is_a_wait(self) -> bool:
        """Whether the run only waited too long, which the failure of another chip could cause."""
        return self.code in (TIMEOUT, TENSOR_WAIT) and not self.leading_trap

    @property
    def stuck_in(self) -> int | None:
        """The id of the task that the orchestration waited for, or else of the task that the scheduler blames."""
        return self.tasks[0].id if self.awaited is None and self.tasks else self.awaited

    @property
    def leading_trap(self) -> Trap | None:
        """The trap, unless the log shows a failure that the trap cannot have caused."""
        if self.trap is None or self.code is None:
            return self.trap
        is_a_wait = self.code in (TIMEOUT, TENSOR_WAIT) or self.ring.timed_out
        return self.trap if is_a_wait and not self.trap.may_be_a_timeout else None

    @property
    def fault_name(self) -> str:
        """Upstream's name for `code`, or "UNKNOWN"."""
        is_later = self.is_later or self.code not in DEFAULT_TARGET.fault_names
        return (LATEST_TARGET if is_later else DEFAULT_TARGET).fault_names.get(self.code or 0, "UNKNOWN")


class ChipLog(Struct, frozen=True):
    """The failure of one chip in a log of several. `number` is None if the lines do not give it."""

    name: str
    number: int | None
    logged: Logged
