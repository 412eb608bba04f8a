// The instructions and flags of one kernel call. It holds no address in global memory, only which steps meet there,
// so calls that do the same to other data have the same trace. backends/native/instruction_traces.py reads it.
#pragma once

#include <array>
#include <set>
#include <tuple>
#include <unordered_set>

#include "instruction.hpp"

namespace snb {

// The touched part of a tile, in bytes of its memory: `rows` runs of `width`, `pitch` apart.
struct Place {
    int64_t space, object = 0, start = 0, bytes = 0, rows = 0, width = 0, pitch = 0;
    std::array<int64_t, 12> layout{};  // in the order of TileLayout

    auto fields() const { return std::tie(start, object, space, bytes, rows, width, pitch, layout); }
    bool operator<(const Place &other) const { return fields() < other.fields(); }
};

inline Place place_of(const Operand &tile, int64_t object, int64_t start) {
    Place place{int64_t(tile.space), object, start, tile.bytes, 1, tile.bytes, tile.bytes};
    const Layout &its = tile.layout;
    if (its.rows) {
        place.layout = {its.rows, its.columns, tile.shape[3], tile.shape[4], tile.itemsize, its.number,
                        its.inner_rows, its.inner_columns, its.row_major, its.inner_row_major, its.pads, its.is_fixed};
    }
    if (!tile.exact) return place;
    int across = tile.strides[4] == 1 && (tile.strides[3] > 1 || tile.shape[4] > 1) ? 4 : 3, along = 7 - across;
    place.rows = tile.shape[along], place.width = tile.shape[across] * tile.itemsize;
    place.pitch = std::max(tile.strides[along] * tile.itemsize, place.width);
    return place;
}

class InstructionTrace {
public:
    static constexpr size_t MOST_STEPS = 200'000;

    // The number of the step, or -1 if there is no room for it.
    int add(const Instruction &instruction, const std::vector<Place> &places, int after) {
        Step *step = add_step({instruction.name, instruction.parameters, instruction.signature}, instruction.site);
        scalars_from_ = steps_.size();
        if (!step) return -1;
        for (const Place &place : places) step->places.push_back(number_of(place));
        step->after = after;
        return steps_.size() - 1;
    }

    void add_sync(Sync kind, int source, int destination, int event, uintptr_t site) {
        static const char *const names[] = {"set_flag", "wait_flag", "pipe_barrier", "dsb", "get_buf", "rls_buf"};
        if (Step *step = add_step({names[int(kind)], "", ""}, site)) step->numbers = {source, destination, event};
        scalars_from_ = steps_.size();
    }

    // Between two instructions, all that one place in the code does through a pointer is one step.
    int scalar_step(Use use, uintptr_t site) { return merged_step(use == Use::READ ? LOAD : STORE, site); }

    void add_dcci(uintptr_t site) { merged_step("dcci", site); }

    void add_missing_argument(int position, int given, uintptr_t site) {
        set_numbers(merged_step("argument read", site), position, given);
    }

    void set_numbers(int step, int first, int second) {
        if (step >= 0 && step < next_step()) steps_[step].numbers = {first, second, 0};
    }

    // One of the two steps stores through a pointer, and the other is an instruction that uses the same cache line.
    void share_line(int step, int earlier) {
        if (step >= 0 && earlier >= 0 && !shares_a_line(step)) steps_[step].shares_line = earlier;
    }

    bool shares_a_line(int step) const { return step < 0 || steps_[step].shares_line >= 0; }

    bool wrote(int step, uint64_t start, uint64_t end) const { return step >= 0 && steps_[step].written.meets(start, end); }

    const Ranges &stored_by_instruction(int step) const {
        static const Ranges nothing;
        return steps_[step].form[0] == STORE ? nothing : steps_[step].written;
    }

    int merged_step(const char *name, uintptr_t site) {
        for (size_t at = steps_.size(); at-- > scalars_from_;) {
            if (steps_[at].site == site && steps_[at].form[0] == name) return at;
        }
        return add_step({name, "", ""}, site) ? steps_.size() - 1 : -1;
    }

    void touch_unified(int step, uint64_t start, uint64_t end) {
        if (step >= 0) steps_[step].unified.add(start, end);
    }

    void touch_global(int step, Use use, uint64_t start, uint64_t end) {
        if (step >= 0) (use == Use::READ ? steps_[step].read : steps_[step].written).add(start, end);
    }

    // Tiles are numbered in the order of their first use.
    int64_t object_of(const Operand &tile, int64_t start) {
        auto [entry, is_new] = objects_.try_emplace({tile.identity, start, tile.bytes}, objects_.size() + 1);
        if (is_new) {
            auto [site, address] = assigned_[tile.identity];
            placed_at_.push_back(address < 0 || address == start ? site : 0);  // or else it is a copy of another tile
        }
        return entry->second;
    }

    // Remembers the instruction that gave a tile its address.
    void assign(const Instruction &instruction) {
        const auto &operands = instruction.operands;
        bool has_address = instruction.is("TASSIGN") && operands.size() > 1;
        if (operands[0].origin) assigned_[operands[0].identity] = {instruction.site, has_address ? operands[1].address : -1};
    }

