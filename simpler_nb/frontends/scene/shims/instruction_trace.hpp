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
};

inline Place place_of(const Operand &tile, int64_t object, int64_t start) {
    Place place{int64_t(tile.space), object, start, tile.bytes, 1, tile.bytes, tile.bytes};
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
    int add(const Instruction &instruction, std::vector<Place> places, int after) {
        Step *step = add_step({instruction.name, instruction.parameters, instruction.signature}, instruction.site);
        scalars_from_ = steps_.size();
        if (!step) return -1;
        step->places = std::move(places), step->after = after;
        return steps_.size() - 1;
    }

    void add_sync(Sync kind, int source, int destination, int event, uintptr_t site) {
        static const char *const names[] = {"set_flag", "wait_flag", "pipe_barrier"};
        if (Step *step = add_step({names[int(kind)], "", ""}, site)) step->numbers = {source, destination, event};
        scalars_from_ = steps_.size();
    }

    // Between two instructions, all that one place in the code does through a pointer is one step.
    int scalar_step(Use use, uintptr_t site) {
        static const char *const names[] = {"scalar load", "scalar store"};
        const char *name = names[use != Use::READ];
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
        return objects_.try_emplace({tile.identity, start, tile.bytes}, objects_.size() + 1).first->second;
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
            channel.list(step.numbers.data(), 3).open();
            for (const Place &at : step.places) {
                channel.open(at.space, at.object, at.start, at.bytes, at.rows, at.width, at.pitch).close();
            }
            channel.close().open();
            for (auto [earlier, wrote, writes] : step.links) channel.open(earlier, wrote, writes).close();
            channel.close().add(!step.written.empty(), step.after).close();
        }
        channel.close().open();
        for (auto &[form, number] : forms) channel.open(number, form[0], form[1], form[2]).close();
        channel.close().close();
    }

private:
    using Form = std::array<const char *, 3>;  // a name, the names of its parameters, and the C++ signature

    struct Step {
        Form form;
        uintptr_t site;
        std::array<int, 3> numbers{};
        std::vector<Place> places;
        int after = -1;  // a TPUSH that the other core has answered
        Ranges unified, read, written;
        std::set<std::tuple<int, bool, bool>> links;  // an earlier step, whether it wrote, and whether this one does
    };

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
                step.places.push_back({int64_t(Space::UB), 0, int64_t(start), bytes, 1, bytes, bytes});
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
            for (const Place &at : step.places) mix(at.space, at.object, at.start, at.bytes, at.rows, at.width, at.pitch);
            for (auto [earlier, wrote, writes] : step.links) mix(earlier, wrote, writes);
        }
        return state;
    }

    std::vector<Step> steps_;
    std::map<std::tuple<uintptr_t, int64_t, int64_t>, int64_t> objects_;
    size_t scalars_from_ = 0;
    bool whole_ = true;
};

}  // namespace snb
