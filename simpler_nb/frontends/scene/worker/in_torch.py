"""Runs a PyPTO program as torch functions, to tell a bug in the compiler from a bug in the program.

PyPTO's torch functions are sometimes wrong themselves. So their result counts only if it agrees with the golden values
or with the compiled program's, since a wrong translation would hardly give either.
"""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

from .comparisons import Operands, ReturnedOutput

_BEYOND_ROUNDING = 0.05  # of the largest golden value


class ProgramInputs(NamedTuple):
    """A PyPTO program, with the name of its orchestration and the arguments of one dispatch."""

    program: Any
    entry: str
    tensors: dict[str, Any]
    scalars: list[int]


def result_in_torch(inputs: ProgramInputs, output: ReturnedOutput, golden: Any, pair: Operands) -> str:
    """Say whether torch gives the "golden" values, the "same" wrong ones as the compiled program, or is "unknown"."""
    try:
        result = _run(inputs)[output.name].double()
    except Exception:  # the translation does not cover every program
        return "unknown"
    got, want = output.value.double(), golden.double()
    scale = float(want.nan_to_num(0, 0, 0).abs().max())
    if not got.isfinite().all() or float((got - want).abs().max()) <= _BEYOND_ROUNDING * scale:
        return "unknown"  # torch has no unwritten memory, and it rounds differently
    limits = {"rtol": max(pair.rtol, 1e-3), "atol": max(pair.atol, 1e-3 * scale)}
    is_golden, is_same = (bool(result.isclose(values, **limits).all()) for values in (want, got))
    return "unknown" if is_golden == is_same else "golden" if is_golden else "same"


def _run(inputs: ProgramInputs) -> dict[str, Any]:
    """Return the tensors as the program leaves them."""
    from pypto.debug import torch_codegen

    namespace: dict[str, Any] = {}
    exec(torch_codegen(inputs.program), namespace)
    tensors = {name: tensor.clone() for name, tensor in inputs.tensors.items()}
    in_order, scalars, args = iter(tensors.values()), iter(inputs.scalars), []
    for parameter in inputs.program.get_function(inputs.entry).params:
        is_tensor = hasattr(parameter.type, "shape")
        args.append(next(in_order) if is_tensor else _number(next(scalars), str(parameter.type.dtype)))
    namespace[inputs.entry](*args)
    return tensors


def _number(bits: int, dtype: str) -> int | float:
    """Return the value of a scalar that upstream passes as 64 bits."""
    form = {"fp32": "<f", "int32": "<i", "int16": "<h", "int8": "<b"}.get(dtype, "<q")
    number: int | float = struct.unpack_from(form, bits.to_bytes(8, "little"))[0]
    return number
