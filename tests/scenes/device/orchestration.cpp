#include "../workshop/api.hpp"
#include "slips.hpp"

enum { VECTOR, CUBE, LANES, BRANCHES, FOR_HARDWARE };

extern "C" void aicpu_orchestration_entry(const ChipTaskArgs &given) {
    const TaskTensor &x = given.tensor(0).ref(), &y = given.tensor(1).ref();
    int64_t slip = given.scalar(0), wrong = given.scalar(1);
    static const uint32_t SHAPE[2] = {16, 16}, SLOTS[1] = {512};
    TensorCreateInfo middle(SHAPE, 2), slots(SLOTS, 1);
    bool has_two_tasks = slip == MASKED_LATER || slip == NO_DCCI || slip == OVERFLOW;
    CoreTaskArgs args;
    args.add_input(x);
    if (has_two_tasks) args.add_output(middle);
    else args.add_inout(y);
    if (slip == UNPOPPED) args.add_output(slots);
    args.add_scalar(slip);
    args.add_scalar(wrong);
    if (slip == NOT_GIVEN && !wrong) args.add_scalar(slip);
    if (slip == ATOMIC) args.launch_spec.set_block_num(4);
    if (slip == UNPOPPED) {
        MixedKernels both;
        both.aic_kernel_id = CUBE;
        both.aiv0_kernel_id = both.aiv1_kernel_id = LANES;
        rt_submit_task(both, args);
    } else if (slip == UNIT_FLAG || slip == SMALL_PRODUCTS) {
        rt_submit_aic_task(CUBE, args);
    } else if (!has_two_tasks) {
        rt_submit_aiv_task(slip == HARDWARE ? FOR_HARDWARE : slip >= BRANCH ? BRANCHES : VECTOR, args);
    } else {
        TaskOutputTensors made = rt_submit_aiv_task(VECTOR, args);
        CoreTaskArgs next;
        next.add_input(made.get_ref(0));
        next.add_inout(y);
        next.add_scalar(int64_t(slip == MASKED_LATER && !wrong ? KEEP_LEFT : COPY));
        next.add_scalar(wrong);
        rt_submit_aiv_task(VECTOR, next);
    }
}
