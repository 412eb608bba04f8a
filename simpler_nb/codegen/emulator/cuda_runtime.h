// A stand-in for the part of CUDA's runtime that the generated code uses, built to expose missing synchronisation.
//
// A block's threads are coroutines: each runs alone up to its next barrier, in ascending or in descending order.
// Work on a stream is held until something waits for it. Device memory starts poisoned, and is poisoned when freed.
#pragma once
#ifdef __APPLE__
#define _XOPEN_SOURCE 700
#endif

#include <ucontext.h>

#include <cstddef>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <thread>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __launch_bounds__(threads)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ thread_local  // every block runs on a new system thread, so it sees nothing of an earlier one

struct dim3 {
    unsigned x, y, z;
    dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
enum cudaError_t { cudaSuccess, cudaErrorInvalidValue, cudaErrorIllegalAddress, cudaErrorLaunchFailure };
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
constexpr unsigned cudaEventDisableTiming = 2;

static dim3 threadIdx, blockIdx;
thread_local __align__(64) unsigned char dynamic_shared[227 << 10];

namespace emulator {
namespace {

constexpr int poison = 0xff;  // NaN in every float type
constexpr size_t stack_bytes = 128 << 10, default_shared_bytes = 48 << 10;

struct Stream {
    std::vector<std::function<void()>> work;
    size_t done = 0;
};
struct Event {
    Stream *stream = nullptr;
    size_t position = 0;
};
struct Allocation {
    std::vector<char> bytes;
    bool live = false;
};
struct Device {
    bool descending = false;
    cudaError_t status = cudaSuccess;  // the status of the first piece of stream work that failed
    int taken = 0;                     // streams, events and allocations that have not been given back
    std::deque<Stream> streams;
    std::deque<Event> events;
    std::map<const char *, Allocation> memory;
    std::map<void *, size_t> shared_limit;
} device;

struct Block {
    const std::function<void()> *kernel;
    std::vector<ucontext_t> threads;
    ucontext_t scheduler;
    unsigned finished;
} block;

cudaError_t give_back() {
    if (!device.status) device.taken--;
    return device.status;
}

void drain(Stream *stream, size_t position) {
    while (stream && stream->done < position && !device.status) stream->work[stream->done++]();
}

// Return the allocation that holds all of these bytes, if there is one.
Allocation *allocation_of(const void *address, size_t size) {
    const char *first = static_cast<const char *>(address);
    auto after = device.memory.upper_bound(first);
    if (after == device.memory.begin()) return nullptr;
    auto &[start, allocation] = *--after;
    return first + size <= start + allocation.bytes.size() ? &allocation : nullptr;
}

template <class T> bool usable(T argument, size_t size = 0) {
    if constexpr (std::is_pointer_v<T>) {
        const Allocation *allocation = allocation_of(argument, size);
        if (!allocation || !allocation->live) device.status = cudaErrorIllegalAddress;
    }
    return !device.status;
}

void run_thread() {
    (*block.kernel)();
    ++block.finished;
}

void run_block(const std::function<void()> &kernel, unsigned threads, size_t shared_bytes, char *stacks) {
    std::memset(dynamic_shared, poison, shared_bytes);
    block.kernel = &kernel;
    block.finished = 0;
    block.threads.resize(threads);
    for (ucontext_t &thread : block.threads) {
        getcontext(&thread);
        thread.uc_stack.ss_sp = std::exchange(stacks, stacks + stack_bytes);
        thread.uc_stack.ss_size = stack_bytes;
        thread.uc_link = &block.scheduler;
        makecontext(&thread, run_thread, 0);
    }
    while (!block.finished)
        for (unsigned turn = 0; turn < threads; ++turn) {
            threadIdx.x = device.descending ? threads - 1 - turn : turn;
            swapcontext(&block.scheduler, &block.threads[threadIdx.x]);
        }
    if (block.finished != threads) device.status = cudaErrorLaunchFailure;
}

void run_grid(const std::function<void()> &kernel, dim3 grid, unsigned threads, size_t shared_bytes) {
    const std::unique_ptr<char[]> stacks(new char[threads * stack_bytes]);
    const unsigned blocks = grid.x * grid.y * grid.z;
    for (unsigned turn = 0; turn < blocks && !device.status; ++turn) {
        const unsigned n = device.descending ? blocks - 1 - turn : turn;
        blockIdx = dim3(n % grid.x, n / grid.x % grid.y, n / grid.x / grid.y);
        std::thread([&] { run_block(kernel, threads, shared_bytes, stacks.get()); }).join();
    }
}

template <class... Parameters, size_t... Position>
std::tuple<Parameters...> copy_arguments(void **arguments, std::index_sequence<Position...>) {
    return {*static_cast<Parameters *>(arguments[Position])...};
}

}  // namespace
}  // namespace emulator

// Forget all memory and all held work, and choose the order of threads and blocks.
extern "C" void emulator_reset(int descending) {
    emulator::device = {};
    emulator::device.descending = descending;
}

extern "C" int emulator_taken() { return emulator::device.taken; }

using cudaStream_t = emulator::Stream *;
using cudaEvent_t = emulator::Event *;

static void __syncthreads() { swapcontext(&emulator::block.threads[threadIdx.x], &emulator::block.scheduler); }

static const char *cudaGetErrorString(cudaError_t status) {
    const char *texts[] = {"no error", "invalid argument", "an address outside live device memory",
                           "only some threads of a block reached a barrier"};
    return texts[status];
}

static cudaError_t cudaStreamCreate(cudaStream_t *stream) {
    *stream = &emulator::device.streams.emplace_back();
    emulator::device.taken++;
    return cudaSuccess;
}

static cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned) {
    *event = &emulator::device.events.emplace_back();
    emulator::device.taken++;
    return cudaSuccess;
}

