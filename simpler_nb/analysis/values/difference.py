"""How two arrays differ, by upstream's rule: |got - want| <= atol + rtol * |want|, and NaN matches nothing."""

import numpy as np
from msgspec import Struct

from simpler_nb.program.dtypes import Array, Mask, bits, widen
from simpler_nb.program.spelling import spell_region


class Tolerance(Struct, frozen=True):
    rtol: float = 1e-5
    atol: float = 1e-5
    nan_matches: bool = False  # where both sides were computed here, a NaN on both is no difference
    bitwise: bool = False

    def __post_init__(self) -> None:
        if not (self.rtol >= 0 and self.atol >= 0):
            raise ValueError(f"rtol and atol must be zero or more; got rtol={self.rtol}, atol={self.atol}.")


EXACT = Tolerance(0, 0, nan_matches=True, bitwise=True)


class Difference(Struct, frozen=True, gc=False):
    """The error figures cover the compared elements that are finite on both sides."""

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
    with np.errstate(all="ignore"):
        ours, theirs = widen(got), widen(want)
        wrong = ~np.isclose(ours, theirs, tolerance.rtol, tolerance.atol)
    if got.dtype == want.dtype and (
        tolerance.bitwise or (got.dtype.kind in "iu" and not tolerance.rtol + tolerance.atol)
    ):
        wrong = bits(got) != bits(want)  # float64 cannot tell large integers apart
    if tolerance.nan_matches:
        wrong &= ~(np.isnan(ours) & np.isnan(theirs))
    return np.asarray(wrong if known is None else wrong & known)


def difference(got: Array, want: Array, tolerance: Tolerance, known: Mask | None = None) -> Difference:
    """Only the `known` elements count."""
    compared = got.size if known is None else int(np.count_nonzero(known))
    if got.dtype == want.dtype and (got == want).all() and not tolerance.bitwise:
        return Difference(compared, left_out=got.size - compared)
    wrong = wrong_elements(got, want, tolerance, known)
    ours, theirs = widen(got), widen(want)
    finite = np.isfinite(ours) & np.isfinite(theirs)
    usable = finite if known is None else finite & known
    ours, theirs = ours[usable], theirs[usable]
    error = np.abs(ours - theirs)
    if got.dtype.kind in "iu" and got.dtype == want.dtype:  # exactly, where float64 would round
        error = bits(np.maximum(got, want) - np.minimum(got, want))[usable].astype(float)
    with np.errstate(all="ignore"):
        norms = np.linalg.norm(ours), np.linalg.norm(theirs)
        return Difference(
            compared,
            int(np.count_nonzero(wrong)),
            got.size - compared,
            int(np.count_nonzero(wrong & ~finite)),
            float(error.max(initial=0)),
            float((error[error > 0] / np.abs(theirs[error > 0])).max(initial=0)),
            float(np.linalg.norm(error) / norms[1]) if error.any() else 0.0,
            float(ours @ theirs / (norms[0] * norms[1])) if all(norms) else float(not error.any()),
            spell_region(wrong),
        )
