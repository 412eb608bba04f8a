"""Checking a PyPTO program, beside its own run on the simulator. It needs PYPTO_PYTHON."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.bench.measure import Row, seconds

PROGRAM = """
import pypto.language as pl
import torch
from pypto.runtime import RunConfig

@pl.jit
def chain(x: pl.Tensor, out: pl.Out[pl.Tensor]):
    t0 = x
{stages}
    with pl.at(level=pl.Level.CORE_GROUP):
        out[:, :] = pl.mul(t{last}, 2.0)
    return out

x, out = torch.randn(64, 64), torch.zeros(64, 64)
chain(x, out, config=RunConfig(platform="a2a3sim"))
assert torch.allclose(out, 2 * (x + {total}), atol=1e-3)
"""
STAGE = "    with pl.at(level=pl.Level.CORE_GROUP):\n        t{next} = pl.add(t{number}, {amount})\n"


def write(kernels, first_amount):
    """Write a program that is a chain of this many different kernels."""
    amounts = [first_amount, *(float(number) for number in range(2, kernels))]
    stages = "".join(STAGE.format(number=at, next=at + 1, amount=amount) for at, amount in enumerate(amounts))
    Path("chain.py").write_text(PROGRAM.format(stages=stages, last=len(amounts), total=sum(amounts)))


def timed(*command, **variables):
    return seconds(lambda: subprocess.run(command, check=True, capture_output=True, env=os.environ | variables))


def rows():
    if not (python := os.environ.get("PYPTO_PYTHON")):
        yield Row("PyPTO programs", "not run: PYPTO_PYTHON is not set")
        return
    check = sys.executable, "-m", "simpler_nb", "check", "chain.py", "--python", python
    for kernels in (3, 24):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            cache = str(Path(folder, "cache"))
            write(kernels, 1.0)
            own, cold = timed(python, "chain.py"), timed(*check, XDG_CACHE_HOME=cache)
            yield Row(f"From cold, {kernels} kernels", f"{cold:.3g} s against {own:.3g} s", cold / own, 1)
            edits = []
            for amount in (1.5, 1.25):
                write(kernels, amount)
                edits.append(timed(*check, XDG_CACHE_HOME=cache))
            measured = f"{min(edits):.3g} s against {own:.3g} s"
            yield Row(f"After an edit to one of {kernels} kernels", measured, min(edits) / own, 0.3)
