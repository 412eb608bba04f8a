// Early dispatch, a new tensor with manual_dep, a tensor of a later version, and the count of cores.
#include "common.hpp"

extern "C" void aicpu_orchestration_entry(const ChipTaskArgs &args) {
    const TaskTensor &a = args.tensor(0).ref(), &middle = args.tensor(1).ref(), &out = args.tensor(2).ref();
    TensorCreateInfo plain(WHOLE, 2), unregistered(WHOLE, 2, DataType::FLOAT32, true);
    TaskOutputTensors early = add(a, plain, 1.0f, true);
    TaskOutputTensors manual = add(early.get_ref(0), unregistered, float(snb::first_that_compiles(*current_runtime(), SNB_TRY(it.ops->available_cluster_count(&it)), SNB_TRY(8))));
    add(manual.get_ref(0), middle, 1.0f);

    TaskOutputTensors unread = add(a, unregistered, 1.0f);
    add(a, unread.get_ref(0), 1.0f);
    add(unread.get_ref(0), plain, 1.0f);

    uint32_t half[2] = {2, 16}, upper[2] = {0, 0}, lower[2] = {2, 0};
    TaskTensor later = tensors::make_tensor_external(out.data_as<float>(), WHOLE, 2, DataType::FLOAT32, false, 1);
    TaskTensor upper_a = a.view(half, upper), upper_out = out.view(half, upper), lower_out = later.view(half, lower);
    add(upper_a, upper_out, 1.0f);
    add(lower_out, lower_out, 1.0f);
}
