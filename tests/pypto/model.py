"""A correct PyPTO program, which the tests edit to plant bugs. Only a Python that has PyPTO runs it."""

import sys

import pypto.language as pl
import torch
from pypto.runtime import RunConfig

ROWS, COLUMNS, BAND = 32, 16, 16


@pl.jit.incore
def add_into(part: pl.Tensor, total: pl.InOut[pl.Tensor]):
    before = pl.load(total, [0, 0], [ROWS, COLUMNS])
    more = pl.load(part, [0, 0], [ROWS, COLUMNS])
    pl.store(pl.add(before, more), [0, 0], total)
    return total


@pl.jit
def model(x: pl.Tensor, total: pl.InOut[pl.Tensor]):
    squares = pl.create_tensor([ROWS, COLUMNS], dtype=pl.FP32)
    for row in pl.parallel(0, ROWS, BAND):
        with pl.at(level=pl.Level.CORE_GROUP, name_hint="square"):
            band = x[row : row + BAND, :]
            moved = pl.add(band, 1.0)
            squares[row : row + BAND, :] = pl.mul(moved, moved)
    total = add_into(squares, total)
    total = add_into(x, total)
    return total  # noqa: RET504 (PyPTO takes no call here)


if __name__ == "__main__":
    x, total = torch.randn(ROWS, COLUMNS), torch.randn(ROWS, COLUMNS)
    expected = total + (x + 1) ** 2 + x
    model(x, total, config=RunConfig(platform="a2a3sim", enable_dep_gen="--record" in sys.argv))
    assert torch.allclose(total, expected, rtol=1e-5, atol=1e-5)
