"""Ready-made example programs. Each takes its sizes as parameters, and has golden values computed with plain numpy.

`check_exercise` grades the exercises of the course, and `grade` grades an exercise of your own. Tile kernels are in
`simpler_nb.examples.tiles`.
"""

from simpler_nb.examples.attention import paged_attention
from simpler_nb.examples.basics import batched_matmul, mix, spmd, vector
from simpler_nb.examples.decoder import decoder
from simpler_nb.examples.example import Example
from simpler_nb.examples.exercises import check_exercise
from simpler_nb.examples.grading import grade
from simpler_nb.examples.mystery import mystery
from simpler_nb.examples.real_scenes import real_run, real_scene, real_source

__all__ = [
    "Example",
    "batched_matmul",
    "check_exercise",
    "decoder",
    "grade",
    "mix",
    "mystery",
    "paged_attention",
    "real_run",
    "real_scene",
    "real_source",
    "spmd",
    "vector",
]
