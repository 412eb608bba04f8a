"""The C++ of one statement, with holes where its numbers go, and the C++ for a value of each type."""

import math
from functools import cache
from typing import Any

import numpy as np

from simpler_nb.codegen.scene.loops import Number
from simpler_nb.model.dtypes import DType, bits

HOLE = "\0"
_CPP_TYPES = {"float32": "float", "float64": "double", "bool": "bool"}


class StatementText:
    """Collects the lines of a statement, and the numbers for the holes in them."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.numbers: list[Number] = []

    def add(self, line: str, *numbers: Number) -> None:
        """Add a line, which has one hole for each of the numbers."""
        self.lines.append(line)
        self.numbers += numbers

    def array(self, name: str, values: tuple[int, ...]) -> str:
        """Declare an array of lengths or positions, and return its name."""
        self.add(f"uint32_t {name}[] = {{{', '.join(HOLE * len(values))}}};", *values)
        return name


@cache
def cpp_type(dtype: DType) -> str:
    """Return the C++ type of a scalar. An orchestration has no small floats, so such a value travels as its bits."""
    if dtype.kind in "iu":
        return f"{dtype.name}_t"
    return _CPP_TYPES.get(dtype.name, f"uint{8 * dtype.itemsize}_t")


def scalar_type(value: Any) -> DType:
    """Return the type in which a task's scalar is passed."""
    return np.dtype(("int64" if value < 1 << 63 else "uint64") if isinstance(value, int) else value.dtype)


def value_text(value: Any) -> tuple[str, tuple[Number, ...]]:
    """Return a C++ expression that has the type and the bits of a value, and the numbers for its holes."""
    dtype = scalar_type(value)
    kind = cpp_type(dtype)
    if dtype.kind in "iub" and abs(int(value)) < 1 << 63:
        return f"{kind}({HOLE})", (int(value),)
    if kind in ("float", "double") and math.isfinite(value) and (value or not np.signbit(value)):
        if (float(value) * 1024).is_integer() and abs(value) < 1 << 40:  # so that a loop can compute it exactly
            return f"{kind}({HOLE})", (float(value),)
        return str(dtype.type(value)) + ("f" if kind == "float" else ""), ()
    raw = int(bits(np.array([value], dtype))[0])
    return f"from_u64<{kind}>({raw:#x}u) /* {dtype.type(value) if not dtype.names else raw} */", ()
