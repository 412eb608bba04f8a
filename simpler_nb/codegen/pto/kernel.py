"""Writes a whole real kernel from a traced tile kernel."""

import re

from simpler_nb.codegen.code import Code
from simpler_nb.codegen.pto import prelude
from simpler_nb.codegen.pto.cube import CubeWriter
from simpler_nb.codegen.pto.preparing import prepared
from simpler_nb.codegen.pto.vector import VectorWriter
from simpler_nb.frontends.tile.language.ir import Routine, Scalar, TileError
from simpler_nb.frontends.tile.language.targets import check_fits_core
from simpler_nb.frontends.tile.sync.placement import synchronise
from simpler_nb.model.dtypes import dtype_label
from simpler_nb.targets.target import Spellings


def pto_source(routine: Routine, chip: str, spellings: Spellings) -> Code:
    """Return the C++ of a routine for a chip, with the flags that it needs. Raise TileError if it has no such form."""
    check_fits_core(routine, chip)
    for scalar in routine.signature:
        if (
            isinstance(scalar, Scalar)
            and not scalar.weak
            and dtype_label(scalar.dtype) not in ("float32", "int32", "int64")
        ):
            raise TileError(
                f"A real kernel cannot take `{routine.names[scalar]}` as {scalar.dtype}. Pass a Python number."
            )
    synced = synchronise(prepared(routine), chip)
    body = (CubeWriter if synced.accumulators else VectorWriter)(synced, chip).write()
    code, text = Code(), str(body)
    core = "a cube" if synced.accumulators else "a vector"
    code.comment(f"The kernel {routine.name}, for {core} core of the {chip} chip. It is for the shapes below only.")
    code.add(prelude.includes(spellings), "")
    for name, definition in prelude.ALIASES.items():
        if re.search(rf"\b{name}[<(]", text):
            code.add(definition, "")
    with code.under(prelude.ENTRY, braces=True):
        code.extend(body)
    return code
