#include "common.hpp"

using Part = Tile<TileType::Vec, float, 16, 16, BLayout::RowMajor, DYNAMIC, DYNAMIC>;
using Column = Tile<TileType::Vec, float, 16, 1, BLayout::ColMajor>;

KERNEL {
    float *x = data(args[0]), *y = data(args[1]);
    int64_t slip = args[2];
    bool wrong = args[3];
    Global<16> in(x), out(y);
    Square a, b;
    Column column;
    TASSIGN(a, 0);
    TASSIGN(b, slip == UNALIGNED && wrong ? 0x410 : (slip == RESERVED || slip == OWN_SCRATCH) && wrong ? 184 << 10 : 0x400);
    TASSIGN(column, 0x800);
    if (slip == NO_DCCI) {
        for (int at = 0; at < 256; at++) y[at] = x[at];  // stays in the cache
        for (int at = 0; at < (wrong ? 240 : 256); at += 16) dcci(y + at, cache_line_t::SINGLE_CACHE_LINE);
        dsb(DSB_DDR);
        return;
    }
    if (slip == GROWN || slip == MASKED_LATER || slip == KEEP_LEFT) {
        Global<16, 8> left_in(x), left_out(y);
        Part loaded(16, 8), negated(16, slip == MASKED_LATER || wrong ? 16 : 8);
        TASSIGN(loaded, 0);
        TASSIGN(negated, 0x400);
        TLOAD(loaded, left_in);
        THEN(MTE2, V);
        TNEG(negated, loaded);
        THEN(V, MTE3);
        if (negated.GetValidCol() == 16) TSTORE(out, negated);
        else TSTORE(left_out, negated);
        pipe_barrier(PIPE_ALL);
        return;
    }
    TLOAD(a, in);
    pipe_barrier(PIPE_ALL);
    switch (slip) {
        case UNZEROED:
            if (!wrong) TEXPANDS(b, 0.0f);
            pipe_barrier(PIPE_V);
            TADD(b, b, a);  // accumulates
            break;
        case SHARED_LINE: {
            Global<8> top(y);
            Tile<TileType::Vec, float, 8, 16> half;
            TASSIGN(half, 0);
            y[wrong ? 0 : 128] = 7;
            pipe_barrier(PIPE_ALL);
            TSTORE(top, half);
            pipe_barrier(PIPE_ALL);
            dcci(y, cache_line_t::ENTIRE_DATA_CACHE);
            return;
        }
        case TWO_STORES:
            TSTORE(out, a);  // the first store
            if (!wrong) pipe_barrier(PIPE_MTE3);
            TMOV(b, a);
            break;
        case EVENT_NINE:
            TMOV(b, a);
            set_flag(PIPE_V, PIPE_MTE3, wrong ? 9 : 7);
            wait_flag(PIPE_V, PIPE_MTE3, wrong ? 9 : 7);
            TSTORE(out, b);
            pipe_barrier(PIPE_ALL);
            return;
        case OWN_SCRATCH:
            TMOV(b, a);  // is still needed
            TEXPANDS(column, 1.0f);
            pipe_barrier(PIPE_V);
            TROWEXPANDSUB(a, a, column);
            pipe_barrier(PIPE_V);
            TADD(b, b, a);
            break;
        case OWN_FLAGS:
            for (int at = 0; at < 256; at++) a.SetValue(at, 1.0f);
            if (wrong) TMOV(b, a);  // runs on V alone
            else TROWEXPAND(b, a);
            break;
        case BY_POINTER: {
            GlobalTensor<float, Shape<1, 1, 1, 8, 1>, Stride<1, 1, 1, 1, 1>, Layout::DN> eight(x);
            Tile<TileType::Vec, float, 8, 32> wide;
            Tile<TileType::Vec, uint8_t, 8, 32> bytes;
            Tile<TileType::Vec, float, 8, 1, BLayout::ColMajor> scale, offset;
            TASSIGN(wide, 0), TASSIGN(bytes, 0x1000), TASSIGN(scale, 0), TASSIGN(offset, 0x2000);
            TLOAD(offset, eight);
            if (!wrong) THEN(MTE2, V);
            TQUANT<QuantType::INT8_ASYM>(bytes, wide, scale, &offset);
            TMOV(b, a);
            break;
        }
        case NEGATIVE: {
            Part rest(wrong ? 16 - 20 : 16, 16);
            TASSIGN(rest, 0x400);
            TEXPANDS(rest, 1.0f);
            break;
        }
        case NOT_GIVEN:
            TADDS(b, a, float(args[4]));
            break;
        case ATOMIC: {
            Global<4> sum(wrong ? y : y + 64 * get_block_idx(args));
            Tile<TileType::Vec, float, 4, 16> band;
            TASSIGN(band, 256 * get_block_idx(args));
            TSTORE<decltype(band), Global<4>, AtomicType::AtomicAdd>(sum, band);
            pipe_barrier(PIPE_ALL);
            return;
        }
        case TIES: {
            Tile<TileType::Vec, int32_t, 16, 16> whole;
            TASSIGN(whole, 0x400);
            TCVT(whole, a, wrong ? RoundMode::CAST_RINT : RoundMode::CAST_ROUND);
            pipe_barrier(PIPE_V);
            TCVT(b, whole, RoundMode::CAST_NONE);
            break;
        }
        case OVERFLOW:
            TMULS(a, a, wrong ? 100.0f : 0.001f);
            pipe_barrier(PIPE_V);
            TEXP(a, a);
            pipe_barrier(PIPE_V);
            TDIV(b, a, a);
            break;
        default:
            TMOV(b, a);  // copies
    }
    THEN(V, MTE3);
    TSTORE(out, b);  // the last store
    pipe_barrier(PIPE_ALL);
}
