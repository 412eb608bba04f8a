// What a task may touch in global memory, and what one kernel call did touch.
#pragma once

#include <vector>

#include "channel.hpp"
#include "ranges.hpp"

namespace snb {

enum class Use { READ, WRITE, ADD };
enum class Means { POINTER, INSTRUCTION, FIFO };

struct Argument {
    uint64_t buffer, buffer_bytes;  // the whole buffer that it is a view of
    bool writable;
    Ranges view;
};

struct Bounds {
    std::vector<Argument> arguments;
    Ranges buffers, viewed, writable;

    void add(Argument argument) {
        buffers.add(argument.buffer, argument.buffer + argument.buffer_bytes);
        viewed.add(argument.view);
        if (argument.writable) writable.add(argument.view);
        arguments.push_back(std::move(argument));
    }
};

class Accesses {
public:
    void note(const Bounds &bounds, Use use, uint64_t start, uint64_t end, Means means, uintptr_t site) {
        if (use != Use::READ) {
            (use == Use::ADD ? added_ : written_).add(start, end);
            if (means == Means::POINTER && use == Use::WRITE) scalar_written_.add(start, end);
            if (means == Means::FIFO) queued_.add(start, end);
            if (!bounds.writable.covers(start, end)) remember(bounds, start, end, site, &Sites::input_write);
            remember(bounds, start, end, site, &Sites::write);
            return;
        }
        if (means == Means::FIFO) return;  // which hands over only what another lane of this task has put there
        if (!bounds.viewed.covers(start, end)) {
            bounds.viewed.split(start, end, [&](uint64_t from, uint64_t to, bool inside) {
                if (!inside) beyond_.add(from, to);
            });
            if (!beyond_site_) beyond_site_ = site;
        }
        written_.split(start, end, [&](uint64_t from, uint64_t to, bool own) {
            if (own) return;
            read_.add(from, to);
            remember(bounds, from, to, site, &Sites::read);
        });
    }

    // For each argument, the parts of its view that were read before this call wrote them, written, and added to.
    // `cached` has the cache lines that the call has not written back, each with the site of a store.
    void put(const Bounds &bounds, uintptr_t library, const std::map<uint64_t, uintptr_t> &cached) {
        sites_.resize(bounds.arguments.size());
        auto put_site = [&](uintptr_t site) { channel.add(site ? site - library : 0); };
        Ranges beyond = beyond_, in_cache;
        for (auto [line, site] : cached) in_cache.add(line, line + 64);
        in_cache = scalar_written_.within(in_cache);
        channel.open();
        for (size_t at = 0; at < bounds.arguments.size(); at++) {
            const Argument &argument = bounds.arguments[at];
            channel.open();
            for (const Ranges *used : {&read_, &written_, &added_, &scalar_written_, &queued_}) {
                Ranges part = argument.view.within(*used);
                if (!part.empty() && part == argument.view) channel.add(nullptr);
                else put_ranges(part, argument.buffer);
            }
            Ranges whole;
            whole.add(argument.buffer, argument.buffer + argument.buffer_bytes);
            put_ranges(beyond.within(whole), argument.buffer);
            beyond = beyond.without(whole);
            put_site(sites_[at].read);
            put_site(sites_[at].input_write ? sites_[at].input_write : sites_[at].write);
            put_site(beyond_site_);
            Ranges unwritten = argument.view.within(in_cache);
            put_ranges(unwritten, argument.buffer);
            put_site(unwritten.empty() ? 0 : cached.at(unwritten.begin()->first / 64 * 64));
            channel.close();
        }
        channel.close();
    }

    static void put_ranges(const Ranges &ranges, uint64_t origin) {
        channel.open();
        for (auto [start, end] : ranges) channel.add(int64_t(start - origin), int64_t(end - origin));
        channel.close();
    }

private:
    struct Sites {
        uintptr_t read = 0, write = 0, input_write = 0;  // the first of each
    };

    void remember(const Bounds &bounds, uint64_t start, uint64_t end, uintptr_t site, uintptr_t Sites::*kind) {
        sites_.resize(bounds.arguments.size());
        for (size_t at = 0; at < sites_.size(); at++) {
            const Argument &argument = bounds.arguments[at];
            if (sites_[at].*kind || end <= argument.buffer || start >= argument.buffer + argument.buffer_bytes) continue;
            if (argument.view.meets(start, end)) sites_[at].*kind = site;
        }
    }

    Ranges read_, written_, added_, scalar_written_, queued_, beyond_;
    std::vector<Sites> sites_;
    uintptr_t beyond_site_ = 0;
};

}  // namespace snb
