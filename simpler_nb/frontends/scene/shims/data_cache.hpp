// The core's data cache, as one kernel call leaves it. A store through a pointer stays there until a dcci writes its
// whole line back, and tile loads and stores go past the cache.
#pragma once

#include "instruction_trace.hpp"

namespace snb {

class DataCache {
public:
    static constexpr uint64_t LINE = 64;

    void pointer_store(InstructionTrace &trace, int step, uint64_t start, uint64_t end, uintptr_t site) {
        for (uint64_t line = start / LINE * LINE; line < end; line += LINE) {
            if (dirty_.try_emplace(line, Store{step, site}).second) look_for_tile_store(trace, step, line);
        }
    }

    // A load meets a cached store only in the stored bytes. A store meets it anywhere in the line.
    void tile_access(InstructionTrace &trace, int step, Use use, uint64_t start, uint64_t end) const {
        for (auto at = dirty_.lower_bound(start / LINE * LINE); at != dirty_.end() && at->first < end; ++at) {
            auto [line, store] = *at;
            if (use != Use::READ || trace.wrote(store.step, std::max(start, line), std::min(end, line + LINE))) {
                trace.share_line(step, store.step);
            }
        }
    }

    void write_back_line(const InstructionTrace &trace, uint64_t address) {
        dirty_.erase(address / LINE * LINE);
        cleaned_at_[address / LINE * LINE] = trace.next_step();
    }

    void write_back_all(const InstructionTrace &trace) {
        dirty_.clear(), cleaned_at_.clear();
        tile_stored_ = {};
        all_cleaned_at_ = collected_ = trace.next_step();
    }

    // The lines that have not been written back, each with the site of its first store.
    std::map<uint64_t, uintptr_t> left() const {
        std::map<uint64_t, uintptr_t> sites;
        for (auto &[line, store] : dirty_) sites.emplace_hint(sites.end(), line, store.site);
        return sites;
    }

private:
    struct Store {
        int step;
        uintptr_t site;
    };

    // Tile stores are collected only here, so a kernel without pointer stores pays nothing.
    void look_for_tile_store(InstructionTrace &trace, int step, uint64_t line) {
        for (; collected_ < trace.next_step(); collected_++) tile_stored_.add(trace.stored_by_instruction(collected_));
        if (!tile_stored_.meets(line, line + LINE) || trace.shares_a_line(step)) return;
        auto cleaned = cleaned_at_.find(line);
        int first = cleaned == cleaned_at_.end() ? all_cleaned_at_ : cleaned->second;
        for (int earlier = collected_; earlier-- > first;) {
            if (trace.stored_by_instruction(earlier).meets(line, line + LINE)) return trace.share_line(step, earlier);
        }
    }

    std::map<uint64_t, Store> dirty_;
    std::map<uint64_t, int> cleaned_at_;  // for each line, the number of steps before its last dcci
    Ranges tile_stored_;
    int collected_ = 0, all_cleaned_at_ = 0;
};

}  // namespace snb
