"""Follows garbage through the tile memory of one kernel call, as MemorySanitizer does for a CPU's memory.

Garbage is whatever a tile holds where no instruction has written it. Each byte has a code that says whether it is
garbage, and where it came from. The trace has no values, so the search may suspect too much: a select or a later task
may drop the garbage. `backends/garbage.py` decides that with a run.
"""

import re
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from simpler_nb.model.instructions import InstructionTrace, Step, TileLayout, TileUse
from simpler_nb.model.labels import format_region
from simpler_nb.targets.chips import ROW_BYTES

Codes = NDArray[np.uint16]
Region = tuple[slice, slice]

# 0 is a written byte. The codes below READ are garbage that is still in its place: NEVER, or one code for each
# instruction that left bytes out. From READ on, a code names the first read of the garbage that a byte was computed
# from. SURE is added while every instruction on the way is known to pass that garbage on.
NEVER, READ, SURE = 1, 0x1000, 0x8000
_LARGEST_MEMORY = 1 << 22

_ELEMENTWISE = re.compile(
    r"T(ADD|SUB|MUL|DIV|MIN|MAX|AND|OR|XOR|SHL|SHR|REM|FMOD|POW)S?|T(ADD|SUB)S?C|T(L|P|SUB)?RELU"
    r"|T(ABS|NEG|NOT|EXP|LOG|R?SQRT|RECIP|CVT|AXPY|MULADDDST|MOV)|T(ADD|SUB)RELUCONV|TFUSEDMULADD(RELU)?"
)
_REDUCTION = re.compile(r"T(ROW|COL)(SUM|PROD|(ARG)?M(AX|IN))")
_LEAVES_THE_TILES = ("TSTORE", "TSTORE_FP", "TPUSH", "MSCATTER", "scalar load")


class FirstRead(Struct, frozen=True):
    """The step that first reads some garbage, in `region` of `tile`.

    `left_by` is the step that wrote the tile but left those elements out, or None if nothing has written the tile.
    """

    position: int
    tile: TileUse
    region: str
    left_by: int | None


class Leak(Struct, frozen=True):
    """Garbage that leaves tile memory at the step `position`. It `is_sure` unless a select or a gather may drop it."""

    position: int
    first_read: FirstRead
    is_sure: bool


_leaks = WeakKeyDictionary[InstructionTrace, list[Leak]]()


def leaks_of(call_trace: InstructionTrace) -> list[Leak]:
    """Return the garbage that a call may store, push, or read through a pointer."""
    if call_trace not in _leaks:
        memory = TileMemory(call_trace)
        for position in range(len(call_trace.steps) if call_trace.is_detailed else 0):
            memory.run(position)
        _leaks[call_trace] = list(memory.leaks.values())
    return _leaks[call_trace]


