#include "common.hpp"

KERNEL {
    Global<16> in(data(args[0])), out(data(args[1]));
    Square a;
    TASSIGN(a, 0);
#ifdef __CPU_SIM
    TLOAD(a, in);  // on the simulator
    TSTORE(out, a);
#else
    bool wrong = args[3];
    if (args[2] == BUFFERS) {
        get_buf(PIPE_MTE2, 0, 0);
        TLOAD(a, in);  // holds buffer 0
        rls_buf(PIPE_MTE2, 0, 0);
        get_buf(PIPE_MTE3, wrong, 0);
        TSTORE(out, a);
        rls_buf(PIPE_MTE3, wrong, 0);
    } else if (wrong) {
        TLOAD(a, in);  // with no event
        TSTORE(out, a);
    } else {
        Event<Op::TLOAD, Op::TSTORE_VEC> loaded = TLOAD(a, in);
        TSTORE(out, a, loaded);
    }
#endif
    pipe_barrier(PIPE_ALL);
}
