"""Rules about the addresses and shapes of a kernel's tiles, and about its arguments."""

from simpler_nb.analysis.findings.diagnostic import Diagnostic
from simpler_nb.analysis.findings.examples import RuleExample
from simpler_nb.analysis.rules.kernel.finding import BreachFinding, PipeFinding, extent_of, location_of_step
from simpler_nb.analysis.sync.breaches import SIMT_DEFAULT_ROOM, SIMT_ROOM
from simpler_nb.analysis.sync.placement import Misplacement
from simpler_nb.model.instructions import LIBRARY_SCRATCH
from simpler_nb.model.message import Fix, Location, Message
from simpler_nb.support.text import byte_size, count
from simpler_nb.targets.chips import CHIPS, ROW_BYTES


class TileOverflow(PipeFinding, frozen=True, kw_only=True):
    """A tile of a C++ kernel passes the end of its memory on this chip.

    The simulator's memories are larger, so the test passes there. Give the tile a lower address, or use smaller tiles.
    """

    name = "tile_overflow"
    example = RuleExample.in_kernel("""
          Tile<TileType::Vec, float, 4, 16> tile;
        - TASSIGN(tile, 192 * 1024 - 128);
        + TASSIGN(tile, 0);
          TEXPANDS(tile, 1.0f);
    """)

    def describe_call(self) -> Message:
        assert isinstance(self.cause, Misplacement)
        ((position, tile),) = self.cause.uses
        step, size = self.call_trace.steps[position], CHIPS[self.call_trace.chip].kibibytes[tile.memory]
        headline = f"`{tile.name}` passes the end of {tile.memory} by {count(tile.end - (size << 10), 'byte')}"
        why = (
            f"{tile.memory} has {size} KiB on {self.call_trace.chip}, up to {size << 10:#x}. The simulator's is larger."
        )
        fix = Fix("Give it a lower address in its TASSIGN, or make the tiles smaller.")
        return Message(headline, why, (location_of_step(step, f"uses {extent_of(tile)}"),), (fix,))


class TileOverlap(PipeFinding, frozen=True, kw_only=True):
    """One tile of a C++ kernel overwrites another before that one has been read.

    TASSIGN puts a tile at any address. Tiles that share memory without losing a value are not reported. Give the two
    tiles addresses that are further apart. On a2a3, TROWEXPANDSUB and its relatives also overwrite the end of UB,
    unless they are given a `tmp` tile (`npu/a2a3/TRowExpandBinOp.hpp` in pto-isa).
    """

    name = "tile_overlap"
    example = RuleExample.in_kernel("""
          Tile<TileType::Vec, float, 4, 16> ones, twos;  // 256 bytes each
          TASSIGN(ones, 0);
        - TASSIGN(twos, 128);
        + TASSIGN(twos, 256);
          TEXPANDS(ones, 1.0f);
          pipe_barrier(PIPE_V);
          TEXPANDS(twos, 2.0f);
          pipe_barrier(PIPE_V);
          TADD(ones, ones, twos);
    """)

    def describe_call(self) -> Message:
        assert isinstance(self.cause, Misplacement)
        locations = tuple(
            location_of_step(self.call_trace.steps[position], f"{verb} {extent_of(tile)}")
            for (position, tile), verb in zip(self.cause.uses, ("writes", "then writes", "then reads"), strict=True)
        )
        victim, intruder, _ = (tile.name for _, tile in self.cause.uses)
        if self.cause.uses[1][1].tile == LIBRARY_SCRATCH:
            name, limit = self.call_trace.steps[self.cause.uses[1][0]].name, byte_size(self.cause.uses[1][1].start)
            why = f"On the device, this instruction uses UB from {limit} as scratch memory, unless it has a `tmp` tile."
            fix = Fix(f"Keep `{victim}` below {limit}, or give the instruction a `tmp` tile.")
            return Message(f"`{name}` overwrites `{victim}` before it is read", why, locations, (fix,))
        why = "TASSIGN puts a tile at any address, and nothing checks that it is free."
        if not self.cause.is_certain:
            why += " If that is intended, acknowledge this group."
        fix = Fix("Give the two tiles addresses that are further apart.")
        return Message(f"`{intruder}` overlaps `{victim}`, and overwrites it before it is read", why, locations, (fix,))


