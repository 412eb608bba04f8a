"""Arguments for each kernel in `examples.tiles`, and a kernel that uses the other operations."""

import ml_dtypes
import numpy as np

import simpler_nb as snb
from simpler_nb import tile as tl
from simpler_nb.examples import tiles


@tl.kernel
def assorted(x, halves, y, sums):
    total = tl.fill((1, 32), 0, "float32")
    for i in tl.range(0, x.shape[0], 8, slots=2):
        rows = tl.load(x, (i, 0), (8, 32))
        mixed = tl.where(rows > 0, tl.log(tl.abs(rows) + 1), -rows) + tl.cast(
            tl.load(halves, (0, 0), (1, 32)), "float32"
        )
        tl.store(y, (i, 0), tl.minimum(2 - mixed, 1 / (tl.reduce(rows, "min", 1) - 9)))
        total += tl.reduce(rows, "sum", 0)
    tl.store(sums, (0, 0), total)


def calls():
    random = np.random.default_rng(0)

    def array(*shape, dtype="float32"):
        return random.standard_normal(shape).astype(dtype)

    return {
        tiles.vadd: (array(70, 64), array(70, 64), array(70, 64)),
        tiles.vadd_scalar: (array(96, 24), array(96, 24), 1.5),
        tiles.vmul: (array(32, 16, dtype="float16"), array(32, 16, dtype="float16"), array(32, 16, dtype="float16")),
        tiles.fused_vector_example: (array(40, 64), array(40, 64), array(40, 64)),
        tiles.matmul: (array(40, 56, dtype="float16"), array(56, 24, dtype="float16"), array(40, 24)),
        tiles.softmax: (array(20, 56), array(20, 56)),
        tiles.softmax_prepare: (
            array(16, 20),
            array(16, 32, dtype=ml_dtypes.bfloat16),
            array(16, 1),
            array(16, 1),
            0.5,
        ),
        tiles.rms_norm: (array(20, 64), array(1, 64), array(20, 64), 1e-6),
        assorted: (array(20, 32), array(1, 32, dtype="float16"), array(20, 32), array(1, 32)),
    }


def graph_of_all():
    """One task for each kernel, on tensors of its own. A kernel writes the tensors that it does not load."""
    g = snb.Graph()
    for kernel, args in calls().items():
        routine = kernel.trace(*args)._routine
        stored = {tensor.position for tensor in routine.stored}
        arrays = [arg for arg in args if isinstance(arg, np.ndarray)]
        tagged = [(snb.Output if at in stored else snb.Input)(g.tensor(array)) for at, array in enumerate(arrays)]
        g.submit(kernel, *tagged, *args[len(arrays) :])
    return g
