"""The rules of each target: pipes and memory sizes on Ascend, and blocks and thread layouts on CUDA."""

from itertools import accumulate

from simpler_nb.frontends.tile.language.ir import CREATIONS, LocalTile, Loop, Routine, TileError, TileOp, walk
from simpler_nb.support.text import byte_size, listing
from simpler_nb.targets.chips import CHIPS, ISSUER, MULTIPLIES, ROW_BYTES

TARGETS = (*CHIPS, "cuda")
DEFAULT_TARGET = "a2a3"
MAX_GRID_AXES = 3

_MEMORY_OF = {
    "vector tiles": "UB",
    "staging": "L1",
    "left operands": "L0A",
    "right operands": "L0B",
    "accumulators": "L0C",
}
_ARITHMETIC = frozenset({"add", "sub", "mul", "div", "fma", "minimum", "maximum", "reduce", "scan"})
_PIPE_OF_KIND = {"load": "MTE2", "move": "MTE1", "mma": "M", "end": ISSUER}


def pipe_of(op: TileOp, routine: Routine) -> str:
    """Return the pipe of an Ascend core that runs an op."""
    if op.kind == "iota" and op.out not in routine.accumulators:
        return ISSUER
    if op.kind == "store":
        return "FIX" if op.operands[0] in routine.accumulators else "MTE3"
    if op.kind in CREATIONS and op.out in routine.accumulators:
        return "M"
    return _PIPE_OF_KIND.get(op.kind, "V")


def check_fits_core(routine: Routine, target: str) -> None:
    """Raise TileError if a single Ascend core cannot run the kernel, because of its dtypes, shapes, pipes or size."""
    for op in routine.ops:
        _check_dtype(op, target)
        _check_rows(op, routine, target)
    products = [op for op in routine.ops if op.kind == "mma"]
    vector_op = next((op for op in routine.ops if op.out and pipe_of(op, routine) in ("V", ISSUER)), None)
    if products and vector_op:
        raise TileError(
            f"`{routine.name}` mixes vector work (this `{vector_op.kind}`) with cube work (the `mma` at line "
            f"{products[0].source.line}), but an Ascend core can do only one of the two. Split it into two kernels.",
            vector_op.source,
        )
    homes = dict.fromkeys(routine.tiles, "staging" if products else "vector tiles")
    for op in products:
        homes.update(zip(op.tiles_read, ("accumulators", "left operands", "right operands"), strict=True))
    for home, memory in _MEMORY_OF.items():
        kibibytes = CHIPS[target].kibibytes[memory]
        tiles = sorted((tile for tile in homes if homes[tile] == home), key=lambda tile: -tile.nbytes)
        if (total := sum(map(_aligned_bytes, tiles))) > kibibytes << 10:
            sizes = ", ".join(f"`{routine.names[tile]}` {byte_size(tile.nbytes)}" for tile in tiles[:6])
            raise TileError(
                f"`{routine.name}` needs {byte_size(total)} ({total:,} bytes) for {home}, and the core has {kibibytes} "
                f"KiB. The largest tiles, counting all their slots, are {sizes}. Use smaller tiles or fewer slots.",
                next(op.source for op in routine.ops if op.out == tiles[0]),
            )


def vector_addresses(routine: Routine) -> dict[LocalTile, int]:
    """Return an address in UB for each tile of a vector kernel, with the tiles laid one after another."""
    if any(op.kind == "mma" for op in routine.ops):
        return {}
    return dict(zip(routine.tiles, accumulate(map(_aligned_bytes, routine.tiles), initial=0), strict=False))


def _check_dtype(op: TileOp, target: str) -> None:
    if op.out and op.out.dtype.name == "float64":
        raise TileError(f"{target} has no float64 tiles. Use float32.", op.source)
    if op.kind != "mma" and op.kind not in _ARITHMETIC:
        return
    taken = MULTIPLIES if op.kind == "mma" else CHIPS[target].adds
    if taken and (dtype := op.operands[-1].dtype.name) not in taken:
        problem = f"On {target}, `{op.kind}` takes {listing(taken, most=len(taken))} tiles, not {dtype}."
        raise TileError(f"{problem} Cast them, or pass other arrays.", op.source)


def _check_rows(op: TileOp, routine: Routine, target: str) -> None:
    """Raise TileError if a tile's rows are not a whole number of the chip's alignment unit.

    A tile with one column is stored as one row. The result of a reduce, and a mask, are padded automatically.
    """
    if not (tile := op.out) or not (
        op.kind == "load" or op.kind in CREATIONS or (op.kind == "cast" and tile.shape[1] > 1)
    ):
        return
    length, what = (tile.shape[1], "rows") if tile.shape[1] > 1 else (tile.shape[0], "a column")
    if (row := length * tile.dtype.itemsize) % ROW_BYTES and (op.kind == "load" or tile.dtype.kind != "b"):
        unit = ROW_BYTES // tile.dtype.itemsize
        raise TileError(
            f"`{routine.names[tile]}` has {what} of {row} bytes, but on {target} that must be a multiple of "
            f"{ROW_BYTES}. "
            f"Make it {length + -length % unit} elements long; in a load, `pad=` fills the elements that lie outside "
            "the tensor.",
            op.source,
        )


def _aligned_bytes(tile: LocalTile) -> int:
    rows, columns = tile.shape if tile.shape[1] > 1 else tile.shape[::-1]
    return tile.slots * rows * -(-columns * tile.dtype.itemsize // ROW_BYTES) * ROW_BYTES


def launch_loops(routine: Routine) -> list[Loop]:
    """Return the `tl.grid` loops that become CUDA's launch grid, outermost first. Other loops run inside a block.

    Every block repeats the ops before such a loop. So those ops must not store, or load anything that is stored.
    """
    written = {tensor.group for tensor in routine.stored}
    loops: list[Loop] = []
    body = routine.rewritten(lambda op: [] if op.pipes or op.kind == "end" else [op]).body
    while body and len(loops) < MAX_GRID_AXES and isinstance(last := body[-1], Loop) and last.counter.independent:
        if any(isinstance(node, TileOp) and node.tensor and node.tensor.group in written for node in walk(body[:-1])):
            break
        loops.append(last)
        body = last.body
    return loops


def keeps_layout(op: TileOp, tile: LocalTile, writes: bool) -> bool:
    """Return whether, in this access, element e of the tile is touched only by CUDA thread e mod 128."""
    if op.kind == "scan":
        return False
    if op.kind == "reduce":
        return writes
    if op.kind == "mma":
        return tile == op.out
    return tile.shape == op.window_shape
