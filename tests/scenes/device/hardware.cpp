#include "common.hpp"

KERNEL {
    Global<16> in(data(args[0])), out(data(args[1]));
    Square a;
    TASSIGN(a, 0);
    TLOAD(a, in);
#ifndef __CPU_SIM
    wait_flag_dev(3);
    THEN(MTE2, MTE3);
#endif
    TSTORE(out, a);
    pipe_barrier(PIPE_ALL);
}
