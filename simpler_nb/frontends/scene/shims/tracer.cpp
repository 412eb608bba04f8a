// Stands in for the runtime: loads a compiled orchestration, runs it, and tells Python of every call that it makes.
// backends/native/messages.py has the messages. No edge is inferred here, and no kernel runs.
#include <cstdarg>
#include <deque>

#include "lazy_memory.hpp"
#include "spellings.hpp"

// Inside a namespace, our names hide any that upstream declares globally.
namespace snb {
namespace {

// The compile command defines SNB_CURRENT_CONTEXT as the function through which an orchestration finds its runtime.
using Context = std::remove_pointer_t<decltype(SNB_CURRENT_CONTEXT())>;
using Operations = std::decay_t<decltype(*Context::ops)>;
using upstream::EntryArgs;

constexpr uint64_t HEAP_ALIGNMENT = 1024;
constexpr int INVALID_ARGS = 5, KNOWN_DTYPES = 15;

Library orchestration;
Context runtime;
LazyMemory memory;
std::deque<Tensor> outputs;              // handles point into this
std::vector<std::vector<int64_t>> by_ring;  // the position of each task, by ring and local id
int64_t task_count = 0;
uint64_t depth = 0, clusters = 0;
std::vector<const void *> graph_scalars;  // where the scalars of the latest recorded graph come from

// Returns a number for the current call stack, which Python turns into a source line.
uint64_t place() {
    static std::map<Stack, uint64_t> known;
    static Stack stack;
    walk_stack(stack);
    auto [entry, is_new] = known.try_emplace(stack, known.size());
    if (is_new) {
        channel.open("place");
        orchestration.put_frames(stack);
        channel.send();
    }
    return entry->second;
}

// Nothing that follows a fatal error reaches the runtime, so tracing ends with it.
[[noreturn]] void stop(int code, const std::string &reason) {
    channel.abandon();
    uint64_t where = place();
    channel.open("fatal", where, code, reason).send().flush();
    _exit(0);
}

void send_raw_writes() {
    memory.take_writes([](const LazyMemory::Buffer &buffer, uint64_t element, uint64_t bits) {
        channel.open("store", buffer.number, element, bits).send();
    });
}

// Every call into the runtime starts with this.
uint64_t begin_call() {
    send_raw_writes();
    if (channel.full()) {
        set_time_limit(0);
        channel.flush();
        set_time_limit(memory.time_limit);
    }
    return place();
}

// Ends the trace at a dtype that a later upstream has added.
void check_dtype(DataType dtype) {
    if (int(dtype) < KNOWN_DTYPES) return;
    channel.abandon();
    uint64_t where = place();
    channel.open("unknowndtype", where, int(dtype)).send().flush();
    _exit(0);
}

// Returns the buffer that a tensor lies in. A tensor in the orchestration's own memory gets a new buffer.
LazyMemory::Buffer &buffer_of(const Tensor &tensor) {
    if (tensor.ndims < 1 || tensor.ndims > MAX_TENSOR_DIMS || tensor.dtype >= DataType::DATA_TYPE_NUM) {
        stop(0, "passes a tensor that was never initialised, or whose variable has gone out of scope");
    }
    check_dtype(tensor.dtype);
    uint64_t address = tensor.buffer.addr, itemsize = get_element_size(tensor.dtype);
    if (LazyMemory::Buffer *known = memory.find(address)) {
        if ((address - known->address) % itemsize) stop(0, "passes a tensor whose address is not aligned to its elements");
        return *known;
    }
    if (!address || is_global(address)) stop(0, "passes a tensor whose address lies in no buffer");
    static const char DIGITS[] = "0123456789abcdef";
    std::string hex;
    for (unsigned char byte : std::string_view(reinterpret_cast<char *>(address), tensor.buffer.size)) {
        hex += {DIGITS[byte >> 4], DIGITS[byte & 15]};
    }
    channel.open("adopt", int(tensor.dtype), hex).send();
    return memory.adopt(address, tensor.buffer.size, itemsize);
}

void put_view(const Tensor &tensor) {
    const LazyMemory::Buffer &buffer = buffer_of(tensor);
    uint64_t start = tensor.buffer.addr - buffer.address;
    channel.open(buffer.number, start / get_element_size(tensor.dtype) + tensor.start_offset, int(tensor.dtype));
    channel.list(tensor.shapes, tensor.ndims).list(tensor.strides, tensor.ndims);
    channel.add(start, tensor.buffer.size, tensor.version, bits_of(tensor.owner_task_id) != NO_TASK).close();
}

template <typename Args>
void put_existing(const Args &args, int at) {
    channel.open("existing", int(args.tag(at)), args.tensor(at).ref().manual_dep);
    put_view(args.tensor(at).ref());
    channel.close();
}

template <typename Args>
void put_scalars(const Args &args) {
    channel.open();
    for (int at = 0; at < args.scalar_count(); at++) {
        uint64_t bits = uint64_t(args.scalar(at));
        channel.open(args.scalar_dtypes() ? int(args.scalar_dtypes()[at]) : int(DataType::UINT64));
        if (const LazyMemory::Buffer *buffer = is_global(bits) ? memory.find(bits) : nullptr) channel.add(bits - buffer->address, buffer->number);
        else channel.add(bits);
        channel.close();
    }
    channel.close();
}

int32_t count_clusters(Context *) {
    uint64_t where = begin_call();
    channel.open("cores", where).send();
    return int32_t(clusters);
}

int32_t count_vector_cores(Context *context) { return 2 * count_clusters(context); }

const Tensor &allocate(const TensorCreateInfo &info, TaskId owner) {
    uint64_t padded = (info.buffer_size_bytes() + HEAP_ALIGNMENT - 1) / HEAP_ALIGNMENT * HEAP_ALIGNMENT;
    check_dtype(info.dtype);
    uint64_t address = memory.add(padded, get_element_size(info.dtype)).address;
    Tensor &tensor = outputs.emplace_back(make_tensor(address, info.dtype, info.ndims, info.shapes));
    tensor.manual_dep = info.manual_dep;
    tensor.buffer.size = padded;
    tensor.owner_task_id = owner;
    channel.open("new", int(info.dtype)).list(info.shapes, info.ndims);
    const uint64_t *fill = nullptr;
    SNB_IF_PRESENT(info, fill = it.has_initial_value ? &it.initial_value : nullptr);
    (fill ? channel.add(*fill) : channel.add(nullptr)).close();
    return tensor;
}

int64_t position_of(TaskId id) {
    if (bits_of(id) == NO_TASK) stop(INVALID_ARGS, "an explicit dependency is the invalid task id");
    uint64_t ring = bits_of(id) >> 32, number = uint32_t(bits_of(id));
    if (ring >= by_ring.size() || number >= by_ring[ring].size()) {
        stop(0, "gives an explicit dependency that is the id of no task submitted so far");
    }
    return by_ring[ring][number];
}

// A task's dispatch predicate. `tensor` is null if the task has none, or if this version has no predicates.
struct Predicate {
    const Tensor *tensor = nullptr;
    const uint32_t *indices = nullptr;
    uint32_t rank = 0;
    int comparison = 0;
    int64_t target = 0;

