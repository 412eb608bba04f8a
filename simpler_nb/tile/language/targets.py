"""What each target makes of a kernel: pipes and buffer sizes on Ascend; blocks and thread layouts on CUDA."""

from simpler_nb.program.text import byte_size
from simpler_nb.tile.language.ir import CREATIONS, LocalTile, Loop, Op, Routine, TileError, walk

TARGETS = ("ascend", "ascend-strict", "cuda")
PIPES = ("S", "MTE2", "MTE1", "M", "V", "MTE3", "FIX")
ISSUER = PIPES[0]  # it issues every op, so a wait on it holds all that follow
EVENT_IDS = 8
MAX_GRID_AXES = 3

_CAPACITY_KIB = {"vector tiles": 192, "staging": 512, "left operands": 64, "right operands": 64, "accumulators": 128}
_PIPE_OF_KIND = {"load": "MTE2", "move": "MTE1", "mma": "M", "end": ISSUER}


def check_target(target: str) -> None:
    if target not in TARGETS:
        raise ValueError(f"target is one of {', '.join(map(repr, TARGETS))}; got {target!r}.")


def pipe_of(op: Op, routine: Routine) -> str:
    if op.kind == "store":
        return "FIX" if op.operands[0] in routine.accumulators else "MTE3"
    if op.kind in CREATIONS and op.out in routine.accumulators:
        return "M"
    return _PIPE_OF_KIND.get(op.kind, "V")


def check_fits_core(routine: Routine) -> None:
    """Refuse a kernel that no one Ascend core can run."""
    products = [op for op in routine.ops if op.kind == "mma"]
    vector_op = next((op for op in routine.ops if op.out and pipe_of(op, routine) == "V"), None)
    if products and vector_op:
        raise TileError(
            f"`{routine.name}` mixes vector work (this `{vector_op.kind}`) with cube work (the `mma` at line "
            f"{products[0].source.line}), and an Ascend core does only one. Split it into two kernels.",
            vector_op.source,
        )
    homes = dict.fromkeys(routine.tiles, "staging" if products else "vector tiles")
    for op in products:
        homes.update(zip(op.tiles_read, ("accumulators", "left operands", "right operands"), strict=True))
    for home, kibibytes in _CAPACITY_KIB.items():
        tiles = sorted((tile for tile in homes if homes[tile] == home), key=lambda tile: -tile.nbytes)
        if (total := sum(tile.nbytes for tile in tiles)) > kibibytes << 10:
            sizes = ", ".join(f"`{routine.names[tile]}` {byte_size(tile.nbytes)}" for tile in tiles[:6])
            raise TileError(
                f"`{routine.name}` needs {byte_size(total)} ({total:,} bytes) for {home}, and the core has {kibibytes} "
                f"KiB. The largest, with their slots: {sizes}. Use smaller tiles or fewer slots.",
                next(op.source for op in routine.ops if op.out == tiles[0]),
            )


def launch_loops(routine: Routine) -> list[Loop]:
    """The `grid` loops that become CUDA's launch grid, outermost first. Any others run inside a block.

    Every block repeats the ops before such a loop, so those may neither store nor load what is stored.
    """
    written = {tensor.group for tensor in routine.stored}
    loops: list[Loop] = []
    body = routine.rewritten(lambda op: [] if op.pipes or op.kind == "end" else [op]).body
    while body and len(loops) < MAX_GRID_AXES and isinstance(last := body[-1], Loop) and last.counter.independent:
        if any(isinstance(node, Op) and node.tensor and node.tensor.group in written for node in walk(body[:-1])):
            break
        loops.append(last)
        body = last.body
    return loops


def keeps_layout(op: Op, tile: LocalTile, writes: bool) -> bool:
    """Whether, in this access, element e of the tile is touched by CUDA thread e mod 128 alone."""
    if op.kind == "scan":
        return False
    if op.kind == "reduce":
        return writes
    if op.kind == "mma":
        return tile == op.out
    return tile.shape == op.window_shape
