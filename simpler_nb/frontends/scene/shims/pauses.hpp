// What the runner needs for a task whose calls pause at each signal. backends/native/pausing.py reads the messages.
#pragma once

#include <tuple>

#include "instruction.hpp"
#include "process.hpp"
#include "spellings.hpp"

namespace snb {

// The signal that the running call is using, and what it was told when it got its turn.
struct Pause {
    enum { EQUAL, UNEQUAL, MORE, AT_LEAST, LESS, AT_MOST };  // pto-isa's WaitCmp. For a TNOTIFY, 0 adds and 1 sets

    std::vector<int32_t *> cells;
    std::vector<int32_t> before;
    int32_t value = 0;
    int comparison = 0;
    uint64_t patience = 0;   // how many times the call may look in vain before it pauses again
    bool is_forced = false;  // whether its wait is to end although the signal has not come

    static bool is_signal(const Instruction &instruction) {
        return instruction.is("TNOTIFY") || instruction.is("TWAIT") || instruction.is("TTEST");
    }

    bool is_patient() { return patience && patience--; }

    void begin(const Instruction &instruction) {
        const Operand &signal = instruction.operands[0];
        value = int32_t(instruction.operands[1].address), comparison = int(instruction.operands[2].address);
        Box box;
        box.address = signal.address, box.itemsize = sizeof(int32_t);
        if (!instruction.is("TNOTIFY")) std::copy_n(signal.shape, 5, box.shape), std::copy_n(signal.strides, 5, box.strides);
        cells.clear(), before.clear();
        box.runs([&](uint64_t start, uint64_t end) {
            for (; start < end; start += sizeof(int32_t)) cells.push_back(reinterpret_cast<int32_t *>(start));
        });
    }

    // Call this only once the cells are known to lie in the task's memory.
    void remember() {
        for (int32_t *cell : cells) before.push_back(*cell);
    }

    bool is_met() const {
        return std::all_of(cells.begin(), cells.end(), [&](const int32_t *cell) {
            const bool outcomes[] = {*cell == value, *cell != value, *cell > value, *cell >= value, *cell < value, *cell <= value};
            return outcomes[comparison];
        });
    }

    // Ends the message with the cells, and their values before a TNOTIFY.
    void put_cells() const {
        channel.open();
        for (int32_t *cell : cells) channel.add(reinterpret_cast<uintptr_t>(cell) - GLOBAL_BASE);
        channel.close().list(before.data(), before.size()).send();
    }

    // Gives the cells values that end the wait, until `undo_force`.
    void force_if_asked() {
        if (!is_forced) return;
        remember();
        for (int32_t *cell : cells) *cell = value + (comparison == UNEQUAL || comparison == MORE) - (comparison == LESS);
    }

    void undo_force() {
        if (!is_forced) return;
        for (size_t at = 0; at < before.size(); at++) *cells[at] = before[at];
        is_forced = false;
    }
};

// What one call touched in each of its turns, by instruction, in the order of their first accesses.
class Touches {
public:
    void next_turn() { turn_++, in_turn_.clear(); }

    void note(int step, Use use, Means means, uintptr_t site, uint64_t start, uint64_t end) {
        auto [entry, is_new] = in_turn_.try_emplace({step, use, site}, touches_.size());
        if (is_new) touches_.push_back({turn_, step, use, means == Means::POINTER, site, {}});
        touches_[entry->second].ranges.add(start, end);
    }

    void put(uintptr_t library) const {
        channel.open();
        for (const Touch &touch : touches_) {
            channel.open(touch.turn, touch.step, int(touch.use), touch.by_pointer, touch.site - library);
            Accesses::put_ranges(touch.ranges, GLOBAL_BASE);
            channel.close();
        }
        channel.close();
    }

private:
    struct Touch {
        int turn, step;
        Use use;
        bool by_pointer;
        uintptr_t site;
        Ranges ranges;
    };

    std::vector<Touch> touches_;
    std::map<std::tuple<int, Use, uintptr_t>, size_t> in_turn_;
    int turn_ = -1;
};

// The conditions that a kernel leaves to the scheduler, which completes the task only when they hold.
class Completions {
public:
    template <typename Local>
    void offer_to(Local &local) {
        SNB_IF_PRESENT(local, offer(it.async_ctx));
    }

    // Calls `visit(address, value)` for each counter that has to reach a value.
    template <typename Visit>
    void each_counter(Visit visit) const {
        for (uint32_t at = 0; at < std::min(count_, CAPACITY); at++) {
            auto [address, value, kind] = read_(entries_.data(), at);
            if (kind == COUNTER) visit(address, value);
        }
    }

private:
    static constexpr uint32_t CAPACITY = 64, COUNTER = 0;
    using Condition = std::tuple<uint64_t, int64_t, uint32_t>;

    template <typename Context>
    void offer(Context &context) {
        using Entry = std::remove_cv_t<std::remove_pointer_t<decltype(context.completion_entries)>>;
        entries_.resize(CAPACITY * sizeof(Entry));
        context.completion_count = &count_, context.completion_error_code = &error_;
        context.completion_entries = reinterpret_cast<Entry *>(entries_.data()), context.completion_capacity = CAPACITY;
        memset(&context.task_token, 0, sizeof(TaskId));
        read_ = [](const char *entries, uint32_t at) -> Condition {
            const Entry &entry = reinterpret_cast<const Entry *>(entries)[at];
            return {entry.addr, entry.expected_value, entry.completion_type};
        };
    }

    uint32_t count_ = 0;
    int32_t error_ = 0;
    std::vector<char> entries_;
    Condition (*read_)(const char *, uint32_t) = nullptr;
};

}  // namespace snb
