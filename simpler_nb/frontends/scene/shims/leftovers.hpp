// Makes tile memory behave as on the device, where it starts with leftovers and a load fills only a tile's valid part.
// The simulator has zeros in both places. backends/garbage.py compares the results of the two.
#pragma once

#include <set>

#include "instruction.hpp"

namespace snb {

class Leftovers {
public:
    // Call this before an instruction runs. `used` collects the memory that must be cleared after the call.
    void before(const Instruction &instruction, Ranges &used) {
        for (const Operand &tile : instruction.operands) {
            if (!tile.origin || !filled_.insert(tile.origin).second) continue;
            // As floats, these are NaN and two huge numbers. A maximum may drop the NaN, and a product with 0 keeps it.
            static constexpr uint32_t WORDS[] = {0xffffffff, 0x7b7b7b7b, 0xfafafafa};
            for (uint64_t at = 0; at < tile.room / 4; at++) reinterpret_cast<uint32_t *>(tile.origin)[at] = WORDS[at % 3];
            used.add(tile.origin, tile.origin + tile.room);
        }
        if (const Operand *tile = loaded_by(instruction)) kept_.assign(reinterpret_cast<char *>(tile->address), tile->bytes);
    }

    void after(const Instruction &instruction) const {
        const Operand *tile = loaded_by(instruction);
        if (!tile) return;
        int64_t rows = tile->shape[3], columns = tile->shape[4], unit = 32 / tile->itemsize;
        if (tile->layout.pads) {
            int64_t &along = tile->layout.inner_row_major ? columns : rows;
            along = (along + unit - 1) / unit * unit;
        }
        for (int64_t row = 0; row < tile->layout.rows; row++) {
            for (int64_t column = row < rows ? columns : 0; column < tile->layout.columns; column++) {
                int64_t at = offset_of(*tile, row, column);
                memcpy(reinterpret_cast<char *>(tile->address) + at, kept_.data() + at, tile->itemsize);
            }
        }
    }

private:
    static const Operand *loaded_by(const Instruction &instruction) {
        if (!instruction.is("TLOAD")) return nullptr;
        const Operand &tile = instruction.operands[0];
        return tile.layout.rows && is_on_core(tile) ? &tile : nullptr;
    }

    std::set<uintptr_t> filled_;
    std::string kept_;
};

}  // namespace snb
