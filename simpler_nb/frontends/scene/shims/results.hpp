// What each instruction of a call leaves in its tiles, as hashes. With these, two versions of a kernel can be compared
// instruction by instruction. It also notes infinities, NaNs and ties. backends/native/results.py reads them.
#pragma once

#include <cmath>

#include "instruction_trace.hpp"

namespace snb {

class Results {
public:
    // Call this before the instruction runs, since a conversion may overwrite its own source.
    void look_for_ties(const Instruction &instruction) {
        halfway_.clear();
        if (instruction.operands.size() < 2 || !(instruction.is("TCVT") || instruction.is("TSTORE"))) return;
        const Operand &to = instruction.operands[0], &from = instruction.operands[1];
        if (instruction.is("TSTORE") && to.itemsize >= from.itemsize) return;
        for_each_float(from, [&](uint32_t bits, float value) {
            if (may_be_a_tie(bits, value, to) && halfway_.size() < MOST_TIES) halfway_.push_back(bits);
        });
    }

    // Call this when the instruction has run. `start_of` gives a tile's address in the core's memory.
    template <typename Start>
    void add(const Instruction &instruction, Start start_of) {
        if (instruction.places_tile() || results_.size() >= InstructionTrace::MOST_STEPS) return;
        Result &result = results_.emplace_back(Result{instruction.name, instruction.parameters, instruction.site});
        result.halfway = halfway_;
        for (const Operand &operand : instruction.operands) {
            bool is_tile = operand.origin && operand.address && operand.space != Space::OTHER;
            Held held{int(operand.space), operand.space == Space::NONE ? int64_t(operand.address) : 0};
            if (is_tile) {
                held = {held.space, start_of(operand), operand.bytes, hash_of(operand)};
                for_each_float(operand, [&](uint32_t, float value) { held.nan |= value != value, held.infinity |= std::isinf(value); });
            }
            result.operands.push_back(held);
        }
    }

    void put(uintptr_t library) const {
        channel.open();
        for (const Result &result : results_) {
            channel.open(result.name, result.parameters, result.site - library).open();
            for (const Held &held : result.operands) channel.open(held.space, held.start, held.bytes, held.hash, held.nan, held.infinity).close();
            channel.close().list(result.halfway.data(), result.halfway.size()).close();
        }
        channel.close();
    }

private:
    static constexpr size_t MOST_TIES = 1 << 16;

    struct Held {
        int space;
        int64_t start = 0, bytes = 0;
        uint64_t hash = 0;
        bool nan = false, infinity = false;
    };

    struct Result {
        const char *name, *parameters;
        uintptr_t site;
        std::vector<Held> operands;
        std::vector<uint32_t> halfway;  // as float32, the values that it converts which may lie halfway between two results
    };

    // Whether a float32 can lie halfway between two numbers of the type of `to`. A global tensor gives only its size.
    static bool may_be_a_tie(uint32_t bits, float value, const Operand &to) {
        auto is_half = [](float number) { return std::fabs(number - std::trunc(number)) == 0.5f; };
        if (to.layout.number == 'i') return is_half(value);
        if (to.itemsize != 2) return to.itemsize == 1 && !(bits & 0x7ffff);
        bool in_half = std::fabs(value) < 0x1p-14f ? is_half(value * 0x1p24f) : (bits & 0x1fff) == 0x1000;
        return (to.layout.number != 'b' && in_half) || (to.layout.number != 'h' && (bits & 0xffff) == 0x8000);
    }

    // Calls `visit(bits, value)` for each valid element of a tile of floats, as a float32.
    template <typename Visit>
    static void for_each_float(const Operand &tile, Visit visit) {
        char number = tile.layout.number;
        if (!tile.address || (number != 'f' && number != 'h' && number != 'b')) return;
        for (int64_t row = 0; row < std::min<int64_t>(tile.shape[3], tile.layout.rows); row++) {
            for (int64_t column = 0; column < std::min<int64_t>(tile.shape[4], tile.layout.columns); column++) {
                uint32_t bits = 0;
                float value;
                memcpy(&bits, reinterpret_cast<const char *>(tile.address) + offset_of(tile, row, column), tile.itemsize);
                if (number == 'b') bits <<= 16;
                if (number == 'h') value = from_half(bits), memcpy(&bits, &value, 4);
                memcpy(&value, &bits, 4);
                visit(bits, value);
            }
        }
    }

    static float from_half(uint32_t bits) {
        int exponent = bits >> 10 & 31, fraction = bits & 1023;
        float size = exponent == 31 ? (fraction ? NAN : INFINITY) : std::ldexp(float(exponent ? fraction + 1024 : fraction), std::max(exponent, 1) - 25);
        return bits >> 15 ? -size : size;
    }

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
    std::vector<uint32_t> halfway_;
};

}  // namespace snb
