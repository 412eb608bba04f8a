// What the tracer and the runner share: where the user's code is, how its crashes are caught, and when to give up.
#pragma once

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unwind.h>

#include <vector>

#include "channel.hpp"

namespace snb {

using Stack = std::vector<uintptr_t>;

// An address inside the current instruction of each frame, innermost first.
inline void walk_stack(Stack &stack) {
    stack.clear();
    _Unwind_Backtrace(
        [](_Unwind_Context *frame, void *into) {
            auto &frames = *static_cast<Stack *>(into);
            int exact = 0;
            uintptr_t address = _Unwind_GetIPInfo(frame, &exact);
            frames.push_back(address - !exact);
            return frames.size() < 64 ? _URC_NO_REASON : _URC_END_OF_STACK;
        },
        &stack);
}

struct Library {
    void *handle = nullptr;
    uintptr_t base = 0;

    static uintptr_t base_of(const void *code) {
        Dl_info info;
        return dladdr(code, &info) ? reinterpret_cast<uintptr_t>(info.dli_fbase) : 0;
    }

    // Null, with the reason in dlerror(), if the file or the function is not there.
    void *open(const char *path, const char *entry) {
        handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        void *function = handle ? dlsym(handle, entry) : nullptr;
        if (function) base = base_of(function);
        return function;
    }

    // Adds the frames that lie in this library to the message, as addresses in its file.
    void put_frames(const Stack &stack) const {
        channel.open();
        for (uintptr_t address : stack) {
            if (base && base_of(reinterpret_cast<void *>(address)) == base) channel.add(address - base);
        }
        channel.close();
    }
};

using SignalHandler = void (*)(int, siginfo_t *, void *);

// Each thread needs this, for a handler to run after its stack has overflowed.
inline void spare_stack_for_signals() {
    stack_t spare{};
    spare.ss_size = 1 << 18;
    spare.ss_sp = malloc(spare.ss_size);
    sigaltstack(&spare, nullptr);
}

inline void catch_signals(SignalHandler handler) {
    spare_stack_for_signals();
    struct sigaction action {};
    action.sa_sigaction = handler;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
    for (int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGPROF, SIGALRM}) {
        sigaction(number, &action, nullptr);
    }
}

// SIGPROF comes after this much processor time, and SIGALRM after six times as much waiting. Zero calls both off.
inline void set_time_limit(uint64_t milliseconds) {
    for (auto [timer, limit] : {std::pair{ITIMER_PROF, milliseconds}, std::pair{ITIMER_REAL, 6 * milliseconds}}) {
        itimerval when{};
        when.it_value = {time_t(limit / 1000), suseconds_t(limit % 1000 * 1000)};
        setitimer(timer, &when, nullptr);
    }
}

// The command line is the socket and the owner's process id. This process ends when its owner does, whatever it is doing.
inline void serve_owner(char **argv) {
    channel.connect(atoi(argv[1]));
    rlimit no_core{0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    setvbuf(stdout, nullptr, _IOLBF, 0);
    static pid_t owner = atoi(argv[2]);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t watcher;
    pthread_create(
        &watcher, nullptr,
        [](void *) -> void * {
            while (getppid() == owner) usleep(200'000);
            _exit(0);
        },
        nullptr);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

// Tensors live in this range of addresses, which nothing else uses.
constexpr uintptr_t GLOBAL_BASE = uintptr_t(1) << 45, GLOBAL_BYTES = uintptr_t(1) << 44;

inline bool is_global(uintptr_t address) { return address - GLOBAL_BASE < GLOBAL_BYTES; }

}  // namespace snb
