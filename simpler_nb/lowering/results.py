"""The results of compiling: generated source with how far it has been tested, and the outcome of verifying it."""

from collections.abc import Iterable, Mapping
from typing import Protocol

import numpy as np

from simpler_nb.analysis.evidence import Check
from simpler_nb.analysis.values.difference import wrong_elements
from simpler_nb.analysis.values.tolerance import Tolerance
from simpler_nb.analysis.values.verdict import Status, status_of
from simpler_nb.codegen.code import Code
from simpler_nb.codegen.native import TARGETS
from simpler_nb.frontends.tile.language.ir import Routine
from simpler_nb.lowering import display
from simpler_nb.model.dtypes import Array, Mask
from simpler_nb.model.labels import format_region
from simpler_nb.render import markup
from simpler_nb.targets.chips import CHIPS


class Generated(Protocol):
    """Generated code for a target. `level` says how far it has been tested."""

    code: Code
    target: str
    level: str


class GeneratedSource(str):
    """Generated code, as a string. A notebook shows it next to the Python lines that it came from.

    `level` says how far the code had been tested when this object was made. For CUDA the levels are "checked",
    "compiled" (by nvcc), "emulated" and "ran on GPU", or "generated" if the check fails. For C++ they are "generated",
    "compiled" and "ran on CPU". For a chip they are "generated", "compiled" and "ran on simulator".
    """

    level: str
    _native: Generated

    @classmethod
    def _of(cls, native: Generated) -> "GeneratedSource":
        source = cls(native.code)
        source.level, source._native = native.level, native
        return source

    def _repr_html_(self) -> str:
        return markup.card(_format_level(self.level), body=display.side_by_side(self._native.code))


class Verification:
    """A comparison of the results of generated code with those of the interpreter.

    `values` and `expected` map names to arrays, and `mismatches` says where they differ. `exact` is true if they were
    compared bit for bit. `level` says how far the source has been tested, and a mismatch does not raise it.
    """

    def __init__(
        self,
        native: Generated,
        attempts: list[dict[str, Array]],
        expected: dict[str, Array],
        routines: Iterable[Routine],
        known: Mapping[str, Mask] | None = None,
        fault: str = "",
    ) -> None:
        self.expected, self._tolerance = expected, _tolerance_for(routines, on_a_chip=native.target in CHIPS)
        self.exact = self._tolerance.bitwise
        self.mismatches: dict[str, str] = {}
        compared = sum(int(known[name].sum()) if known else want.size for name, want in expected.items())
        for values in attempts:
            self.values = values
            for name, want in expected.items():
                got = self.values[name]
                wrong = wrong_elements(got, want, self._tolerance, known[name] if known else None)
                if wrong.any():
                    first = tuple(map(int, np.argwhere(wrong)[0]))
                    self.mismatches[name] = (
                        f"{wrong.sum():,} of {wrong.size:,} elements differ ({format_region(wrong)}); the first, at "
                        f"{list(first)}, is {got[first]!s} and should be {want[first]!s}"
                    )
            if self.mismatches:
                break
        self._checks = [Check("failed", f"In {name}, {how}.") for name, how in self.mismatches.items()]
        if fault:
            self._checks.insert(0, Check("failed", f"{fault}."))
        if not (self._checks or compared):
            self._checks = [Check("not checked", "Nothing is written, so there was no element to compare.")]
        elif not self._checks:
            how = "bit for bit" if self.exact else f"within rtol={self._tolerance.rtol} and atol={self._tolerance.atol}"
            self._checks = [Check("passed", f"{compared:,} elements agree with the interpreter {how}.")]
        if self.ok:
            native.level = TARGETS[native.target]
        self.level, self._native = native.level, native

    @property
    def status(self) -> Status:
        return status_of(self._checks)

    @property
    def ok(self) -> bool:
        return self.status == "match"

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return f"<Verification {self.status}: {self._summary()} Level: {self.level}.>"

    def _repr_html_(self) -> str:
        source = f"<details><summary>Source</summary>{display.side_by_side(self._native.code)}</details>"
        headline = f"{self.status.capitalize()}: {self._summary()}"
        return markup.card(headline, [_format_level(self.level)], source, markup.TONE_OF_STATUS[self.status])

    def _summary(self) -> str:
        return " ".join(check.text for check in self._checks)


def _format_level(level: str) -> str:
    return f"Level `{level}`: {display.MEANING_OF_LEVEL[level]}."


def _tolerance_for(routines: Iterable[Routine], on_a_chip: bool) -> Tolerance:
    """Return the tolerance for comparing these kernels with the interpreter.

    The comparison is exact unless a kernel uses exp, log or tanh. Libraries round those differently, and a difference
    in the last bit can also change the rounding to a 16-bit type. A chip also adds and divides in its own way.
    """
    ops = [op for routine in routines for op in routine.ops]
    inexact = ("exp", "log", "tanh", *(("reduce", "mma", "div", "sqrt") if on_a_chip else ()))
    if not any(op.kind in inexact and op.result.dtype.kind != "i" for op in ops):
        return Tolerance(0, 0, nan_matches=True, bitwise=True)
    rounded = {op.out.dtype.name for op in ops if op.out and op.kind not in ("load", "move")}
    bound = 1e-2 if "bfloat16" in rounded else 1e-3 if "float16" in rounded else 1e-5
    return Tolerance(bound, bound, nan_matches=True)
