"""The orchestrator of each runtime that a Target names."""

from simpler_nb.simulator.runtimes.host_build_graph import HostOrchestrator
from simpler_nb.simulator.runtimes.tensormap_and_ringbuffer import RingOrchestrator
from simpler_nb.targets.target import DEFAULT_TARGET, HOST_RUNTIME, RING_RUNTIME

DEFAULT_RUNTIME = RING_RUNTIME
ORCHESTRATORS = {RING_RUNTIME: RingOrchestrator, HOST_RUNTIME: HostOrchestrator}


def runtimes() -> list[str]:
    """Return the names that `Graph(runtime=...)` accepts, the default first."""
    return list(DEFAULT_TARGET.runtimes)