class TileMemory:
    """The codes of one core's memories. `run` applies the steps of a call, one after another."""

    def __init__(self, call_trace: InstructionTrace) -> None:
        self._steps = call_trace.steps
        self.leaks: dict[object, Leak] = {}
        sizes: dict[str, int] = {}
        self._has_partial_load = False
        for step in {id(step.tiles): step for step in self._steps}.values():
            for tile in filter(_is_in_range, step.tiles):
                sizes[tile.memory] = max(sizes.get(tile.memory, 0), tile.start + tile.nbytes)
                self._has_partial_load |= step.name == "TLOAD" and not _layout_of(tile).is_whole
        self._memories = {name: np.full(size, NEVER, np.uint16) for name, size in sizes.items()}
        self._codes: dict[object, int] = {}
        self._left_by: list[int | None] = [None, None]  # by code
        self._first_reads: list[FirstRead] = []  # by code, counted from READ
        self._settled: set[int] = set()  # steps that would change nothing if they ran again, by the id of their tiles
        self._in_use: dict[TileUse, bool] = {}  # writes that a load must not spoil, each with whether it is a fill
        self._early: tuple[TileUse, ...] = ()  # what the first part of the next instruction has read
        self._position = 0

    def run(self, position: int) -> None:
        """Apply one step."""
        step = self._steps[position]
        if not step.tiles:
            return
        if step.implied:
            self._early = step.tiles
            return
        tiles, self._early, self._position = (*self._early, *step.tiles), (), position
        if id(step.tiles) not in self._settled:
            tiles = tuple(tile for tile in tiles if tile.role != "scratch" and _is_in_range(tile))
            if self._apply(step, tiles):
                self._settled.clear()
            else:
                self._settled.add(id(step.tiles))
        if self._has_partial_load:
            self._note_uses(step, tiles)

    def codes_of(self, tile: TileUse) -> Codes:
        """Return the code of each element of a tile, valid or not."""
        layout = _layout_of(tile)
        if not _is_in_range(tile):
            return np.zeros((1, 1), np.uint16)
        return self._boxes(tile)[..., 0].reshape(layout.rows, layout.columns)

    def _apply(self, step: Step, tiles: Sequence[TileUse]) -> bool:
        """Apply an instruction, and return whether it may have made any byte garbage."""
        sources = [tile for tile in tiles if tile.role in ("read", "update")]
        results = [tile for tile in tiles if tile.role != "read"]
        if step.name in _LEAVES_THE_TILES:
            for tile in sources:
                if code := int(self._read(tile, _valid(tile)).max(initial=0)):
                    is_sure = code >= SURE and step.name != "scalar load"
                    leak = Leak(self._position, self._first_reads[code % SURE - READ], is_sure)
                    self.leaks.setdefault((step.source, code), leak)
            return False
        if step.name == "TLOAD" and results and not _layout_of(results[0]).is_whole:
            self._load_in_part(results[0])
            return True
        parts = [self._result(step, result, sources) for result in results]
        for result, (region, codes) in zip(results, parts, strict=True):
            if not _layout_of(result).is_whole:
                whole = self.codes_of(result)
                if (untouched := whole == NEVER).any():
                    self._write(result, _ALL, np.where(untouched, self._left_code(result), whole))
            self._write(result, region, codes)
        return any(codes.any() for _, codes in parts)

    def _result(self, step: Step, result: TileUse, sources: list[TileUse]) -> tuple[Region, Codes]:
        """Return the elements of `result` that an instruction writes, and their codes."""
        name, region = step.name, _valid(result)
        has_layouts = result.layout is not None and all(tile.layout for tile in sources)
        if name == "TPOP":
            return _ALL, _CLEAN
        if name == "TSCATTER":  # it clears its destination first
            return _ALL, self._mixed([tile for tile in sources if tile.role == "read"])
        if not sources:
            return (_ALL if name.startswith("TFILLPAD") else region), _CLEAN
        if has_layouts and (found := self._moved(step, result, sources) or self._combined(step, result, sources)):
            rows, columns = self.codes_of(result)[found[0]].shape
            if found[1].shape[0] in (1, rows) and found[1].shape[1] in (1, columns):
                return found
        return region, self._mixed(sources)

    def _moved(self, step: Step, result: TileUse, sources: list[TileUse]) -> tuple[Region, Codes] | None:
        """Return the result of an instruction that puts elements in other places."""
        source = next((tile for tile in sources if tile.role == "read"), sources[0])
        if step.name.startswith("TFILLPAD"):
            codes, kept = np.zeros_like(self.codes_of(result)), self._read(source, _valid(source))
            codes[: kept.shape[0], : kept.shape[1]] = kept[: codes.shape[0], : codes.shape[1]]
            return _ALL, codes
        if step.name == "TTRANS":
            codes = self._read(source, _valid(source)).T
            return _at((0, 0), codes.shape), codes
        if step.name.startswith("TEXTRACT") and len(step.numbers) == 2:
            return _valid(result), self._read(source, _at(step.numbers, _layout_of(result).valid))
        if step.name.startswith("TINSERT") and len(step.numbers) == 2:
            return _at(step.numbers, _layout_of(source).valid), self._read(source, _valid(source))
        return None

    def _combined(self, step: Step, result: TileUse, sources: list[TileUse]) -> tuple[Region, Codes] | None:
        """Return the result of an instruction that computes, or None if we do not know which elements meet."""
        name, region = step.name, _valid(result)
        rows, columns = _layout_of(result).valid
        if reduction := _REDUCTION.fullmatch(name):
            axis = int(reduction[1] == "ROW")
            codes = self._read(sources[0], _valid(sources[0])).max(axis, keepdims=True, initial=0)
            return _at((0, 0), codes.shape), codes
        if step.pipe == "M":
            return self._product(sources)
        if _ELEMENTWISE.fullmatch(name):
            parts = [self._read(tile, region) for tile in sources]
        elif name in ("TSEL", "TSELS"):
            parts = [self._mixed(sources[:1]), *(self._read(tile, region) % SURE for tile in sources[1:])]
        elif name.startswith("TCOLEXPAND"):
            parts = [self._read(tile, region) for tile in sources[:-1]]
            parts.append(self._read(sources[-1], _at((0, 0), (1, columns))))
        elif name.startswith("TROWEXPAND") or name == "TDEQUANT":
            is_whole = [name != "TROWEXPAND" and _layout_of(tile).valid[1] == columns for tile in sources]
            parts = [
                self._read(tile, _at((0, 0), (rows, columns if whole else 1)))
                for tile, whole in zip(sources, is_whole, strict=True)
            ]
        else:
            return None
        return _merged(parts, (rows, columns))

    def _product(self, sources: list[TileUse]) -> tuple[Region, Codes] | None:
        by_memory = {tile.memory: tile for tile in sources}
        if not (left := by_memory.pop("L0A", None)) or not (right := by_memory.pop("L0B", None)):
            return None
        (rows, inner), columns = _layout_of(left).valid, _layout_of(right).valid[1]
        parts = [
            self._read(left, _valid(left)).max(1, keepdims=True, initial=0),
            self._read(right, _at((0, 0), (inner, columns))).max(0, keepdims=True, initial=0),
        ]
        if total := by_memory.pop("L0C", None):
            parts.append(self._read(total, _at((0, 0), (rows, columns))))
        return _merged([*parts, self._mixed(list(by_memory.values()))], (rows, columns))

    def _mixed(self, sources: Sequence[TileUse]) -> Codes:
        """Return one code for a result in which any element may come from any valid element of the sources."""
        worst = max((int(self._read(tile, _valid(tile)).max(initial=0)) for tile in sources), default=0)
        return np.full((1, 1), worst % SURE, np.uint16)

    def _read(self, tile: TileUse, region: Region) -> Codes:
        """Return the codes of a part of a tile. Garbage that is read for the first time gets this step's code."""
        codes = self.codes_of(tile)[region]
        if not codes.any():
            return np.broadcast_to(_CLEAN, codes.shape) if codes.size else codes
        if not (in_place := (codes > 0) & (codes < READ)).any():
            return codes.copy()
        step, left = self._steps[self._position], int(codes[in_place].max())
        if (key := (step.source, step.name, tile.name, left)) not in self._codes:
            whole = np.zeros(self.codes_of(tile).shape, bool)
            whole[region] = in_place
            self._codes[key] = min(READ + len(self._first_reads), SURE - 1)
            self._first_reads.append(FirstRead(self._position, tile, format_region(whole), self._left_by[left]))
        return np.where(in_place, np.uint16(self._codes[key] + SURE), codes)

    def _write(self, tile: TileUse, region: Region, codes: Codes) -> None:
        boxes = self._boxes(tile)
        if boxes.shape[0] == boxes.shape[2] == 1:
            boxes[0, region[0], 0, region[1]] = codes[..., None]
        else:
            whole = self.codes_of(tile).copy()
            whole[region] = codes
            boxes[...] = whole.reshape(*boxes.shape[:4], 1)

    def _load_in_part(self, tile: TileUse) -> None:
        """Make the rest of a tile garbage. The simulator clears it, and the device leaves what was there.

        A value that was filled in, or that has not been read yet, is left there on purpose.
        """
        memory, layout = self._memories[tile.memory], _layout_of(tile)
        kept = [(other, memory[other.start : other.end].copy()) for other in self._in_use if _meet(tile, other)]
        memory[tile.start : tile.start + tile.nbytes] = self._left_code(tile)
        for other, codes in kept:
            memory[other.start : other.end] = codes
        lengths = list(layout.valid)
        if layout.pads:
            lengths[layout.inner_row_major] += -lengths[layout.inner_row_major] % (ROW_BYTES // layout.itemsize)
        self._write(tile, _at((0, 0), lengths), _CLEAN)

    def _note_uses(self, step: Step, tiles: Sequence[TileUse]) -> None:
        for tile in tiles:
            if tile.role == "read":
                self._in_use = {other: fill for other, fill in self._in_use.items() if fill or not _meet(tile, other)}
        for tile in tiles:
            if tile.role in ("write", "update") and _is_in_range(tile):
                self._in_use = {other: fill for other, fill in self._in_use.items() if not _covers(tile, other)}
                self._in_use[tile] = step.name == "TEXPANDS"

    def _left_code(self, tile: TileUse) -> np.uint16:
        step = self._steps[self._position]
        if (key := (step.source, step.name, tile.name)) not in self._codes:
            self._codes[key] = min(len(self._left_by), READ - 1)
            self._left_by.append(self._position)
        return np.uint16(self._codes[key])

    def _boxes(self, tile: TileUse) -> Codes:
        """Return a tile's bytes, with the axes: box down, row in the box, box across, column in the box, and byte."""
        its = _layout_of(tile)
        outer, inner = (
            (its.rows // its.inner_rows, its.columns // its.inner_columns),
            (its.inner_rows, its.inner_columns),
        )
        shape = *(outer if its.row_major else outer[::-1]), *(inner if its.inner_row_major else inner[::-1])
        codes = self._memories[tile.memory][tile.start : tile.start + its.rows * its.columns * its.itemsize]
        down, row = int(not its.row_major), 2 + (not its.inner_row_major)
        return codes.reshape(*shape, its.itemsize).transpose(down, row, 1 - down, 5 - row, 4)


_ALL: Region = slice(None), slice(None)
_CLEAN: Codes = np.zeros((1, 1), np.uint16)


def _merged(parts: list[Codes], shape: tuple[int, int]) -> tuple[Region, Codes] | None:
    """Return the worst code of the parts for each element, or None if a part is too small for this shape."""
    if any(length not in (1, wanted) for part in parts for length, wanted in zip(part.shape, shape, strict=True)):
        return None
    codes = _CLEAN
    for part in parts:
        if part.strides != (0, 0):  # or else it is all clean
            codes = np.maximum(codes, part)
    return _at((0, 0), shape), codes


def _layout_of(tile: TileUse) -> TileLayout:
    """Return a tile's layout. A tile without one, or an access through a pointer, counts as one row of bytes."""
    return tile.layout or TileLayout(1, tile.nbytes, 1, tile.nbytes, 1, 0, 1, tile.nbytes, 1, 1, 0, 0)


def _valid(tile: TileUse) -> Region:
    return _at((0, 0), _layout_of(tile).valid)


def _at(origin: Sequence[int], shape: Sequence[int]) -> Region:
    return slice(origin[0], origin[0] + shape[0]), slice(origin[1], origin[1] + shape[1])


def _is_in_range(tile: TileUse) -> bool:
    return 0 <= tile.start < tile.start + tile.nbytes <= _LARGEST_MEMORY


def _meet(one: TileUse, other: TileUse) -> bool:
    return (
        one.memory == other.memory and one.start < other.start + other.nbytes and other.start < one.start + one.nbytes
    )


def _covers(one: TileUse, other: TileUse) -> bool:
    is_one_run = one.rows == 1 or one.width == one.pitch
    return is_one_run and one.memory == other.memory and one.start <= other.start and other.end <= one.end
