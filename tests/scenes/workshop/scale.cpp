// out = in * 2, a row at a time.
#include <cstdint>
#include <pto/pto-inst.hpp>

#include "tensor_type.hpp"

using namespace pto;

extern "C" void kernel_entry(int64_t *args) {
    auto *in = reinterpret_cast<TaskTensor *>(args[0]), *out = reinterpret_cast<TaskTensor *>(args[1]);
    using Row = GlobalTensor<float, Shape<1, 1, 1, 1, 16>, Stride<16, 16, 16, 16, 1>>;
    Tile<TileType::Vec, float, 1, 16> loaded, doubled;
    TASSIGN(loaded, 0x0);
    TASSIGN(doubled, 0x100);
    for (uint32_t row = 0; row < out->shapes[0]; row++) {
        Row source(in->data_as<float>() + in->start_offset + row * 16);
        Row target(out->data_as<float>() + out->start_offset + row * 16);
        TLOAD(loaded, source);
        set_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
        wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
        TMULS(doubled, loaded, 2.0f);
        set_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
        wait_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
        TSTORE(target, doubled);
        set_flag(PIPE_MTE3, PIPE_S, EVENT_ID7);
        wait_flag(PIPE_MTE3, PIPE_S, EVENT_ID7);
    }
}
