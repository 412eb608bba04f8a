// A float tensor of two axes, reached through a raw pointer.
#pragma once

#include <cstdint>
#include <cstring>

#define __aicore__
#include "intrinsic.h"
#include "tensor_type.hpp"

struct Rows {
    explicit Rows(int64_t slot) : tensor(*reinterpret_cast<TaskTensor *>(slot)) {}
#ifdef __CCE_AICORE__
    ~Rows() { dcci(&tensor, ENTIRE_DATA_CACHE); }
#endif
    float &at(uint32_t row, uint32_t column) const {
        return tensor.data_as<float>()[tensor.start_offset + row * tensor.strides[0] + column * tensor.strides[1]];
    }
    template <int COUNT>
    void copy(uint32_t row, const Rows &from) const {
        std::memcpy(&at(row, 0), &from.at(0, 0), COUNT * sizeof(float));  // copies bytes
    }
    void clear(uint32_t row) const { std::memset(&at(row, 0), 0, 15 * sizeof(float)); }  // sets bytes
    const TaskTensor &tensor;
};