    template <typename Given>
    void read(const Given &given) {
        using Op = decltype(given.op);
        static_assert(
            int(Op::EQ) == 1 && int(Op::NE) == 2 && int(Op::GT) == 3 && int(Op::LT) == 4 && int(Op::GE) == 5 && int(Op::LE) == 6,
            "the comparisons of a predicate have other numbers");
        if (given.op != Op::NONE) *this = {given.operand.tensor, given.operand.indices, given.operand.ndims, int(given.op), given.target};
    }
};

// Adds the positions of the scalars that a recorded graph's body has passed on unchanged.
void put_forwarded(const upstream::TaskArgs &args) {
    channel.open();
    for (int at = 0; at < args.scalar_count(); at++) {
        const void *source = first_that_compiles(args, SNB_TRY(it.scalar_origin(at)), SNB_TRY(it.scalar_source(at)), SNB_TRY(nullptr));
        if (std::count(graph_scalars.begin(), graph_scalars.end(), source)) channel.add(at);
    }
    channel.close();
}

TaskOutputTensors submit(const char *kind, const MixedKernels &kernels, const upstream::TaskArgs &args) {
    uint64_t where = begin_call();
    if (first_that_compiles(args, SNB_TRY(it.has_error()), SNB_TRY(bool(it.has_error)))) {
        const char *message = first_that_compiles(args, SNB_TRY(it.error_msg()), SNB_TRY(+it.error_msg));
        stop(INVALID_ARGS, message ? message : "the arguments are invalid");
    }
    Predicate predicate;
    SNB_IF_PRESENT(args, predicate.read(it.predicate()));
    if (predicate.tensor) buffer_of(*predicate.tensor);
    for (int at = 0; at < args.tensor_count(); at++) {
        if (args.tag(at) == TensorArgType::OUTPUT) continue;
        LazyMemory::Buffer &buffer = buffer_of(args.tensor(at).ref());
        if (args.tag(at) != TensorArgType::INPUT) memory.drop(buffer);
    }

    uint64_t ring = std::min<uint64_t>(depth, by_ring.size() - 1);
    TaskOutputTensors result;
    result.set_task_id(task_id_from(ring << 32 | by_ring[ring].size()));
    channel.open("submit", where, kind).open(kernels.aic_kernel_id, kernels.aiv0_kernel_id, kernels.aiv1_kernel_id).close();
    channel.open();
    for (int at = 0; at < args.tensor_count(); at++) {
        if (args.tag(at) == TensorArgType::OUTPUT) {
            result.materialize_output(allocate(args.tensor(at).create_info(), result.task_id()));
        } else {
            put_existing(args, at);
        }
    }
    channel.close();
    put_scalars(args);
    channel.open();
    for (uint32_t at = 0; at < args.explicit_dep_count(); at++) {
        bool retains = first_that_compiles(args, SNB_TRY(dep_has_retain(it.explicit_dep_kind(at))), SNB_TRY(true));
        channel.open(position_of(args.explicit_dep(at)), retains).close();
    }
    int blocks = first_that_compiles(args.launch_spec, SNB_TRY(it.block_num()), SNB_TRY(it.core_num()));
    uint64_t dump_mask = first_that_compiles(args, SNB_TRY(it.dump_arg_mask()), SNB_TRY(it.tensor_dump_arg_mask()));
    channel.close().add(blocks, args.launch_spec.require_sync_start(), args.allow_early_resolve(), dump_mask);
    if (predicate.tensor) {
        channel.open();
        put_view(*predicate.tensor);
        channel.list(predicate.indices, predicate.rank).add(predicate.comparison, predicate.target).close();
    } else {
        channel.add(nullptr);
    }
    put_forwarded(args);
    channel.send();
    by_ring[ring].push_back(task_count++);
    return result;
}

// Python hears of the access first, so that it can refuse it before a page is fetched.
void *begin_access(const Tensor &tensor, uint32_t rank, const uint32_t indices[], const uint64_t *written) {
    uint64_t where = begin_call();
    buffer_of(tensor);
    channel.open("access", where);
    put_view(tensor);
    channel.list(indices, rank);
    (written ? channel.add(*written) : channel).send();
    return reinterpret_cast<void *>(tensor.buffer.addr + tensor.compute_flat_offset(indices, rank) * get_element_size(tensor.dtype));
}

uint64_t read_element(Context *, const Tensor &tensor, uint32_t rank, const uint32_t indices[]) {
    uint64_t bits = 0;
    if (tensor.buffer.addr) memcpy(&bits, begin_access(tensor, rank, indices, nullptr), get_element_size(tensor.dtype));
    return bits;
}

void write_element(Context *, const Tensor &tensor, uint32_t rank, const uint32_t indices[], uint64_t bits) {
    if (!tensor.buffer.addr) return;
    void *element = begin_access(tensor, rank, indices, &bits);
    if (!is_global(tensor.buffer.addr)) memcpy(element, &bits, get_element_size(tensor.dtype));
    memory.drop(buffer_of(tensor));
}

std::string formatted(const char *format, va_list values) {
    char text[1024];
    vsnprintf(text, sizeof text, format ? format : "", values);
    return text;
}

void report_fatal(Context *, int32_t code, const char *, const char *format, ...) {
    va_list values;
    va_start(values, format);
    stop(code, formatted(format, values));
}

void log_problem(const char *, const char *format, ...) {
    va_list values;
    va_start(values, format);
    uint64_t where = place();
    channel.open("log", where, formatted(format, values)).send();
    va_end(values);
}

void log_nothing(const char *, const char *, ...) {}
void log_nothing_at_level(const char *, int, const char *, ...) {}

// Starts a recorded graph. Its body runs every time, and Python applies the rules for repeating a recording.
template <typename Result, typename Args>
Result begin_graph(Context *, uint64_t key, const Args &args) {
    uint64_t where = begin_call();
    for (int at = 0; at < args.tensor_count(); at++) {
        LazyMemory::Buffer &buffer = buffer_of(args.tensor(at).ref());
        if (args.tag(at) != TensorArgType::INPUT) memory.drop(buffer);
    }
    SNB_IF_PRESENT(args, it.anchor_scalar_sources());
    graph_scalars.clear();
    for (int at = 0; at < args.scalar_count(); at++) {
        SNB_IF_PRESENT(args, graph_scalars.push_back(it.scalar(at).origin()));
        SNB_IF_PRESENT(args, graph_scalars.push_back(&it.scalar(at)));
    }
    channel.open("graph", where, key).open();
    for (int at = 0; at < args.tensor_count(); at++) put_existing(args, at);
    channel.close();
    put_scalars(args);
    channel.send();
    Result result;
    result.task_id = task_id_from(by_ring[0].size());
    SNB_IF_PRESENT(result, it.params = &args, it.recording = true);  // later versions run a body only to record it
    by_ring[0].push_back(task_count++);
    return result;
}

template <typename... Parameters>
bool succeed(Parameters...) { return true; }

// Returns the table through which the orchestration calls the runtime. Entries that may be null are left so.
Operations runtime_table() {
    Operations ops{};
    ops.submit_task = [](Context *, const MixedKernels &kernels, const upstream::TaskArgs &args) { return submit("task", kernels, args); };
    ops.submit_dummy_task = [](Context *, const upstream::TaskArgs &args) { return submit("dummy", {}, args); };
    ops.alloc_tensors = [](Context *, const upstream::TaskArgs &args) { return submit("alloc", {}, args); };
    ops.scope_begin = [](Context *) {
        uint64_t where = begin_call();
        channel.open("begin", where, runtime.pending_scope_mode == upstream::ScopeMode::MANUAL).send();
        runtime.pending_scope_mode = upstream::ScopeMode::AUTO;
        depth++;
    };
    ops.scope_end = [](Context *) {
        uint64_t where = begin_call();
        channel.open("end", where).send();
        depth--;
    };
    ops.orchestration_done = [](Context *) {};
    ops.is_fatal = [](Context *) { return false; };
    ops.report_fatal = report_fatal;
    ops.log_error = ops.log_warn = log_problem;
    ops.log_debug = log_nothing;
    SNB_IF_PRESENT(ops, it.log_timing = it.log_info = log_nothing);
    SNB_IF_PRESENT(ops, it.log_info_v = log_nothing_at_level);
    ops.get_tensor_data = read_element;
    ops.set_tensor_data = write_element;
    SNB_IF_PRESENT(ops, it.available_cluster_count = count_clusters, it.available_aiv_count = count_vector_cores);
    SNB_IF_PRESENT(ops, it.graph_begin = begin_graph);
    SNB_IF_PRESENT(ops, it.graph_prepare = succeed, it.graph_end = succeed);
    return ops;
}

void on_signal(int number, siginfo_t *info, void *) {
    uintptr_t address = reinterpret_cast<uintptr_t>(info->si_addr);
    if (number == SIGSEGV && memory.handle_fault(address)) return;
    channel.abandon();
    uint64_t where = place();
    channel.open("signal", where, number).send().flush();
    _exit(0);
}

[[noreturn]] void on_uncaught_exception() {
    try {
        if (std::current_exception()) throw;
    } catch (const std::exception &error) {
        std::string what = error.what();
        stop(0, "throws: " + what.substr(0, what.find('\n')));
    } catch (...) {
    }
    stop(0, "throws an exception");
}

// Reads the buffers, the tensors that lie in them, and the scalars. A scalar may be an offset into a buffer.
void read_arguments(EntryArgs &args) {
    std::vector<const LazyMemory::Buffer *> buffers{nullptr};
    for (uint64_t left = channel.number(); left; left--) {
        uint64_t bytes = channel.number();
        buffers.push_back(&memory.add(bytes, channel.number()));
    }
    for (uint64_t left = channel.number(); left; left--) {
        const LazyMemory::Buffer &buffer = *buffers[channel.number()];
        auto dtype = DataType(channel.number());
        std::vector<uint32_t> shape(channel.number()), strides(shape.size());
        for (uint32_t &length : shape) length = channel.number();
        for (uint32_t &stride : strides) stride = channel.number();
        Tensor &tensor = outputs.emplace_back(make_tensor(buffer.address, dtype, shape.size(), shape.data(), strides.data()));
        tensor.buffer.size = buffer.bytes;
        args.add_input(tensor);
    }
    for (uint64_t left = channel.number(); left; left--) {
        const LazyMemory::Buffer *buffer = buffers[channel.number()];
        args.add_scalar(channel.number() + (buffer ? buffer->address : 0));
    }
}

// Reads the request, and runs the orchestration.
[[noreturn]] void trace(char **argv) {
    serve_owner(argv);
    catch_signals(on_signal);
    std::set_terminate(on_uncaught_exception);
    atexit([] { stop(0, "calls exit"); });
    std::string path = channel.bytes(), entry_name = channel.bytes(), config_name = channel.bytes();
    by_ring.resize(channel.number());
    clusters = channel.number();
    memory.time_limit = channel.number();
    static EntryArgs args;
    read_arguments(args);

    set_time_limit(memory.time_limit);
    void *entry = orchestration.open(path.c_str(), entry_name.c_str());
    if (!entry) {
        channel.open("unloadable", dlerror()).send().flush();
        _exit(0);
    }
    Operations ops = runtime_table();
    runtime.ops = &ops;
    runtime.pending_scope_mode = upstream::ScopeMode::AUTO;
    if (void *config = dlsym(orchestration.handle, config_name.c_str())) {
        struct Config {
            int expected_arg_count;
        };
        int expected = reinterpret_cast<Config (*)(const EntryArgs &)>(config)(args).expected_arg_count;
        if (int given = args.tensor_count() + args.scalar_count(); given < expected) {
            stop(0, "expects " + std::to_string(expected) + " arguments, but the test gives it " + std::to_string(given));
        }
    }
    reinterpret_cast<void (*)(const EntryArgs &)>(entry)(args);
    send_raw_writes();
    channel.open("finished").send().flush();
    fflush(stdout);
    _exit(0);
}

}  // namespace
}  // namespace snb

// Upstream compiles these functions into every orchestration. Defining them here makes each compilation shorter.
snb::Context *SNB_CURRENT_CONTEXT() { return &snb::runtime; }

void assert_impl(const char *condition, const char *, int) { snb::stop(0, std::string("fails an assertion: ") + condition); }

extern "C" {
void unified_log_error(const char *, const char *, ...) {}
void unified_log_warn(const char *, const char *, ...) {}
void unified_log_timing(const char *, const char *, ...) {}
void unified_log_info(const char *, const char *, ...) {}
void unified_log_info_v(const char *, int, const char *, ...) {}
void unified_log_debug(const char *, const char *, ...) {}
}

int main(int, char **argv) { snb::trace(argv); }
