// A set of addresses, as ranges that neither overlap nor touch.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>

namespace snb {

class Ranges {
public:
    void add(uint64_t start, uint64_t end) {
        if (start >= end) return;
        auto next = ends_.upper_bound(start);
        auto range = next != ends_.begin() && std::prev(next)->second >= start ? std::prev(next) : ends_.emplace_hint(next, start, end);
        for (; next != ends_.end() && next->first <= end; next = ends_.erase(next)) end = std::max(end, next->second);
        range->second = std::max(range->second, end);
    }

    void add(const Ranges &other) {
        for (auto [start, end] : other) add(start, end);
    }

    bool covers(uint64_t start, uint64_t end) const {
        auto next = ends_.upper_bound(start);
        return next != ends_.begin() && std::prev(next)->second >= end;
    }

    bool meets(uint64_t start, uint64_t end) const {
        auto next = ends_.lower_bound(end);
        return next != ends_.begin() && std::prev(next)->second > start;
    }

    // Calls `visit(start, end, inside)` for the successive pieces of a range that are in the set, or are not.
    template <typename Visit>
    void split(uint64_t start, uint64_t end, Visit visit) const {
        auto range = ends_.upper_bound(start);
        if (range != ends_.begin() && std::prev(range)->second > start) --range;
        for (; range != ends_.end() && range->first < end; ++range) {
            if (range->first > start) visit(start, range->first, false);
            visit(std::max(start, range->first), std::min(end, range->second), true);
            start = range->second;
        }
        if (start < end) visit(start, end, false);
    }

    Ranges within(const Ranges &other) const { return select(other, true); }
    Ranges without(const Ranges &other) const { return select(other, false); }

    bool operator==(const Ranges &other) const { return ends_ == other.ends_; }
    bool empty() const { return ends_.empty(); }
    std::map<uint64_t, uint64_t>::const_iterator begin() const { return ends_.begin(); }
    std::map<uint64_t, uint64_t>::const_iterator end() const { return ends_.end(); }

private:
    Ranges select(const Ranges &other, bool wanted) const {
        Ranges chosen;
        for (auto [start, end] : ends_) {
            other.split(start, end, [&](uint64_t from, uint64_t to, bool inside) {
                if (inside == wanted) chosen.add(from, to);
            });
        }
        return chosen;
    }

    std::map<uint64_t, uint64_t> ends_;
};

// Up to five axes of elements in memory. Strides count elements.
struct Box {
    uint64_t address = 0;
    int64_t itemsize = 1, shape[5] = {1, 1, 1, 1, 1}, strides[5] = {};

    // Calls `visit(start, end)` for each contiguous run.
    template <typename Visit>
    void runs(Visit visit) const {
        if (shape[0] == 1 && shape[1] == 1 && shape[2] == 1 && shape[3] == 1 && shape[4] == 1) return visit(address, address + itemsize);
        int order[5] = {0, 1, 2, 3, 4}, outer = 0;
        std::sort(order, order + 5, [&](int a, int b) { return strides[a] < strides[b]; });
        int64_t run = 1, lengths[5], steps[5], index[5] = {};
        for (int axis : order) {
            if (shape[axis] <= 0) return;
            if (shape[axis] == 1 || strides[axis] == 0) continue;
            if (strides[axis] == run && !outer) run *= shape[axis];
            else lengths[outer] = shape[axis], steps[outer++] = strides[axis] * itemsize;
        }
        for (uint64_t start = address;;) {
            visit(start, start + run * itemsize);
            int axis = 0;
            for (; axis < outer && ++index[axis] == lengths[axis]; axis++) {
                start -= (lengths[axis] - 1) * steps[axis];
                index[axis] = 0;
            }
            if (axis == outer) return;
            start += steps[axis];
        }
    }
};

}  // namespace snb
