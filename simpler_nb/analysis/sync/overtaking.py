"""Says when an instruction can overtake an earlier one on its own pipe, so that a barrier must lie between them.

The checker and the code that places barriers both ask here.
"""

from math import prod

from simpler_nb.analysis.sync.hazards import Hazard
from simpler_nb.model.instructions import InstructionTrace
from simpler_nb.targets.chips import CHIPS, FRACTAL, OVERLAPPING

# A product of fewer blocks than this needs a barrier after it (pto-isa, pto_gmm_preload_async_fixpipe_quant.hpp).
SMALL_PRODUCT = 10


def needs_barrier(call_trace: InstructionTrace, hazard: Hazard) -> bool:
    """Whether a hazard between two instructions of one pipe can do harm."""
    first, second = call_trace.steps[hazard.producer], call_trace.steps[min(hazard.consumer, len(call_trace.steps) - 1)]
    if not hazard.is_certain or first.pipe in OVERLAPPING[call_trace.chip]:
        return hazard.is_certain
    if call_trace.chip not in CHIPS or not call_trace.is_detailed:
        return False
    if first.pipe == "M":
        return bool(first.numbers and second.numbers) and prod(n // FRACTAL for n in first.numbers) < SMALL_PRODUCT
    if hazard.kind != "waw":
        return False
    if hazard.tiles is None:
        return first.pipe in ("MTE3", "FIX", "MTE1") and not (first.adds and second.adds)
    overwrites = hazard.tiles[0].start == hazard.tiles[1].start and hazard.tiles[0].role == "write"
    return overwrites and (first.pipe == "MTE1" or (first.pipe == "MTE2" and "TEXPANDS" in (first.name, second.name)))
