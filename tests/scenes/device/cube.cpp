#include "common.hpp"

KERNEL {
    bool pushes = args[2] > 0xffff;  // then argument 2 is a tensor, which holds the slots of the FIFO
    int64_t slip = args[2 + pushes];
    bool wrong = args[3 + pushes];
    Global<16> in(data(args[0])), out(data(args[1]));
    Tile<TileType::Mat, float, 16, 16, BLayout::ColMajor, 16, 16, SLayout::RowMajor> staged;
    TileLeft<float, 16, 16> left;
    TileRight<float, 16, 16> right;
    TileAcc<float, 16, 16> total;
    TASSIGN(staged, 0), TASSIGN(left, 0), TASSIGN(right, 0), TASSIGN(total, 0);
    TLOAD(staged, in);
    THEN(MTE2, MTE1);
    TMOV(left, staged);
    TMOV(right, staged);
    THEN(MTE1, M);
    if (slip == UNIT_FLAG) {
        TMATMUL<AccPhase::Final>(total, left, right);
        if (wrong) THEN(M, FIX), TSTORE(out, total);
        else TSTORE<STPhase::Final>(out, total);
        pipe_barrier(PIPE_ALL);
        return;
    }
    TMATMUL(total, left, right);
    if (slip != SMALL_PRODUCTS || !wrong) pipe_barrier(PIPE_M);
    TMATMUL_ACC(total, total, left, right);
    THEN(M, FIX);
    if (pushes) {
        Link link(data(args[2]), 0, 0);
        for (int round = 0; round < 1 + wrong; round++) TPUSH<Link, decltype(total), TileSplitAxis::TILE_UP_DOWN>(link, total);
    } else {
        TSTORE(out, total);
    }
    pipe_barrier(PIPE_ALL);
}
