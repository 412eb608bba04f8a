// What each chip of the all-reduce runs: one task, with x, sum, the window's slots, its bell, and the context.
#include "orchestration.hpp"

extern "C" void aicpu_orchestration_entry(const ChipTaskArgs &given) {
    CoreTaskArgs args;
    args.add_input(given.tensor(0).ref());
    args.add_output(given.tensor(1).ref());
    args.add_inout(given.tensor(2).ref());
    args.add_inout(given.tensor(3).ref());
    args.add_scalar(given.scalar(0));
    rt_submit_aiv_task(0, args);
}
