"""A workload with its expected results."""

from dataclasses import dataclass, field

import numpy as np

from simpler_nb.api.graph import Graph
from simpler_nb.api.results.comparison import Comparison
from simpler_nb.model.dtypes import Array
from simpler_nb.simulator.machine import Machine


@dataclass(frozen=True)
class Example:
    """A graph together with its expected outputs. `golden` holds them by name, and `tolerance` is both rtol and
    atol.
    """

    graph: Graph
    golden: dict[str, Array] = field(repr=False)
    machine: Machine = field(default_factory=Machine)
    tolerance: float = 1e-5

    def verify(self, seed: int | None = None) -> Comparison:
        """Run the graph on its machine, and compare the outputs with the golden ones."""
        return self.graph.run(self.machine, seed).compare(self.golden, rtol=self.tolerance, atol=self.tolerance)


def random_values(seed: int, *shape: int, scale: float = 1.0) -> Array:
    """Return a float32 array of normally distributed values, which is the same for the same seed."""
    return (scale * np.random.default_rng(seed).standard_normal(shape, np.float32)).astype(np.float32)


def tiles_of(length: int, tile: int) -> list[slice]:
    """Return slices that cut `length` elements into pieces of `tile` elements. The last piece may be shorter."""
    return [slice(start, min(start + tile, length)) for start in range(0, length, tile)]
