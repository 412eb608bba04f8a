// Replaces the two operations on the data cache, which do nothing on a CPU, with calls to the runner.
#pragma once

#include <snb_probe.hpp>

#undef dcci
#undef dsb

// The simulator gives SINGLE_CACHE_LINE and ENTIRE_DATA_CACHE the same value, so only the call's text tells them apart.
#define dcci(...) snb::write_back(#__VA_ARGS__, __VA_ARGS__)
#define dsb(...) snb_sync(snb::Sync::DSB, 0, 0, 0)

namespace snb {

template <typename Address, typename... Options>
__attribute__((always_inline)) inline void write_back(const char *text, Address address, Options...) {
    snb_dcci((uintptr_t)address, __builtin_strstr(text, "SINGLE"));
}

}  // namespace snb
