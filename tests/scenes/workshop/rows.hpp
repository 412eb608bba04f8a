// A float tensor of two axes, reached through a raw pointer.
#pragma once

#include <cstdint>

#define __aicore__
#include "intrinsic.h"
#include "tensor.h"

struct Rows {
    explicit Rows(int64_t slot) : tensor(*reinterpret_cast<ChipTensor *>(slot)) {}
    float &at(uint32_t row, uint32_t column) const {
        return tensor.data_as<float>()[tensor.start_offset + row * tensor.strides[0] + column * tensor.strides[1]];
    }
    const ChipTensor &tensor;
};
