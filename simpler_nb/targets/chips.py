"""The pipes and memories of a core on each chip, as pto-isa describes them."""

from collections.abc import Mapping

from msgspec import Struct

PIPES = ("S", "MTE2", "MTE1", "M", "V", "MTE3", "FIX")
ISSUER = PIPES[0]  # it issues every instruction, so a wait on it holds all that follow
BLOCK = "block"  # the one lane of a CUDA kernel
EVENT_IDS = 8
ROW_BYTES = 32  # a tile's rows and its address are whole multiples of this
FRACTAL = 16  # the cube multiplies blocks of this many rows and columns


class Chip(Struct, frozen=True):
    """What differs between chips: the sizes of the tile memories, and the types that can be added."""

    kibibytes: Mapping[str, int]  # of each memory
    adds: tuple[str, ...]  # the dtypes that TADD takes, among those of the tile language
    reserved_from: int | None = None  # the address from which pto-isa keeps UB for itself


CHIPS = {
    "a2a3": Chip({"UB": 192, "L1": 512, "L0A": 64, "L0B": 64, "L0C": 128}, ("float16", "float32", "int32"), 184 << 10),
    "a5": Chip(
        {"UB": 256, "L1": 512, "L0A": 64, "L0B": 64, "L0C": 256},
        ("float16", "bfloat16", "float32", "int8", "int32", "int64"),
    ),
}
MULTIPLIES = ("float16", "bfloat16", "float32", "int8")  # the operands that TMATMUL takes, on both

# For each target, the pipes on which any two dependent instructions need a barrier. analysis/sync/overtaking.py has
# the pairs that need one on the other pipes.
# PTOAS emits no barrier for a5's vector pipe, whose order the hardware guarantees (SyncCodegen.cpp).
OVERLAPPING: Mapping[str, tuple[str, ...]] = {"a2a3": ("V",), "a5": (), "cuda": (BLOCK,), "streams": ()}
