"""The versions of upstream that a Python graph can choose. A scene's Target is measured instead.

The later versions were written from single source files and pull requests, and have never been compared with a run.
"""

from msgspec.structs import replace

from simpler_nb.targets.target import DEFAULT_TARGET, HOST_RUNTIME, RING_RUNTIME, Limits, Spellings, Target


def with_later_host_runtime(target: Target) -> Target:
    """Return the target with host_build_graph as it is since it stopped using a ring."""
    limits = replace(target.limits, host_tasks=1 << 20, host_ready_queue=32768)
    return replace(target, limits=limits).with_runtime(
        HOST_RUNTIME, heap_grows=True, early_access_code=5, dispatches_early=True
    )


_LATER_FAULTS = {
    4: "FANIN_CAPACITY_EXCEEDED",
    12: "SUBMIT_CAPACITY_EXCEEDED",
    105: "KERNEL_INVALID_OUTPUT",
    106: "KERNEL_INDEX_OUT_OF_RANGE",
    107: "KERNEL_NON_FINITE_VALUE",
}
LATEST_TARGET = with_later_host_runtime(
    replace(
        DEFAULT_TARGET,
        version="latest",
        fault_names={**DEFAULT_TARGET.fault_names, **_LATER_FAULTS},
        limits=Limits(timeout_ms=20_000),
        spellings=Spellings(
            task_id="TaskId",
            tensor_namespace="simpler::{runtime}::",
            ring_variables="",
            header="orchestration_api.h",
            config="OrchestrationConfig",
            scope="SIMPLER_SCOPE",
            scope_mode="ScopeMode",
        ),
    )
    .with_runtime(RING_RUNTIME, has_fills=False, implied_wait_window=64)
    .with_runtime(HOST_RUNTIME, rejects_odd_graphs=True, has_id_spaces=True)
)
VERSIONS = {
    DEFAULT_TARGET.version: DEFAULT_TARGET,
    LATEST_TARGET.version: LATEST_TARGET,
    "auto-war": replace(LATEST_TARGET, version="auto-war").with_dependencies(tracks_readers=True),
}
