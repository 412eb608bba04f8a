"""The registry of runtimes. Each module here defines one, as `RUNTIME`."""

import importlib
import pkgutil
from functools import cache

from simpler_nb.machine.orchestrator import Orchestrator
from simpler_nb.program.records import Program
from simpler_nb.program.target import DEFAULT_TARGET, RING_RUNTIME

DEFAULT_RUNTIME = RING_RUNTIME


@cache
def registry() -> dict[str, type[Orchestrator]]:
    found = (importlib.import_module(f"{__name__}.{module.name}").RUNTIME for module in pkgutil.iter_modules(__path__))
    return {runtime.name: runtime for runtime in found}


def orchestrator_of(program: Program) -> type[Orchestrator]:
    """Return the class that submits the Program's tasks. Without a known orchestration, all exist from the start."""
    return registry().get(program.runtime, Orchestrator) if program.known.orchestration else Orchestrator


def runtimes() -> list[str]:
    """The names that `Graph(runtime=...)` accepts, the default first."""
    return list(DEFAULT_TARGET.runtimes)
