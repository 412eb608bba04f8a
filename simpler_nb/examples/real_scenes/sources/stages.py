"""The PyPTO program of lesson 18. It has one bug to find. Only a Python that has PyPTO runs this."""

import pypto.language as pl
import torch
from pypto.runtime import RunConfig


@pl.jit
def stages(x: pl.Tensor, scaled: pl.Out[pl.Tensor], shifted: pl.Out[pl.Tensor], out: pl.Out[pl.Tensor]):
    with pl.manual_scope():
        with pl.at(level=pl.Level.CORE_GROUP, name_hint="scale") as scale:
            scaled[:, :] = pl.mul(x, 2.0)
        with pl.at(level=pl.Level.CORE_GROUP, name_hint="shift") as shift:
            shifted[:, :] = pl.add(x, 1.0)
        with pl.at(level=pl.Level.CORE_GROUP, name_hint="combine", deps=[scale]):
            out[:, :] = pl.add(scaled, shifted)
    return out


if __name__ == "__main__":
    x = torch.randint(1, 5, (16, 16)).float()
    scaled, shifted, out = torch.zeros(16, 16), torch.zeros(16, 16), torch.zeros(16, 16)
    stages(x, scaled, shifted, out, config=RunConfig(platform="a2a3sim"))
    assert torch.equal(out, 3 * x + 1)
