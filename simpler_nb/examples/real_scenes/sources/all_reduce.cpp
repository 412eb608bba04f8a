// Adds up every chip's x. The chips form a ring, and in each step each chip passes one tile to its right neighbour.
#include "window.hpp"

extern "C" __aicore__ void kernel_entry(__gm__ int64_t *args) {
    Window own(args), right(args, 1);
    auto x = rows<BAND>(args[0]), sum = rows<BAND>(args[1]);
    BandTile passed, total;
    TASSIGN(passed, 0x0);
    TASSIGN(total, 0x1000);
    TLOAD(passed, x);
    TLOAD(total, x);
    pipe_barrier(PIPE_ALL);
    for (int step = 0; step < own.chips - 1; step++) {
        auto inbox = own.slot(step), outbox = right.slot(step);
        comm::TWAIT(own.bell, step + 1, comm::WaitCmp::GE);
        TSTORE(outbox, passed);
        pipe_barrier(PIPE_ALL);
        comm::TNOTIFY(right.bell, 1, comm::NotifyOp::AtomicAdd);
        TLOAD(passed, inbox);
        pipe_barrier(PIPE_ALL);
        TADD(total, total, passed);
        pipe_barrier(PIPE_ALL);
    }
    TSTORE(sum, total);
    pipe_barrier(PIPE_ALL);
}
