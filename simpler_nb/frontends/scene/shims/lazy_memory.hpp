// The buffers that an orchestration sees. Each has an address but no memory: a page is fetched from the model when it
// is touched, and dropped when a task may have changed it. So raw pointers work, and untouched tensors cost nothing.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "process.hpp"

namespace snb {

class LazyMemory {
public:
    static constexpr uint64_t PAGE = 1 << 16;

    struct Buffer {
        uint64_t number, address, bytes, itemsize;
        bool fetched = false;
    };

    // The same order as the model's, so that both number buffers alike.
    Buffer &add(uint64_t bytes, uint64_t itemsize) {
        Buffer &buffer = adopt(next_, bytes, itemsize);
        next_ += (bytes / PAGE + 2) * PAGE;
        return buffer;
    }

    // Memory that the orchestration has of its own.
    Buffer &adopt(uint64_t address, uint64_t bytes, uint64_t itemsize) {
        return buffers_[address] = Buffer{count_++, address, bytes, itemsize};
    }

    Buffer *find(uint64_t address) {
        auto after = buffers_.upper_bound(address);
        if (after == buffers_.begin()) return nullptr;
        Buffer &buffer = std::prev(after)->second;
        return address - buffer.address < std::max<uint64_t>(buffer.bytes, 1) ? &buffer : nullptr;
    }

    // The first fault on a page fetches it, and the second is a write. False if the address is no tensor's.
    bool handle_fault(uint64_t address) {
        Buffer *buffer = is_global(address) ? find(address) : nullptr;
        if (!buffer) return false;
        uint64_t page = address / PAGE * PAGE;
        char *memory = reinterpret_cast<char *>(page);
        if (unsigned char resident[PAGE / 4096]; mincore(memory, PAGE, resident) == 0) {
            before_writes_[page].assign(memory, PAGE);
            return mprotect(memory, PAGE, PROT_READ | PROT_WRITE) == 0;
        }
        set_time_limit(0);
        channel.open("fetch", buffer->number, page - buffer->address, PAGE).send().flush();
        std::string contents = channel.bytes();
        set_time_limit(time_limit);
        if (mmap(memory, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != memory) return false;
        memcpy(memory, contents.data(), contents.size());
        buffer->fetched = true;
        return mprotect(memory, PAGE, PROT_READ) == 0;
    }

    void drop(Buffer &buffer) {
        if (buffer.fetched) munmap(reinterpret_cast<void *>(buffer.address), (buffer.bytes / PAGE + 1) * PAGE);
        buffer.fetched = false;
    }

    // Calls `changed(buffer, element, bits)` for what was stored through raw pointers since the last time.
    template <typename Callback>
    void take_writes(Callback changed) {
        for (auto &[page, before] : before_writes_) {
            Buffer &buffer = *find(page);
            char *memory = reinterpret_cast<char *>(page);
            for (uint64_t at = 0; at < PAGE && page + at < buffer.address + buffer.bytes; at += buffer.itemsize) {
                if (memcmp(memory + at, before.data() + at, buffer.itemsize) == 0) continue;
                uint64_t bits = 0;
                memcpy(&bits, memory + at, buffer.itemsize);
                changed(buffer, (page + at - buffer.address) / buffer.itemsize, bits);
            }
            mprotect(memory, PAGE, PROT_READ);
        }
        before_writes_.clear();
    }

    uint64_t time_limit = 0;

private:
    std::map<uint64_t, Buffer> buffers_;
    std::map<uint64_t, std::string> before_writes_;
    uint64_t next_ = GLOBAL_BASE, count_ = 0;
};

}  // namespace snb
