// The socket to the Python process that owns this one: numbers come in, and one JSON array a line goes out.
#pragma once

#include <unistd.h>

#include <charconv>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <type_traits>

namespace snb {

class Channel {
public:
    void connect(int socket) {
        socket_ = socket;
        input_ = fdopen(socket, "r");
        output_.reserve(4 * BATCH);
    }

    template <typename... Values>
    Channel &open(const Values &...values) {
        separate();
        output_ += '[';
        return add(values...);
    }

    template <typename... Values>
    Channel &add(const Values &...values) {
        (put(values), ...);
        return *this;
    }

    Channel &close() {
        output_ += ']';
        return *this;
    }

    template <typename Number>
    Channel &list(const Number *numbers, size_t count) {
        open();
        for (size_t at = 0; at < count; at++) put(numbers[at]);
        return close();
    }

    // Ends a message. It may wait in the buffer until `flush`.
    Channel &send() {
        output_ += "]\n";
        whole_ = output_.size();
        return *this;
    }

    bool full() const { return whole_ > BATCH; }

    // Drops a message that a signal interrupted.
    void abandon() { output_.resize(whole_); }

    void flush() {
        for (size_t sent = 0; sent < whole_;) {
            ssize_t count = write(socket_, output_.data() + sent, whole_ - sent);
            if (count < 0) _exit(0);
            sent += count;
        }
        output_.erase(0, whole_);
        whole_ = 0;
    }

    uint64_t number() {
        unsigned long long value;
        if (fscanf(input_, "%llu", &value) != 1) _exit(0);
        return value;
    }

    // A length, one space, and that many bytes.
    std::string bytes() {
        std::string data(number(), '\0');
        if (fgetc(input_) == EOF || fread(data.data(), 1, data.size(), input_) != data.size()) _exit(0);
        return data;
    }

private:
    static constexpr size_t BATCH = 1 << 17;

    void separate() {
        if (output_.size() > whole_ && output_.back() != '[') output_ += ',';
    }

    template <typename Value>
    void put(const Value &value) {
        separate();
        if constexpr (std::is_same_v<Value, std::nullptr_t>) {
            output_ += "null";
        } else if constexpr (std::is_same_v<Value, bool>) {
            output_ += value ? "true" : "false";
        } else if constexpr (std::is_integral_v<Value>) {
            char digits[24];
            output_.append(digits, std::to_chars(digits, digits + sizeof digits, value).ptr);
        } else {
            output_ += '"';
            for (unsigned char letter : std::string_view(value)) {
                if (letter == '"' || letter == '\\') output_ += '\\';
                output_ += letter < ' ' ? ' ' : letter;
            }
            output_ += '"';
        }
    }

    int socket_ = -1;
    FILE *input_ = nullptr;
    std::string output_;
    size_t whole_ = 0;  // the length of the finished messages
};

inline Channel channel;

}  // namespace snb
