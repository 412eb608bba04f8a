// Puts each row of x in the right neighbour's window, and copies to y what the left neighbour has put in this chip's.
#include "../../../simpler_nb/examples/real_scenes/sources/bands.hpp"
#include "platform_comm/comm_context.h"
#include "pto_async_kernel_api.h"
#include "variants.hpp"

extern "C" __aicore__ void kernel_entry(__gm__ int64_t *args) {
    auto *context = reinterpret_cast<__gm__ CommContext *>(args[4]);
    int variant = args[5], part = args[6], bell = args[7], me = context->rankId;
    auto window = [&](int distance) { return context->windowsIn[(me + distance) % context->rankNum]; };
    auto slot = [&](int distance, int row) { return Global<1>(reinterpret_cast<float *>(window(distance)) + SIDE * row); };
    auto cell = [&](int distance) { return reinterpret_cast<int32_t *>(window(distance) + 128) + bell; };
    comm::Signal own(cell(0)), right(cell(1)), left(cell(2));
    Tile<TileType::Vec, float, 1, SIDE> tile;
    TASSIGN(tile, 0);
    if (part == DEFER) {
        AsyncCtx later = get_async_ctx(args);
        return save_expected_notification_counter(later, cell(0), 2);
    }
    if (variant == EarlyReset) *cell(0) = 0;  // [reset]
    for (int row = 0; row < 2; row++) {
        int at = variant == LoadOvertaken ? 0 : row, count = row + 1;
        auto x = rows<1>(args[0], row), y = rows<1>(args[1], row), outbox = slot(1, at), inbox = slot(0, at);
        comm::Signal has_read(cell(2) + 1), may_write(cell(0) + 1);
        if (variant == LoadOvertaken) comm::TWAIT(may_write, row, comm::WaitCmp::GE);
        if (variant == WaitFirst) comm::TWAIT(own, count, comm::WaitCmp::GE);  // [wait first]
        if (part != RECEIVE) {
            TLOAD(tile, x);
            pipe_barrier(PIPE_ALL);
            TSTORE(outbox, tile);  // [store]
            if (variant != NoDrain) pipe_barrier(PIPE_ALL);
            if (variant == Missed) comm::TNOTIFY(right, count, comm::NotifyOp::Set);
            else if (variant != NoNotify || me) comm::TNOTIFY(right, 1, comm::NotifyOp::AtomicAdd);  // [notify]
            if (variant == AnyOfTwo || variant == BothOfTwo) comm::TNOTIFY(left, 1, comm::NotifyOp::AtomicAdd);
        }
        if (part == SEND) continue;
        if (variant == OldThreshold) count = 1;
        if (variant == TooHigh) count += row;
        if (variant == BothOfTwo) count = 4;
        if (variant == BothOfTwo && !row) continue;
        if (variant == Polls) while (!comm::TTEST(own, count, comm::WaitCmp::GE)) {}
        else if (variant == Spins) while (*const_cast<volatile int32_t *>(cell(0)) < count) {}
        else if (variant == Missed) comm::TWAIT(own, count, comm::WaitCmp::EQ);  // [exact wait]
        else if (variant != NoWait && variant != Deferred) comm::TWAIT(own, count, comm::WaitCmp::GE);  // [wait]
        for (int each = variant == BothOfTwo ? 0 : row; each <= row; each++) {
            if (variant == BothOfTwo) inbox = slot(0, each), y = rows<1>(args[1], each);
            TLOAD(tile, inbox);  // [load]
            if (variant == LoadOvertaken) comm::TNOTIFY(has_read, 1, comm::NotifyOp::AtomicAdd);  // [acknowledge]
            pipe_barrier(PIPE_ALL);
            TSTORE(y, tile);
            pipe_barrier(PIPE_ALL);
        }
    }
}
