// What TPUSH and TPOP mean on the device, where it differs from the simulator: a popped tile moves to a slot of its
// FIFO, and a pop that answers an earlier push of the same core proves that this push has finished.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "include/snb_probe.hpp"

namespace snb {

// For each core of a cluster, the latest of its steps that is sure to have finished; -1 for none.
using Finished = std::array<int, 3>;

// How the two vector cores take the tiles that the cube core pushes: one of them, each a half, or each its own tiles.
enum class Sharing { EITHER, HALVES, TURNS };

// One for each block. Core 0 is the cube core.
class Exchanges {
public:
    void push(const Fifo &fifo, int core, int step, Sharing sharing) {
        if (core == 0) sharing_[fifo.flag] = sharing;
        Finished known = known_[core];
        known[core] = step;
        pushed_[{fifo.flag, core}].push_back(known);
    }

    // Where the tile now lies.
    int64_t pop(const Fifo &fifo, int core) {
        size_t number = popped_[{fifo.flag, core}]++;
        for (int other = 0; other < 3; other++) {
            const auto &pushed = pushed_[{fifo.flag, other}];
            if ((other == 0) == (core == 0) || number >= pushed.size()) continue;
            for (int each = 0; each < 3; each++) known_[core][each] = std::max(known_[core][each], pushed[number][each]);
        }
        return fifo.bases[core == 0] + number % fifo.slots * fifo.slot_bytes;
    }

    // Calls `visit(step, pushed, popped)` with the first push of this core that each FIFO still holds.
    template <typename Visit>
    void left_over(int core, Visit visit) {
        for (auto &[key, pushes] : pushed_) {
            if (key.second != core) continue;
            size_t popped = popped_[{key.first, 0}];
            if (core == 0) {
                auto [fewer, more] = std::minmax(popped_[{key.first, 1}], popped_[{key.first, 2}]);
                Sharing sharing = sharing_[key.first];
                popped = sharing == Sharing::TURNS ? fewer + more : sharing == Sharing::HALVES && fewer ? fewer : more;
            }
            if (popped < pushes.size()) visit(pushes[popped][core], pushes.size(), popped);
        }
    }

    int answered(int core) const { return known_[core][core]; }

private:
    std::map<std::pair<int, int>, std::vector<Finished>> pushed_;  // by flag and core
    std::map<std::pair<int, int>, size_t> popped_;
    std::map<int, Sharing> sharing_;  // by flag
    Finished known_[3] = {{-1, -1, -1}, {-1, -1, -1}, {-1, -1, -1}};
};

// The simulator leaves a popped tile where it was, or gives it storage of its own.
class PoppedTiles {
public:
    void place(const Operand &tile, int64_t start) { slots_[tile.identity] = {tile.address, tile.bytes, start}; }

    void forget(const Operand &tile) { slots_.erase(tile.identity); }

    // In bytes of its memory on the device. A tile may also be a reshaped part of a popped one.
    int64_t start_of(const Operand &tile) const {
        if (auto own = slots_.find(tile.identity); own != slots_.end() && own->second.address == tile.address) {
            return own->second.start;
        }
        for (auto &[identity, slot] : slots_) {
            bool apart = slot.address - tile.origin >= tile.room;
            if (apart && tile.address - slot.address < uint64_t(slot.bytes)) return slot.start + (tile.address - slot.address);
        }
        return tile.address - tile.origin;
    }

private:
    struct Slot {
        uintptr_t address;
        int64_t bytes, start;
    };

    std::map<uintptr_t, Slot> slots_;  // by the C++ object
};

}  // namespace snb
