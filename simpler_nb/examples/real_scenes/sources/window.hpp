// A chip's window, as the all-reduce uses it: a slot of 8 x 16 floats for each step, and a counter called the bell.
#pragma once

#include "bands.hpp"
#include "platform_comm/comm_context.h"
#include "pto/comm/pto_comm_inst.hpp"

struct Window {
    int chips;
    __gm__ float *slots;
    comm::Signal bell;

    // The window of the chip that is `distance` places to the right. args[2] and args[3] lie in this chip's own window.
    __aicore__ Window(__gm__ int64_t *args, int distance = 0)
        : chips(context(args)->rankNum), slots(across<float>(args, 2, distance)), bell(across<int32_t>(args, 3, distance)) {}

    __aicore__ Global<BAND> slot(int step) const { return Global<BAND>(slots + step * BAND * SIDE); }

private:
    static __aicore__ __gm__ CommContext *context(__gm__ int64_t *args) { return reinterpret_cast<__gm__ CommContext *>(args[4]); }

    template <typename Element>
    static __aicore__ __gm__ Element *across(__gm__ int64_t *args, int argument, int distance) {
        auto *own = context(args);
        uint64_t offset = reinterpret_cast<__gm__ Argument *>(args[argument])->buffer.addr - own->windowsIn[own->rankId];
        return reinterpret_cast<__gm__ Element *>(own->windowsIn[(own->rankId + distance) % own->rankNum] + offset);
    }
};
