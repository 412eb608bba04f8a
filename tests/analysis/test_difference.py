"""Arrays are compared a piece at a time."""

import tracemalloc

import numpy as np
import pytest
from msgspec.structs import astuple

from simpler_nb.analysis.values import pieces as module
from simpler_nb.analysis.values.difference import difference
from simpler_nb.analysis.values.tolerance import Tolerance


@pytest.mark.parametrize("dtype", ["float16", "float32", "int64"])
def test_the_figures_do_not_depend_on_the_size_of_a_piece(monkeypatch, dtype):
    random = np.random.default_rng(0)
    want = random.integers(1, 50, (9, 11)).astype(dtype).T
    got, known = want + (random.random(want.shape) < 0.3).astype(dtype), random.random(want.shape) < 0.8
    if dtype != "int64":
        got[7, 2], known[7, 2] = np.nan, True
    whole = difference(got, want, Tolerance(1e-5, 1e-5), known)
    assert (whole.wrong, whole.not_finite, whole.max_abs) == (((got != want) & known).sum(), dtype != "int64", 1)
    monkeypatch.setattr(module, "PIECE", 7)
    assert astuple(difference(got, want, Tolerance(1e-5, 1e-5), known)) == pytest.approx(astuple(whole))


def test_a_large_tensor_is_never_widened_whole(monkeypatch):
    monkeypatch.setattr(module, "PIECE", 1024)
    want = np.ones((512, 512), "float16")
    got = want + 1
    tracemalloc.start()
    found = difference(got, want, Tolerance(1e-5, 1e-5))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.wrong == want.size and peak < 2 * want.nbytes
