#include "../workshop/api.hpp"

static const uint32_t WHOLE[2] = {4, 16};

template <typename Out, typename Amount>
static TaskOutputTensors add(const TaskTensor &in, const Out &out, const Amount &amount, bool early = false) {
    CoreTaskArgs args;
    args.add_input(in);
    args.add_output(out);
    args.add_scalar(amount);
    args.set_allow_early_resolve(early);
    return rt_submit_aiv_task(0, args);
}
