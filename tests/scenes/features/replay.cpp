// The second call replays the first, with the amount that the body computed then.
// Upstream records the body on another thread, so it reads nothing but its arguments.
#include "common.hpp"

static void layer(const GraphTaskArgs &args) {
    TensorCreateInfo info(WHOLE, 2);
    TaskOutputTensors made = add(args.tensor(0).ref(), info, args.scalar(0));
    add(made.get_ref(0), args.tensor(1).ref(), from_u64<float>(args.scalar(0)) * 100);
}

extern "C" void aicpu_orchestration_entry(const ChipTaskArgs &args) {
    for (int at = 0; at < 2; at++) {
        GraphTaskArgs layer_args;
        layer_args.add_input(args.tensor(at).ref());
        layer_args.add_output(args.tensor(at + 1).ref());
        layer_args.add_scalar(float(at + 1));
        rt_submit_graph(&layer, layer_args);
    }
    rt_graph_commit();  // joins that thread, which can else still signal a state that the host has freed
}
