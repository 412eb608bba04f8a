#include "rows.hpp"

extern "C" void kernel_entry(int64_t *args) {
    Rows in(args[0]), out(args[1]);
    float amount = from_u64<float>(args[2]);
    for (uint32_t row = 0; row < out.tensor.shapes[0]; row++) {
        for (uint32_t column = 0; column < out.tensor.shapes[1]; column++) {
            out.at(row, column) = in.at(row, column) + amount;
        }
    }
}
