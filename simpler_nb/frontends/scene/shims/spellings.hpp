// Reads and fills upstream's types in a way that works for every version, runtime and chip. Where versions differ,
// the first expression that compiles is used. Whatever the Python side takes for granted is asserted here.
#pragma once

#include <algorithm>
#include <cstddef>

#include "upstream.hpp"

namespace snb {

using upstream::TaskId;
using upstream::Tensor;

static_assert(sizeof(Tensor) == 128, "a kernel's tensor is not 128 bytes long");
static_assert(sizeof(TaskId) == 8 && std::is_trivially_copyable_v<TaskId>, "a task id is not 8 plain bytes");
static_assert(MAX_TENSOR_DIMS == 5, "a tensor does not have up to 5 axes");
static_assert(
    int(TensorArgType::INPUT) == 0 && int(TensorArgType::OUTPUT) == 1 && int(TensorArgType::INOUT) == 2 &&
        int(TensorArgType::OUTPUT_EXISTING) == 3 && int(TensorArgType::NO_DEP) == 4,
    "the tags have other numbers");
static_assert(
    int(DataType::FLOAT32) == 0 && int(DataType::FLOAT16) == 1 && int(DataType::INT32) == 2 && int(DataType::INT16) == 3 &&
        int(DataType::INT8) == 4 && int(DataType::UINT8) == 5 && int(DataType::BFLOAT16) == 6 && int(DataType::INT64) == 7 &&
        int(DataType::UINT64) == 8 && int(DataType::UINT16) == 9 && int(DataType::UINT32) == 10 && int(DataType::BOOL) == 11,
    "the dtypes have other numbers");

// Calls the first of these functions that accepts the object.
template <typename Object, typename First, typename... Others>
auto first_that_compiles(Object &object, First first, Others... others) {
    if constexpr (std::is_invocable_v<First, Object &>) {
        return first(object);
    } else {
        return first_that_compiles(object, others...);
    }
}

// One alternative for first_that_compiles. The expression calls the object `it`.
#define SNB_TRY(...) [&](auto &it) -> decltype(__VA_ARGS__) { return __VA_ARGS__; }

// Evaluates the expression if it compiles in this version, and otherwise does nothing.
#define SNB_IF_PRESENT(object, ...) snb::first_that_compiles(object, SNB_TRY(static_cast<void>(__VA_ARGS__)), [](auto &) {})

// A task id is `ring << 32 | number` in every version, but its members have changed. So it is copied as bytes.
constexpr uint64_t NO_TASK = ~uint64_t(0);

inline uint64_t bits_of(TaskId id) {
    uint64_t bits;
    memcpy(&bits, &id, sizeof bits);
    return bits;
}

inline TaskId task_id_from(uint64_t bits) {
    TaskId id;
    memcpy(&id, &bits, sizeof bits);
    return id;
}

// Makes a tensor that has no creator. Without `strides`, it is contiguous.
inline Tensor make_tensor(uint64_t address, DataType dtype, uint32_t rank, const uint32_t shape[], const uint32_t strides[] = nullptr) {
    Tensor tensor{};
    tensor.owner_task_id = task_id_from(NO_TASK);
    tensor.dtype = dtype;
    tensor.ndims = rank;
    tensor.is_contiguous = true;
    uint64_t elements = 1, extent = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        tensor.shapes[axis] = shape[axis];
        tensor.strides[axis] = strides ? strides[axis] : elements;
        tensor.is_contiguous &= tensor.strides[axis] == elements;
        extent += uint64_t(std::max(shape[axis], 1u) - 1) * tensor.strides[axis];
        elements *= shape[axis];
    }
    tensor.extent_elem_cache = strides ? extent : elements;
    tensor.buffer.addr = address;
    tensor.buffer.size = tensor.extent_elem_cache * get_element_size(dtype);
    return tensor;
}

}  // namespace snb
