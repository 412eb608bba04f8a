"""The registry of runtimes. Each module here defines one, as `RUNTIME`."""

import importlib
import pkgutil
from functools import cache

from simpler_nb.machine.orchestrator import Orchestrator
from simpler_nb.program.records import Program

DEFAULT_RUNTIME = "tensormap_and_ringbuffer"


@cache
def registry() -> dict[str, type[Orchestrator]]:
    found = (importlib.import_module(f"{__name__}.{module.name}").RUNTIME for module in pkgutil.iter_modules(__path__))
    return {runtime.name: runtime for runtime in sorted(found, key=lambda runtime: runtime.name != DEFAULT_RUNTIME)}


def runtime_of(program: Program) -> type[Orchestrator]:
    return registry().get(program.runtime, Orchestrator)


def runtimes() -> list[str]:
    """The names that `Graph(runtime=...)` accepts, the default first."""
    return list(registry())
