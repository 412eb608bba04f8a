// Stands in for the runtime: loads a compiled orchestration, runs it, and tells Python of every call that it makes.
// scenes/messages.py has the messages. No edge is inferred here, and no kernel runs.
#include <cstdarg>
#include <deque>

#include "pto_orchestration_api.h"

#include "lazy_memory.hpp"
#include "spellings.hpp"

using namespace snb;

namespace {

constexpr uint64_t HEAP_ALIGNMENT = 1024;

Library orchestration;
PTO2Runtime runtime;
LazyMemory memory;
std::deque<ChipTensor> outputs;              // handles point into this
std::vector<std::vector<int64_t>> by_ring;  // the position of each task, by ring and local id
int64_t task_count = 0;
uint64_t depth = 0, clusters = 0;
const uint64_t *graph_scalars = nullptr, *graph_scalars_end = nullptr;  // of the latest graph to be submitted

// A number for the current call stack, which Python turns into a line.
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

// The buffer that a tensor lies in. Memory of the orchestration's own becomes a new one.
LazyMemory::Buffer &buffer_of(const ChipTensor &tensor) {
    if (tensor.ndims < 1 || tensor.ndims > MAX_TENSOR_DIMS || tensor.dtype >= DataType::DATA_TYPE_NUM) {
        stop(0, "passes a tensor that was never initialised, or whose variable has gone out of scope");
    }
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

void put_view(const ChipTensor &tensor) {
    const LazyMemory::Buffer &buffer = buffer_of(tensor);
    uint64_t start = tensor.buffer.addr - buffer.address;
    channel.open(buffer.number, start / get_element_size(tensor.dtype) + tensor.start_offset, int(tensor.dtype));
    channel.list(tensor.shapes, tensor.ndims).list(tensor.strides, tensor.ndims);
    channel.add(start, tensor.buffer.size, tensor.version, tensor.owner_task_id.is_valid()).close();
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
        channel.open(args.scalar_dtypes() ? int(args.scalar_dtypes()[at]) : int(DataType::UINT64), args.scalar(at)).close();
    }
    channel.close();
}

int32_t count_of_clusters() {
    uint64_t where = begin_call();
    channel.open("cores", where).send();
    return int32_t(clusters);
}

const ChipTensor &allocate(const TensorCreateInfo &info, PTO2TaskId owner) {
    uint64_t padded = (info.buffer_size_bytes() + HEAP_ALIGNMENT - 1) / HEAP_ALIGNMENT * HEAP_ALIGNMENT;
    void *address = reinterpret_cast<void *>(memory.add(padded, get_element_size(info.dtype)).address);
    ChipTensor &tensor = outputs.emplace_back(make_tensor_external(address, info.shapes, info.ndims, info.dtype, info.manual_dep));
    tensor.buffer.size = padded;
    tensor.owner_task_id = owner;
    channel.open("new", int(info.dtype)).list(info.shapes, info.ndims);
    const uint64_t *fill = initial_value(info, 0);
    (fill ? channel.add(*fill) : channel.add(nullptr)).close();
    return tensor;
}

int64_t position_of(PTO2TaskId id) {
    if (!id.is_valid()) stop(PTO2_ERROR_INVALID_ARGS, "an explicit dependency is the invalid task id");
    if (id.ring() >= by_ring.size() || id.local() >= by_ring[id.ring()].size()) {
        stop(0, "gives an explicit dependency that is the id of no task submitted so far");
    }
    return by_ring[id.ring()][id.local()];
}

TaskOutputTensors submit(const char *kind, const MixedKernels &kernels, const CoreTaskArgs &args) {
    uint64_t where = begin_call();
    if (args.has_error) stop(PTO2_ERROR_INVALID_ARGS, args.error_msg ? args.error_msg : "the arguments are invalid");
    const CoreTaskPredicate &predicate = args.predicate();
    bool predicated = predicate.op != PredicateOp::NONE && predicate.operand.tensor;
    if (predicated) buffer_of(*predicate.operand.tensor);
    for (int at = 0; at < args.tensor_count(); at++) {
        if (args.tag(at) == TensorArgType::OUTPUT) continue;
        LazyMemory::Buffer &buffer = buffer_of(args.tensor(at).ref());
        if (args.tag(at) != TensorArgType::INPUT) memory.drop(buffer);
    }

    uint64_t ring = std::min<uint64_t>(depth, by_ring.size() - 1);
    TaskOutputTensors result;
    result.set_task_id(PTO2TaskId::make(ring, by_ring[ring].size()));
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
        channel.open(position_of(args.explicit_dep(at)), retains(args, at, 0)).close();
    }
    channel.close().add(block_count(args.launch_spec, 0), args.launch_spec.require_sync_start(), args.allow_early_resolve(), args.dump_arg_mask());
    if (predicated) {
        channel.open();
        put_view(*predicate.operand.tensor);
        channel.list(predicate.operand.indices, predicate.operand.ndims).add(int(predicate.op), predicate.target).close();
    } else {
        channel.add(nullptr);
    }
    channel.open();
#ifdef SNB_RECORDS_GRAPHS
    for (int at = 0; at < args.scalar_count(); at++) {
        const void *source = args.scalar_source(at);
        if (source >= graph_scalars && source < graph_scalars_end) channel.add(at);
    }
#endif
    channel.close();
    channel.send();
    by_ring[ring].push_back(task_count++);
    return result;
}

