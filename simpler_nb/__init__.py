"""Learn and debug the simpler task runtime: build a graph, see its edges, step the scheduler, compare values.

The names in `__all__` are public, as are `simpler_nb.examples`, `simpler_nb.tile` and `simpler_nb.lowering`.
Everything else is internal.
"""

from simpler_nb.api.capture import Capture
from simpler_nb.api.graph import Graph
from simpler_nb.api.loading import load
from simpler_nb.api.results.comparison import Comparison
from simpler_nb.api.results.report import Report
from simpler_nb.api.run import Fault, KernelError, Run
from simpler_nb.api.scene import Scene, scene
from simpler_nb.api.suites.results import Suite
from simpler_nb.api.suites.running import check
from simpler_nb.api.task import Edge, Task
from simpler_nb.api.tensor import InOut, Input, New, NoDep, Output
from simpler_nb.frontends.notebook.cells import tracker
from simpler_nb.model.kernel import Mix, kernel
from simpler_nb.render import ipython
from simpler_nb.simulator.machine import Machine, Profile
from simpler_nb.simulator.runtimes import runtimes

ipython.attach()
tracker.attach()

__all__ = [
    "Capture",
    "Comparison",
    "Edge",
    "Fault",
    "Graph",
    "InOut",
    "Input",
    "KernelError",
    "Machine",
    "Mix",
    "New",
    "NoDep",
    "Output",
    "Profile",
    "Report",
    "Run",
    "Scene",
    "Suite",
    "Task",
    "check",
    "kernel",
    "load",
    "runtimes",
    "scene",
]
