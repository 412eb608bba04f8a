"""The pipes and memories of a core, as pto-isa describes each chip. Tile kernels and real ones are held to the same."""

from collections.abc import Mapping

from msgspec import Struct

PIPES = ("S", "MTE2", "MTE1", "M", "V", "MTE3", "FIX")
ISSUER = PIPES[0]  # it issues every instruction, so a wait on it holds all that follow
EVENT_IDS = 8
ROW_BYTES = 32  # a tile's rows are whole multiples of this


class Chip(Struct, frozen=True):
    kibibytes: Mapping[str, int]  # of each memory
    needs_vector_barrier: bool  # between two vector instructions, of which one depends on the other


CHIPS = {
    "a2a3": Chip({"UB": 192, "L1": 512, "L0A": 64, "L0B": 64, "L0C": 128}, needs_vector_barrier=True),
    "a5": Chip({"UB": 256, "L1": 512, "L0A": 64, "L0B": 64, "L0C": 256}, needs_vector_barrier=False),
}
