// Scalar loops touch the same bytes from the same place again and again, and only the first time tells anything new.
#pragma once

#include <cstdint>

namespace snb {

// It may forget an access, which then only costs time.
class RecentAccesses {
public:
    // Notes the access. `place` stands for its site and its kind.
    bool again(uint64_t place, uint64_t address, uint64_t bytes) {
        uint64_t line = address / LINE, offset = address % LINE;
        if (offset + bytes > LINE) return false;
        uint64_t mask = ~uint64_t(0) >> (LINE - bytes) << offset;
        Entry &entry = entries_[(line * 0x9e3779b97f4a7c15 + place * 0xc2b2ae3d27d4eb4f) >> (64 - BITS)];
        if (entry.line != line || entry.place != place || entry.era != era_) entry = {line, place, era_, 0};
        bool known = (entry.mask & mask) == mask;
        entry.mask |= mask;
        return known;
    }

    void forget() { era_++; }

private:
    static constexpr uint64_t LINE = 64, BITS = 16;

    struct Entry {
        uint64_t line, place, era, mask;
    };

    Entry entries_[1 << BITS] = {};
    uint64_t era_ = 0;
};

}  // namespace snb
