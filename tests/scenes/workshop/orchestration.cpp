// Each function that takes a Given is one case of scene.py. Those that mean to be right give out = a + 3.
#include <cmath>

#include "api.hpp"

enum { ADD, MISBEHAVE, RELAY, SCALE, PIPES };

struct Given {
    const TaskTensor &a, &counts, &out;
    int64_t n;
};

static const uint32_t WHOLE[2] = {4, 16};

static TaskTensor rows(const TaskTensor &tensor, uint32_t first, uint32_t count) {
    uint32_t shape[2] = {count, 16}, offsets[2] = {first, 0};
    return tensor.view(shape, offsets);
}

__attribute__((always_inline)) static inline PTO2TaskId add(const TaskTensor &in, const TaskTensor &out, float amount) {
    CoreTaskArgs args;
    args.add_input(in);
    args.add_output(out);
    args.add_scalar(amount);
    return rt_submit_aiv_task(ADD, args).task_id();  // in the helper
}

static TaskOutputTensors add_into_new(const TaskTensor &in, float amount) {
    TensorCreateInfo info(WHOLE, 2);
    CoreTaskArgs args;
    args.add_input(in);
    args.add_output(info);
    args.add_scalar(amount);
    return rt_submit_aiv_task(ADD, args);
}

static PTO2TaskId update(int kernel, const TaskTensor &in, const TaskTensor &out, int64_t how, int blocks = 1, int64_t row = 0, int64_t column = 0) {
    CoreTaskArgs args;
    args.add_input(in);
    args.add_inout(out);
    args.add_scalar(how, row, column);
    args.launch_spec.set_block_num(blocks);
    return rt_submit_aiv_task(kernel, args).task_id();
}

static void chain(Given &g) {
    PTO2_SCOPE() {
        TensorCreateInfo info(WHOLE, 2);
        TaskOutputTensors made = alloc_tensors(info);
        const TaskTensor &middle = made.get_ref(0);
        add(g.a, middle, 1);
        for (uint32_t row = 0; row < 4; row += 2) add(rows(middle, row, 2), rows(g.out, row, 2), 2);
    }
}

static void race(Given &g) {
    TaskOutputTensors made = add_into_new(g.a, 1);
    add(made.get_ref(0), g.out, 2);
    add(g.a, made.get_ref(0), 50);
}

static void manual(Given &g) {
    PTO2_SCOPE(PTO2ScopeMode::MANUAL) {
        TaskOutputTensors made = add_into_new(g.a, 1);
        CoreTaskArgsWithDeps<> args;
        args.add_input(made.get_ref(0));
        args.add_output(g.out);
        args.add_scalar(2.0f);
        if (g.n == 0) args.add_dep(made.task_id());
        if (g.n == 1) SNB_IF_PRESENT(args, it.add_dep_wait(made.task_id()));
        rt_submit_aiv_task(ADD, args);
    }
}

static void predicated(Given &g) {
    for (uint32_t at : {3, 0}) {
        CoreTaskArgs args;
        args.add_input(g.a);
        args.add_inout(g.out);
        args.add_scalar(float(at));
        // Older versions have no predicates.
        SNB_IF_PRESENT(args, it.set_predicate({{&g.counts, 1, {at}}, decltype(it.predicate().op)::GT, 0}));
        rt_submit_aiv_task(ADD, args);
    }
}

static void blocking(Given &g) {
    uint32_t index[2] = {1, 2};
    TaskOutputTensors made = add_into_new(g.a, 1);
    float one = get_tensor_data<float>(made.get_ref(0), 2, index) - get_tensor_data<float>(g.a, 2, index);
    add(made.get_ref(0), g.out, std::round(one) + 1);
    uint32_t first[1] = {0};
    set_tensor_data(g.counts, 1, first, int32_t(get_tensor_data<float>(g.out, 2, index) < 1000));
    if (get_tensor_data<int32_t>(g.counts, 1, first) != 1) add(g.a, g.out, 0);
}

static void raw_pointers(Given &g) {
    int32_t *counts = g.counts.data_as<int32_t>();
    counts[1] = counts[3];
    uint32_t index[1] = {1};
    add(g.a, g.out, get_tensor_data<int32_t>(g.counts, 1, index));
}

