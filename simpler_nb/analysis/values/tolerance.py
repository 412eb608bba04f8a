"""Chooses the tolerance for comparing a tensor: the one that was given, or a default that suits its type."""

from functools import cache
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.analysis.values.pieces import in_pieces
from simpler_nb.model.dtypes import Array, DType, dtype_label, widen

Origin = Literal["caller", "test", "scene file", "default"]
_ORIGINS = {
    "caller": "as given in the call",
    "test": "from the test",
    "scene file": "from the test, as saved with the capture",
}
# The (rtol, atol) for each float type, coarsest first. Any other type is compared exactly.
DEFAULTS = {
    "float8_e4m3fn": (0.125, 2e-3),
    "bfloat16": (1.6e-2, 4e-3),
    "float16": (2e-3, 5e-4),
    "float32": (1e-5, 1e-5),
}
_FLOAT16_STEP = 2.0**-24  # the distance between the smallest numbers that float16 has
_name = cache(dtype_label)  # numpy is slow to name a type


class Tolerance(Struct, frozen=True, gc=False):
    """The limits for comparing one tensor, and where each came from.

    `dtype` is the type that defaults were chosen for.
    """

    rtol: float
    atol: float
    rtol_from: Origin = "default"
    atol_from: Origin = "default"
    dtype: str = ""
    nan_matches: bool = False  # whether a NaN on both sides agrees
    bitwise: bool = False

    def __str__(self) -> str:
        if self.bitwise:
            return "none, because every schedule should give the same values"
        default = f"the default for {self.dtype}"
        rtol_from, atol_from = _ORIGINS.get(self.rtol_from, default), _ORIGINS.get(self.atol_from, default)
        if rtol_from == atol_from:
            return f"rtol {self.rtol:.3g} and atol {self.atol:.3g}, {rtol_from}"
        return f"rtol {self.rtol:.3g}, {rtol_from}; atol {self.atol:.3g}, {atol_from}"


class ToleranceRule(Struct, frozen=True):
    """The limits that the user or the test gave. A limit that is None gets a default that suits each tensor."""

    rtol: float | None = None
    atol: float | None = None
    rtol_from: Origin = "default"
    atol_from: Origin = "default"
    nan_matches: bool = False
    bitwise: bool = False

    def given(self, rtol: float | None, atol: float | None, origin: Origin) -> "ToleranceRule":
        """Return this rule with the limits that are not None put in place of its own."""
        if not all(limit is None or limit >= 0 for limit in (rtol, atol)):
            raise ValueError(f"rtol and atol must be zero or more; got rtol={rtol}, atol={atol}.")
        rule = self if rtol is None else replace(self, rtol=float(rtol), rtol_from=origin)
        return rule if atol is None else replace(rule, atol=float(atol), atol_from=origin)

    def applied_to(self, got: Array, want: Array) -> Tolerance:
        """Return the tolerance for one tensor.

        The default suits the coarser float type of the two arrays. Its atol shrinks with expected values that are all
        below 1, or else an output of zeros would agree with small values.
        """
        dtype = coarsest_float(got.dtype, want.dtype) if _name(got.dtype) in DEFAULTS else None
        rtol, atol = DEFAULTS[dtype] if dtype else (0.0, 0.0)
        if self.atol is None and atol and (largest := _largest_up_to_one(want)):
            floor = {"float16": _FLOAT16_STEP, "float8_e4m3fn": atol}.get(dtype or "", 0.0)
            atol = max(atol * largest, floor)
        return Tolerance(
            rtol if self.rtol is None else self.rtol,
            atol if self.atol is None else self.atol,
            self.rtol_from,
            self.atol_from,
            dtype or _name(got.dtype),
            self.nan_matches,
            self.bitwise,
        )


BY_TYPE = ToleranceRule()
EXACT = ToleranceRule(0, 0, nan_matches=True, bitwise=True)


def coarsest_float(*dtypes: DType) -> str | None:
    """Return the name of the least precise of these float types, or None if none of them has a default."""
    names = {_name(dtype) for dtype in dtypes}
    return next((name for name in DEFAULTS if name in names), None)


def _largest_up_to_one(values: Array) -> float:
    largest = 0.0
    for (piece,) in in_pieces(values):
        sizes = np.abs(widen(piece))
        largest = max(largest, float(sizes.max(initial=0, where=np.isfinite(sizes))))
        if largest >= 1:
            return 1.0
    return largest
