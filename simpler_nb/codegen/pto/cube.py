"""Writes the instructions of a kernel for a cube core, which loads tiles, multiplies them and stores the products."""

from simpler_nb.codegen.pto import prelude
from simpler_nb.codegen.pto.writer import Extent, Writer
from simpler_nb.frontends.tile.language.ir import LocalTile, Routine, TileError, TileOp

_KINDS = {"L1": "Staged", "L0A": "TileLeft", "L0B": "TileRight", "L0C": "TileAcc"}


class CubeWriter(Writer):
    """A tile at the edge of a tensor is valid only in part, and the product leaves the rest out."""

    def __init__(self, routine: Routine, chip: str) -> None:
        super().__init__(routine, chip)
        self._memories = dict.fromkeys(routine.tiles, "L1")
        for op in routine.ops:
            if op.kind == "mma":
                self._memories.update(zip(op.tiles_read, ("L0C", "L0A", "L0B"), strict=True))
        self._addresses: dict[LocalTile, str] = {}
        self._extents: dict[LocalTile, Extent] = {}
        self._is_empty: dict[LocalTile, str] = {}  # for each accumulator, the variable that says nothing was added yet

    def instruction(self, op: TileOp) -> None:
        if op.kind == "load":
            self._extents[op.result] = extent = self.extent_of(op)
            self.code.add(f"TLOAD({self._tile(op.result, extent, op)}, {self.window(op, extent)});")
        elif op.kind == "move":
            staged = op.tiles_read[0]
            self._extents[op.result] = extent = self._extents[staged]
            self.code.add(f"TMOV({self._tile(op.result, extent, op)}, {self._tile(staged, extent, op)});")
        elif op.kind == "fill":
            self._start(op)
        elif op.kind == "mma":
            self._multiply(op)
        else:
            self._store(op)

    def _start(self, op: TileOp) -> None:
        """An accumulator cannot be filled. Its first product overwrites it instead."""
        if op.result in self._is_empty:
            self.code.add(f"{self._is_empty[op.result]} = true;")
            return
        self._address(op.result, op)
        name = self._is_empty[op.result] = self.identifiers.claim(f"{self.names[op.result]}_is_empty", numbered=True)
        self.code.comment("so that the first product overwrites it", after=f"bool {name} = true;")

    def _multiply(self, op: TileOp) -> None:
        total, left, right = op.tiles_read
        if self._extents[left].columns != self._extents[right].rows:
            raise TileError(
                "In a real kernel, both operands must end at the same place along their shared axis.", op.source
            )
        self._extents[total] = extent = Extent(self._extents[left].rows, self._extents[right].columns)
        out = self._tile(total, extent, op)
        operands = ", ".join(self._tile(tile, self._extents[tile], op) for tile in (left, right))
        self.code.comment("the product before this one must have ended", after="pipe_barrier(PIPE_M);")
        self.code.add(f"if ({self._is_empty[total]}) TMATMUL({out}, {operands});")
        self.code.add(f"else TMATMUL_ACC({out}, {out}, {operands});", f"{self._is_empty[total]} = false;")

    def _store(self, op: TileOp) -> None:
        total, extent = op.tiles_read[0], self.extent_of(op)
        if total not in self._extents:
            raise TileError(
                "On a cube core, an accumulator can be stored only after a product has been added.", op.source
            )
        self.code.add(f"TSTORE({self.window(op, extent)}, {self._tile(total, extent, op)});")

    def _address(self, tile: LocalTile, op: TileOp) -> str:
        if tile not in self._addresses:
            self._addresses[tile] = self.allocate(
                self._memories[tile], tile.size * tile.dtype.itemsize, tile.loop, op.source
            )
        return self._addresses[tile]

    def _tile(self, tile: LocalTile, extent: Extent, op: TileOp) -> str:
        """Return a tile with this valid part, and declare it if that has not been done."""
        if name := self.declared((tile, extent)):
            return name
        valid = "" if (extent.rows, extent.columns) == tile.shape else f", {extent.in_type}"
        element, (rows, columns) = prelude.element_type(tile.dtype), tile.shape
        kind = f"{_KINDS[self._memories[tile]]}<{element}, {rows}, {columns}{valid}>"
        name = (
            self.identifiers.claim(self.names[tile], numbered=True)
            if self.declared(self.names[tile])
            else self.names[tile]
        )
        self._declared[-1][name] = name
        return self.declare((tile, extent), kind, name, self._address(tile, op), extent.at_run_time)
