"""The results of a C++ kernel's instructions, as hashes of the tiles that they write."""

import numpy as np
from msgspec import Struct

from simpler_nb.backends.native.instruction_traces import MEMORIES
from simpler_nb.backends.native.instructions import Form, role_of
from simpler_nb.backends.native.interface import InstructionResult, TileBytes
from simpler_nb.backends.native.lines import LineTable

_OUTWARD = ("TSTORE", "TSTORE_FP", "TPUSH", "MSCATTER")


class HashedOperand(Struct, frozen=True, array_like=True, gc=False):
    """One operand after its instruction has run. If it is not a tile, `nbytes` is 0. A number is in `start`."""

    memory: int
    start: int
    nbytes: int
    digest: int
    has_nan: bool
    has_infinity: bool


class HashedInstruction(Struct, frozen=True, array_like=True, gc=False):
    """One instruction as the runner recorded it. `parameters` has the operands' names, separated by spaces."""

    name: str
    parameters: str
    site: int
    operands: tuple[HashedOperand, ...]
    halfway: tuple[int, ...]  # the bits of float32 values


def results_of(instructions: list[HashedInstruction], lines: LineTable) -> list[InstructionResult]:
    """Say what each instruction reads and writes. The result of a store is the tile that it stores."""
    sites = {each.site for each in instructions}
    lines.learn(sites)
    sources, results = {site: lines.of([site]) for site in sites}, []
    for each in instructions:
        form, reads, writes, held = Form(0, each.name, each.parameters, ""), [], [], []
        rounding = None
        for parameter, operand in zip(each.parameters.split(), each.operands, strict=False):
            role = role_of(form, parameter)
            tile = TileBytes(MEMORIES[operand.memory], operand.start, operand.start + operand.nbytes)
            if operand.nbytes and role in ("read", "update"):
                reads.append(tile)
            if operand.nbytes and role in ("write", "update"):
                writes.append(tile)
            if operand.nbytes and (role in ("write", "update") or each.name in _OUTWARD):
                held.append(operand)
            if (each.name, parameter) == ("TCVT", "mode"):
                rounding = operand.start
        if held:
            parts = tuple(reads), tuple(writes), tuple(operand.digest for operand in held), each.name in _OUTWARD
            not_finite = any(operand.has_nan for operand in held), any(operand.has_infinity for operand in held)
            halfway = tuple(np.array(each.halfway, np.uint32).view(np.float32).tolist())
            results.append(InstructionResult(each.name, sources[each.site], *parts, *not_finite, halfway, rounding))
    return results
