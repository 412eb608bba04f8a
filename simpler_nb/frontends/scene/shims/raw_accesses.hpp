// Kernels are compiled with -fsanitize=thread, which makes them call these functions before each load and store.
// They stand in for that sanitizer's library, and pass the accesses on to `raw_access`.
#pragma once

#include <cstring>

#include "accesses.hpp"
#include "process.hpp"

namespace snb {

inline bool watch_all = false;     // outside instructions: tiles and global memory
inline bool watch_global = false;  // also inside an instruction whose operands do not tell what it touches
inline uintptr_t unified = 0, unified_bytes = 0;  // the running call's UB, once a tile has been put there
inline uintptr_t absent = 0, absent_bytes = 0;    // the part of its `args` that the task was not given

__attribute__((always_inline)) inline void raw_access(Use use, uintptr_t address, size_t bytes, uintptr_t site);

__attribute__((always_inline)) inline void touch(Use use, const volatile void *pointer, size_t bytes) {
    uintptr_t address = reinterpret_cast<uintptr_t>(pointer);
    if (!__builtin_expect(watch_global, false) || !bytes) return;
    if (is_global(address) || (watch_all && (address - unified < unified_bytes || address - absent < absent_bytes))) {
        raw_access(use, address, bytes, reinterpret_cast<uintptr_t>(__builtin_return_address(0)) - 1);
    }
}

}  // namespace snb

#define SNB_PLAIN(bytes)                                                                             \
    void __tsan_read##bytes(void *at) { snb::touch(snb::Use::READ, at, bytes); }                     \
    void __tsan_write##bytes(void *at) { snb::touch(snb::Use::WRITE, at, bytes); }                   \
    void __tsan_unaligned_read##bytes(void *at) { snb::touch(snb::Use::READ, at, bytes); }           \
    void __tsan_unaligned_write##bytes(void *at) { snb::touch(snb::Use::WRITE, at, bytes); }

// Only one kernel runs at a time, so plain operations are atomic.
#define SNB_UPDATE(bits, name, use, result)                                                          \
    uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t *at, uint##bits##_t value, int) {     \
        snb::touch(snb::Use::use, at, bits / 8);                                                     \
        uint##bits##_t old = *at;                                                                    \
        *at = result;                                                                                \
        return old;                                                                                  \
    }

#define SNB_EXCHANGE(bits, name)                                                                     \
    int __tsan_atomic##bits##_##name(uint##bits##_t *at, uint##bits##_t *expected, uint##bits##_t value, int, int) { \
        snb::touch(snb::Use::READ, at, bits / 8);                                                    \
        if (*at != *expected) return *expected = *at, 0;                                             \
        snb::touch(snb::Use::WRITE, at, bits / 8);                                                   \
        return *at = value, 1;                                                                       \
    }

#define SNB_ATOMIC(bits)                                                                             \
    uint##bits##_t __tsan_atomic##bits##_load(const uint##bits##_t *at, int) {                       \
        snb::touch(snb::Use::READ, at, bits / 8);                                                    \
        return *at;                                                                                  \
    }                                                                                                \
    SNB_UPDATE(bits, store, WRITE, value)                                                            \
    SNB_UPDATE(bits, exchange, WRITE, value)                                                         \
    SNB_UPDATE(bits, fetch_add, ADD, old + value)                                                    \
    SNB_UPDATE(bits, fetch_sub, ADD, old - value)                                                    \
    SNB_UPDATE(bits, fetch_and, WRITE, old & value)                                                  \
    SNB_UPDATE(bits, fetch_or, WRITE, old | value)                                                   \
    SNB_UPDATE(bits, fetch_xor, WRITE, old ^ value)                                                  \
    SNB_UPDATE(bits, fetch_nand, WRITE, ~(old & value))                                              \
    SNB_EXCHANGE(bits, compare_exchange_strong)                                                      \
    SNB_EXCHANGE(bits, compare_exchange_weak)

extern "C" {

SNB_PLAIN(1) SNB_PLAIN(2) SNB_PLAIN(4) SNB_PLAIN(8) SNB_PLAIN(16)
SNB_ATOMIC(8) SNB_ATOMIC(16) SNB_ATOMIC(32) SNB_ATOMIC(64)

void __tsan_read_range(void *at, size_t bytes) { snb::touch(snb::Use::READ, at, bytes); }
void __tsan_write_range(void *at, size_t bytes) { snb::touch(snb::Use::WRITE, at, bytes); }
void __tsan_init() {}
void __tsan_func_entry(void *) {}
void __tsan_func_exit() {}
void __tsan_vptr_update(void *, void *) {}
void __tsan_atomic_thread_fence(int) {}
void __tsan_atomic_signal_fence(int) {}

void *snb_copy(void *to, const void *from, size_t bytes) {
    snb::touch(snb::Use::READ, from, bytes);
    snb::touch(snb::Use::WRITE, to, bytes);
    return memmove(to, from, bytes);
}

void *snb_fill(void *to, int value, size_t bytes) {
    snb::touch(snb::Use::WRITE, to, bytes);
    return memset(to, value, bytes);
}

// The linker's --wrap sends here the calls that the compiler and its library make for a kernel.
void *__wrap_memmove(void *, const void *, size_t) __attribute__((alias("snb_copy")));
void *__wrap_memcpy(void *, const void *, size_t) __attribute__((alias("snb_copy")));
void *__wrap_memset(void *, int, size_t) __attribute__((alias("snb_fill")));

}  // extern "C"
