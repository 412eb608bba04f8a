// What each instruction of a call leaves in its tiles, as hashes. With these, two versions of a kernel can be compared
// instruction by instruction. backends/native/results.py reads them.
#pragma once

#include "instruction_trace.hpp"

namespace snb {

class Results {
public:
    // Call this when the instruction has run. `start_of` gives a tile's address in the core's memory.
    template <typename Start>
    void add(const Instruction &instruction, Start start_of) {
        if (instruction.places_tile() || results_.size() >= InstructionTrace::MOST_STEPS) return;
        Result &result = results_.emplace_back(Result{instruction.name, instruction.parameters, instruction.site});
        for (const Operand &operand : instruction.operands) {
            bool is_tile = operand.origin && operand.address && operand.space != Space::OTHER;
            result.operands.push_back(is_tile ? Held{int(operand.space), start_of(operand), operand.bytes, hash_of(operand)} : Held{int(operand.space)});
        }
    }

    void put(uintptr_t library) const {
        channel.open();
        for (const Result &result : results_) {
            channel.open(result.name, result.parameters, result.site - library).open();
            for (const Held &held : result.operands) channel.open(held.space, held.start, held.bytes, held.hash).close();
            channel.close().close();
        }
        channel.close();
    }

private:
    struct Held {
        int space;
        int64_t start = 0, bytes = 0;
        uint64_t hash = 0;
    };

    struct Result {
        const char *name, *parameters;
        uintptr_t site;
        std::vector<Held> operands;
    };

    // Only the valid part of a tile counts.
    static uint64_t hash_of(const Operand &tile) {
        Place part = place_of(tile, 0, 0);
        uint64_t hash = 0;
        for (int64_t row = 0; row < part.rows && row * part.pitch + part.width <= tile.bytes; row++) {
            std::string_view bytes(reinterpret_cast<const char *>(tile.address) + row * part.pitch, std::max<int64_t>(part.width, 0));
            hash = hash * 0x9e3779b97f4a7c15 + std::hash<std::string_view>{}(bytes);
        }
        return hash;
    }

    std::vector<Result> results_;
};

}  // namespace snb