static void aliased(Given &g) {
    uint32_t half[2] = {2, 16};
    add(g.a, g.out, 1);
    TaskTensor upper = tensors::make_tensor_external(g.out.data_as<float>(), half, 2);
    TaskTensor lower = tensors::make_tensor_external(g.out.data_as<float>() + 32, half, 2);
    add(upper, upper, 2);
    add(lower, lower, 2);
}

static void retyped(Given &g) {
    uint32_t bytes[1] = {256};
    add(g.a, g.out, 3);
    TaskTensor raw = tensors::make_tensor_external(g.out.data_as<void>(), bytes, 1, DataType::UINT8);
    update(MISBEHAVE, raw, raw, -1);
}

static void own_memory(Given &g) {
    static float scratch[4][16] = {{5}};
    TaskTensor middle = tensors::make_tensor_external(scratch, WHOLE, 2);
    add(g.a, middle, 1);
    add(middle, g.out, 2);
}

static void tiles(Given &g) {
    CoreTaskArgs args;
    TaskTensor in = rows(g.a, 1, 2), out = rows(g.out, 1, 2);
    args.add_input(in);
    args.add_output(out);
    for (int64_t task = 0; task <= g.n; task++) rt_submit_aiv_task(SCALE, args);
}

static void misbehaving(Given &g) { update(MISBEHAVE, g.a, rows(g.out, 1, 2), g.n); }

static void misbehaving_blocks(Given &g) { update(MISBEHAVE, g.a, g.out, g.n, 4); }

static void output_is_read(Given &g) {
    CoreTaskArgs args;
    args.add_input(g.a);
    args.add_output(g.out);
    args.add_scalar(int64_t(8));
    rt_submit_aiv_task(MISBEHAVE, args);
}

// Two tasks on the same view, which touch the same element, or two in a cache line, or two rows, or add atomically.
static void side_by_side(Given &g) {
    PTO2_SCOPE(PTO2ScopeMode::MANUAL) {
        update(MISBEHAVE, g.a, g.out, g.n == 3 ? 13 : 15);
        update(MISBEHAVE, rows(g.a, 1, 1), g.out, g.n == 3 ? 13 : 15, 1, g.n == 2, g.n == 1);
    }
}

static void wide_views(Given &g) {
    for (int row = 0; row < 2; row++) update(MISBEHAVE, g.a, g.out, 15, 1, row);
}

static void relay(Given &g) { update(RELAY, g.a, g.out, 0, 4); }

static void giving_up(Given &g) {
    add(g.a, g.out, 3);
    LOG_ERROR("about to give up");
    CoreTaskArgs args;
    PTO2TaskId invalid = PTO2TaskId::invalid();
    switch (g.n) {
        case 0: rt_report_fatal(9, "%d is too many", 7); break;
        case 1: *reinterpret_cast<volatile int *>(g.n) = 1; break;  // segfault
        case 2: rows(g.a, 3, 2); break;                             // outside its parent
        case 3: for (volatile int spin = 0;; spin = 0) {}           // spin
        case 4: args.set_dependencies(&invalid, 1); rt_submit_dummy_task(args); break;
        case 5: rt_submit_aiv_task(99, args); break;
        case 6: rt_scope_begin(PTO2ScopeMode::MANUAL); rt_scope_begin(); break;
        case 7: exit(3);
    }
    add(g.a, g.out, 4);
}

static void many(Given &g) {
    for (int64_t task = 0; task < g.n; task += 2) {
        PTO2_SCOPE() {
            TaskOutputTensors made = add_into_new(g.a, 1);
            update(MISBEHAVE, made.get_ref(0), g.out, -1);
        }
    }
}

static void on_pipes(Given &g) {
    for (uint32_t row = 0; row < 4; row += 2) update(PIPES, rows(g.a, row, 2), rows(g.out, row, 2), g.n);
}

extern "C" void aicpu_orchestration_entry(const ChipTaskArgs &args) {
    void (*programs[])(Given &) = {
        chain, race, manual, predicated, blocking, raw_pointers, aliased, retyped, own_memory, tiles, misbehaving,
        misbehaving_blocks, output_is_read, side_by_side, wide_views, relay, giving_up, many, on_pipes,
    };
    Given given{args.tensor(0).ref(), args.tensor(1).ref(), args.tensor(2).ref(), int64_t(args.scalar(1))};
    programs[args.scalar(0)](given);
}
