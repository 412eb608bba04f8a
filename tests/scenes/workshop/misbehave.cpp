#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include "rows.hpp"

extern "C" void kernel_entry(int64_t *args) {
    Rows in(args[0]), out(args[1]);
    int block = get_block_idx(args);
    switch (args[2]) {
        case 0: *reinterpret_cast<volatile int *>(args[2] + 8) = 1; break;  // segfault
        case 1: abort();                                                     // abort
        case 2: for (volatile int spin = 0;; spin = 0) {}                    // spin
        case 3: throw std::runtime_error("no such luck");                    // throw
        case 4: exit(7);
        case 5: out.at(out.tensor.shapes[0], 0) = 1; break;        // past the view
        case 6: out.at(0, 0) = in.at(400, 0); break;               // past the buffer
        case 7: in.at(0, 3) = 1; break;                            // writes its input
        case 8: out.at(0, 0) += 1; break;                          // reads its output
        case 9: out.tensor.data_as<float>()[0] = 1; break;         // forgets the offset
        case 10: out.at(0, 0) = block; break;                      // every block writes one element
        case 11: out.at(block, 0) = block ? out.at(block - 1, 0) + 1 : 1; break;  // reads the block before
        case 12: out.at(0, block) = 1; break;                      // one cache line
        case 13: __atomic_fetch_add(reinterpret_cast<int *>(&out.at(0, 0)), 1, __ATOMIC_RELAXED); break;
        case 14: printf("hello from block %d\n", block); break;
        case 15: out.at(args[3], args[4]) = in.at(0, 0); break;    // one element
        case 16: out.copy<1>(out.tensor.shapes[0], in); break;
        case 17: out.copy<15>(out.tensor.shapes[0], in); break;
        case 18: out.clear(out.tensor.shapes[0]); break;
    }
}
