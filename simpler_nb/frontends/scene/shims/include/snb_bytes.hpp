// Put before every kernel. The compiler would expand memcpy, memmove and memset in place, where no access is watched.
// These call the runner instead, except to copy one number: that is a plain load and store, free between locals.
#pragma once

#include <stdint.h>
#include <string.h>

#define SNB_IN_PLACE extern inline __attribute__((always_inline, gnu_inline))

#define SNB_COPY_AS(type)                                              \
    if (__builtin_constant_p(bytes) && bytes == sizeof(type)) {        \
        typedef type __attribute__((may_alias, aligned(1))) Number;    \
        *static_cast<Number *>(to) = *static_cast<const Number *>(from); \
        return to;                                                     \
    }

extern "C" {

void *snb_copy(void *to, const void *from, size_t bytes) noexcept;
void *snb_fill(void *to, int value, size_t bytes) noexcept;

SNB_IN_PLACE void *memmove(void *to, const void *from, size_t bytes) noexcept {
    SNB_COPY_AS(uint8_t) SNB_COPY_AS(uint16_t) SNB_COPY_AS(uint32_t) SNB_COPY_AS(uint64_t)
    return snb_copy(to, from, bytes);
}

SNB_IN_PLACE void *memcpy(void *to, const void *from, size_t bytes) noexcept { return memmove(to, from, bytes); }

SNB_IN_PLACE void *memset(void *to, int value, size_t bytes) noexcept { return snb_fill(to, value, bytes); }

}  // extern "C"

#undef SNB_COPY_AS
#undef SNB_IN_PLACE
