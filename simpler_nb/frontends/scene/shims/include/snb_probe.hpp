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
    int depth = 1;  // how many tiles can be pushed before the first is freed
};

// How a tile's elements lie in its bytes: in boxes of `inner_rows` by `inner_columns`. A plain tile is one box.
// `rows` is 0 if that is not known. model/instructions.py has the same fields, as TileLayout.
struct Layout {
    int rows = 0, columns = 0, inner_rows = 0, inner_columns = 0;
    bool row_major = true, inner_row_major = true;
    bool pads = false;      // whether a load also fills the rest of the last 32 bytes of each run
    bool is_fixed = false;  // whether its type says that all of it is valid
    char number = '?';      // f for float32, h for float16, b for bfloat16, and i for any integer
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
    Layout layout;
    Fifo fifo;
};

enum class Sync : uint8_t { SET, WAIT, BARRIER, DSB, GET_BUF, RLS_BUF };

}  // namespace snb

extern "C" {
void snb_instruction_named(const char *name, const char *parameters, const char *signature, void *returns_to) noexcept;
snb::Operand *snb_next_operand() noexcept;
void snb_instruction_begins() noexcept;
void snb_instruction_ends() noexcept;
void snb_sync(snb::Sync kind, int source, int destination, int event, void *returns_to = nullptr) noexcept;
int snb_next_event(int source, int destination) noexcept;
void snb_dcci(uintptr_t address, bool one_line) noexcept;
}
