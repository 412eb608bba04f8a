// out = (a + 1) + 2, a row at a time. The first scalar picks one thing to get wrong, and 0 picks none.
#include <cstdint>
#include <pto/pto-inst.hpp>

#include "tensor_type.hpp"

using namespace pto;

enum { NONE, NO_FLAG, NO_SET, LEFT_OVER, WRONG_PIPE, NO_BARRIER, OVERLAP, PAST_THE_END, EARLY_RETURN, SPARE, NO_WAY_BACK };

extern "C" void kernel_entry(int64_t *args) {
    auto *in = reinterpret_cast<TaskTensor *>(args[0]), *out = reinterpret_cast<TaskTensor *>(args[1]);
    int64_t slip = args[2];
    using Row = GlobalTensor<float, Shape<1, 1, 1, 1, 16>, Stride<16, 16, 16, 16, 1>>;
    Tile<TileType::Vec, float, 1, 16> loaded, half_way, result;
    TASSIGN(loaded, 0x0);
    TASSIGN(half_way, slip == OVERLAP ? 0x20 : 0x100);
    TASSIGN(result, slip == PAST_THE_END ? 192 * 1024 - 0x20 : 0x200);
    for (uint32_t row = 0; row < out->shapes[0]; row++) {
        Row source(in->data_as<float>() + in->start_offset + row * 16);
        Row target(out->data_as<float>() + out->start_offset + row * 16);
        if (row && slip != NO_WAY_BACK) {
            set_flag(PIPE_MTE3, PIPE_MTE2, EVENT_ID0);
            wait_flag(PIPE_MTE3, PIPE_MTE2, EVENT_ID0);
        }
        TLOAD(loaded, source);
        if (slip == WRONG_PIPE) {
            set_flag(PIPE_MTE1, PIPE_V, EVENT_ID0);  // from the wrong pipe
            wait_flag(PIPE_MTE1, PIPE_V, EVENT_ID0);
        } else {
            if (slip != NO_SET) set_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
            wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);  // after the load
        }
        TADDS(half_way, loaded, 1.0f);
        if (slip != NO_BARRIER) pipe_barrier(PIPE_V);
        TADDS(result, half_way, 2.0f);
        if (slip != NO_FLAG) {
            set_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
            wait_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
        }
        TSTORE(target, result);
    }
    if (slip == LEFT_OVER) set_flag(PIPE_V, PIPE_MTE2, EVENT_ID3);
    if (slip == SPARE) {
        set_flag(PIPE_MTE2, PIPE_MTE3, EVENT_ID1);  // not needed
        wait_flag(PIPE_MTE2, PIPE_MTE3, EVENT_ID1);
    }
    if (slip == EARLY_RETURN) return;
    set_flag(PIPE_MTE3, PIPE_S, EVENT_ID7);
    wait_flag(PIPE_MTE3, PIPE_S, EVENT_ID7);
}
