"""Measures how two arrays differ.

As in upstream, an element agrees if |got - want| <= atol + rtol * |want|, and NaN agrees with nothing.
"""

import numpy as np
from msgspec import Struct

from simpler_nb.analysis.values.pieces import in_pieces
from simpler_nb.analysis.values.tolerance import Tolerance
from simpler_nb.model.dtypes import Array, Mask, bits, widen
from simpler_nb.model.labels import format_region
from simpler_nb.support.text import count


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
        return " ".join([self.summary("the value"), self.details()]).strip()

    def summary(self, name: str) -> str:
        """Say how many elements of the value called `name` differ, and by how much at most."""
        left_out = f" Another {count(self.left_out, 'element')} could not be compared." if self.left_out else ""
        if not self.wrong:
            return f"All {count(self.compared, 'compared element')} of {name} agree.{left_out}"
        if self.compared == 1:
            text = f"The one element of {name} differs"
        elif self.wrong == self.compared and self.where == "all elements":
            text = f"All {self.wrong:,} elements of {name} differ"
        else:
            verb = "differs" if self.wrong == 1 else "differ"
            text = f"{self.wrong:,} of the {self.compared:,} elements of {name} {verb} ({self.where})"
        if self.not_finite < self.wrong and self.max_abs:
            text += f", by {'' if self.wrong == 1 else 'up to '}{self.max_abs:.4g}"
        if self.not_finite == self.wrong:
            text += ", and it is NaN or infinite" if self.wrong == 1 else ", and they are NaN or infinite"
        elif self.not_finite:
            text += f", and {self.not_finite:,} of them {'is' if self.not_finite == 1 else 'are'} NaN or infinite"
        return f"{text}.{left_out}"

    def details(self) -> str:
        """Give the other measures of the error, or "" if no finite element is wrong."""
        if self.not_finite == self.wrong or not self.max_abs:
            return ""
        return (
            f"Details: largest relative error {self.max_rel:.4g}, relative L2 error {self.relative_l2:.4g}, "
            f"cosine similarity {self.cosine:.6g}."
        )


def wrong_elements(got: Array, want: Array, tolerance: Tolerance, known: Mask | None = None) -> Mask:
    """Return a mask of the `known` elements that are outside the tolerance."""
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