class UnalignedTile(BreachFinding, frozen=True, kw_only=True):
    """An instruction uses a tile whose address is not a multiple of 32 bytes.

    The core moves and computes whole blocks of 32 bytes, so on the device this traps or uses the wrong bytes. pto-isa
    requires the alignment, but checks it only for an address that is a template argument (`common/tassign_check.hpp`).
    A part of a tile must start at such an address too.
    """

    name = "unaligned_tile"
    example = RuleExample.in_kernel("""
          Tile<TileType::Vec, float, 4, 16> tile;
        - TASSIGN(tile, 0x110);
        + TASSIGN(tile, 0x120);
          TEXPANDS(tile, 1.0f);
    """)

    def describe_call(self) -> Message:
        tile = self.tile
        headline = f"`{tile.name}` starts at {tile.memory} {tile.start:#x}, which is not a multiple of {ROW_BYTES}"
        why = f"The core works on whole blocks of {ROW_BYTES} bytes. The simulator takes any address."
        fix = Fix(f"Start it at a multiple of {ROW_BYTES}, such as {tile.start + -tile.start % ROW_BYTES:#x}.")
        return Message(headline, why, self.tile_locations(), (fix,))


class ReservedMemory(BreachFinding, frozen=True, kw_only=True):
    """A tile lies in a part of UB that is kept for something else.

    On a2a3, pto-isa uses the last 8 KiB of UB as scratch memory (`TMP_UB_OFFSET` in `common/constants.hpp`). That is a
    warning. If an instruction is seen to overwrite the tile there, `tile_overlap` reports it as an error. A kernel may
    share out all of UB, as upstream's examples do, if it has no TROWEXPAND or TEXTRACT, which may need that memory.

    On a5, a kernel with MGATHER or MSCATTER has at most 216 KiB of UB, and a tile beyond that is an error. Their own
    operands have only 128 KiB unless the launch asks for more, which is a warning (pto-isa's `docs/isa/MSCATTER.md`).
    """

    name, usual_severity = "reserved_memory", "warning"
    example = RuleExample.in_kernel("""
          Tile<TileType::Vec, float, 4, 16> tile;
        - TASSIGN(tile, 185 * 1024);
        + TASSIGN(tile, 0);
          TEXPANDS(tile, 1.0f);
    """)

    def describe_call(self) -> Message:
        if self.breach.kind == "reserved":
            room = CHIPS[self.call_trace.chip].reserved_from or 0
            why = "The instruction library keeps the rest of UB as scratch memory, and some instructions overwrite it."
        elif self.breach.is_certain:
            room, why = SIMT_ROOM, "In a kernel with MGATHER or MSCATTER, the core keeps the rest of UB as its cache."
        else:
            room, why = SIMT_DEFAULT_ROOM, "MGATHER and MSCATTER have only that much, unless the launch asks for more."
        advice = "Give it a lower address, or make the tiles smaller."
        fix = Fix(advice if self.call_trace.language == "C++" else "Use smaller tiles or fewer slots.")
        headline = f"`{self.tile.name}` reaches beyond the first {byte_size(room)} of UB"
        return Message(headline, why, self.tile_locations(), (fix,))


class NegativeExtent(Diagnostic, frozen=True, kw_only=True):
    """An instruction is given a tile with a negative number of valid rows or columns.

    A tile keeps its valid shape as unsigned numbers (`common/pto_tile.hpp` in pto-isa), so the instruction takes a
    negative length for a huge one. The device hangs or traps (pto-isa's issue 97). This usually happens in a loop's
    extra round, after the data has ended. End the loop earlier, or skip the tile.
    """

    name = "negative_extent"  # found and described by FailedKernel, since the instruction stops the kernel
    example = RuleExample.in_kernel("""
        - for (int row = 0; row < 3 + 2; row += 2) {
        + for (int row = 0; row < 3; row += 2) {
              Tile<TileType::Vec, float, 2, 16, BLayout::RowMajor, DYNAMIC, 16> tile(std::min(2, 3 - row));
              TASSIGN(tile, row * 64);
              TEXPANDS(tile, 1.0f);
          }
    """)


class MissingArgument(BreachFinding, frozen=True, kw_only=True):
    """A kernel reads an element of `args` that its task was not given.

    `args` holds the task's tensors and then its scalars. The runtime writes only that many elements, so the others keep
    what an earlier task left there (`aicore_executor.cpp` in upstream). Add the argument where the task is submitted.
    """

    name = "missing_argument"
    example = RuleExample.in_kernel("""
          Tile<TileType::Vec, float, 4, 16> tile;
          TASSIGN(tile, 0);
        - TEXPANDS(tile, from_u64<float>(args[5]));
        + TEXPANDS(tile, 1.0f);
    """)

    def describe_call(self) -> Message:
        (step,) = self.steps
        position, given = step.numbers
        headline = f"the kernel reads args[{position}], but its task has only {count(given, 'argument')}"
        why = "On the device, that element holds what an earlier task left there. Here it is 0."
        fix = Fix(
            "Add the argument where the task is submitted. The tensors come first in `args`, and then the scalars."
        )
        return Message(headline, why, (Location("the kernel", step.source, f"reads args[{position}]"),), (fix,))
