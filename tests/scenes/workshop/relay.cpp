// Each block waits for the next one, so they can only finish in reverse.
#include "rows.hpp"

extern "C" void kernel_entry(int64_t *args) {
    Rows out(args[1]);
    int block = get_block_idx(args);
    float before = 0;
    while (block + 1 < get_block_num(args) && (before = static_cast<volatile float &>(out.at(block + 1, 0))) == 0) {}
    out.at(block, 0) = before + 1;
}
