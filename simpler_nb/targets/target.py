"""The Target, which holds the facts about one version of upstream on one chip.

Every Program has a Target. Code reads limits, dependency rules, fault names and spellings from it, and never asks which
version it is. The defaults of these classes describe commit 6ebaf77. A Target is saved with a run, so the names of the
fields are part of the saved format.
"""

from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import replace

RING_RUNTIME, HOST_RUNTIME = "tensormap_and_ringbuffer", "host_build_graph"
Positive = Annotated[int, Meta(ge=1)]


class RuntimeTraits(Struct, frozen=True):
    """What one of upstream's runtimes does and allows. The defaults suit pipes and streams, which have no runtime."""

    rings: Annotated[int, Meta(ge=1, le=4)] = 1
    retains: bool = False  # whether an edge keeps its producer allocated, and so whether `after_wait=` exists
    builds_first: bool = False  # whether the whole orchestration runs before the first task
    records_graphs: bool = False
    has_fills: bool = True  # whether a new tensor can be given an initial value
    zeroes_outputs: bool = False  # whether a tensor that the host passes only as an output starts as zeros
    dispatches_early: bool = False  # whether a task can be put on a core before its producer has finished
    limits_scopes: bool = False  # whether host_build_graph still gives code 1 for a scope that fills the window
    heap_grows: bool = False  # whether the heap is made as large as the graph needs
    early_access_code: int = 8  # the fault for reading or writing a task's result before any task has run
    rejects_odd_graphs: bool = False  # whether a graph with too few or too many arguments is a fault
    has_id_spaces: bool = False  # whether the tasks inside a recorded graph have ids of their own kind
    implied_wait_window: Annotated[int, Meta(ge=0, le=4096)] = 0  # how far back it finds waits that others imply


class DependencyRules(Struct, frozen=True):
    """How tags become edges. Each set holds names of tags."""

    looks_up: frozenset[str] = frozenset({"Input", "InOut"})  # these wait for overlapping writers in the TensorMap
    registers: frozenset[str] = frozenset({"InOut", "Output"})  # these add an entry for a writer
    replaces: frozenset[str] = frozenset({"InOut"})  # these remove the writers that they cover
    tracks_readers: bool = False  # automatic write-after-read: Inputs add entries, and writers wait for them
    lookups_retain: bool = False  # whether a TensorMap edge also keeps its producer allocated


class Limits(Struct, frozen=True):
    """The sizes that are fixed when upstream is compiled. The sizes that a run can choose are in Machine."""

    tensors: int = 32  # arguments of one task
    scalars: int = 16
    blocks: int = 32767  # of one task; host_build_graph counts the kernel calls of all its blocks
    open_scopes: int = 64
    heap_alignment: Positive = 1024  # bytes
    tensormap_entries: int = 65536
    inline_edges: int = 64  # the producers that a task holds without the spill pool
    host_tasks: int = 1 << 31  # of one run on host_build_graph, however large its window is
    host_producers: int = 128  # of one task on host_build_graph
    host_ready_queue: int = 8192
    graph_tensors: int = 128  # arguments of one recorded graph
    graph_scalars: int = 64
    recordings: int = 16
    timeout_ms: Positive = 10_000  # without progress, after which the scheduler gives up


class Spellings(Struct, frozen=True):
    """The names in upstream's headers and environment. A name is empty if it does not exist, or is not known."""

    task_id: str = "PTO2TaskId"
    tensor_namespace: str = ""  # such as "simpler::tmr::"; "{runtime}" in it stands for tmr or hbg
    ring_variables: str = "PTO2_RING_"  # the start of the variables that size the rings, as in PTO2_RING_HEAP
    header: str = "pto_orchestration_api.h"
    tensor: str = "ChipTensor"  # the type's name, if it has no namespace
    task_args: str = "CoreTaskArgs"
    entry_args: str = "ChipTaskArgs"
    config: str = "PTO2OrchestrationConfig"
    scope: str = "PTO2_SCOPE"
    scope_mode: str = "PTO2ScopeMode"
    set_blocks: str = "set_block_num"
    has_predicates: bool = True


class Doubt(Struct, frozen=True):
    """A reason why the model may not behave as the user's upstream does. The `rules` that it names are not applied."""

    reason: str
    rules: tuple[str, ...] = ()


class Target(Struct, frozen=True):
    """One version of upstream on one chip. `version` is the start of upstream's commit hash, or a name."""

    version: str
    chip: str
    runtimes: Mapping[str, RuntimeTraits]  # by name, the default first
    fault_names: Mapping[int, str]
    dependencies: DependencyRules = DependencyRules()
    limits: Limits = Limits()
    spellings: Spellings = Spellings()
    doubts: tuple[Doubt, ...] = ()

    def fault_name(self, code: int) -> str:
        """Return upstream's name for an error code. An orchestration may also report a code of its own."""
        return self.fault_names.get(code, "REPORTED")

    def with_runtime(self, name: str, **changes: Any) -> "Target":
        """Return a copy in which some traits of one runtime are changed."""
        return replace(self, runtimes={**self.runtimes, name: replace(self.runtimes[name], **changes)})

    def with_dependencies(self, **changes: Any) -> "Target":
        """Return a copy in which some dependency rules are changed."""
        return replace(self, dependencies=replace(self.dependencies, **changes))


DEFAULT_TARGET = Target(
    version="6ebaf77",
    chip="a2a3",
    runtimes={
        RING_RUNTIME: RuntimeTraits(rings=4, retains=True, dispatches_early=True),
        HOST_RUNTIME: RuntimeTraits(builds_first=True, records_graphs=True, has_fills=False),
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
