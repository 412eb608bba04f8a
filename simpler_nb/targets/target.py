"""The Target: all that is true of one version of upstream on one chip.

Every Program has one. Code that has a Program reads limits, dependency rules, fault names and spellings from there.
"""

from collections.abc import Mapping

from msgspec import Struct

RING_RUNTIME, HOST_RUNTIME = "tensormap_and_ringbuffer", "host_build_graph"


class Runtime(Struct, frozen=True):
    """What one of upstream's runtimes does and allows. The defaults describe pipes and streams, which have none."""

    rings: int = 1
    retains: bool = False  # whether an edge keeps its producer allocated, and so whether `after_wait=` exists
    builds_first: bool = False  # whether the whole orchestration runs before the first task
    records_graphs: bool = False
    has_fills: bool = True  # whether a new tensor can be given an initial value


class DependencyRules(Struct, frozen=True):
    """How tags become edges. Each set holds the spellings of tags."""

    looks_up: frozenset[str] = frozenset({"Input", "InOut"})  # these wait for overlapping entries of the TensorMap
    registers: frozenset[str] = frozenset({"InOut", "Output"})  # these add an entry
    replaces: frozenset[str] = frozenset({"InOut"})  # these remove the entries that they cover


class Limits(Struct, frozen=True):
    """The sizes that are fixed when upstream is compiled. Those that a run can choose are in Machine."""

    tensors: int = 32  # arguments of one task
    scalars: int = 16
    blocks: int = 32767  # of one task; host_build_graph counts blocks times lanes
    open_scopes: int = 64
    heap_alignment: int = 1024  # bytes
    tensormap_entries: int = 65536
    inline_edges: int = 64  # the producers that a task holds without the spill pool
    host_producers: int = 128  # of one task on host_build_graph
    host_ready_queue: int = 8192
    graph_tensors: int = 128  # arguments of one recorded graph
    graph_scalars: int = 64
    recordings: int = 16


class Spellings(Struct, frozen=True):
    """The names that upstream's headers and environment use, for advice that the user can paste."""

    task_id: str = "PTO2TaskId"
    scope: str = "PTO2_SCOPE"
    variable_prefix: str = "PTO2_"  # as in PTO2_RING_HEAP


class Target(Struct, frozen=True, eq=False):
    """One version of upstream on one chip. `version` is the start of upstream's commit hash."""

    version: str
    chip: str
    runtimes: Mapping[str, Runtime]  # by name, the default first
    fault_names: Mapping[int, str]
    dependencies: DependencyRules = DependencyRules()
    limits: Limits = Limits()
    spellings: Spellings = Spellings()

    def fault_name(self, code: int) -> str:
        """Return upstream's name for an error code. An orchestration may also report a code of its own."""
        return self.fault_names.get(code, "REPORTED")


DEFAULT_TARGET = Target(
    version="6ebaf77",
    chip="a2a3",
    runtimes={
        RING_RUNTIME: Runtime(rings=4, retains=True),
        HOST_RUNTIME: Runtime(builds_first=True, records_graphs=True, has_fills=False),
    },
    fault_names={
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
    },
)