    int next_step() const { return steps_.size(); }

    // Its hash; and the first time, the trace itself.
    void put(uintptr_t library) {
        static std::unordered_set<uint64_t> sent;
        link_steps();
        uint64_t key = hash();
        channel.add(key);
        if (!sent.insert(key).second) return;
        std::map<Form, size_t> forms;
        channel.open(whole_).open();
        for (const Step &step : steps_) {
            channel.open(forms.try_emplace(step.form, forms.size()).first->second, step.site - library);
            channel.list(step.numbers.data(), 3).list(step.places.data(), step.places.size()).open();
            for (auto [earlier, wrote, writes] : step.links) channel.open(earlier, wrote, writes).close();
            channel.close().add(!step.written.empty(), step.after, step.shares_line).close();
        }
        channel.close().open();
        for (auto &[form, number] : forms) channel.open(number, form[0], form[1], form[2]).close();
        channel.close().open();
        for (const Place *at : places_) {
            channel.open(at->space, at->object, at->start, at->bytes, at->rows, at->width, at->pitch);
            channel.list(at->layout.data(), at->layout[0] ? at->layout.size() : 0).close();
        }
        channel.close().open();
        for (uintptr_t site : placed_at_) channel.add(site ? site - library : 0);
        channel.close().close();
    }

private:
    static constexpr const char *LOAD = "scalar load", *STORE = "scalar store";

    using Form = std::array<const char *, 3>;  // a name, the names of its parameters, and the C++ signature

    struct Step {
        Form form;
        uintptr_t site;
        std::array<int, 3> numbers{};
        std::vector<int> places;
        int after = -1;  // a TPUSH that the other core has answered
        int shares_line = -1;
        Ranges unified, read, written;
        std::set<std::tuple<int, bool, bool>> links;  // an earlier step, whether it wrote, and whether this one does
    };

    int number_of(const Place &place) {
        auto [entry, is_new] = numbers_.try_emplace(place, places_.size());
        if (is_new) places_.push_back(&entry->first);
        return entry->second;
    }

    Step *add_step(Form form, uintptr_t site) {
        whole_ = whole_ && steps_.size() < MOST_STEPS;
        return whole_ ? &steps_.emplace_back(Step{form, site}) : nullptr;
    }

    // Links each step to the last one that wrote what it touches in global memory; and a write, to the readers since.
    void link_steps() {
        struct Cell {
            int writer = -1;
            std::vector<int> readers;
        };
        std::map<uint64_t, Cell> cells{{0, {}}};
        auto cut = [&](uint64_t at) {
            auto cell = std::prev(cells.upper_bound(at));
            return cell->first == at ? cell : cells.emplace_hint(std::next(cell), at, cell->second);
        };
        for (int number = 0; number < int(steps_.size()); number++) {
            Step &step = steps_[number];
            for (auto [start, end] : step.unified) {
                int64_t bytes = end - start;
                step.places.push_back(number_of({int64_t(Space::UB), 0, int64_t(start), bytes, 1, bytes, bytes}));
            }
            for (bool writes : {false, true}) {
                for (auto [start, end] : writes ? step.written : step.read) {
                    for (auto last = cut(end), at = cut(start); at != last; ++at) {
                        auto &[writer, readers] = at->second;
                        if (writer >= 0) step.links.insert({writer, true, writes});
                        if (!writes) {
                            readers.push_back(number);
                            continue;
                        }
                        for (int reader : readers) {
                            if (reader != number) step.links.insert({reader, false, true});
                        }
                        at->second = {number, {}};
                    }
                }
            }
        }
    }

    uint64_t hash() const {
        uint64_t state = whole_;
        auto mix = [&](auto... values) { ((state = (state ^ uint64_t(values)) * 0x9e3779b97f4a7c15, state ^= state >> 29), ...); };
        for (const Step &step : steps_) {
            mix(step.site, step.form[0], step.numbers[0], step.numbers[1], step.numbers[2], step.after, step.written.empty());
            mix(step.shares_line);
            for (int place : step.places) mix(place);
            for (auto [earlier, wrote, writes] : step.links) mix(earlier, wrote, writes);
        }
        for (const Place *at : places_) {
            mix(at->space, at->object, at->start, at->bytes, at->rows, at->width, at->pitch);
            for (int64_t field : at->layout) mix(field);
        }
        return state;
    }

    std::vector<Step> steps_;
    std::map<std::tuple<uintptr_t, int64_t, int64_t>, int64_t> objects_;
    std::map<uintptr_t, std::pair<uintptr_t, int64_t>> assigned_;  // by the C++ object: a site, and its address or -1
    std::vector<uintptr_t> placed_at_;                             // that site, for each of `objects_`
    std::map<Place, int> numbers_;
    std::vector<const Place *> places_;
    size_t scalars_from_ = 0;
    bool whole_ = true;
};

}  // namespace snb
