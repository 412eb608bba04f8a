// The one helper of the orchestration that probe.py generates. That puts the text of upstream.hpp before this file.
#pragma once

namespace probe {

using upstream::Tensor;

// Submits a dummy task whose one argument is a box in `x`. A new tensor takes the place of `x`.
static void dummy(TensorArgType tag, Tensor &x, uint32_t row, uint32_t column, uint32_t rows, uint32_t columns, bool after_previous) {
    static upstream::TaskId previous;
    uint32_t corner[] = {row, column}, shape[] = {rows, columns};
    Tensor box = x.view(shape, corner);
    TensorCreateInfo info(shape, 2);
    upstream::TaskArgs args;
    if (tag == TensorArgType::INPUT) args.add_input(box);
    if (tag == TensorArgType::INOUT) args.add_inout(box);
    if (tag == TensorArgType::OUTPUT_EXISTING) args.add_output(box);
    if (tag == TensorArgType::OUTPUT) args.add_output(info);
    if (tag == TensorArgType::NO_DEP) args.add_no_dep(box);
    if (after_previous) args.set_dependencies(&previous, 1);
    TaskOutputTensors made = rt_submit_dummy_task(args);
    previous = made.task_id();
    if (!made.empty()) x = made.get_ref(0);
}

}  // namespace probe
