"""Measures how two arrays differ, and chooses the tolerance for comparing them.

As in upstream, an element agrees if |got - want| <= atol + rtol * |want|, and NaN agrees with nothing.
"""

from collections.abc import Iterator
from functools import cache
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import ArrayLike

from simpler_nb.model.dtypes import Array, DType, Mask, bits, dtype_label, widen
from simpler_nb.model.labels import format_region

PIECE = 1 << 18  # elements
Origin = Literal["caller", "test", "scene file", "default"]
_ORIGINS = {"caller": "given by you", "test": "from the test", "scene file": "from the test, as saved with the capture"}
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
    """The limits for comparing one tensor, and where each came from. `dtype` is the type that defaults were chosen for.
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
            return "rtol 0 and atol 0, as two schedules of one graph must give the same bits"
        default = f"the default for {self.dtype}"
        rtol_from, atol_from = _ORIGINS.get(self.rtol_from, default), _ORIGINS.get(self.atol_from, default)
        if rtol_from == atol_from:
            return f"rtol {self.rtol:.3g} and atol {self.atol:.3g}, {rtol_from}"
        return f"rtol {self.rtol:.3g}, {rtol_from}; atol {self.atol:.3g}, {atol_from}"


class Difference(Struct, frozen=True, gc=False):
    """How two arrays differ. The error figures cover only the compared elements that are finite in both arrays."""

    compared: int
    wrong: int = 0
    left_out: int = 0
    not_finite: int = 0  # among the wrong
    max_abs: float = 0.0
    max_rel: float = 0.0
    relative_l2: float = 0.0
    cosine: float = 1.0
    where: str = ""

    def __str__(self) -> str:
        left_out = f"; {self.left_out:,} left out" if self.left_out else ""
        if not self.wrong:
            return f"{self.compared:,} elements agree{left_out}"
        not_finite = f", {self.not_finite:,} of them NaN or infinite" if self.not_finite else ""
        text = f"{self.wrong:,} of {self.compared:,} elements differ ({self.where}){not_finite}{left_out}"
        if self.not_finite < self.wrong and self.max_abs:
            text += (
                f"; largest error {self.max_abs:.4g} (relative {self.max_rel:.4g}), "
                f"relative L2 {self.relative_l2:.4g}, cosine {self.cosine:.6g}"
            )
        return text


def wrong_elements(got: Array, want: Array, tolerance: Tolerance, known: Mask | None = None) -> Mask:
    """Mark the `known` elements that are outside the tolerance."""
    integers = got.dtype.kind in "iu" and want.dtype.kind in "iu"
    wrong = np.empty(got.shape, bool)
    for left, right, marks in in_pieces(got, want, wrong):
        with np.errstate(all="ignore"):
            ours, theirs = widen(left), widen(right)
            if tolerance.bitwise and got.dtype == want.dtype:
                marks[...] = bits(left) != bits(right)
            elif integers and not tolerance.rtol + tolerance.atol:
                marks[...] = left != right  # float64 cannot tell large integers apart
            else:
                marks[...] = ~np.isclose(ours, theirs, tolerance.rtol, tolerance.atol)
        if tolerance.nan_matches:
            marks &= ~(np.isnan(ours) & np.isnan(theirs))
    return wrong if known is None else np.asarray(wrong & known)


def difference(got: Array, want: Array, tolerance: Tolerance, known: Mask | None = None) -> Difference:
    """Compare two arrays. If `known` is given, only those elements are compared."""
    compared = got.size if known is None else int(np.count_nonzero(known))
    if got.dtype == want.dtype and (got == want).all() and not tolerance.bitwise:
        return Difference(compared, left_out=got.size - compared)
    wrong = wrong_elements(got, want, tolerance, known)
    not_finite, largest, products = 0, np.zeros(2), np.zeros(4)
    with np.errstate(all="ignore"):
        for left, right, marks, counts in in_pieces(got, want, wrong, np.True_ if known is None else known):
            ours, theirs = widen(left), widen(right)
            finite = np.isfinite(ours) & np.isfinite(theirs)
            not_finite += int(np.count_nonzero(marks & ~finite))
            ours, theirs = ours[usable := finite & counts], theirs[usable]
            error = np.abs(ours - theirs)
            if got.dtype.kind in "iu" and got.dtype == want.dtype:  # exactly, where float64 would round
                error = bits(np.maximum(left, right) - np.minimum(left, right))[usable].astype(float)
            relative = error[error > 0] / np.abs(theirs[error > 0])
            largest = np.maximum(largest, (error.max(initial=0), relative.max(initial=0)))
            products += [(a * b).sum() for a, b in ((ours, ours), (theirs, theirs), (error, error), (ours, theirs))]
        (max_abs, max_rel), (our_norm, their_norm, error_norm) = largest.tolist(), np.sqrt(products[:3])
        return Difference(
            compared,
            int(np.count_nonzero(wrong)),
            got.size - compared,
            not_finite,
            max_abs,
            max_rel,
            float(error_norm / their_norm) if max_abs else 0.0,
            float(products[3] / (our_norm * their_norm)) if our_norm and their_norm else float(not max_abs),
            format_region(wrong),
        )


def in_pieces(first: Array, *others: ArrayLike) -> Iterator[list[Array]]:
    """Yield the arrays as flat pieces of equal size. Comparing a whole tensor at once in float64 takes too much memory.
    """
    arrays = [np.asarray(array) for array in (first, *others)]
    flat = [(each if each.shape == first.shape else np.broadcast_to(each, first.shape)).reshape(-1) for each in arrays]
    for start in range(0, first.size, PIECE):
        yield [array[start : start + PIECE] for array in flat]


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