// Python hears of the access first, so that it can refuse it before a page is fetched.
void *begin_access(const ChipTensor &tensor, uint32_t rank, const uint32_t indices[], const uint64_t *written) {
    uint64_t where = begin_call();
    buffer_of(tensor);
    channel.open("access", where);
    put_view(tensor);
    channel.list(indices, rank);
    (written ? channel.add(*written) : channel).send();
    return reinterpret_cast<void *>(tensor.buffer.addr + tensor.compute_flat_offset(indices, rank) * get_element_size(tensor.dtype));
}

uint64_t read_element(PTO2Runtime *, const ChipTensor &tensor, uint32_t rank, const uint32_t indices[]) {
    uint64_t bits = 0;
    if (tensor.buffer.addr) memcpy(&bits, begin_access(tensor, rank, indices, nullptr), get_element_size(tensor.dtype));
    return bits;
}

void write_element(PTO2Runtime *, const ChipTensor &tensor, uint32_t rank, const uint32_t indices[], uint64_t bits) {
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

void report_fatal(PTO2Runtime *, int32_t code, const char *, const char *format, ...) {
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

PTO2RuntimeOps runtime_table() {
    PTO2RuntimeOps ops{};
    ops.submit_task = [](PTO2Runtime *, const MixedKernels &kernels, const CoreTaskArgs &args) { return submit("task", kernels, args); };
    ops.submit_dummy_task = [](PTO2Runtime *, const CoreTaskArgs &args) { return submit("dummy", {}, args); };
    ops.alloc_tensors = [](PTO2Runtime *, const CoreTaskArgs &args) { return submit("alloc", {}, args); };
    ops.scope_begin = [](PTO2Runtime *) {
        uint64_t where = begin_call();
        channel.open("begin", where, runtime.pending_scope_mode == PTO2ScopeMode::MANUAL).send();
        runtime.pending_scope_mode = PTO2ScopeMode::AUTO;
        depth++;
    };
    ops.scope_end = [](PTO2Runtime *) {
        uint64_t where = begin_call();
        channel.open("end", where).send();
        depth--;
    };
    ops.orchestration_done = [](PTO2Runtime *) {};
    ops.is_fatal = [](PTO2Runtime *) { return false; };
    ops.report_fatal = report_fatal;
    ops.log_error = ops.log_warn = log_problem;
    ops.log_timing = ops.log_info = ops.log_debug = log_nothing;
    ops.get_tensor_data = read_element;
    ops.set_tensor_data = write_element;
    ops.available_cluster_count = [](PTO2Runtime *) { return count_of_clusters(); };
    ops.available_aiv_count = [](PTO2Runtime *) { return 2 * count_of_clusters(); };
#ifdef SNB_RECORDS_GRAPHS
    // The body runs every time, and Python applies the rules of a replay to what it submits.
    ops.graph_begin = [](PTO2Runtime *, uint64_t key, const GraphTaskArgs &args) {
        uint64_t where = begin_call();
        for (int at = 0; at < args.tensor_count(); at++) {
            LazyMemory::Buffer &buffer = buffer_of(args.tensor(at).ref());
            if (args.tag(at) != TensorArgType::INPUT) memory.drop(buffer);
        }
        args.anchor_scalar_sources();
        graph_scalars = &args.scalar(0);
        graph_scalars_end = graph_scalars + args.scalar_count();
        channel.open("graph", where, key).open();
        for (int at = 0; at < args.tensor_count(); at++) put_existing(args, at);
        channel.close();
        put_scalars(args);
        channel.send();
        GraphScopeResult result;
        result.task_id = PTO2TaskId::make(0, by_ring[0].size());
        by_ring[0].push_back(task_count++);
        return result;
    };
#endif
    return ops;
}

void on_signal(int number, siginfo_t *info, void *) {
    uintptr_t address = reinterpret_cast<uintptr_t>(info->si_addr);
    if (number == SIGSEGV && memory.mend_fault(address)) return;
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

void read_arguments(ChipTaskArgs &args) {
    for (uint64_t left = channel.number(); left; left--) {
        auto dtype = DataType(channel.number());
        std::vector<uint32_t> shape(channel.number());
        for (uint32_t &length : shape) length = channel.number();
        ChipTensor &tensor = outputs.emplace_back(make_tensor_external(nullptr, shape.data(), shape.size(), dtype));
        tensor.buffer.addr = memory.add(tensor.buffer.size, get_element_size(dtype)).address;
        args.add_input(tensor);
    }
    for (uint64_t left = channel.number(); left; left--) args.add_scalar(channel.number());
}

}  // namespace

// What upstream links into every orchestration. Here it finds them in this program, and has less to compile.
PTO2Runtime *framework_current_runtime() { return &runtime; }

void assert_impl(const char *condition, const char *, int) { stop(0, std::string("fails an assertion: ") + condition); }

extern "C" {
void unified_log_error(const char *, const char *, ...) {}
void unified_log_warn(const char *, const char *, ...) {}
void unified_log_timing(const char *, const char *, ...) {}
void unified_log_info(const char *, const char *, ...) {}
void unified_log_debug(const char *, const char *, ...) {}
}

int main(int, char **argv) {
    serve_owner(argv);
    catch_signals(on_signal);
    std::set_terminate(on_uncaught_exception);
    atexit([] { stop(0, "calls exit"); });
    std::string path = channel.bytes(), entry_name = channel.bytes(), config_name = channel.bytes();
    by_ring.resize(channel.number());
    clusters = channel.number();
    memory.time_limit = channel.number();
    static ChipTaskArgs args;
    read_arguments(args);

    set_time_limit(memory.time_limit);
    void *entry = orchestration.open(path.c_str(), entry_name.c_str());
    if (!entry) {
        channel.open("unloadable", dlerror()).send().flush();
        _exit(0);
    }
    PTO2RuntimeOps ops = runtime_table();
    runtime = {&ops, PTO2ScopeMode::AUTO};
    if (void *config = dlsym(orchestration.handle, config_name.c_str())) {
        int expected = reinterpret_cast<PTO2OrchestrationConfig (*)(const ChipTaskArgs &)>(config)(args).expected_arg_count;
        if (int given = args.tensor_count() + args.scalar_count(); given < expected) {
            stop(0, "expects " + std::to_string(expected) + " arguments, but the test gives it " + std::to_string(given));
        }
    }
    reinterpret_cast<void (*)(const ChipTaskArgs &)>(entry)(args);
    send_raw_writes();
    channel.open("finished").send().flush();
    fflush(stdout);
    _exit(0);
}
