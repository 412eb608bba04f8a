"""A workload with its expected results."""

from dataclasses import dataclass, field

import numpy as np

from simpler_nb.api.graph import Graph
from simpler_nb.api.results.comparison import Comparison
from simpler_nb.model.dtypes import Array
from simpler_nb.simulator.machine import Machine


@dataclass(frozen=True)
class Example:
    """`golden` holds the expected outputs by name, and `tolerance` is both their rtol and their atol."""

    graph: Graph
    golden: dict[str, Array] = field(repr=False)
    machine: Machine = field(default_factory=Machine)
    tolerance: float = 1e-5

    def verify(self, seed: int | None = None) -> Comparison:
        """Run the graph on its machine, and compare the outputs with the golden ones."""
        return self.graph.run(self.machine, seed).compare(self.golden, rtol=self.tolerance, atol=self.tolerance)


def random_values(seed: int, *shape: int, scale: float = 1.0) -> Array:
    return (scale * np.random.default_rng(seed).standard_normal(shape, np.float32)).astype(np.float32)


def tiles_of(length: int, tile: int) -> list[slice]:
    """The last one may be short."""
    return [slice(start, min(start + tile, length)) for start in range(0, length, tile)]
