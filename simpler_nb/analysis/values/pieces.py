"""Walks through large arrays a piece at a time, to keep temporaries small."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from simpler_nb.model.dtypes import Array

PIECE = 1 << 18  # elements


def in_pieces(first: Array, *others: ArrayLike) -> Iterator[list[Array]]:
    """Yield the arrays as flat pieces of equal size.

    Comparing a whole tensor at once in float64 takes too much memory.
    """
    arrays = [np.asarray(array) for array in (first, *others)]
    flat = [(each if each.shape == first.shape else np.broadcast_to(each, first.shape)).reshape(-1) for each in arrays]
    for start in range(0, first.size, PIECE):
        yield [array[start : start + PIECE] for array in flat]
