// Every task gets x, y, the number of a slip, and whether to make it. Each kernel is right unless it makes its slip.
#pragma once

#include <cstdint>
#include <pto/pto-inst.hpp>

#include "../workshop/tensor_type.hpp"
#include "intrinsic.h"
#include "slips.hpp"

using namespace pto;

#define KERNEL extern "C" void kernel_entry(int64_t *args)
#define THEN(from, to) set_flag(PIPE_##from, PIPE_##to, EVENT_ID1), wait_flag(PIPE_##from, PIPE_##to, EVENT_ID1)

template <int ROWS, int COLUMNS = 16, typename T = float>
using Global = GlobalTensor<T, Shape<1, 1, 1, ROWS, COLUMNS>, Stride<1, 1, 1, 16, 1>>;
using Square = Tile<TileType::Vec, float, 16, 16>;
using Link = TPipe<0, Direction::DIR_C2V, 16 * 16 * sizeof(float), 2>;

inline float *data(int64_t argument) {
    auto *tensor = reinterpret_cast<TaskTensor *>(argument);
    return tensor->data_as<float>() + tensor->start_offset;
}
