// Put before a kernel, this makes it compile its branches for the device. pto-isa is included first, so that it
// stays the simulator's. What only the device's compiler has is then replaced by stand-ins that report to the runner.
#pragma once

#ifdef SNB_USES_PTO
#include <pto/pto-inst.hpp>
#else
#define __gm__
#define __aicore__
#endif
#include <snb_cache.hpp>

#undef __CPU_SIM
#undef PTO_CPUSTUB_HPP
#define __CCE_AICORE__ SNB_CORE_VERSION

#ifndef SINGLE_CACHE_LINE
enum { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE, CACHELINE_OUT };
#define SINGLE_CACHE_LINE SINGLE_CACHE_LINE
#define ENTIRE_DATA_CACHE ENTIRE_DATA_CACHE
#define CACHELINE_OUT CACHELINE_OUT
#endif

#define get_buf(...) snb_sync(snb::Sync::GET_BUF, __VA_ARGS__)
#define rls_buf(...) snb_sync(snb::Sync::RLS_BUF, __VA_ARGS__)

inline void set_atomic_none() {}
[[noreturn]] inline void trap() { __builtin_trap(); }

#ifdef SNB_USES_EVENTS
namespace pto {

// A flag from the pipe of one instruction to the pipe of another, as in pto-isa's docs/coding/Event.md.
template <Op From, Op To, bool PicksItsId = true, event_t Id = EVENT_ID0>
struct Event : EventBaseTag {
    static_assert(From != Op::TMOV_A2V && From != Op::TMOV_V2M && From != Op::TEXTRACT_V2M, "an event between cores");
    static constexpr int source = OpPipeEntry<From>::pipe, destination = OpPipeEntry<To>::pipe;
    const int token = PicksItsId ? snb_next_event(source, destination) : Id;

    Event() = default;
    __attribute__((always_inline)) Event(RecordEvent) { Record(); }
    __attribute__((always_inline)) Event &operator=(RecordEvent) { return Record(); }
    __attribute__((always_inline)) Event &Init() { return Record(); }
    __attribute__((always_inline)) Event &Wait() { return wait_at(nullptr); }

    __attribute__((always_inline)) Event &Record() {
        if (source != destination) snb_sync(snb::Sync::SET, source, destination, token);
        return *this;
    }

    __attribute__((always_inline)) Event &wait_at(void *returns_to) {
        if (source != destination) snb_sync(snb::Sync::WAIT, source, destination, token, returns_to);
        else snb_sync(snb::Sync::BARRIER, source, 0, 0, returns_to);
        return *this;
    }
};

}  // namespace pto
#endif