static cudaError_t cudaStreamDestroy(cudaStream_t) { return emulator::give_back(); }
static cudaError_t cudaEventDestroy(cudaEvent_t) { return emulator::give_back(); }
static cudaError_t cudaFree(void *) { return emulator::give_back(); }

static cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    *event = {stream, stream->work.size()};
    return cudaSuccess;
}

static cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event) {
    stream->work.push_back([recorded = *event] { emulator::drain(recorded.stream, recorded.position); });
    return cudaSuccess;
}

static cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    emulator::drain(event->stream, event->position);
    return emulator::device.status;
}

static cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    emulator::drain(stream, stream->work.size());
    return emulator::device.status;
}

static cudaError_t cudaMallocAsync(char **address, size_t size, cudaStream_t stream) {
    std::vector<char> bytes(size, char(emulator::poison));
    emulator::Allocation &allocation = emulator::device.memory[*address = bytes.data()];
    allocation.bytes = std::move(bytes);
    stream->work.push_back([&allocation] { allocation.live = true; });
    emulator::device.taken++;
    return cudaSuccess;
}

static cudaError_t cudaFreeAsync(char *address, cudaStream_t stream) {
    stream->work.push_back([address] {
        if (!emulator::usable(address)) return;
        emulator::Allocation &allocation = *emulator::allocation_of(address, 0);
        std::memset(address, emulator::poison, allocation.bytes.size());
        allocation.live = false;
    });
    emulator::device.taken--;
    return cudaSuccess;
}

static cudaError_t cudaMemcpy2DAsync(
    char *to, size_t to_pitch, const char *from, size_t from_pitch, size_t width, size_t rows, cudaMemcpyKind kind,
    cudaStream_t stream
) {
    const bool upload = kind == cudaMemcpyHostToDevice;
    if (emulator::allocation_of(upload ? from : to, width)) return cudaErrorInvalidValue;
    stream->work.push_back([=] {
        for (size_t row = 0; row < rows; ++row) {
            const char *target = to + row * to_pitch, *source = from + row * from_pitch;
            if (emulator::usable(upload ? target : source, width)) std::memcpy(to + row * to_pitch, source, width);
        }
    });
    return cudaSuccess;
}

static cudaError_t cudaMemcpyAsync(char *to, const char *from, size_t size, cudaMemcpyKind kind, cudaStream_t stream) {
    return cudaMemcpy2DAsync(to, size, from, size, size, 1, kind, stream);
}

template <class Kernel> static cudaError_t cudaFuncSetAttribute(Kernel *kernel, cudaFuncAttribute, int bytes) {
    if (size_t(bytes) > sizeof dynamic_shared) return cudaErrorInvalidValue;
    emulator::device.shared_limit[reinterpret_cast<void *>(kernel)] = bytes;
    return cudaSuccess;
}

template <class... Parameters>
static cudaError_t cudaLaunchKernel(
    void (*kernel)(Parameters...), dim3 grid, dim3 threads, void **arguments, size_t shared_bytes, cudaStream_t stream
) {
    using namespace emulator;
    if (shared_bytes > default_shared_bytes && shared_bytes > device.shared_limit[reinterpret_cast<void *>(kernel)])
        return cudaErrorInvalidValue;
    const auto values = copy_arguments<Parameters...>(arguments, std::index_sequence_for<Parameters...>());
    stream->work.push_back([=] {
        if (std::apply([](auto... value) { return (usable(value) && ...); }, values))
            run_grid([&] { std::apply(kernel, values); }, grid, threads.x, shared_bytes);
    });
    return cudaSuccess;
}
