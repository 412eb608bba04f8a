#include "../../../simpler_nb/examples/real_scenes/sources/orchestration.hpp"
#include "platform_comm/comm_context.h"
#include "variants.hpp"

extern "C" void aicpu_orchestration_entry(const ChipTaskArgs &given) {
    int variant = given.scalar(1), me = reinterpret_cast<CommContext *>(given.scalar(0))->rankId;
    auto submit = [&](int kernel, Part part, int bell = 0, bool is_alone = false) {
        CoreTaskArgs args;
        args.add_input(given.tensor(0).ref());
        for (int at = 1; at < 4; at++) is_alone ? args.add_no_dep(given.tensor(at).ref()) : args.add_inout(given.tensor(at).ref());
        for (uint64_t scalar : {uint64_t(given.scalar(0)), uint64_t(variant), uint64_t(part), uint64_t(bell)}) args.add_scalar(scalar);
        rt_submit_aiv_task(kernel, args);  // [submit]
    };
    auto first_output = [&] {
        uint32_t corner[] = {0, 0};
        return get_tensor_data<float>(given.tensor(1).ref(), 2, corner);
    };
    if (variant == Deferred) {
        submit(0, SEND), submit(1, DEFER), submit(1, RECEIVE);
    } else if (variant == Swapped || variant == SwappedSharing) {
        for (int kernel : {me ? 0 : 1, me ? 1 : 0}) submit(kernel, WHOLE, variant == Swapped ? kernel : 0);
    } else if (variant == ReadsRemote) {  // as many more tasks as the left neighbour's x says
        submit(0, WHOLE);
        for (int left = first_output(); left > 0; left--) rt_submit_dummy_task(CoreTaskArgs());
    } else if (variant == ReadsTooEarly) {
        submit(1, RECEIVE);
        first_output();
        submit(0, SEND);
    } else if (variant == HoldsAllCores) {
        for (int core = 0; core < 16; core++) submit(1, RECEIVE, 0, true);
        submit(0, SEND, 0, true);
    } else {
        for (int delay = 0; variant == SlowChip && me == 1 && delay < 3; delay++) submit(1, SEND, 1);
        submit(0, WHOLE, variant == Twice ? given.scalar(2) : 0);
    }
}
