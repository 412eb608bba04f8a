// One instruction of a kernel, and what its operands tell of its accesses to global memory.
#pragma once

#include <cstring>
#include <string_view>
#include <vector>

#include "accesses.hpp"
#include "include/snb_probe.hpp"

namespace snb {

// A popped tile that was never given an address has storage of its own instead.
inline bool is_on_core(const Operand &tile) {
    return tile.origin && tile.address - tile.origin < tile.room && tile.address - tile.origin + tile.bytes <= tile.room;
}

// Where an element lies in a tile whose layout is known, in bytes.
inline int64_t offset_of(const Operand &tile, int64_t row, int64_t column) {
    const Layout &layout = tile.layout;
    int64_t height = layout.inner_rows, width = layout.inner_columns;
    int64_t box = layout.row_major ? row / height * (layout.columns / width) + column / width
                                   : column / width * (layout.rows / height) + row / height;
    int64_t inside = layout.inner_row_major ? row % height * width + column % width : column % width * height + row % height;
    return (box * height * width + inside) * tile.itemsize;
}

struct Instruction {
    const char *name = "", *parameters = "", *signature = "";
    uintptr_t site = 0;
    std::vector<Operand> operands;

    bool is(std::string_view other) const { return other == name; }

    bool starts_with(std::string_view start) const { return std::string_view(name).substr(0, start.size()) == start; }

    // The name of the parameter at this position.
    std::string_view parameter(size_t position) const {
        std::string_view rest = parameters;
        for (; position; position--) rest.remove_prefix(std::min(rest.find(' '), rest.size() - 1) + 1);
        return rest.substr(0, rest.find(' '));
    }

    bool uses_fifo() const { return fifo(); }

    // A FIFO may keep its slots in global memory.
    bool may_reach_global() const { return has(Space::GLOBAL) || uses_fifo(); }

    // For a plain tile load or store, the elements that it touches. Those of any other are watched one by one.
    bool moves(Box &box, Use &use) const {
        if (!is("TLOAD") && !is("TSTORE")) return false;
        use = is("TLOAD") ? Use::READ : adds() ? Use::ADD : Use::WRITE;
        const Operand &global = operands[use == Use::READ], &tile = operands[use != Use::READ];
        if (global.space != Space::GLOBAL || !global.exact || !(tile.strides[3] || tile.strides[4])) return false;
        box.address = global.address, box.itemsize = global.itemsize;
        std::copy_n(global.shape, 5, box.shape);
        std::copy_n(global.strides, 5, box.strides);
        int64_t planes = box.shape[0] * box.shape[1] * box.shape[2], rows = tile.shape[3], columns = tile.shape[4];
        if (planes == 1 && rows <= box.shape[3] && columns <= box.shape[4]) {
            box.shape[3] = rows, box.shape[4] = columns;
            return true;
        }
        return planes * box.shape[3] == rows && box.shape[4] == columns;
    }

    bool adds() const { return strstr(signature, "::AtomicAdd"); }

    const Fifo *fifo() const {
        auto is_fifo = [](const Operand &each) { return each.space == Space::FIFO || each.space == Space::GLOBAL_FIFO; };
        auto found = std::find_if(operands.begin(), operands.end(), is_fifo);
        return found == operands.end() ? nullptr : &found->fifo;
    }

    // These only say where a tile is.
    bool places_tile() const { return is("TASSIGN") || is("TRESHAPE") || is("TSUBVIEW"); }

private:
    bool has(Space space) const {
        return std::any_of(operands.begin(), operands.end(), [&](const Operand &each) { return each.space == space; });
    }
};

}  // namespace snb
