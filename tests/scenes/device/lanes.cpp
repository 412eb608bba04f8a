#include "common.hpp"

KERNEL {
    Link link(data(args[2]), 0, 0);
    Global<8> out(data(args[1]) + 128 * get_sub_block_id(args));
    Tile<TileType::Vec, float, 8, 16> half;
    TASSIGN(half, 0);
    TPOP<Link, decltype(half), TileSplitAxis::TILE_UP_DOWN>(link, half);
    pipe_barrier(PIPE_ALL);
    TSTORE(out, half);
    pipe_barrier(PIPE_ALL);
    TFREE<Link, TileSplitAxis::TILE_UP_DOWN>(link);
}
