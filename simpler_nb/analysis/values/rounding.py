"""Recognises a difference that is no larger than rounding causes, and so is no evidence against a kernel."""

import numpy as np
from msgspec.structs import replace

from simpler_nb.analysis.values.case import Judged
from simpler_nb.analysis.values.difference import Difference, wrong_elements
from simpler_nb.analysis.values.tolerance import DEFAULTS, coarsest_float
from simpler_nb.analysis.values.verdict import Item
from simpler_nb.machine.dump import Unknown
from simpler_nb.program.dtypes import widen
from simpler_nb.program.records import Program

_SAMPLE = 1 << 16  # elements from which the typical size of a value is taken


def rounding_type(program: Program, judged: Judged, item: Item) -> str | None:
    """Return the float type whose rounding is enough to explain a mismatch, or None if there is none.

    A sum that cancels keeps the rounding errors of its larger terms, so an element may be off by a share of the
    tensor's typical value as well as of its own.
    """
    sides, found = item.sides(), item.outcome
    if isinstance(sides, Unknown) or not isinstance(found, Difference) or item.tolerance is None:
        return None
    got, want = sides[0].array, sides[1]
    if item.source == "submission order" or item.owed is not None or got.shape != want.shape or found.not_finite:
        return None
    if not coarsest_float(got.dtype) or item.task < 0:
        return None
    tasks = judged.feeders([item.task]) if item.source == "golden" else [item.task]
    args = [arg for task in tasks for arg in program.tasks[task].args]
    # An 8-bit input is converted to a wider type without loss.
    dtypes = [arg.view.dtype for arg in args if arg.view and (arg.tag.writes or arg.view.dtype.itemsize > 1)]
    dtype = coarsest_float(got.dtype, want.dtype, *dtypes)
    if dtype is None or found.relative_l2 > (share := DEFAULTS[dtype][0]):
        return None
    sizes = np.abs(widen(want.flat[:: want.size // _SAMPLE + 1]))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    typical = float(np.median(sizes)) if sizes.size else 0.0
    wider = replace(item.tolerance, rtol=2 * share, atol=2 * share * typical)
    return None if wrong_elements(got, want, wider, item.wrong()).any() else dtype
