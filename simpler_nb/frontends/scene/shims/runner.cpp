// Calls compiled kernels on the model's memory, which it shares with Python, and watches what they touch.
// backends/native/runner.py sends the commands. An access that would do harm is reported instead, and this process then ends.
#include <fcntl.h>
#include <sys/mman.h>

#include <memory>
#include <set>

#include "intrinsic.h"

#include "data_cache.hpp"
#include "fifos.hpp"
#include "instruction.hpp"
#include "instruction_trace.hpp"
#include "leftovers.hpp"
#include "pauses.hpp"
#include "raw_accesses.hpp"
#include "recent_accesses.hpp"
#include "results.hpp"
#include "spellings.hpp"
#include "turns.hpp"

// Inside a namespace, our names hide any that upstream declares globally.
namespace snb {
namespace {

enum Command { LOAD, TASK, START, GO, GO_ALONE, OPEN_TASK, OPEN_CALL, RESUME, CLOSE_TASK };
constexpr uint64_t WINDOW = 64 << 20, MOST_WINDOWS = 16;

struct Kernel : Library {
    void (*entry)(int64_t *);
};

struct Call {
    const Kernel *kernel;
    uint32_t block, lane;
    int core;  // of its cluster, where the cube core is 0
    Accesses accesses;
    Ranges tiles;  // the on-core memory that it used
    Polls polls;
    int depth = 0;
    bool signals = false;
    Instruction instruction;  // the outermost one under way
    InstructionTrace trace;
    Results results;
    int step = -1;  // the instruction's, in the trace
    PoppedTiles popped;
    uintptr_t unified = 0, unified_bytes = 0;  // the simulator's UB, once a tile has been put there
    uintptr_t absent = 0, absent_bytes = 0;    // the part of `args` that the task was not given
    uintptr_t missing_site = 0;                // where it first read there,
    int missing = 0;                           // and which argument
    DataCache cache;
    Leftovers leftovers;
    std::map<std::pair<int, int>, int> events;  // how many it has made for each pair of pipes
    Touches touches;
};

struct Task {
    Bounds bounds;
    std::vector<Tensor> tensors;
    std::vector<int64_t> scalars;
    std::deque<Call> calls;
    std::map<std::pair<uint32_t, uint64_t>, std::unique_ptr<char[]>> fifos;  // by block and key
    std::map<uint32_t, Exchanges> exchanges;                                 // by block
    uint32_t blocks = 1;
    bool records = false, hashes = false, leftovers = false;
    uint64_t time_limit = 0;
    bool pauses = false;    // whether its calls report each signal, and go on only when they are told to
    Ranges reach, contexts;  // what it may touch besides its arguments: windows, and what its scalars point to
} task;

// A pausing task waits here between its turns. During a turn it is `task`.
std::map<uint64_t, Task> open_tasks;
std::map<size_t, std::pair<uint64_t, size_t>> seated;  // a task, and one of its calls
size_t resumed = 0;                                    // the position of the running call in that task
Pause pause_;

std::deque<Kernel> kernels;
Turns turns;
Call *call = nullptr;
RecentAccesses recent;  // since the last instruction, flag or change of turn
int heap_file = -1;
std::set<uint64_t> windows;

void watch(bool global, bool all) {
    watch_global = global, watch_all = all;
    unified = call->unified, unified_bytes = task.records ? call->unified_bytes : 0;
    absent = call->absent, absent_bytes = call->absent_bytes;
}

size_t culprit_call() { return task.pauses ? resumed : turns.culprit(); }

// Begins the message that says why a call of a pausing task has paused. Its cells come next.
Channel &open_pause(const char *kind, int64_t value = 0, int comparison = 0) {
    static Stack stack;
    walk_stack(stack);
    channel.open("paused", kind, value, comparison, call->step);
    call->kernel->put_frames(stack);
    return channel;
}

// Gives up the turn, and keeps what this call was watching.
void pass(State why) {
    bool global = watch_global, all = watch_all;
    watch(false, false);
    call->signals = true;
    turns.pass(why);
    watch(global, all);
}

// Begins the last message: which call it is about, and where that call is.
void open_report(const char *kind) {
    static Stack stack;
    size_t culprit = culprit_call();
    walk_stack(stack);
    channel.abandon();
    channel.open(kind, culprit);
    Library{nullptr, culprit < task.calls.size() ? task.calls[culprit].kernel->base : 0}.put_frames(stack);
}

[[noreturn]] void close_report() {
    channel.send().flush();
    _exit(0);
}

int arguments_given() { return task.tensors.size() + task.scalars.size(); }

// An argument that was not given is 0 here. If a call has read one and then fails, that is reported as the cause.
void blame_missing_argument() {
    size_t culprit = culprit_call();
    if (culprit >= task.calls.size() || !task.calls[culprit].missing_site) return;
    const Call &self = task.calls[culprit];
    channel.abandon();
    channel.open("missingargument", culprit).open(self.missing_site - self.kernel->base).close();
    channel.add(self.missing, arguments_given());
    close_report();
}

[[noreturn]] void refuse(Use use, const Box &box) {
    blame_missing_argument();
    open_report("outofbounds");
    channel.add(use != Use::READ, int64_t(box.address - GLOBAL_BASE), box.itemsize).list(box.shape, 5).list(box.strides, 5);
    close_report();
}

// A call that keeps reading one address is waiting for another to write it.
__attribute__((always_inline)) inline void notice_waiting(Use use, uint64_t address, Means means) {
    if (use != Use::READ) {
        call->polls = {};
        turns.note_progress();
    } else if (means != Means::FIFO && call->polls.again(address) && !task.contexts.covers(address, address + 1)) {
        if (task.pauses && pause_.is_patient()) return;
        if (task.pauses) open_pause("spin").open(address / 4 * 4 - GLOBAL_BASE).close().send();
        pass(State::SPINNING);
    }
}

void access(Use use, const Box &box, Means means, uintptr_t site) {
    const Bounds &bounds = task.bounds;
    const Ranges &allowed = use == Use::READ ? bounds.buffers : task.records ? bounds.viewed : bounds.writable;
    box.runs([&](uint64_t start, uint64_t end) {
        if (task.pauses && use == Use::READ && task.contexts.covers(start, end)) return;
        bool is_reached = task.pauses && task.reach.covers(start, end) && !bounds.viewed.covers(start, end);
        if (end < start || !(is_reached || allowed.covers(start, end))) refuse(use, box);
        if (!task.records) return;
        if (!is_reached) call->accesses.note(bounds, use, start, end, means, site);
        if (means == Means::FIFO || (use == Use::READ && !task.pauses && !bounds.writable.meets(start, end))) return;
        int step = means == Means::POINTER ? call->trace.scalar_step(use, site) : call->step;
        if (task.pauses) call->touches.note(step, use, means, site, start, end);
        if (use == Use::READ && !is_reached && !bounds.writable.meets(start, end)) return;
        call->trace.touch_global(step, use, start, end);
        if (means == Means::INSTRUCTION) call->cache.tile_access(call->trace, step, use, start, end);
        else if (use == Use::WRITE) call->cache.pointer_store(call->trace, step, start, end, site);
    });
    notice_waiting(use, box.address, means);
}

// Checks the cells of a TNOTIFY, a TWAIT or a TTEST in a pausing task. Before either of the last two, the call pauses.
void begin_signal(const Instruction &instruction) {
    bool sends = instruction.is("TNOTIFY"), tests = instruction.is("TTEST");
    Use use = sends ? Use::ADD : Use::READ;
    pause_.begin(instruction);
    for (int32_t *cell : pause_.cells) {
        Box box;
        box.address = reinterpret_cast<uint64_t>(cell), box.itemsize = sizeof *cell;
        uint64_t start = box.address, end = start + box.itemsize;
        if (!task.reach.covers(start, end) && !(sends ? task.bounds.viewed : task.bounds.buffers).covers(start, end)) refuse(use, box);
        if (task.records && (sends ? task.bounds.writable : task.bounds.viewed).covers(start, end)) {
            call->accesses.note(task.bounds, use, start, end, Means::INSTRUCTION, instruction.site);
        }
    }
    if (sends) return pause_.remember();
    if (tests && !pause_.is_met() && pause_.is_patient()) return;
    open_pause(tests ? "test" : "wait", pause_.value, pause_.comparison);
    pause_.put_cells();
    pass(State::BLOCKED);
    pause_.begin(instruction);  // other calls have had their turns since
    pause_.force_if_asked();
}

// After a TNOTIFY or a use of a FIFO, a call of a pausing task pauses.
void end_signal(const Instruction &instruction) {
    if (instruction.is("TNOTIFY")) {
        open_pause(pause_.comparison ? "set" : "add", pause_.value);
        pause_.put_cells();
    } else if (const Fifo *fifo = instruction.fifo(); fifo && (instruction.is("TPUSH") || instruction.is("TPOP") || instruction.is("TFREE"))) {
        bool takes_turns = strstr(instruction.parameters, "subBlockId");
        open_pause(instruction.is("TPUSH") ? "push" : instruction.is("TPOP") ? "pop" : "free", fifo->flag, takes_turns ? 0 : fifo->depth).send();
    } else {
        return pause_.undo_force();
    }
    pass(State::BLOCKED);
}

// A tile past the end of the simulator's memory would overwrite this process's own.
void stop_overflow(const Operand &tile) {
    int64_t start = call->popped.start_of(tile);
    if (!tile.address || tile.space == Space::OTHER || is_on_core(tile) || uint64_t(start) != tile.address - tile.origin) return;
    open_report("overflow");
    channel.add(int(tile.space), start, tile.bytes);
    close_report();
}

// The instruction would take a negative length for a huge one. A scratch tile's valid shape is not used, and is often
// never set, so only a small negative number counts.
void stop_negative_extent(const Instruction &instruction, size_t position) {
    const Operand &tile = instruction.operands[position];
    int64_t least = std::min(tile.shape[3], tile.shape[4]);
    if (least >= 0 || least < -65536 || instruction.parameter(position) == "tmp") return;
    open_report("negativeextent");
    channel.add(instruction.name, position, tile.shape[3], tile.shape[4]);
    close_report();
}

Sharing sharing_of(const Instruction &push) {
    if (strstr(push.parameters, "subBlockId")) return Sharing::TURNS;
    bool splits = strstr(push.signature, "TILE_UP_DOWN") || strstr(push.signature, "TILE_LEFT_RIGHT");
    return splits ? Sharing::HALVES : Sharing::EITHER;
}

// Follows the tiles of an instruction, and adds it to the trace.
void follow(const Instruction &instruction) {
    const Fifo *fifo = instruction.fifo();
    Exchanges *exchanges = fifo ? &task.exchanges[call->block] : nullptr;
    if (fifo && instruction.is("TPUSH")) exchanges->push(*fifo, call->core, call->trace.next_step(), sharing_of(instruction));
    std::vector<Place> places;
    bool has_offsets = instruction.starts_with("TEXTRACT") || instruction.starts_with("TINSERT");
    for (const Operand &operand : instruction.operands) {
        if (operand.origin && !instruction.is("TPOP")) {
            stop_negative_extent(instruction, &operand - instruction.operands.data());
            stop_overflow(operand);
        }
        if (!task.records) continue;
        int64_t start = operand.origin ? call->popped.start_of(operand) : 0;
        bool is_tile = operand.origin && operand.space != Space::OTHER;
        places.push_back(is_tile ? place_of(operand, call->trace.object_of(operand, start), start) : Place{int64_t(operand.space)});
        if (operand.space == Space::NONE && has_offsets) places.back().start = int32_t(operand.address);
    }
    int answered = fifo && instruction.is("TPOP") ? exchanges->answered(call->core) : -1;
    if (task.records) call->step = call->trace.add(instruction, places, answered);
}

void run_call(Call &self) {
    LocalContext local{};
    GlobalContext global{};
    first_that_compiles(
        local, SNB_TRY(it.block_idx = self.block, it.block_num = task.blocks),
        SNB_TRY(it.s_block_idx = self.block, it.s_block_num = task.blocks));
    SNB_IF_PRESENT(local, memset(&it.async_ctx.task_token, 0xff, sizeof(TaskId)));  // no task
    Completions completions;
    if (task.pauses) completions.offer_to(local);
    global.sub_block_id = self.lane;
    int64_t slots[SPMD_GLOBAL_CONTEXT_INDEX + 1] = {}, *slot = slots;
    for (Tensor &tensor : task.tensors) *slot++ = reinterpret_cast<int64_t>(&tensor);
    slot = std::copy(task.scalars.begin(), task.scalars.end(), slot);
    self.absent = reinterpret_cast<uintptr_t>(slot);
    self.absent_bytes = std::max<int64_t>(slots + SPMD_LOCAL_CONTEXT_INDEX - slot, 0) * sizeof *slot;
    slots[SPMD_LOCAL_CONTEXT_INDEX] = reinterpret_cast<int64_t>(&local);
    slots[SPMD_GLOBAL_CONTEXT_INDEX] = reinterpret_cast<int64_t>(&global);
    watch(true, true);
    self.kernel->entry(slots);
    watch(false, false);
    self.step = -1;
    completions.each_counter([](uint64_t address, int64_t value) {
        Box box;
        box.address = address, box.itemsize = 4;
        if (!task.reach.covers(address, address + 4) && !task.bounds.buffers.covers(address, address + 4)) refuse(Use::READ, box);
        open_pause("defer", value, Pause::AT_LEAST).open(address - GLOBAL_BASE).close().send();
        pass(State::BLOCKED);
    });
    for (auto [start, end] : self.tiles) memset(reinterpret_cast<void *>(start), 0, end - start);  // for the next call
}

void map_windows(uint64_t offset, uint64_t bytes) {
    for (uint64_t window = offset / WINDOW; window <= (offset + bytes) / WINDOW; window++) {
        if (!windows.insert(window).second) continue;
        void *address = reinterpret_cast<void *>(GLOBAL_BASE + window * WINDOW);
        if (mmap(address, WINDOW, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, heap_file, window * WINDOW) != address) {
            perror("The model's memory cannot be mapped");
            _exit(1);
        }
    }
}

void read_tensor() {
    uint64_t buffer = channel.number(), buffer_bytes = channel.number(), start = channel.number(), bytes = channel.number();
    bool writable = channel.number();
    uint64_t offset = channel.number();
    auto dtype = DataType(channel.number());
    uint32_t rank = channel.number(), shape[5], strides[5];
    Box box;
    for (uint32_t axis = 0; axis < rank; axis++) box.shape[axis] = shape[axis] = channel.number();
    for (uint32_t axis = 0; axis < rank; axis++) box.strides[axis] = strides[axis] = channel.number();
    map_windows(buffer, buffer_bytes);
    buffer += GLOBAL_BASE;
    Tensor &tensor = task.tensors.emplace_back(make_tensor(buffer + start, dtype, rank, shape, strides));
    tensor.buffer.size = bytes;
    tensor.start_offset = offset;
    box.itemsize = get_element_size(dtype);
    box.address = buffer + start + offset * box.itemsize;
    Argument argument{buffer, buffer_bytes, writable, {}};
    box.runs([&](uint64_t from, uint64_t to) { argument.view.add(from, to); });
    task.bounds.add(std::move(argument));
}

void read_task() {
    task = Task{};
    if (windows.size() > MOST_WINDOWS && open_tasks.empty()) {
        for (uint64_t window : windows) munmap(reinterpret_cast<void *>(GLOBAL_BASE + window * WINDOW), WINDOW);
        windows.clear();
    }
    task.blocks = channel.number(), task.records = channel.number(), task.hashes = channel.number();
    task.leftovers = channel.number(), task.time_limit = channel.number();
    for (uint64_t left = channel.number(); left; left--) read_tensor();
    for (uint64_t left = channel.number(); left; left--) task.scalars.push_back(channel.number());
}

// Says that the task's calls have returned, with whatever was recorded of them.
void report_return() {
    channel.open("returned");
    if (task.records) {
        channel.open();
        for (Call &each : task.calls) {
            channel.open();
            task.exchanges[each.block].left_over(each.core, [&](int step, int pushed, int popped) {
                each.trace.set_numbers(step, pushed, popped);
            });
            each.accesses.put(task.bounds, each.kernel->base, each.cache.left());
            channel.add(each.signals);
            each.trace.put(each.kernel->base);
            channel.close();
        }
        channel.close().open().close().open();
        for (Call &each : task.calls) each.touches.put(each.kernel->base);
        channel.close();
    } else if (task.hashes) {
        channel.open().close().open();
        for (Call &each : task.calls) each.results.put(each.kernel->base);
        channel.close();
    }
    channel.send().flush();
}

void read_ranges(Ranges &ranges) {
    for (uint64_t left = channel.number(); left; left--) {
        uint64_t start = channel.number(), bytes = channel.number();
        map_windows(start, bytes);
        ranges.add(GLOBAL_BASE + start, GLOBAL_BASE + start + bytes);
    }
}

void open_task() {
    uint64_t number = channel.number();
    channel.number();  // the command TASK
    read_task();
    task.pauses = true;
    read_ranges(task.reach), read_ranges(task.contexts);
    std::swap(task, open_tasks[number]);
}

Call &read_call(Task &its) {
    Call &started = its.calls.emplace_back();
    started.kernel = &kernels[channel.number()];
    started.block = channel.number(), started.lane = channel.number(), started.core = channel.number();
    return started;
}

void open_call() {
    size_t seat = channel.number();
    uint64_t number = channel.number();
    Call &started = read_call(open_tasks[number]);
    seated[seat] = {number, open_tasks[number].calls.size() - 1};
    turns.seat(seat, [&started] { run_call(started); });
}

// Gives one call of a pausing task a turn. The call itself says why it pauses.
void resume_call() {
    size_t seat = channel.number();
    pause_.patience = channel.number(), pause_.is_forced = channel.number();
    Task &its = open_tasks[seated[seat].first];
    std::swap(task, its);
    call = &task.calls[resumed = seated[seat].second];
    call->touches.next_turn();
    recent.forget();
    set_time_limit(task.time_limit);
    State state = turns.resume(seat);
    set_time_limit(0);
    std::swap(task, its);
    fflush(stdout);
    if (state == State::IDLE) channel.open("returned").send();
    channel.flush();
}

void close_task() {
    task = std::move(open_tasks.extract(channel.number()).mapped());
    report_return();
}

// Runs the started calls until all return or wait. `alone` means that no further call can be started to help them.
void take_turns(bool alone) {
    set_time_limit(task.time_limit);
    State state;
    do {
        state = turns.run([](size_t seat) { call = &task.calls[seat], recent.forget(); });
    } while (alone && state == State::SPINNING);
    set_time_limit(0);
    if (alone && state == State::BLOCKED) {
        pthread_kill(turns.thread_of(turns.culprit()), SIGALRM);
        for (;;) pause();
    }
    fflush(stdout);
    if (state == State::IDLE) return report_return();
    channel.open("waiting").send().flush();
}

// The signal for a time limit can arrive on any thread. It is passed on to the thread of the call that is stuck.
void on_signal(int number, siginfo_t *, void *) {
    pthread_t culprit = turns.thread_of(turns.culprit());
    if ((number == SIGPROF || number == SIGALRM) && !pthread_equal(culprit, pthread_self())) {
        pthread_kill(culprit, number);
        return;
    }
    if (number == SIGSEGV || number == SIGFPE) blame_missing_argument();
    open_report("crashed");
    channel.add(number);
    close_report();
}

// Kept out of line, so that a repeat costs only a few instructions.
__attribute__((noinline)) void first_raw_access(Use use, uintptr_t address, size_t bytes, uintptr_t site) {
    if (address - absent < absent_bytes) {
        if (use != Use::READ || call->missing_site) return;
        call->missing = arguments_given() + (address - absent) / sizeof(int64_t), call->missing_site = site;
        if (task.records) call->trace.add_missing_argument(call->missing, arguments_given(), site);
        return;
    }
    if (!is_global(address)) {
        uint64_t start = address - unified;
        return call->trace.touch_unified(call->trace.scalar_step(use, site), start, start + bytes);
    }
    Box box;
    box.address = address, box.itemsize = bytes;
    if (!call->depth) return access(use, box, Means::POINTER, site);
    access(use, box, call->instruction.uses_fifo() ? Means::FIFO : Means::INSTRUCTION, call->instruction.site);
}

}  // namespace

void raw_access(Use use, uintptr_t address, size_t bytes, uintptr_t site) {
    if (is_global(address) && !call->depth && recent.again(site << 2 | int(use), address, bytes)) {
        return notice_waiting(use, address, Means::POINTER);
    }
    first_raw_access(use, address, bytes, site);
}

extern "C" {

// Instructions call each other, and only the outermost counts.
void snb_instruction_named(const char *name, const char *parameters, const char *signature, void *returns_to) noexcept {
    if (call->depth++) return;
    recent.forget();
    watch(false, false);
    call->instruction.name = name, call->instruction.parameters = parameters, call->instruction.signature = signature;
    call->instruction.site = reinterpret_cast<uintptr_t>(returns_to) - 1;
    call->instruction.operands.clear();
}

Operand *snb_next_operand() noexcept {
    static Operand ignored;
    return call->depth > 1 ? &ignored : &call->instruction.operands.emplace_back();
}

void snb_instruction_begins() noexcept {
    if (call->depth > 1) return;
    const Instruction &instruction = call->instruction;
    for (const Operand &tile : instruction.operands) {
        if (is_on_core(tile)) call->tiles.add(tile.address, tile.address + tile.bytes);
        if (tile.space == Space::UB) call->unified = tile.origin, call->unified_bytes = tile.room;
    }
    call->step = -1;
    if (instruction.places_tile()) {
        call->popped.forget(instruction.operands[0]);
        if (task.records) call->trace.assign(instruction);
    } else if (!instruction.is("TPOP")) {
        follow(instruction);
    }
    if (task.leftovers) call->leftovers.before(instruction, call->tiles);
    if (task.hashes) call->results.look_for_ties(instruction);
    call->signals |= instruction.uses_fifo();
    Box box;
    Use use;
    if (task.pauses && Pause::is_signal(instruction)) {
        begin_signal(instruction);
    } else if (instruction.moves(box, use)) {
        access(use, box, Means::INSTRUCTION, instruction.site);
    } else {
        watch(instruction.may_reach_global(), false);
    }
}

void snb_instruction_ends() noexcept {
    if (--call->depth) return;
    if (Instruction &pop = call->instruction; pop.is("TPOP")) {  // only now is it known which push it takes
        for (Operand &tile : pop.operands) {
            if (!tile.storage || !pop.fifo()) continue;
            tile.address = *tile.storage;
            call->popped.place(tile, task.exchanges[call->block].pop(*pop.fifo(), call->core));
        }
        follow(pop);
    }
    if (task.leftovers) call->leftovers.after(call->instruction);
    if (task.hashes) call->results.add(call->instruction, [](const Operand &tile) { return call->popped.start_of(tile); });
    if (task.pauses) end_signal(call->instruction);
    watch(true, true);
}

void snb_sync(Sync kind, int source, int destination, int event, void *returns_to) noexcept {
    if (call->depth || !task.records) return;
    recent.forget();
    uintptr_t site = reinterpret_cast<uintptr_t>(returns_to ? returns_to : __builtin_return_address(0)) - 1;
    call->trace.add_sync(kind, source, destination, event, site);
}

// Events take the eight ids of their two pipes in turn.
int snb_next_event(int source, int destination) noexcept { return call->events[{source, destination}]++ % 8; }

void snb_dcci(uintptr_t address, bool one_line) noexcept {
    if (call->depth || !task.records) return;
    recent.forget();
    call->trace.add_dcci(reinterpret_cast<uintptr_t>(__builtin_return_address(0)) - 1);
    if (one_line) call->cache.write_back_line(call->trace, address);
    else call->cache.write_back_all(call->trace);
}

// pto-isa looks these two up by name, for TPUSH and TPOP.
uint32_t pto_sim_get_subblock_id() { return call->lane; }

void *pto_sim_get_pipe_shared_state(uint64_t key, size_t bytes) {
    auto &state = task.fifos[{call->block, key}];
    if (!state) state.reset(new char[bytes]());
    return state.get();
}

// A FIFO waits on a condition variable. Waking for no reason is allowed, so waiting is just giving up the turn.
int pthread_cond_wait(pthread_cond_t *, pthread_mutex_t *mutex) {
    pthread_mutex_unlock(mutex);
    if (turns.in_turn()) {
        if (task.pauses) open_pause("block").send();
        pass(State::BLOCKED);
    }
    return pthread_mutex_lock(mutex);
}

int pthread_cond_broadcast(pthread_cond_t *) noexcept { return turns.note_progress(), 0; }
int pthread_cond_signal(pthread_cond_t *) noexcept { return turns.note_progress(), 0; }

}  // extern "C"

// Carries out Python's commands until the socket closes.
[[noreturn]] void serve(char **argv) {
    serve_owner(argv);
    catch_signals(on_signal);
    heap_file = atoi(argv[3]);
    setenv("PTO_CPU_SIM_L0C_BYTES", "262144", 0);  // a5's; the simulator would take a2a3's
    for (;;) {
        switch (channel.number()) {
            case LOAD: {
                Kernel &kernel = kernels.emplace_back();
                kernel.entry = reinterpret_cast<void (*)(int64_t *)>(kernel.open(channel.bytes().c_str(), "kernel_entry"));
                if (kernel.entry) break;
                channel.open("unloadable", dlerror());
                close_report();
            }
            case TASK:
                read_task();
                break;
            case START: {
                Call &started = read_call(task);
                turns.seat(task.calls.size() - 1, [&started] { run_call(started); });
                break;
            }
            case GO:
                take_turns(false);
                break;
            case GO_ALONE:
                take_turns(true);
                break;
            case OPEN_TASK:
                open_task();
                break;
            case OPEN_CALL:
                open_call();
                break;
            case RESUME:
                resume_call();
                break;
            case CLOSE_TASK:
                close_task();
        }
    }
}

}  // namespace snb

void assert_impl(const char *condition, const char *, int) {
    fprintf(stderr, "Assertion failed: %s\n", condition);
    abort();
}

int main(int, char **argv) { snb::serve(argv); }
