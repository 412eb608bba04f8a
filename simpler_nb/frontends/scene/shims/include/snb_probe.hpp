// How a compiled kernel tells the runner of each instruction and flag, before it takes effect.
#pragma once

#include <cstdint>

namespace snb {

// backends/native/instruction_traces.py has the same order.
enum class Space : uint8_t { GLOBAL, UB, L1, L0A, L0B, L0C, BT, FB, A_SCALES, B_SCALES, OTHER, FIFO, GLOBAL_FIFO, NONE };

// Where a FIFO puts the tiles that are popped from it.
struct Fifo {
    int flag = 0;
    int64_t bases[2] = {};  // in UB and in L1
    int64_t slots = 1, slot_bytes = 0;
};

// One argument of an instruction. For a number, `address` is its value.
struct Operand {
    Space space = Space::OTHER;
    bool exact = false;      // whether `shape` and `strides` say which elements are touched
    uintptr_t address = 0;
    uintptr_t origin = 0;    // of a tile: where the simulator's memory for its space begins,
    uint64_t room = 0;       // and how large that is
    uintptr_t identity = 0;  // the C++ object
    const uintptr_t *storage = nullptr;  // where that keeps its address, which TPOP may change
    int64_t itemsize = 1;
    int64_t bytes = 0;       // of a tile: its whole storage
    int64_t shape[5] = {1, 1, 1, 1, 1}, strides[5] = {};
    Fifo fifo;
};

enum class Sync : uint8_t { SET, WAIT, BARRIER };

}  // namespace snb

extern "C" {
void snb_instruction_named(const char *name, const char *parameters, const char *signature, void *returns_to) noexcept;
snb::Operand *snb_next_operand() noexcept;
void snb_instruction_begins() noexcept;
void snb_instruction_ends() noexcept;
void snb_sync(snb::Sync kind, int source, int destination, int event) noexcept;
}
